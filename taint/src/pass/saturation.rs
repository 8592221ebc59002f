//! A short cut to the tags that the scalar rules give.
//!
//! A value is *saturated* if each of its bytes that is not zero has the same labels, and the others have none. Its tags
//! then follow from the value alone. Under `zero-output`, hashes and ciphers compute saturated values from saturated
//! values, so nothing needs their tags until those are stored.

use sysemu_ir::{BinaryOp, Cond, Op, UnaryOp, Value, VectorOp, Width};

use super::position::ADDRESS_END;
use super::shadow::{Operand, Shadow};

/// How many operations are searched for the labels that they may give.
const MAX_SEARCH: u8 = 24;

impl Shadow<'_> {
    /// The tags of the `result` of `a op b`, if its operands show it to be saturated.
    pub fn saturated_result(
        &mut self,
        op: BinaryOp,
        width: Width,
        [a, b]: [Operand; 2],
        result: Value,
    ) -> Option<Value> {
        use BinaryOp::*;
        let [in_a, in_b] = [a, b].map(|operand| self.saturating_labels(width, operand));
        let (labels, saturated, other) = in_a.map(|it| (it, a, b)).or(in_b.map(|it| (it, b, a)))?;
        let are_alike = in_a == in_b;
        // A byte of the result that is not zero must come from such a byte of a saturated operand, or by a carry from one.
        let needs_low_byte = match op {
            _ if !are_alike && self.possible_labels(other.tags, &mut { MAX_SEARCH }) & !labels != 0 => return None,
            And | Mul => false,
            Xor | Or if are_alike => false,
            Shl | Shr | Sar | RotateRight if in_a.is_some() => false,
            Add | Sub if are_alike || self.ir.maybe_set(saturated.value) as u8 == u8::MAX => !are_alike,
            _ => return None,
        };
        let may_mark = self.may_mark(op, width, b, result);
        if (needs_low_byte || may_mark) && !self.may_fall_back {
            return None;
        }
        if needs_low_byte {
            let is_zero = self.ir.compare(Cond::Equal, Width::W8, saturated.value, Value::ZERO);
            self.ir.fall_back_if(is_zero);
        }
        if may_mark {
            let may_be_address = self.ir.compare_imm(Cond::Below, Width::W64, result, ADDRESS_END);
            self.ir.fall_back_if(may_be_address);
        }
        Some(self.saturated(width, labels, result))
    }

    /// The tags of `value`, if these `labels` saturate its low `width` bits.
    pub fn saturated(&mut self, width: Width, labels: u8, value: Value) -> Value {
        let everywhere = self.ir.literal(u128::from_le_bytes([labels; 16]) & width.wide_mask());
        self.computed(width, everywhere, value)
    }

    /// The labels that saturate the low `width` bits of `operand`, if its tags come from [`Self::saturated`].
    pub fn saturating_labels(&self, width: Width, operand: Operand) -> Option<u8> {
        let block = self.ir.block();
        let Op::Vector { op: VectorOp::AndNot, a: is_zero, b: everywhere, .. } = block.definition(operand.tags)? else {
            return None;
        };
        let Op::Pair { low: value, .. } = block.definition(block.compared_with_zero(is_zero)?)? else { return None };
        let has_same_bytes = operand.value == value
            || matches!(block.definition(operand.value), Some(Op::Unary { op: UnaryOp::ZeroExtend, a, .. }) if a == value);
        let (labels, maybe_set) = (block.literal(everywhere)?.to_le_bytes(), self.ir.maybe_set(operand.value));
        let is_even = (0..width.bytes()).all(|at| labels[at] == labels[0] || maybe_set.to_le_bytes()[at] == 0);
        (has_same_bytes && is_even).then_some(labels[0])
    }

    /// The labels that `tags` may have, as far as a `budget` of the operations behind them shows.
    fn possible_labels(&self, tags: Value, budget: &mut u8) -> u8 {
        let block = self.ir.block();
        if self.is_clean(tags) {
            return 0;
        }
        if let Some(bits) = block.literal(tags) {
            return bits.to_le_bytes().into_iter().fold(0, |all, labels| all | labels);
        }
        let Some(rest) = budget.checked_sub(1) else { return u8::MAX };
        *budget = rest;
        match block.definition(tags) {
            Some(Op::Vector { op: VectorOp::Or, a, b, .. } | Op::Permute { a, b, .. }) if a != b => {
                self.possible_labels(a, budget) | self.possible_labels(b, budget)
            }
            Some(Op::Vector { op: VectorOp::And, a, .. } | Op::Permute { a, .. }) => self.possible_labels(a, budget),
            Some(Op::Vector { op: VectorOp::AndNot, b, .. }) => self.possible_labels(b, budget),
            _ => u8::MAX,
        }
    }
}
