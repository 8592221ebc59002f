//! Scalar operations, and the rules that simplify them.

use super::Builder;
use crate::flags::{Cond, FlagsOp};
use crate::op::Op;
use crate::scalar::{BinaryOp, UnaryOp, insert_bytes};
use crate::value::{Value, Width};

macro_rules! binary_shorthands {
    ($($name:ident $with_constant:ident $op:ident;)*) => {$(
        pub fn $name(&mut self, width: Width, a: Value, b: Value) -> Value {
            self.binary(BinaryOp::$op, width, a, b)
        }

        pub fn $with_constant(&mut self, width: Width, a: Value, b: u64) -> Value {
            let b = self.constant(b);
            self.binary(BinaryOp::$op, width, a, b)
        }
    )*};
}

impl Builder {
    binary_shorthands! {
        add add_imm Add;
        sub sub_imm Sub;
        and and_imm And;
        or or_imm Or;
        xor xor_imm Xor;
        mul mul_imm Mul;
        shl shl_imm Shl;
        shr shr_imm Shr;
        sar sar_imm Sar;
        rotate_right rotate_right_imm RotateRight;
    }

    pub fn not(&mut self, width: Width, a: Value) -> Value {
        self.xor_imm(width, a, width.mask())
    }

    /// Keeps the low `width` bits.
    pub fn zero_extend(&mut self, width: Width, a: Value) -> Value {
        self.unary(UnaryOp::ZeroExtend, width, a)
    }

    /// Extends the low `width` bits to all 64.
    pub fn sign_extend(&mut self, width: Width, a: Value) -> Value {
        self.unary(UnaryOp::SignExtend, width, a)
    }

    pub fn unary(&mut self, op: UnaryOp, width: Width, a: Value) -> Value {
        let fits = |mask: u64| self.maybe_set(a) & !mask == 0;
        if op == UnaryOp::ZeroExtend && fits(width.mask()) || op == UnaryOp::SignExtend && fits(width.mask() >> 1) {
            return a;
        }
        let a = self.low_part(width, a);
        match self.block.constant(a) {
            Some(a) => self.constant(op.eval(width, a)),
            None if op == UnaryOp::ZeroExtend && self.maybe_set(a) & !width.mask() == 0 => a,
            None => self.push(Op::Unary { op, width, a }),
        }
    }

    pub fn binary(&mut self, op: BinaryOp, width: Width, a: Value, b: Value) -> Value {
        use BinaryOp::*;
        let (a, b) = (self.low_part(width, a), self.low_part(width, b));
        let (a, b) = if op.commutes() && self.block.constant(a).is_some() { (b, a) } else { (a, b) };
        let used = self.maybe_set(a) & width.mask();
        match (op, self.block.constant(a), self.block.constant(b)) {
            (_, Some(a), Some(b)) => self.constant(op.eval(width, a, b)),
            (Add | Sub | Or | Xor | Shl | Shr | Sar | RotateRight, _, Some(0)) | (Mul, _, Some(1)) => {
                self.zero_extend(width, a)
            }
            (Mul, _, Some(0)) => Value::ZERO,
            (Mul, _, Some(factor)) if factor.is_power_of_two() => self.shl_imm(width, a, factor.ilog2().into()),
            (And, _, Some(mask)) if used & mask == 0 => Value::ZERO,
            (And, _, Some(mask)) if used & !mask == 0 => self.zero_extend(width, a),
            (And, _, Some(mask)) => match self.relevant_part(mask, a) {
                part if part != a => self.binary(And, width, part, b),
                _ => self.push(Op::Binary { op, width, a, b }),
            },
            (Sub, _, Some(amount)) => self.add_imm(width, a, amount.wrapping_neg()),
            (Sub | Xor, ..) if a == b => Value::ZERO,
            (And | Or, ..) if a == b => self.zero_extend(width, a),
            _ => self.push(Op::Binary { op, width, a, b }),
        }
    }

    /// All 64 bits of `base`, with `width` bits from byte `at` replaced by the low bits of `part`.
    pub fn insert(&mut self, width: Width, at: u8, base: Value, part: Value) -> Value {
        let part = self.low_part(width, part);
        match (self.block.constant(base), self.block.constant(part)) {
            (Some(base), Some(part)) => self.constant(insert_bytes(width, at, base.into(), part) as u64),
            _ if at == 0 && self.maybe_set(base) & !width.mask() == 0 => self.zero_extend(width, part),
            _ if (width, at) == (Width::W8, 1)
                && let Some(word) = self.word_of(base, part) =>
            {
                word
            }
            _ => self.push_once(Op::Insert { width, at, base, part }),
        }
    }

