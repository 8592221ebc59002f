//! `struct pt_regs`, in which the kernel saves the registers of the code that entered it.

use sysemu_symbols::FrameRegisters;

use crate::raw::Object;

pub(crate) const KERNEL_STACK_SIZE: u64 = 16 << 10;
/// A kernel that supports FRED leaves 16 bytes free at the top of its stacks.
const STACK_TOP_PADDINGS: [u64; 2] = [0, 16];
/// The selectors of 64-bit and of 32-bit user code.
const USER_CODE_64: u16 = 0x33;
pub(crate) const USER_CODE_32: u16 = 0x23;
/// The members of `pt_regs`, in the order of their registers' encodings.
pub(crate) const GENERAL_REGISTERS: [&str; 16] =
    ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"];

/// The `pt_regs` in which a task keeps its user registers while it is in the kernel.
pub(crate) fn saved_registers(task: Object) -> Option<Object> {
    let top = task.number("stack")?.wrapping_add(KERNEL_STACK_SIZE).wrapping_sub(task.space.size_of("pt_regs")?);
    let mut candidates =
        STACK_TOP_PADDINGS.into_iter().filter_map(|padding| task.space.object("pt_regs", top.wrapping_sub(padding)));
    candidates.find(|&saved| is_from_user_mode(saved))
}

pub(super) fn is_from_user_mode(saved: Object) -> bool {
    saved.number("cs").is_some_and(|selector| matches!(selector as u16, USER_CODE_64 | USER_CODE_32))
}

pub(super) fn frame_registers(saved: Object) -> Option<FrameRegisters> {
    Some(FrameRegisters::new(saved.number("ip")?, GENERAL_REGISTERS.map(|name| saved.number(name).unwrap_or(0))))
}
