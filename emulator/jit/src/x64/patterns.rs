//! Groups of operations that the host does as one.

use sysemu_ir::{BinaryOp, Block, Cond, FlagsOp, Op, UnaryOp, Value, VectorOp, Width};

use super::abi::Pinning;

/// An instruction writes its result within so many operations of computing that.
const PUT_REACH: usize = 12;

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
            _ => match self.block.definition(self.condition(op)?)? {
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

    /// The operands of an `And` that is one `andn`. That inverts the first.
    #[inline]
    pub fn and_not(self, op: Op) -> Option<[Value; 2]> {
        let Op::Binary { op: BinaryOp::And, width: width @ (Width::W32 | Width::W64), a, b } = op else { return None };
        [(a, b), (b, a)].into_iter().find_map(|(inverse, other)| match self.block.definition(inverse)? {
            Op::Binary { op: BinaryOp::Xor, width: inverted, a, b } if inverted >= width => {
                (self.block.constant(b)? & width.mask() == width.mask()).then_some([a, other])
            }
            _ => None,
        })
    }

    /// The two vectors whose common bits an `AnyBit` of `vector` tests.
    #[inline]
    pub fn tested(self, vector: Value) -> [Value; 2] {
        match self.block.definition(vector) {
            Some(Op::Vector { op: VectorOp::And, a, b, .. }) => [a, b],
            _ => [vector; 2],
        }
    }

    /// What the code for `op` takes as its condition, if it has one.
    #[inline]
    pub fn condition(self, op: Op) -> Option<Value> {
        match op {
            Op::FaultIf { condition, .. } => match self.block.definition(condition) {
                Some(Op::Select { condition: first, otherwise: Value::ZERO, .. }) => Some(first),
                _ => Some(condition),
            },
            Op::Select { condition, .. } | Op::ExitIf { condition, .. } => Some(condition),
            Op::StepIf(condition) | Op::FallBackIf(condition) => Some(condition),
            _ => None,
        }
    }

    /// The `test` that decides `condition`, if that asks about an `And` which no register gets.
    #[inline]
    pub fn bit_test(self, condition: Value) -> Option<BitTest> {
        let (cond, compared, bits) = match self.block.definition(condition)? {
            Op::Test { cond, flags } => match self.block.definition(flags)? {
                Op::Flags { op: FlagsOp::Sub, width, a, b: Value::ZERO, carry: Value::ZERO } => (cond, Some(width), a),
                _ => return None,
            },
            _ => (Cond::NotEqual, None, condition),
        };
        let Op::Binary { op: BinaryOp::And, width, a, b } = self.block.definition(bits)? else { return None };
        let mut following = self.block.ops[bits.slot()..].iter().take(PUT_REACH);
        let is_kept = following.any(|op| matches!(*op, Op::Put(_, it) | Op::Insert { part: it, .. } if it == bits));
        (!is_kept && compared.is_none_or(|it| it == width)).then_some(BitTest { cond, width, a, b })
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
        let mut visit_first = |first: Value| match (flags, self.block.definition(first)) {
            (FlagsSource::Host, Some(Op::Flags { .. })) => {}
            (FlagsSource::Operands, Some(Op::Flags { a, b, carry, .. })) => {
                [a, b, carry].into_iter().for_each(&mut visit)
            }
            _ => visit(first),
        };
        match op {
            Op::Binary { .. } if let Some((base, index, _)) = self.scaled_sum(op) => {
                [base, index].into_iter().for_each(visit)
            }
            Op::Binary { .. } if let Some(operands) = self.and_not(op) => operands.into_iter().for_each(visit),
            Op::AnyBit(vector) => self.tested(vector).into_iter().for_each(visit),
            Op::Test { flags, .. } => visit_first(flags),
            Op::Put(_, flags) if self.flags_read(op).is_some() => visit_first(flags),
            _ if let Some(condition) = self.condition(op) => {
                match self.block.definition(condition) {
                    _ if flags != FlagsSource::Host
                        && let Some(test) = self.bit_test(condition) =>
                    {
                        [test.a, test.b].into_iter().for_each(&mut visit)
                    }
                    Some(Op::Test { flags, .. }) => visit_first(flags),
                    Some(Op::AnyBit(vector)) => self.tested(vector).into_iter().for_each(&mut visit),
                    _ => visit(condition),
                }
                match op {
                    Op::Select { then, otherwise, .. } => [then, otherwise].into_iter().for_each(visit),
                    Op::ExitIf { target, .. } => visit(target),
                    _ => {}
                }
            }
            _ => op.for_each_operand(visit),
        }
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

/// A condition on `a & b`. The host's `test` leaves one flag undefined, so nothing else may use its flags.
#[derive(Clone, Copy)]
pub struct BitTest {
    pub cond: Cond,
    pub width: Width,
    pub a: Value,
    pub b: Value,
}
