//! Checks that a block is well formed.

use crate::block::Block;
use crate::op::{Op, Space};
use crate::value::{Value, Width};

impl Block {
    /// Names the first operation that breaks a rule of the IR.
    pub fn verify(&self) -> Result<(), String> {
        for (index, &op) in self.ops.iter().enumerate() {
            self.verify_op(index, op).map_err(|problem| format!("operation {index} {problem}: {op:?}\n{self}"))?;
        }
        match self.ops.last() {
            Some(Op::ExitIf { condition: Value::ONE, .. }) => Ok(()),
            _ => Err(format!("the block does not end with an exit\n{self}")),
        }
    }

    fn verify_op(&self, index: usize, op: Op) -> Result<(), &'static str> {
        let (mut position, mut problem) = (0, None);
        op.for_each_operand(|operand| {
            if operand.op_index().is_some_and(|earlier| earlier >= index || !self.ops[earlier].has_result()) {
                problem = Some("uses a value that is not defined");
            } else if takes_vector(op, position).is_some_and(|vector| vector != self.is_vector(operand)) {
                problem = Some("mixes up scalars and vectors");
            }
            position += 1;
        });
        let follows = |first: Value| self.definition(first).filter(|_| first.slot() + 1 == index);
        let valid = match op {
            Op::Unary { width, .. } | Op::Binary { width, .. } | Op::Flags { width, .. } => width != Width::W128,
            Op::Insert { width, at, .. } => usize::from(at) + width.bytes() <= 8,
            Op::Vector { op, lane, .. } => op.lanes().contains(&lane),
            Op::VectorShift { op, lane, .. } => op.lanes().contains(&lane),
            Op::ExtractLane { lane, index, .. } | Op::InsertLane { lane, index, .. } => {
                lane != Width::W128 && usize::from(index) * lane.bytes() < 16
            }
            Op::SignMask { lane, .. } => matches!(lane, Width::W8 | Width::W32 | Width::W64),
            Op::Load { width, space, .. } | Op::Store { width, space, .. } => {
                matches!(space, Space::Memory | Space::MemoryForUpdate) || width < Width::W128
            }
            Op::Float { op, .. } => op.exists(),
            Op::Status(apply) => matches!(follows(apply), Some(Op::Apply { .. })),
            Op::LoadedTags(load) => matches!(follows(load), Some(Op::Load { .. })),
            _ => true,
        };
        problem.or((!valid).then_some("does not exist in this form")).map_or(Ok(()), Err)
    }
}

/// Whether the operand at `position` must be a vector, or `None` if it may be either.
fn takes_vector(op: Op, position: usize) -> Option<bool> {
    Some(match op {
        Op::Apply { .. } | Op::Status(_) | Op::LoadedTags(_) => return None,
        Op::Put(reg, _) => reg.vector,
        Op::Float { op, .. } => !(position == 1 && op.takes_scalar()),
        Op::Select { vector, .. } => vector && position > 0,
        Op::Vector { .. } | Op::Permute { .. } | Op::ExtractLane { .. } | Op::SignMask { .. } | Op::AnyBit(_) => true,
        Op::VectorShift { .. } | Op::InsertLane { .. } => position == 0,
        Op::CheckKey { .. } => position == 1,
        Op::Store { width, .. } => position == 2 || position == 1 && width == Width::W128,
        _ => false,
    })
}
