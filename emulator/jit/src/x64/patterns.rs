//! Groups of operations that the host does as one.

use sysemu_ir::{BinaryOp, Block, FlagsOp, Op, UnaryOp, Value, Width};

use super::abi::Pinning;

/// What the planner and the emitter must agree on.
#[derive(Clone, Copy)]
pub struct Patterns<'a> {
    pub block: &'a Block,
    pub pinning: &'a Pinning,
}

impl Patterns<'_> {
    /// The `Flags` operation whose result `op` takes from the host's flags.
    #[inline]
    pub fn flags_read(self, op: Op) -> Option<Value> {
        match op {
            Op::Test { flags, .. } => Some(flags),
            Op::Put(reg, flags) if reg.width >= Width::W16 && self.pinning.host(reg).is_none() => Some(flags),
            _ => match self.block.definition(condition(op)?)? {
                Op::Test { flags, .. } => Some(flags),
                _ => None,
            },
        }
        .filter(|&flags| matches!(self.block.definition(flags), Some(Op::Flags { .. })))
    }

    /// The base, index and shift of an addition that is one `lea`.
    #[inline]
    pub fn scaled_sum(self, op: Op) -> Option<(Value, Value, u8)> {
        let Op::Binary { op: BinaryOp::Add, width: width @ (Width::W32 | Width::W64), a, b } = op else { return None };
        [(a, b), (b, a)].into_iter().find_map(|(base, scaled)| match self.block.definition(scaled)? {
            Op::Binary { op: BinaryOp::Shl, width: shifted, a: index, b: shift } if shifted >= width => {
                let shift = self.block.constant(shift).filter(|&shift| shift <= 3)?;
                base.op_index().map(|_| (base, index, shift as u8))
            }
            _ => None,
        })
    }

    /// Whether computing `op` on the host can also leave the flags of `flags`.
    pub fn is_twin(self, op: Op, flags: Op) -> bool {
        let (Op::Binary { op, width, a, b }, Op::Flags { op: kind, width: w, a: x, b: y, carry: Value::ZERO }) =
            (op, flags)
        else {
            return false;
        };
        let negated = |b, y| Some(self.block.constant(b)?.wrapping_add(self.block.constant(y)?) & width.mask() == 0);
        width == w
            && match (op, kind) {
                (BinaryOp::Add, FlagsOp::Add) => (a, b) == (x, y) || (a, b) == (y, x),
                (BinaryOp::Sub, FlagsOp::Sub) => (a, b) == (x, y),
                (BinaryOp::Add, FlagsOp::Sub) => a == x && negated(b, y) == Some(true),
                _ => false,
            }
    }

    /// Whether the code for `op`, when it neither reads flags nor has a twin, leaves the host's flags alone.
    pub fn keeps_host_flags(self, op: Op) -> bool {
        use Op::*;
        matches!(
            op,
            Get(_)
                | Put(..)
                | Unary { op: UnaryOp::ZeroExtend | UnaryOp::SignExtend, .. }
                | Binary { op: BinaryOp::Add, width: Width::W32 | Width::W64, .. }
                | Insert { at: 0, width: Width::W8 | Width::W16, .. }
                | Vector { .. }
                | VectorShift { .. }
                | Permute { .. }
                | Pair { .. }
                | ExtractLane { .. }
                | InsertLane { .. }
        )
    }

    /// Visits the values that the code for `op` reads. `flags` says how it gets at those of [`Self::flags_read`].
    pub fn for_each_input(self, op: Op, flags: FlagsSource, mut visit: impl FnMut(Value)) {
        if let Some((base, index, _)) = self.scaled_sum(op) {
            return [base, index].into_iter().for_each(visit);
        }
        let (read, mut is_condition) = (self.flags_read(op), condition(op).is_some());
        let mut is_first = true;
        op.for_each_operand(|operand| {
            let operand = match self.block.definition(operand).filter(|_| std::mem::take(&mut is_condition)) {
                Some(Op::Test { flags: inner, .. } | Op::AnyBit(inner)) => inner,
                _ => operand,
            };
            is_condition = false;
            match (flags, self.block.definition(operand).filter(|_| is_first && read == Some(operand))) {
                (FlagsSource::Host, Some(_)) => {}
                (FlagsSource::Operands, Some(flags)) => flags.for_each_operand(&mut visit),
                _ => visit(operand),
            }
            is_first = false;
        });
    }
}

/// Where an operation gets the flags that it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlagsSource {
    /// The host's flags already hold them.
    Host,
    /// It computes them again.
    Operands,
    /// They are an ordinary value.
    Packed,
}

/// The condition of an operation that has one. It is always the first operand.
fn condition(op: Op) -> Option<Value> {
    match op {
        Op::Select { condition, .. } | Op::FaultIf { condition, .. } | Op::ExitIf { condition, .. } => Some(condition),
        Op::StepIf(condition) => Some(condition),
        _ => None,
    }
}
