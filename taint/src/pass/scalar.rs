//! The rules for scalar operations.

use sysemu_ir::{BinaryOp, Shift, UnaryOp, Value, Width};

use super::position::LOWEST_ADDRESS;
use super::shadow::{Operand, Shadow};

impl Shadow<'_> {
    pub fn unary(&mut self, op: UnaryOp, width: Width, tags: Value, result: Value) -> Value {
        let top = width.bytes() - 1;
        match op {
            UnaryOp::ZeroExtend => self.ir.keep_low(width, tags),
            UnaryOp::ByteSwap => self.gather(width, tags, |at| Some(top - at)),
            UnaryOp::SignExtend => {
                let moved = self.ir.keep_low(width, tags);
                let filled = self.gather(Width::W64, tags, |at| (at > top).then_some(top));
                let filled = self.computed(Width::W64, filled, result);
                self.union(moved, filled)
            }
            // The first place in a mask is as much a position as any other.
            UnaryOp::TrailingZeros => self.mix(width, Width::W8, tags),
            UnaryOp::LeadingZeros | UnaryOp::CountOnes => {
                let tags = self.mix(width, Width::W8, tags);
                self.computed(Width::W8, tags, result)
            }
        }
    }

    pub fn binary(&mut self, op: BinaryOp, width: Width, a: Operand, b: Operand, result: Value) -> Value {
        use BinaryOp::*;
        if let Some(tags) = self.saturated_result(op, width, [a, b], result) {
            return tags;
        }
        let (both, may_mark) = (self.union(a.tags, b.tags), self.may_mark(op, width, b, result));
        let tags = match (op, b.constant) {
            (Xor, _) => both,
            (Or, _) => self.unless_absorbed(both, b.constant, 0xff),
            (And, _) => self.conjunction(a, b),
            (Add | Sub | Mul, _) if may_mark || !self.policy.zero_output => self.scalar_carry(width, both),
            // Bytes that are sure to be zero need no tags.
            (Add | Sub | Mul, _) => self.scalar_carry(Width::holding(self.ir.maybe_set(result)), both),
            (Shl | Shr | Sar | RotateRight, Some(count)) => {
                let count = BinaryOp::shift_count(width, count as u64);
                let tags = match direction(op) {
                    Some(direction) => self.shift_by_constant(direction, width, width, a.tags, count),
                    None => self.rotate(width, a.tags, count),
                };
                if count.is_multiple_of(8) && op != Sar {
                    return tags;
                }
                tags
            }
            (Shl | Shr | Sar, None) => self.variable_shift(op, width, a, b),
            (RotateRight | MulHighUnsigned | MulHighSigned | DivUnsigned | DivSigned, _) => {
                self.mix(width, width, both)
            }
        };
        let usual = self.computed(width, tags, result);
        match op {
            _ if !may_mark => usual,
            And => {
                let labels = self.scalar_carry(width, tags);
                self.unless_address(tags, labels, usual, result)
            }
            // After a carry, the top byte has every label.
            _ => self.unless_address(both, tags, usual, result),
        }
    }

    /// Whether the operation may move or align a pointer, and so give a marked address.
    pub fn may_mark(&self, op: BinaryOp, width: Width, b: Operand, result: Value) -> bool {
        let aligns = op == BinaryOp::And && b.constant.is_some_and(|mask| mask as u64 >> 32 == u32::MAX.into());
        width == Width::W64
            && self.policy.follows_positions()
            && self.ir.maybe_set(result) >= LOWEST_ADDRESS
            && (aligns || matches!(op, BinaryOp::Add | BinaryOp::Sub))
    }

    /// [`Self::carry`] for the low `width` bytes. Those above the last that may have a tag are copies of that.
    fn scalar_carry(&mut self, width: Width, tags: Value) -> Value {
        let tagged_bytes = (self.ir.maybe_set(tags) | 1).ilog2() + 1;
        let lane = Width::holding(u64::MAX.unbounded_shr(64u32.saturating_sub(8 * tagged_bytes))).min(width);
        let carried = self.carry(lane, tags);
        if lane == width { carried } else { self.gather(width, carried, |at| Some(at.min(lane.bytes() - 1))) }
    }

    fn rotate(&mut self, width: Width, tags: Value, count: u32) -> Value {
        let mut by = |bytes: u32| self.gather(width, tags, |at| Some((at + bytes as usize) % width.bytes()));
        let near = by(count / 8);
        if count.is_multiple_of(8) {
            return near;
        }
        let far = by(count / 8 + 1);
        self.union(near, far)
    }

    fn variable_shift(&mut self, op: BinaryOp, width: Width, a: Operand, count: Operand) -> Value {
        let distance = self.ir.and_imm(Width::W64, count.value, BinaryOp::shift_count(width, u64::MAX).into());
        let shifted = if op == BinaryOp::Shl {
            self.shift_by_variable(Shift::Left, Width::W64, a.tags, distance)
        } else {
            let tags = self.ir.keep_low(width, a.tags);
            self.shift_by_variable(Shift::Right, Width::W64, tags, distance)
        };
        let sign = self.gather(width, a.tags, |_| (op == BinaryOp::Sar).then_some(width.bytes() - 1));
        let from_count = self.gather(width, count.tags, |_| Some(0));
        let everywhere = self.union(sign, from_count);
        self.union(shifted, everywhere)
    }
}

fn direction(op: BinaryOp) -> Option<Shift> {
    match op {
        BinaryOp::Shl => Some(Shift::Left),
        BinaryOp::Shr => Some(Shift::Right),
        BinaryOp::Sar => Some(Shift::RightSigned),
        _ => None,
    }
}
