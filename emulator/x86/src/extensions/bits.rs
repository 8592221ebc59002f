//! Counting bits, and the bit-field instructions of BMI.

use sysemu_ir::Width::{W8, W16, W32};
use sysemu_ir::{BinaryOp, Cond, Function, UnaryOp, Value, Width, flags};

use crate::lifter::Lifter;

/// Writes the destination, and sets its flags with `carry` (0 or 1) in CF.
fn finish(l: &mut Lifter, result: Value, carry: Value) {
    let (logical, carry) = (l.result_flags(l.width(0), result), l.bit_as_flag(carry, 0, flags::CARRY));
    let packed = l.ir.or(W16, logical, carry);
    l.write(0, result);
    l.set_flags(packed);
}

pub fn count(l: &mut Lifter, op: UnaryOp) {
    let (width, source) = (l.width(0), l.read(1));
    let count = l.ir.unary(op, width, source);
    let zero = l.result_flags(W8, count);
    let mut packed = l.ir.and_imm(W16, zero, flags::FILLER | flags::ZERO);
    if op != UnaryOp::CountOnes {
        // Only a source of zero counts up to the width.
        let carry = l.bit_as_flag(count, width.bits().ilog2(), flags::CARRY);
        packed = l.ir.or(W16, packed, carry);
    }
    l.write(0, count);
    l.set_flags(packed);
}

pub fn and_not(l: &mut Lifter) {
    let (width, a, b) = (l.width(0), l.read(1), l.read(2));
    let inverted = l.ir.not(width, a);
    let result = l.ir.and(width, inverted, b);
    finish(l, result, Value::ZERO);
}

pub fn isolate_lowest(l: &mut Lifter) {
    let (width, source) = (l.width(0), l.read(1));
    let negated = l.ir.sub(width, Value::ZERO, source);
    let (result, carry) = (l.ir.and(width, source, negated), l.ir.compare_imm(Cond::NotEqual, width, source, 0));
    finish(l, result, carry);
}

/// `blsr` and `blsmsk`, which combine `x` with `x - 1`.
pub fn with_predecessor(l: &mut Lifter, op: BinaryOp) {
    let (width, source) = (l.width(0), l.read(1));
    let less = l.ir.sub_imm(width, source, 1);
    let (result, carry) = (l.ir.binary(op, width, source, less), l.ir.compare_imm(Cond::Equal, width, source, 0));
    finish(l, result, carry);
    if op == BinaryOp::Xor {
        // That mask is never zero, so ZF is a constant and takes no tag.
        let packed = l.flags_with(flags::ZERO, Value::ZERO);
        l.set_flags(packed);
    }
}

/// As many low bits of `value` as the byte `count` says, and 1 if that is all of them.
fn low_bits(l: &mut Lifter, width: Width, value: Value, count: Value) -> (Value, Value) {
    let all = l.ir.compare_imm(Cond::AboveOrEqual, W8, count, width.bits().into());
    let count = l.ir.zero_extend(W8, count);
    let above = l.ir.shl(width, Value::ONE, count);
    let above = l.ir.select(all, Value::ZERO, above);
    let mask = l.ir.sub_imm(width, above, 1);
    (l.ir.and(width, value, mask), all)
}

pub fn zero_high(l: &mut Lifter) {
    let (source, count) = (l.read(1), l.read(2));
    let (result, all) = low_bits(l, l.width(0), source, count);
    finish(l, result, all);
}

pub fn extract_field(l: &mut Lifter) {
    let (width, source, control) = (l.width(0), l.read(1), l.read(2));
    let (start, length) = (l.ir.zero_extend(W8, control), l.ir.shr_imm(W32, control, 8));
    let (inside, shifted) =
        (l.ir.compare_imm(Cond::Below, W8, start, width.bits().into()), l.ir.shr(width, source, start));
    let shifted = l.ir.select(inside, shifted, Value::ZERO);
    let (result, _) = low_bits(l, width, shifted, length);
    finish(l, result, Value::ZERO);
}

/// `pdep` and `pext`.
pub fn under_mask(l: &mut Lifter, function: &'static Function) {
    let width = l.width(0);
    let arguments = [l.read(1), l.read(2)].map(|value| l.ir.zero_extend(width, value));
    let result = l.ir.apply(function, &arguments);
    l.write(0, result);
}
