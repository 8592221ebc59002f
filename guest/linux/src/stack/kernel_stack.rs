//! Unwinds kernel code with ORC, or along frame pointers in a kernel that has those instead.

use sysemu_core::VirtAddr;
use sysemu_symbols::{FrameRegisters, OrcBase, OrcEntry, OrcKind};

use super::code_walk;
use super::frame::CodeAddress;
use super::pt_regs::{frame_registers, is_from_user_mode, saved_registers};
use super::user_stack::MAX_FRAMES;
use crate::guest::Vmi;
use crate::raw::Object;

/// The entry points of devices' and timers' interrupts.
const INTERRUPT_ENTRIES: [&str; 3] = ["asm_common_interrupt", "asm_sysvec_", "asm_spurious_interrupt"];

pub(super) enum Caller {
    /// It is at a return address.
    Call(FrameRegisters),
    /// An exception in the kernel stopped it at an instruction.
    Exception(FrameRegisters),
    User(FrameRegisters),
}

impl Caller {
    /// The code whose `registers` entry code has stored in `saved`.
    pub(super) fn interrupted(saved: Object, registers: FrameRegisters) -> Self {
        if is_from_user_mode(saved) { Self::User(registers) } else { Self::Exception(registers) }
    }
}

impl Vmi<'_> {
    /// The ORC entries of the kernel's image, by address. An entry of `None` is the end of a stack.
    pub fn unwind_entries(&self) -> Vec<(u64, Option<OrcEntry>)> {
        self.kernel
            .orc
            .map(|table| table.entries(|address, buffer| self.space.memory.read(VirtAddr(address), buffer)))
            .unwrap_or_default()
    }

    /// The kernel's frames, and the registers of the user code beyond them, if there is any.
    pub(super) fn kernel_stack(&self, live: FrameRegisters) -> (Vec<CodeAddress>, Option<FrameRegisters>) {
        let (mut stack, mut registers, mut is_return_address) = (Vec::new(), live, false);
        while let Some(address) = registers.instruction_pointer().filter(|_| stack.len() < MAX_FRAMES) {
            let instruction = address.wrapping_sub(is_return_address.into());
            let Some((origin, table)) = self.kernel_code(instruction) else { break };
            stack.push(CodeAddress { address, is_return_address, origin });
            let name = self.space.symbols.containing(instruction).map_or("", |symbol| symbol.name);
            if INTERRUPT_ENTRIES.iter().any(|entry| name.starts_with(entry)) {
                return (stack, None);
            }
            let caller = match table {
                Some(table) => table
                    .lookup(instruction, |address, buffer| self.space.memory.read(VirtAddr(address), buffer))
                    .and_then(|entry| self.orc_step(entry, &registers, &live)),
                None => self.frame_pointer_step(&registers, is_return_address),
            };
            (registers, is_return_address) = match caller {
                Some(Caller::Call(caller)) => (caller, true),
                Some(Caller::Exception(caller)) => (caller, false),
                Some(Caller::User(caller)) => return (stack, Some(caller)),
                None => break,
            };
        }
        let user = self.user_registers_beyond(&live, stack.len() == 1);
        (stack, user)
    }

    /// The registers of the user code that entered the kernel, for when unwinding does not reach them.
    fn user_registers_beyond(&self, live: &FrameRegisters, is_in_entry_code: bool) -> Option<FrameRegisters> {
        let task = self.current_task()?;
        let saved = saved_registers(task)?;
        // Until entry code has pushed them all, and again once it has popped them, most registers are live.
        let is_pushed = (task.number("stack")?..=saved.address).contains(&live.stack_pointer()?)
            || code_walk::is_at_pop(live, self.space.memory);
        let saved = frame_registers(saved)?;
        Some(if is_in_entry_code && !is_pushed { live.resumed_at(&saved) } else { saved })
    }

    fn orc_step(&self, entry: OrcEntry, registers: &FrameRegisters, live: &FrameRegisters) -> Option<Caller> {
        let word = |address: u64| self.space.memory.word(address);
        let (rsp, rbp) = (registers.stack_pointer()?, registers.frame_pointer()?);
        let plus = |base: u64, offset: i16| base.wrapping_add_signed(offset.into());
        let previous = match entry.stack_pointer {
            (OrcBase::Rsp, offset) => plus(rsp, offset),
            (OrcBase::Rbp, offset) => plus(rbp, offset),
            (OrcBase::RspIndirect, offset) => plus(word(rsp)?, offset),
            (OrcBase::RbpIndirect, offset) => word(plus(rbp, offset))?,
            (OrcBase::General(number), _) => registers.general(number)?,
            (OrcBase::PreviousStackPointer, _) => return None,
        };
        let saved = match entry.kind {
            OrcKind::Call => {
                let rbp = match entry.frame_pointer {
                    Some((OrcBase::PreviousStackPointer, offset)) => word(plus(previous, offset))?,
                    Some((OrcBase::Rbp, offset)) => word(plus(rbp, offset))?,
                    _ => rbp,
                };
                return Some(Caller::Call(FrameRegisters::from_frame_pointer(
                    word(previous.wrapping_sub(8))?,
                    previous,
                    rbp,
                )));
            }
            OrcKind::Registers => self.space.object("pt_regs", previous)?,
            OrcKind::InterruptFrame => self.space.container("pt_regs", "ip", previous)?,
        };
        let caller = frame_registers(saved)?;
        let caller = if entry.kind == OrcKind::InterruptFrame { live.resumed_at(&caller) } else { caller };
        Some(Caller::interrupted(saved, caller))
    }
}
