//! Vector operations, and the rules that simplify them. Most rules exist so that clean tags cost nothing.

use super::{Builder, intern};
use crate::float::FloatOp;
use crate::known::{full_bytes, low_bytes};
use crate::op::Op;
use crate::value::{Reg, Value, Width};
use crate::vector::{Shift, VectorOp, ZERO_BYTE, permute_bytes};

/// A result from further back is computed again, which is cheaper than keeping it.
const REUSE_REACH: usize = 24;

impl Builder {
    /// A constant vector.
    #[inline]
    pub fn literal(&mut self, bits: u128) -> Value {
        match self.literals.iter().find(|&&(known, _)| known == bits) {
            Some(&(_, value)) => value,
            None => self.new_literal(bits),
        }
    }

    fn new_literal(&mut self, bits: u128) -> Value {
        let index = intern(&mut self.block.literals, bits, |a, b| a == b);
        let value = self.push(Op::Literal(index));
        self.literals.push((bits, value));
        value
    }

    /// [Falls back](Op::FallBackIf) unless `vector` equals `expected`. Each register that holds the one then gives the
    /// other.
    pub fn expect(&mut self, vector: Value, expected: Value) {
        let difference = self.vector(VectorOp::Xor, Width::W8, vector, expected);
        let differs = self.any_bit(difference);
        self.fall_back_if(differs);
        if self.maybe_set(expected) == 0 {
            self.assume_zero(vector);
        }
        self.registers.iter_mut().filter(|(_, held)| *held == vector).for_each(|(_, held)| *held = expected);
    }

    /// Notes that `vector` is zero from here on, since the block has been left otherwise.
    pub fn assume_zero(&mut self, vector: Value) {
        self.assume_zero_bytes(u64::MAX, vector);
    }

    fn assume_zero_bytes(&mut self, bytes: u64, vector: Value) {
        match self.block.ops[vector.slot()] {
            _ if bytes & self.maybe_set(vector) == 0 => return,
            Op::Literal(_) => return,
            Op::Vector { op: VectorOp::Or, a, b, .. } => {
                [a, b].into_iter().for_each(|it| self.assume_zero_bytes(bytes, it))
            }
            Op::Vector { op: VectorOp::And, a, b, .. } if let Some(mask) = self.block.literal(b) => {
                self.assume_zero_bytes(bytes & full_bytes(mask), a);
            }
            _ => {}
        }
        self.maybe_set[vector.slot()] &= !bytes;
    }

    pub fn vector(&mut self, op: VectorOp, lane: Width, a: Value, b: Value) -> Value {
        use VectorOp::*;
        let (in_a, in_b) = (self.maybe_set(a), self.maybe_set(b));
        let keeps = |mask: u128, bytes: u64| bytes & !full_bytes(mask) == 0;
        match (op, self.block.literal(a), self.block.literal(b)) {
            (_, Some(a), Some(b)) => self.literal(op.eval(lane, a, b)),
            (Or | Xor | Add | Sub, ..) if in_a | in_b == 0 => self.literal(0),
            (Or | Xor | Add | Sub, ..) if in_b == 0 => a,
            (Or | Xor | Add, ..) if in_a == 0 => b,
            (Or | And, ..) if a == b => a,
            (Or, ..) if self.includes(a, b) => a,
            (Xor | AndNot | Sub | Greater | Equal, ..) if a == b => self.literal(op.eval(lane, 0, 0)),
            (And, ..) if in_a & in_b == 0 => self.literal(0),
            (And, _, Some(mask)) if keeps(mask, in_a) => a,
            (And, Some(mask), _) if keeps(mask, in_b) => b,
            (And, _, Some(mask))
                if a.slot() + REUSE_REACH > self.block.ops.len()
                    && let Some(Op::Vector { op: And, a, b, .. }) = self.block.definition(a)
                    && let Some(earlier) = self.block.literal(b) =>
            {
                let both = self.literal(mask & earlier);
                self.vector(And, lane, a, both)
            }
            (AndNot, ..) if in_a & in_b == 0 => b,
            (AndNot, Some(mask), _) => {
                let kept = self.literal(!mask);
                self.vector(And, lane, b, kept)
            }
            (Lookup, ..) if in_a == 0 => self.literal(0),
            _ => self.push_unless_recent(Op::Vector { op, lane, a, b }, a.slot().max(b.slot())),
        }
    }

    /// Shifts every lane by the scalar `count`.
    pub fn vector_shift(&mut self, op: Shift, lane: Width, vector: Value, count: Value) -> Value {
        match (self.block.literal(vector), self.block.constant(count)) {
            (Some(0), _) | (_, Some(0)) => vector,
            (Some(vector), Some(count)) => self.literal(op.eval(lane, vector, count)),
            _ => self.push_unless_recent(Op::VectorShift { op, lane, vector, count }, vector.slot()),
        }
    }

