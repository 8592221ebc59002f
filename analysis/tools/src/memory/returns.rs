//! Picks the return that ends a call of the allocator or of a string function, so that inner ones stay in their blocks.

use sysemu_core::{State, Subject};
use sysemu_ir::{Builder, Cond, Reg, Width};
use sysemu_x86::registers::FOR_PROBE;

const LOWEST_SHOWN: Reg = FOR_PROBE[0];

/// Sets the lowest stack pointer at which a return is shown. A probe calls this whenever it lets code run in the
/// alternate form.
pub(super) fn show_from(state: &mut State, stack_top: u64) {
    state.registers_mut().set(LOWEST_SHOWN, stack_top);
}

/// Comes before a return in the alternate form.
pub(super) fn emit_guard(subject: Subject<'_>, ir: &mut Builder) {
    let (top, lowest) = (ir.get(subject.layout.stack_pointer), ir.get(LOWEST_SHOWN));
    let is_shown = ir.compare(Cond::AboveOrEqual, Width::W64, top, lowest);
    ir.step_if(is_shown);
}
