//! Unwinds kernel code with ORC, or along frame pointers in a kernel that has those instead.

use sysemu_core::VirtAddr;
use sysemu_symbols::{FrameRegisters, OrcBase, OrcEntry, OrcKind};

use super::frame::CodeAddress;
use super::pt_regs::{frame_registers, is_from_user_mode, saved_registers};
use super::user_stack::{MAX_FRAMES, along_frame_pointer};
use crate::guest::Vmi;

/// The entry points of devices' and timers' interrupts.
const INTERRUPT_ENTRIES: [&str; 3] = ["asm_common_interrupt", "asm_sysvec_", "asm_spurious_interrupt"];

enum Caller {
    /// It is at a return address.
    Call(FrameRegisters),
    /// An exception in the kernel stopped it at an instruction.
    Exception(FrameRegisters),
    User(FrameRegisters),
}

impl Vmi<'_> {
    /// The ORC entries of the kernel's image, by address. An entry of `None` is the end of a stack.
    pub fn unwind_entries(&self) -> Vec<(u64, Option<OrcEntry>)> {
        let table = self.space.symbols.address("_text").and_then(|text| self.kernel_code(text)?.1);
        table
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
                None => along_frame_pointer(&registers, self.space.memory).map(Caller::Call),
            };
            (registers, is_return_address) = match caller {
                Some(Caller::Call(caller)) => (caller, true),
                Some(Caller::Exception(caller)) => (caller, false),
                Some(Caller::User(caller)) => return (stack, Some(caller)),
                None => break,
            };
        }
        // Entry code has no unwind information while it saves the registers, most of which are then still live.
        let saved = self.current_task().and_then(saved_registers).and_then(frame_registers);
        let user = saved.map(|saved| if stack.len() == 1 { live.resumed_at(&saved) } else { saved });
        (stack, user)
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
        Some(if is_from_user_mode(saved) { Caller::User(caller) } else { Caller::Exception(caller) })
    }
}
