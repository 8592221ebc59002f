//! Shifts and rotations.
//!
//! Where the manuals leave flags undefined, `shl` has those of its last doubling, as if by `add`. The other
//! shifts clear AF, and they and the rotations clear OF unless the count is 1.

use sysemu_ir::Width::{W8, W16, W32, W64};
use sysemu_ir::flags::{CARRY, OVERFLOW};
use sysemu_ir::{BinaryOp, Cond, FlagsOp, Value, Width};

use crate::lifter::{Lifter, Place};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Left,
    Right,
}
use Direction::{Left, Right};

/// The operands of a shift.
struct Shift {
    width: Width,
    place: Place,
    value: Value,
    /// Already masked.
    count: Value,
}

impl Shift {
    fn read(l: &mut Lifter) -> Self {
        let (width, (place, value)) = (l.width(0), l.read_for_update(0));
        let count = l.read(l.instruction.op_count() - 1);
        Self { width, place, value, count: l.ir.and_imm(W32, count, if width == W64 { 63 } else { 31 }) }
    }

    fn top_bit(&self) -> u32 {
        self.width.bits() - 1
    }

    /// The value shifted by one place less than the count, so that the last bit to leave is at its edge.
    fn all_but_last(&self, l: &mut Lifter, op: BinaryOp) -> Value {
        let count = l.ir.sub_imm(W32, self.count, 1);
        l.ir.binary(op, self.width, self.value, count)
    }

    /// CF from bit `bit` of `source`, and OF, which for a count of 1 says whether the sign changed.
    fn carry_and_overflow(&self, l: &mut Lifter, source: Value, bit: u32, result: Value) -> Value {
        let carry = l.bit_as_flag(source, bit, CARRY);
        let is_single = l.ir.compare_imm(Cond::Equal, W8, self.count, 1);
        if is_single == Value::ZERO {
            return carry;
        }
        let changed = l.ir.xor(self.width, self.value, result);
        let sign_changed = l.ir.shr_imm(self.width, changed, self.top_bit().into());
        let overflow = l.ir.and(W32, sign_changed, is_single);
        l.ir.or(W16, carry, overflow)
    }

    /// Writes the result. A count of 0 keeps the flags.
    fn finish(&self, l: &mut Lifter, result: Value, flags: Value) {
        let old = if l.ir.block().constant(self.count).is_some_and(|count| count != 0) { flags } else { l.flags() };
        let flags = l.ir.select(self.count, flags, old);
        l.write_place(self.place, result);
        l.set_flags(flags);
    }

    fn finish_shift(&self, l: &mut Lifter, result: Value, carry_source: Value, carry_bit: u32) {
        let (computed, edge) =
            (l.result_flags(self.width, result), self.carry_and_overflow(l, carry_source, carry_bit, result));
        let flags = l.ir.or(W16, computed, edge);
        self.finish(l, result, flags);
    }

    fn finish_rotation(&self, l: &mut Lifter, result: Value, carry_source: Value, carry_bit: u32) {
        let edge = self.carry_and_overflow(l, carry_source, carry_bit, result);
        let flags = l.flags_with(CARRY | OVERFLOW, edge);
        self.finish(l, result, flags);
    }
}

pub fn left(l: &mut Lifter) {
    let shift = Shift::read(l);
    let half = shift.all_but_last(l, BinaryOp::Shl);
    let flags = l.ir.flags(FlagsOp::Add, shift.width, half, half);
    let result = l.ir.shl(shift.width, shift.value, shift.count);
    shift.finish(l, result, flags);
}

pub fn right(l: &mut Lifter, op: BinaryOp) {
    let shift = Shift::read(l);
    let result = l.ir.binary(op, shift.width, shift.value, shift.count);
    match l.ir.block().constant(shift.count) {
        Some(count @ 1..) if count <= shift.width.bits().into() => {
            shift.finish_shift(l, result, shift.value, count as u32 - 1)
        }
        _ => {
            let last = shift.all_but_last(l, op);
            shift.finish_shift(l, result, last, 0);
        }
    }
}

