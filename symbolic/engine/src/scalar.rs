//! The IR's scalar operations as formulas. Scalars are 64 bits wide.

use sysemu_ir::{BinaryOp, Cond, FlagsOp, UnaryOp, Width, flags};
use sysemu_solver::{Expr, Op};

pub fn unary(op: UnaryOp, width: Width, a: &Expr) -> Expr {
    let (a, bits) = (a.resize(width.bits()), width.bits());
    let number = |value: u32| Expr::constant(8, value);
    let result = match op {
        UnaryOp::ZeroExtend => a,
        UnaryOp::SignExtend => a.sign_extend(64),
        UnaryOp::ByteSwap => Expr::from_parts(a.parts(8).rev()),
        UnaryOp::LeadingZeros => {
            (0..bits).fold(number(bits), |rest, at| a.bit(at).select(&number(bits - 1 - at), &rest))
        }
        UnaryOp::TrailingZeros => (0..bits).rev().fold(number(bits), |rest, at| a.bit(at).select(&number(at), &rest)),
        UnaryOp::CountOnes => a.parts(1).fold(number(0), |sum, bit| sum.add(&bit.resize(8))),
    };
    result.resize(64)
}

pub fn binary(op: BinaryOp, width: Width, a: &Expr, b: &Expr) -> Expr {
    let bits = width.bits();
    let (a, b) = (a.resize(bits), b.resize(bits));
    let shift = |op| a.binary(op, &b.resize(if width == Width::W64 { 6 } else { 5 }).resize(bits));
    let divide = |op| b.is(0_u8).select(&a.like(0_u8), &a.binary(op, &b));
    let result = match op {
        BinaryOp::Add => a.add(&b),
        BinaryOp::Sub => a.sub(&b),
        BinaryOp::And => a.and(&b),
        BinaryOp::Or => a.or(&b),
        BinaryOp::Xor => a.xor(&b),
        BinaryOp::Mul => a.mul(&b),
        BinaryOp::MulHighUnsigned => a.resize(2 * bits).mul(&b.resize(2 * bits)).extract(bits, bits),
        BinaryOp::MulHighSigned => a.sign_extend(2 * bits).mul(&b.sign_extend(2 * bits)).extract(bits, bits),
        BinaryOp::DivUnsigned => divide(Op::DivUnsigned),
        BinaryOp::DivSigned => divide(Op::DivSigned),
        BinaryOp::Shl => shift(Op::Shl),
        BinaryOp::Shr => shift(Op::Shr),
        BinaryOp::Sar => shift(Op::Sar),
        BinaryOp::RotateRight => {
            let count = b.resize(bits.ilog2()).resize(bits);
            a.binary(Op::Shr, &count).or(&a.binary(Op::Shl, &a.like(bits).sub(&count)))
        }
    };
    result.resize(64)
}

/// `base` with the bits from `at` up replaced by `part`.
pub fn insert(base: &Expr, at: u32, part: Expr) -> Expr {
    let end = at + part.width();
    let below = (at > 0).then(|| base.extract(0, at));
    let above = (end < base.width()).then(|| base.extract(end, base.width() - end));
    Expr::from_parts(below.into_iter().chain([part]).chain(above))
}

/// A value with these single bits, each given by its mask, and the filler.
pub fn pack_flags<const N: usize>(each: [(u64, Expr); N]) -> Expr {
    let flag = |mask| each.iter().find(|it| it.0 == mask).map_or(Expr::truth(mask == flags::FILLER), |it| it.1.clone());
    Expr::from_parts((0..16).map(|index| flag(1 << index))).resize(64)
}

pub fn flags(op: FlagsOp, width: Width, a: &Expr, b: &Expr, carry: &Expr) -> Expr {
    let bits = width.bits();
    let (a, b, carry) = (a.resize(bits), b.resize(bits), carry.bit(0));
    let (result, carries, overflows);
    if op == FlagsOp::Add {
        result = a.add(&b).add(&carry.resize(bits));
        carries = result.below(&a).or(&carry.and(&result.equal(&a)));
        overflows = a.sign().xor(&result.sign()).and(&b.sign().xor(&result.sign()));
    } else {
        result = a.sub(&b).sub(&carry.resize(bits));
        let borrows_from_equal = carry.and(&a.equal(&b));
        carries = a.below(&b).or(&borrows_from_equal);
        // In this form, a signed comparison simplifies to itself.
        overflows = a.less(&b).or(&borrows_from_equal).xor(&result.sign());
    }
    let is_plain_comparison = op == FlagsOp::Sub && carry == Expr::truth(false);
    pack_flags([
        (flags::OVERFLOW, overflows),
        (flags::CARRY, carries),
        (flags::PARITY, [4, 2, 1].into_iter().fold(result.resize(8), fold_in_half).not()),
        (flags::HALF_CARRY, a.bit(4).xor(&b.bit(4)).xor(&result.bit(4))),
        (flags::ZERO, if is_plain_comparison { a.equal(&b) } else { result.is(0_u8) }),
        (flags::NEGATIVE, result.sign()),
    ])
}

fn fold_in_half(value: Expr, half: u32) -> Expr {
    value.extract(0, half).xor(&value.extract(half, half))
}

pub fn test(cond: Cond, packed: &Expr) -> Expr {
    let flag = |mask: u64| packed.bit(mask.ilog2());
    let less = || flag(flags::NEGATIVE).xor(&flag(flags::OVERFLOW));
    match cond {
        Cond::Overflow | Cond::Below | Cond::Equal | Cond::Negative | Cond::ParityEven => flag(cond.reads()),
        Cond::BelowOrEqual => flag(flags::CARRY).or(&flag(flags::ZERO)),
        Cond::Less => less(),
        Cond::LessOrEqual => less().or(&flag(flags::ZERO)),
        _ => test(cond.opposite(), packed).not(),
    }
}
