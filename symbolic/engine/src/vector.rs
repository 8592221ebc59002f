//! The IR's vector operations as formulas. Vectors are 128 bits wide.

use sysemu_ir::{BinaryOp, Shift, VectorOp, Width};
use sysemu_solver::{Expr, Op};

use crate::scalar;

pub fn binary(op: VectorOp, lane: Width, a: &Expr, b: &Expr) -> Expr {
    let bits = lane.bits();
    match op {
        VectorOp::And => a.and(b),
        VectorOp::Or => a.or(b),
        VectorOp::Xor => a.xor(b),
        VectorOp::AndNot => a.not().and(b),
        VectorOp::PackSigned | VectorOp::PackUnsigned => {
            let wide = a.parts(2 * bits).chain(b.parts(2 * bits));
            Expr::from_parts(wide.map(|it| saturate(&it, bits, op == VectorOp::PackSigned)))
        }
        VectorOp::Lookup => Expr::from_parts(b.parts(8).map(|index| {
            let (zero, low) = (index.like(0_u8), index.resize(4));
            let picked = a.parts(8).zip(0_u8..).fold(zero.clone(), |rest, (byte, at)| low.is(at).select(&byte, &rest));
            index.sign().select(&zero, &picked)
        })),
        _ => Expr::from_parts(a.parts(bits).zip(b.parts(bits)).map(|(a, b)| in_lane(op, lane, &a, &b))),
    }
}

fn in_lane(op: VectorOp, lane: Width, a: &Expr, b: &Expr) -> Expr {
    let (bits, half) = (lane.bits(), lane.bits() / 2);
    let (signed, unsigned) = (|it: &Expr| it.sign_extend(2 * bits), |it: &Expr| it.resize(2 * bits));
    let product = |at| a.extract(at, half).sign_extend(bits).mul(&b.extract(at, half).sign_extend(bits));
    match op {
        VectorOp::Add => a.add(b),
        VectorOp::Sub => a.sub(b),
        VectorOp::AddSaturateSigned => saturate(&signed(a).add(&signed(b)), bits, true),
        VectorOp::AddSaturateUnsigned => saturate(&unsigned(a).add(&unsigned(b)), bits, false),
        VectorOp::SubSaturateSigned => saturate(&signed(a).sub(&signed(b)), bits, true),
        VectorOp::SubSaturateUnsigned => a.below(b).select(&a.like(0_u8), &a.sub(b)),
        VectorOp::Equal => a.equal(b).spread(bits),
        VectorOp::Greater => b.less(a).spread(bits),
        VectorOp::MinSigned => a.less(b).select(a, b),
        VectorOp::MinUnsigned => b.below(a).select(b, a),
        VectorOp::MaxSigned => a.less(b).select(b, a),
        VectorOp::MaxUnsigned => a.below(b).select(b, a),
        VectorOp::Average => unsigned(a).add(&unsigned(b)).add(&Expr::constant(2 * bits, 1_u8)).extract(1, bits),
        VectorOp::Mul => a.mul(b),
        VectorOp::MulHighSigned => scalar::binary(BinaryOp::MulHighSigned, lane, a, b).resize(bits),
        VectorOp::MulHighUnsigned => scalar::binary(BinaryOp::MulHighUnsigned, lane, a, b).resize(bits),
        VectorOp::MulWideSigned => product(0),
        VectorOp::MulWideUnsigned => a.resize(half).resize(bits).mul(&b.resize(half).resize(bits)),
        VectorOp::MulAddPairs => product(0).add(&product(half)),
        VectorOp::MulAddBytes => {
            let product = |at| unsigned(&a.extract(at, 8)).mul(&signed(&b.extract(at, 8)));
            saturate(&product(0).add(&product(8)), bits, true)
        }
        VectorOp::MulHighRounded => signed(a).mul(&signed(b)).add(&Expr::constant(32, 0x4000_u16)).extract(15, bits),
        VectorOp::ShiftLeft => a.binary(Op::Shl, b),
        VectorOp::ShiftRight => a.binary(Op::Shr, b),
        VectorOp::ShiftRightSigned => a.binary(Op::Sar, b),
        VectorOp::SumOfDifferences => {
            let differences = a.parts(8).zip(b.parts(8)).map(|(a, b)| a.below(&b).select(&b.sub(&a), &a.sub(&b)));
            differences.fold(Expr::constant(16, 0_u8), |sum, it| sum.add(&it.resize(16))).resize(bits)
        }
        VectorOp::And
        | VectorOp::Or
        | VectorOp::Xor
        | VectorOp::AndNot
        | VectorOp::Lookup
        | VectorOp::PackSigned
        | VectorOp::PackUnsigned => unreachable!("{op:?} is built on whole vectors"),
    }
}

/// Narrows a signed number to `bits`.
fn saturate(wide: &Expr, bits: u32, is_signed: bool) -> Expr {
    let most = wide.like(u128::MAX >> (128 - bits + u32::from(is_signed)));
    let least = if is_signed { most.not() } else { wide.like(0_u8) };
    wide.less(&least).select(&least.resize(bits), &most.less(wide).select(&most.resize(bits), &wide.resize(bits)))
}

pub fn shift(op: Shift, lane: Width, vector: &Expr, count: &Expr) -> Expr {
    let (bits, most) = (lane.bits(), count.like(lane.bits()));
    let count = count.below(&most).select(count, &most).resize(bits);
    let op = match op {
        Shift::Left => Op::Shl,
        Shift::Right => Op::Shr,
        Shift::RightSigned => Op::Sar,
    };
    Expr::from_parts(vector.parts(bits).map(|it| it.binary(op, &count)))
}

pub fn permute(a: &Expr, b: &Expr, pattern: u128) -> Expr {
    let sources: Vec<_> = a.parts(8).chain(b.parts(8)).collect();
    let pick = |index: u8| sources.get(usize::from(index)).cloned().unwrap_or(Expr::constant(8, 0_u8));
    Expr::from_parts(pattern.to_le_bytes().map(pick))
}
