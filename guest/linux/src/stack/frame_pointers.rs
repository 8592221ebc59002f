//! Unwinds a kernel that has frame pointers in place of ORC, as Ubuntu's has.

use sysemu_symbols::FrameRegisters;

use super::code_walk;
use super::kernel_stack::Caller;
use super::pt_regs::frame_registers;
use super::user_stack::along_frame_pointer;
use crate::guest::Vmi;

/// Entry code sets this bit in `rbp` to say that it points to a `pt_regs`, and not to a frame.
const POINTS_TO_REGISTERS: u64 = 1;

impl Vmi<'_> {
    /// A function that has made a call has a frame. One that was stopped elsewhere may have none, as in its prologue
    /// or in `memcpy`, and then `rbp` would skip its caller.
    pub(super) fn frame_pointer_step(&self, registers: &FrameRegisters, has_called: bool) -> Option<Caller> {
        let memory = self.space.memory;
        let is_frameless = |caller: &FrameRegisters| caller.frame_pointer() == registers.frame_pointer();
        if !has_called && let Some(caller) = code_walk::caller(registers, memory).filter(is_frameless) {
            return Some(Caller::Call(caller));
        }
        // In entry code it is zero, or still the user's.
        let rbp = registers.frame_pointer().filter(|&rbp| (rbp as i64) < 0)?;
        if rbp & POINTS_TO_REGISTERS == 0 {
            return along_frame_pointer(registers, memory).map(Caller::Call);
        }
        let saved = self.space.object("pt_regs", rbp - POINTS_TO_REGISTERS)?;
        Some(Caller::interrupted(saved, frame_registers(saved)?))
    }
}
