//! Constants and power series at the full width of a [`Real`]. Arguments are finite or zero.

use crate::real::{Class, Real};

/// An irrational number that the x87 can load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Constant {
    /// π.
    Pi,
    /// ln 2.
    Ln2,
    /// log₂ e.
    Log2E,
    /// log₂ 10.
    Log2Ten,
    /// log₁₀ 2.
    Log10Two,
}

impl Constant {
    /// The value, to 128 bits.
    pub const fn value(self) -> Real {
        let (exponent, significand) = match self {
            Self::Pi => (1, 0xc90f_daa2_2168_c234_c4c6_628b_80dc_1cd1),
            Self::Ln2 => (-1, 0xb172_17f7_d1cf_79ab_c9e3_b398_03f2_f6af),
            Self::Log2E => (0, 0xb8aa_3b29_5c17_f0bb_be87_fed0_691d_3e89),
            Self::Log2Ten => (1, 0xd49a_784b_cd1b_8afe_492b_f6ff_4daf_db4d),
            Self::Log10Two => (-2, 0x9a20_9a84_fbcf_f798_8f89_59ac_0b7c_9179),
        };
        Real::finite(false, exponent, significand)
    }
}

/// Terms this many bits below the sum no longer move a 64-bit result.
const NEGLIGIBLE: i32 = 100;
/// Every series here has converged by then, for the arguments that it is given.
const MOST_TERMS: i64 = 64;

/// Adds `term(1)`, `term(2)` and so on to `first` until they are negligible.
fn sum(first: Real, mut term: impl FnMut(i64) -> Real) -> Real {
    let mut total = first;
    for index in 1..MOST_TERMS {
        let next = term(index);
        total = total.plus(next);
        if next.class == Class::Zero || next.exponent < total.exponent - NEGLIGIBLE {
            break;
        }
    }
    total
}

/// A series in which each term is the last one times `ratio / divisor(index)`.
fn factorial_series(first: Real, ratio: Real, divisor: impl Fn(i64) -> i64) -> Real {
    let mut term = first;
    sum(first, |index| {
        term = term.times(ratio).over(Real::from_integer(divisor(index)));
        term
    })
}

/// `x + x * ratio / 3 + x * ratio^2 / 5 + ...`
fn odd_series(x: Real, ratio: Real) -> Real {
    let mut power = x;
    sum(x, |index| {
        power = power.times(ratio);
        power.over(Real::from_integer(2 * index + 1))
    })
}

/// For `|x| <= 1`.
pub(crate) fn sin(x: Real) -> Real {
    factorial_series(x, x.times(x).negated(), |n| 2 * n * (2 * n + 1))
}

/// For `|x| <= 1`.
pub(crate) fn cos(x: Real) -> Real {
    factorial_series(Real::ONE, x.times(x).negated(), |n| 2 * n * (2 * n - 1))
}

/// `e^x - 1`, for `|x| <= 1`.
pub(crate) fn exp_minus_one(x: Real) -> Real {
    factorial_series(x, x, |n| n + 1)
}

/// For `|x| <= 1/2`.
pub(crate) fn atan(x: Real) -> Real {
    odd_series(x, x.times(x).negated())
}

/// `log2(1 + x)`, for `|x| <= 1/2`, as `2 atanh(x / (2 + x)) / ln 2`.
pub(crate) fn log2_one_plus(x: Real) -> Real {
    let ratio = x.over(x.plus(Real::from_integer(2)));
    odd_series(ratio, ratio.times(ratio)).shifted(1).times(Constant::Log2E.value())
}
