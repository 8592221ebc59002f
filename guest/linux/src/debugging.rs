//! What a debugger or a core file needs to know of a process.

use sysemu_core::{PAGE_BYTES, VirtAddr};
use sysemu_x86::registers::{CS, FS, GENERAL, GS, PC, SS};
use sysemu_x86::setup;

use crate::files::{cached_page, file_path};
use crate::guest::Vmi;
use crate::process::{Process, Thread};
use crate::process_name::process_name;
use crate::raw::{Leaf, PAGE_SIZE, Pages};
use crate::stack::{GENERAL_REGISTERS, USER_CODE_32, saved_registers};

/// `syscall` and `int 0x80`. The fast calls of a 32-bit program return to just after the second, in the vDSO.
const SYSTEM_CALLS: [[u8; 2]; 2] = [[0x0f, 0x05], [0xcd, 0x80]];

/// The integer registers of a thread's user code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UserContext {
    /// In the order of their encodings.
    pub general: [u64; 16],
    pub rip: u64,
    pub rflags: u64,
    pub cs: u16,
    pub ss: u16,
    pub fs_base: u64,
    pub gs_base: u64,
    /// The processor is running this code now, so its other registers are the thread's too.
    pub is_live: bool,
}

impl UserContext {
    /// The processor's own registers, in whatever ring it is.
    pub fn live(file: &sysemu_core::Registers) -> Self {
        let [cs, ss] = [CS, SS].map(|segment| file.get(segment.selector) as u16);
        let (general, rflags) = (GENERAL.map(|register| file.get(register)), setup::rflags(file));
        Self {
            general,
            rip: file.get(PC),
            rflags,
            cs,
            ss,
            fs_base: file.get(FS.base),
            gs_base: file.get(GS.base),
            is_live: true,
        }
    }
}

impl<'a> Vmi<'a> {
    /// A thread's user registers: the processor's if it runs them, and else those that the kernel saved.
    pub fn user_context(&self, thread: &Thread) -> Option<UserContext> {
        let cpu = self.running(thread);
        if let Some(cpu) = cpu.filter(Vmi::is_in_user_mode) {
            return Some(UserContext { is_live: cpu.space.cpu == self.space.cpu, ..UserContext::live(cpu.registers) });
        }
        let task = self.space.object("task_struct", thread.task)?;
        let saved = saved_registers(task)?;
        Some(UserContext {
            general: GENERAL_REGISTERS.map(|name| saved.number(name).unwrap_or(0)),
            rip: saved.number("ip")?,
            rflags: saved.number("flags")?,
            cs: saved.number("cs")? as u16,
            ss: saved.number("ss")? as u16,
            fs_base: cpu.map(|cpu| cpu.registers.get(FS.base)).or_else(|| task.number("thread.fsbase"))?,
            gs_base: task.number("thread.gsbase")?,
            is_live: false,
        })
    }

    /// The registers with which the kernel will go on in a thread that does not run. Only `rip`, `rsp` and those that
    /// a function must keep are known.
    pub fn kernel_context(&self, thread: &Thread) -> Option<(u64, [Option<u64>; 16])> {
        let stack = self.space.object("task_struct", thread.task)?.number("thread.sp")?;
        let frame = self.space.object("inactive_task_frame", stack)?;
        let top = stack.wrapping_add(frame.size()?);
        Some((
            frame.number("ret_addr")?,
            GENERAL_REGISTERS.map(|it| if it == "sp" { Some(top) } else { frame.number(it) }),
        ))
    }

    /// A thread's own name.
    pub fn thread_name(&self, thread: &Thread) -> Option<String> {
        process_name(self.space.object("task_struct", thread.task)?)
    }

    /// The number of the system call from which the current thread goes back to its code. `None` if it has entered the
    /// kernel in another way, or goes to a signal's handler first.
    pub fn returning_system_call(&self) -> Option<u32> {
        let (saved, process) = (saved_registers(self.current_task()?)?, self.current()?.process);
        let (number, pc) = (u32::try_from(saved.number("orig_ax")?).ok()?, saved.number("ip")?);
        let byte = |at: u64| self.user_page(&process, VirtAddr(at)).map(|page| page[VirtAddr(at).page_offset()]);
        let is_call = |at: u64| SYSTEM_CALLS.iter().any(|code| [at, at.wrapping_add(1)].map(byte) == code.map(Some));
        // A handler gets its signal in one of these, and a new program gets zeros.
        let is_new_program = saved.number("di")? | saved.number("ax")? == 0;
        // A call that will be made again goes back to its own instruction.
        (is_call(pc.wrapping_sub(2)) || is_call(pc) || is_new_program).then_some(number)
    }

    /// Whether the parent of a new thread waits for it to start a program or to end.
    pub fn is_vforked(&self, child: &Thread) -> bool {
        self.space.object("task_struct", child.task).is_some_and(|task| task.follow("vfork_done").is_some())
    }

    /// Whether `process`, which was found at another moment, exists at this one.
    pub fn has(&self, process: &Process) -> bool {
        self.space.object("task_struct", process.task).and_then(|task| task.number("tgid")) == Some(process.pid.into())
    }

    /// Whether a process runs a 32-bit program.
    pub fn is_32_bit(&self, process: &Process) -> bool {
        self.threads(process).iter().filter_map(|thread| self.user_context(thread)).any(|it| it.cs == USER_CODE_32)
    }

    /// The path of the program that a process runs.
    pub fn executable(&self, process: &Process) -> Option<String> {
        file_path(self.memory_descriptor(process)?.follow("exe_file")?)
    }

    /// The auxiliary vector that the program started with, as `/proc/PID/auxv` gives it.
    pub fn auxiliary_vector(&self, process: &Process) -> Option<Vec<u8>> {
        let saved = self.memory_descriptor(process)?.field("saved_auxv")?;
        Some(saved.elements().map_while(|word| word.value()).flat_map(u64::to_le_bytes).collect())
    }

    /// The page at `address` as the process would find it, even if it has not touched it yet. `None` if it is not
    /// mapped, is [in swap](Self::swapped_page), or is part of a file that the guest has not read.
    pub fn user_page(&self, process: &Process, address: VirtAddr) -> Option<&'a [u8]> {
        static ZEROS: [u8; PAGE_BYTES] = [0; PAGE_BYTES];
        let (space, start) = (self.address_space(process)?, address.page_start());
        let area = || self.areas(process).into_iter().find(|area| area.addresses.contains(&start.0));
        match space.leaf(start) {
            Some(Leaf::Resident(page)) => space.ram().get(page.0 as usize..)?.get(..PAGE_BYTES),
            Some(Leaf::Absent(_)) => None,
            None => area().and_then(|area| {
                if let Some(image) = self.vdso_image(process, area.addresses.start) {
                    let page = VirtAddr(image.number("data")?) + (start.0 - area.addresses.start);
                    return space.ram().get(self.space.memory.translate(page)?.0 as usize..)?.get(..PAGE_BYTES);
                }
                let Some(file) = area.file else { return Some(&ZEROS[..]) };
                let index = area.offset.wrapping_add(start.0 - area.addresses.start) / PAGE_SIZE;
                cached_page(file.follow("f_mapping->host")?, Pages::new(self.space)?, index)
            }),
        }
    }
}
