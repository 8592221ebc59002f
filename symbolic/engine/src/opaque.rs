//! Formulas for those of the IR's opaque functions that ordinary programs apply to their input.

use sysemu_ir::flags;
use sysemu_solver::{Expr, Op};

use crate::scalar::pack_flags;

/// The result and the status of the function called `name`, if there is a formula for it.
pub fn apply(name: &str, [a, b, c, _]: &[Expr; 4]) -> Option<(Expr, Expr)> {
    match name {
        "untagged" => Some((a.clone(), Expr::truth(false))),
        "divide_unsigned_128" => Some(divide(&a.resize(64), &b.resize(64), &c.resize(64), false)),
        "divide_signed_128" => Some(divide(&a.resize(64), &b.resize(64), &c.resize(64), true)),
        "pcmpstri" if c.is_constant() => string_index(a, b, c.value()),
        _ => None,
    }
}

fn divide(high: &Expr, low: &Expr, divisor: &Expr, is_signed: bool) -> (Expr, Expr) {
    let (quotient, fails) = if !is_signed {
        let width = if *high == high.like(0_u8) { 64 } else { 128 };
        (high.concat(low).resize(width).binary(Op::DivUnsigned, &divisor.resize(width)), high.below(divisor).not())
    } else if *high == low.sign().spread(64) {
        (low.binary(Op::DivSigned, divisor), divisor.is(0_u8).or(&low.is(1_u64 << 63).and(&divisor.is(u64::MAX))))
    } else {
        let quotient = high.concat(low).binary(Op::DivSigned, &divisor.sign_extend(128));
        let fails = divisor.is(0_u8).or(&quotient.equal(&quotient.resize(64).sign_extend(128)).not());
        (quotient, fails)
    };
    (fails.select(&low.like(0_u8), &quotient.resize(64)), fails)
}

/// `pcmpistri` on bytes, which is how the C library searches for one of several characters.
fn string_index(pattern: &Expr, text: &Expr, control: u128) -> Option<(Expr, Expr)> {
    const WORDS_OR_EXPLICIT: u128 = 0x101;
    if control & WORDS_OR_EXPLICIT != 0 {
        return None;
    }
    let less = |a: &Expr, b: &Expr| a.binary(if control & 2 == 0 { Op::Below } else { Op::Less }, b);
    // Each character, and whether it comes before the first zero.
    let characters = |vector: &Expr| -> Vec<(Expr, Expr)> {
        let mut is_valid = Expr::truth(true);
        let with_validity = |byte: Expr| {
            is_valid = is_valid.and(&byte.is_nonzero());
            (byte, is_valid.clone())
        };
        vector.parts(8).map(with_validity).collect()
    };
    let (pattern, text) = (characters(pattern), characters(text));
    let any = |all: &mut dyn Iterator<Item = Expr>| all.fold(Expr::truth(false), |sum, it| sum.or(&it));
    let matches_at = |place: usize| {
        let (character, is_valid) = &text[place];
        let same = |a: &(Expr, Expr), b: &(Expr, Expr)| a.1.and(&b.1).and(&a.0.equal(&b.0));
        let within = |it: &[(Expr, Expr)]| it[1].1.and(&less(character, &it[0].0).or(&less(&it[1].0, character)).not());
        let found = match control >> 2 & 3 {
            0 => any(&mut pattern.iter().map(|it| same(it, &text[place]))),
            1 => is_valid.and(&any(&mut pattern.chunks(2).map(within))),
            2 => same(&pattern[place], &text[place]).or(&pattern[place].1.or(is_valid).not()),
            _ => any(&mut pattern.iter().zip(&text[place..]).map(|(a, b)| a.1.and(&same(a, b).not()))).not(),
        };
        match control >> 4 & 3 {
            1 => found.not(),
            3 => found.xor(is_valid),
            _ => found,
        }
    };
    let matches: Vec<_> = (0..16).map(matches_at).collect();
    let order = (0..16_u8).map(|step| if control & 0x40 == 0 { 15 - step } else { step });
    let index = order.fold(Expr::constant(8, 16_u8), |rest, at| matches[usize::from(at)].select(&rest.like(at), &rest));
    let status = pack_flags([
        (flags::CARRY, any(&mut matches.iter().cloned())),
        (flags::ZERO, text[15].1.not()),
        (flags::NEGATIVE, pattern[15].1.not()),
        (flags::OVERFLOW, matches[0].clone()),
    ]);
    Some((index, status))
}