/// `shld` and `shrd`. A 16-bit count above 16 is undefined; here zeros follow the second operand in.
pub fn double(l: &mut Lifter, direction: Direction) {
    let (shift, filler) = (Shift::read(l), l.read(1));
    let width = shift.width;
    let (out, back) = if direction == Left { (BinaryOp::Shl, BinaryOp::Shr) } else { (BinaryOp::Shr, BinaryOp::Shl) };
    if width == W16 {
        let (low, high) = if direction == Left { (filler, shift.value) } else { (shift.value, filler) };
        let both = Shift { width: W32, value: l.ir.insert(W16, 2, low, high), ..shift };
        let (moved, last) = (l.ir.binary(out, W32, both.value, shift.count), both.all_but_last(l, out));
        let (result, carry_bit) = if direction == Left { (l.ir.shr_imm(W32, moved, 16), 31) } else { (moved, 0) };
        return shift.finish_shift(l, result, last, carry_bit);
    }
    let (kept, distance) = (l.ir.binary(out, width, shift.value, shift.count), l.ir.sub(W8, Value::ZERO, shift.count));
    let entering = l.ir.binary(back, width, filler, distance);
    let entering = l.ir.select(shift.count, entering, Value::ZERO);
    let (result, last) = (l.ir.or(width, kept, entering), shift.all_but_last(l, out));
    shift.finish_shift(l, result, last, if direction == Left { shift.top_bit() } else { 0 });
}

pub fn rotate(l: &mut Lifter, direction: Direction) {
    let shift = Shift::read(l);
    let distance = if direction == Right { shift.count } else { l.ir.sub(W8, Value::ZERO, shift.count) };
    let distance = match l.ir.block().constant(distance) {
        Some(distance) => l.ir.constant(distance & u64::from(shift.top_bit())),
        None => distance,
    };
    let result = l.ir.rotate_right(shift.width, shift.value, distance);
    shift.finish_rotation(l, result, result, if direction == Left { 0 } else { shift.top_bit() });
}

/// `rcl` and `rcr`: the operand and CF rotate as one value that is a bit wider.
pub fn rotate_through_carry(l: &mut Lifter, direction: Direction) {
    let (shift, carry) = (Shift::read(l), l.test(Cond::Below));
    let (width, bits) = (shift.width, u64::from(shift.width.bits()));
    let ring = l.ir.constant(bits + 1);
    let turns = if width >= W32 { Value::ZERO } else { l.ir.binary(BinaryOp::DivUnsigned, W32, shift.count, ring) };
    let whole_turns = l.ir.mul(W32, turns, ring);
    let count = l.ir.sub(W32, shift.count, whole_turns);

    let (out, back) = if direction == Left { (BinaryOp::Shl, BinaryOp::Shr) } else { (BinaryOp::Shr, BinaryOp::Shl) };
    let (entry_bit, exit_bit) = if direction == Left { (0, bits - 1) } else { (bits - 1, 0) };
    let (count_less_one, size) = (l.ir.sub_imm(W32, count, 1), l.ir.constant(bits));
    let rest = l.ir.sub(W32, size, count);
    let kept = l.ir.binary(out, width, shift.value, count);
    let carried = l.ir.shl_imm(width, carry, entry_bit);
    let carried = l.ir.binary(out, width, carried, count_less_one);
    let wrapped = l.ir.binary(back, width, shift.value, rest);
    let wrapped = l.ir.binary(back, width, wrapped, Value::ONE);
    let entering = l.ir.or(width, carried, wrapped);
    let rotated = l.ir.or(width, kept, entering);
    let last = l.ir.binary(out, width, shift.value, count_less_one);
    let last = l.ir.shr_imm(width, last, exit_bit);

    let (result, carry) = (l.ir.select(count, rotated, shift.value), l.ir.select(count, last, carry));
    // On the way left, the old CF does not reach the sign, and so must not tag OF.
    let edge = shift.carry_and_overflow(l, carry, 0, if direction == Left { kept } else { result });
    let flags = l.flags_with(CARRY | OVERFLOW, edge);
    shift.finish(l, result, flags);
}
