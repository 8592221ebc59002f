//! Evaluates DWARF expressions in a frame of a stack.

use gimli::{Encoding, EvaluationResult, Expression, Location, Piece, Value};

use super::debug_info::Reader;
use super::registers::Registers;

const MAX_STEPS: u32 = 1000;

/// What an expression may ask for.
#[derive(Clone, Copy)]
pub struct FrameContext<'a> {
    pub registers: &'a dyn Registers,
    pub read: &'a dyn Fn(u64) -> Option<u64>,
    pub canonical_address: Option<u64>,
    pub frame_base: Option<u64>,
    /// What the loader has added to each address in the file, if static variables are wanted.
    pub bias: Option<u64>,
}

impl<'a> FrameContext<'a> {
    pub fn new(registers: &'a dyn Registers, read: &'a dyn Fn(u64) -> Option<u64>) -> Self {
        Self { registers, read, canonical_address: None, frame_base: None, bias: None }
    }

    /// Where the parts of a value are. `initial` is on the stack at the start.
    pub fn pieces(
        &self,
        expression: Expression<Reader>,
        encoding: Encoding,
        initial: Option<u64>,
    ) -> Option<Vec<Piece<Reader>>> {
        let mut evaluation = expression.evaluation(encoding);
        evaluation.set_max_iterations(MAX_STEPS);
        if let Some(value) = initial {
            evaluation.set_initial_value(value);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => return Some(evaluation.result()),
                EvaluationResult::RequiresFrameBase => evaluation.resume_with_frame_base(self.frame_base?),
                EvaluationResult::RequiresCallFrameCfa => {
                    evaluation.resume_with_call_frame_cfa(self.canonical_address?)
                }
                EvaluationResult::RequiresRelocatedAddress(address) => {
                    evaluation.resume_with_relocated_address(address.wrapping_add(self.bias?))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.registers.get(register)?))
                }
                EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => {
                    evaluation.resume_with_memory(Value::Generic((self.read)(address)? & u64::MAX >> (64 - 8 * size)))
                }
                _ => return None,
            };
        }
    }

    /// The single address that an expression gives.
    pub fn address(&self, expression: Expression<Reader>, encoding: Encoding, initial: Option<u64>) -> Option<u64> {
        match self.pieces(expression, encoding, initial)?.first()?.location {
            Location::Address { address } => Some(address),
            Location::Register { register } => self.registers.get(register),
            _ => None,
        }
    }
}