    /// See [`Op::Float`].
    pub fn float(&mut self, op: FloatOp, args: [Value; 3], status: Reg) -> Value {
        self.push(Op::Float { op, args, status })
    }

    /// Each entry of `pattern` picks a byte: 0 to 15 from `a`, 16 to 31 from `b`, and zero for [`ZERO_BYTE`].
    pub fn permute(&mut self, a: Value, b: Value, pattern: [u8; 16]) -> Value {
        let picks_from = |source: u8| {
            let live = self.maybe_set(if source == 0 { a } else { b });
            pattern.iter().any(|&index| index / 16 == source && live >> (index % 16) & 1 == 1)
        };
        let only_from = |source: u8| pattern.map(|index| if index / 16 == source { index % 16 } else { ZERO_BYTE });
        let (a, b, pattern) = match (picks_from(0), picks_from(1)) {
            (false, false) => return self.literal(0),
            (true, false) => (a, a, only_from(0)),
            (false, true) => (b, b, only_from(1)),
            (true, true) if a == b => (a, a, pattern.map(|index| if index < 32 { index % 16 } else { ZERO_BYTE })),
            (true, true) => (a, b, pattern),
        };
        let empty = |index: u8| self.maybe_set(a).unbounded_shr(index.into()) & 1 == 0;
        if a == b && (0..).zip(pattern).all(|(at, index)| at == index || empty(at) && empty(index)) {
            return a;
        }
        let pattern = u128::from_le_bytes(pattern);
        if let (Some(a), Some(b)) = (self.block.literal(a), self.block.literal(b)) {
            return self.literal(permute_bytes(a, b, pattern));
        }
        let pattern = intern(&mut self.block.literals, pattern, |a, b| a == b);
        self.push(Op::Permute { a, b, pattern })
    }

    /// Clears all but the low `width` bits of a vector.
    pub fn keep_low(&mut self, width: Width, vector: Value) -> Value {
        match self.maybe_set(vector) {
            0 => return self.literal(0),
            bytes if bytes & !low_bytes(width) == 0 => return vector,
            _ => {}
        }
        let mask = self.literal(width.wide_mask());
        self.vector(VectorOp::And, Width::W8, vector, mask)
    }

    /// A vector made of two scalars.
    pub fn pair(&mut self, low: Value, high: Value) -> Value {
        match (self.block.constant(low), self.block.constant(high)) {
            (Some(low), Some(high)) => self.literal(u128::from(low) | u128::from(high) << 64),
            _ => self.push(Op::Pair { low, high }),
        }
    }

    pub fn extract_lane(&mut self, lane: Width, index: u8, vector: Value) -> Value {
        match (self.block.literal(vector), self.block.definition(vector)) {
            (Some(bits), _) => self.constant((bits >> (u32::from(index) * lane.bits())) as u64 & lane.mask()),
            (_, Some(Op::Pair { low, .. })) if index == 0 => self.zero_extend(lane, low),
            _ => self.push(Op::ExtractLane { lane, index, vector }),
        }
    }

    pub fn insert_lane(&mut self, lane: Width, index: u8, vector: Value, part: Value) -> Value {
        self.push(Op::InsertLane { lane, index, vector, part })
    }

    /// The top bit of each lane of 8, 32 or 64 bits, as a scalar.
    pub fn sign_mask(&mut self, lane: Width, vector: Value) -> Value {
        self.push(Op::SignMask { lane, vector })
    }

    /// The scalar 1 if `vector` has any bit set, else 0.
    pub fn any_bit(&mut self, vector: Value) -> Value {
        match self.block.literal(vector) {
            Some(bits) => self.constant((bits != 0).into()),
            None if self.maybe_set(vector) == 0 => Value::ZERO,
            None => self.push(Op::AnyBit(vector)),
        }
    }

    /// Whether `union` has just been made by `Or` from `part` and others.
    fn includes(&self, union: Value, part: Value) -> bool {
        union.slot() + REUSE_REACH > self.block.ops.len()
            && matches!(self.block.ops[union.slot()],
                Op::Vector { op: VectorOp::Or, a, b, .. } if a == part || b == part || self.includes(a, part))
    }

    /// No operation before `last_operand` can be the same.
    #[inline(always)]
    fn push_unless_recent(&mut self, op: Op, last_operand: usize) -> Value {
        let first = self.block.ops.len().saturating_sub(REUSE_REACH).max(last_operand + 1);
        let found = self.block.ops[first..].iter().rposition(|&other| other == op);
        found.map_or_else(|| self.push(op), |index| Value::of_op(first + index))
    }
}