    /// The 16-bit value that has been split into these two bytes, as when a pair of registers was written.
    fn word_of(&self, low: Value, high: Value) -> Option<Value> {
        let Op::Unary { op: UnaryOp::ZeroExtend, width: Width::W8, a: word } = self.block.definition(low)? else {
            return None;
        };
        let Op::Binary { op: BinaryOp::Shr, width, a, b } = self.block.definition(high)? else { return None };
        let is_split = a == word && width > Width::W8 && self.block.constant(b) == Some(8);
        (is_split && self.maybe_set(word) <= Width::W16.mask()).then_some(word)
    }

    /// Finds a pure operation among the last few, or else adds it. Accesses through one value can share a lookup.
    fn push_once(&mut self, op: Op) -> Value {
        const REACH: usize = 16;
        let earlier = self.block.ops.iter().enumerate().rev().take(REACH).find(|&(_, &other)| other == op);
        earlier.map(|(index, _)| Value::of_op(index)).unwrap_or_else(|| self.push(op))
    }

    /// The flags of `a + b` or `a - b`. For those of a logical result, subtract [`Value::ZERO`] from it.
    pub fn flags(&mut self, op: FlagsOp, width: Width, a: Value, b: Value) -> Value {
        self.flags_with_carry(op, width, a, b, Value::ZERO)
    }

    /// The flags of `a + b + carry` or `a - b - carry`.
    pub fn flags_with_carry(&mut self, op: FlagsOp, width: Width, a: Value, b: Value, carry: Value) -> Value {
        let (a, b) = (self.low_part(width, a), self.low_part(width, b));
        let (a, b) = if op == FlagsOp::Sub && a == b { (Value::ZERO, Value::ZERO) } else { (a, b) };
        match [a, b, carry].map(|operand| self.block.constant(operand)) {
            [Some(a), Some(b), Some(carry)] => self.constant(op.eval(width, a, b, carry)),
            _ => self.push(Op::Flags { op, width, a, b, carry }),
        }
    }

    /// 1 if `cond` holds of `flags`, else 0.
    pub fn test(&mut self, cond: Cond, flags: Value) -> Value {
        let flags = self.relevant_part(cond.reads(), flags);
        match self.block.constant(flags) {
            Some(flags) => self.constant(cond.eval(flags).into()),
            None if self.maybe_set(flags) & cond.reads() == 0 => self.constant(cond.eval(0).into()),
            None => self.push(Op::Test { cond, flags }),
        }
    }

    /// 1 if `a` stands to `b` as `cond` says, else 0.
    pub fn compare(&mut self, cond: Cond, width: Width, a: Value, b: Value) -> Value {
        let flags = self.flags(FlagsOp::Sub, width, a, b);
        self.test(cond, flags)
    }

    pub fn compare_imm(&mut self, cond: Cond, width: Width, a: Value, b: u64) -> Value {
        let b = self.constant(b);
        self.compare(cond, width, a, b)
    }

    /// 1 if `condition` is zero, else 0.
    pub fn is_zero(&mut self, condition: Value) -> Value {
        match self.block.definition(condition) {
            Some(Op::Test { cond, flags }) => self.test(cond.opposite(), flags),
            _ => self.compare(Cond::Equal, Width::W64, condition, Value::ZERO),
        }
    }

    /// A value with the same low `width` bits as `value`, looking through extensions and insertions.
    fn low_part(&mut self, width: Width, value: Value) -> Value {
        if let Some(number) = self.block.constant(value) {
            return if number & !width.mask() == 0 { value } else { self.constant(number & width.mask()) };
        }
        match self.block.definition(value) {
            Some(Op::Insert { width: inserted, at: 0, part, .. }) if inserted >= width => self.low_part(width, part),
            _ => value,
        }
    }

    /// A value that agrees with `value` on the bits of `mask`, looking through what only changes other bits.
    fn relevant_part(&self, mask: u64, value: Value) -> Value {
        let part = match self.block.definition(value) {
            Some(Op::Binary { op, width, a, b }) if mask & !width.mask() == 0 => match op {
                BinaryOp::Or | BinaryOp::Xor if self.maybe_set(b) & mask == 0 => a,
                BinaryOp::Or | BinaryOp::Xor if self.maybe_set(a) & mask == 0 => b,
                BinaryOp::And if self.block.constant(b).is_some_and(|kept| mask & !kept == 0) => a,
                _ => return value,
            },
            _ => return value,
        };
        self.relevant_part(mask, part)
    }
}
