//! MMX, SSE to SSE4.2, AVX, AVX2, FMA, F16C and the cryptographic extensions.
//!
//! [`table`] maps each mnemonic to a method of [`Operands`], which hides the encoding: it says where the sources
//! are, how many 128-bit halves there are, and what happens to the rest of the destination.

mod float;
mod functions;
mod gather;
mod integer;
mod lanes;
mod masked;
mod moves;
mod mxcsr;
mod operands;
mod shuffles;
mod strings;
mod table;

use self::operands::Operands;
use crate::lifter::Lifter;

/// Lifts the instruction if it belongs to this family.
pub(crate) fn lift(l: &mut Lifter) -> bool {
    // `movsd` and `cmpsd` are also the names of string instructions.
    let Some(row) = table::row(l.instruction.mnemonic()).filter(|_| !l.instruction.is_string_instruction()) else {
        return false;
    };
    let mut operands = Operands::new(l);
    row(&mut operands);
    operands.finish();
    true
}
