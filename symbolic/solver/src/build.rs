//! Builds expressions, and simplifies them on the way.
//!
//! Extensions, masks and constant shifts all become concatenations of parts. A value that is stored byte by byte and
//! loaded again is then itself, and a flag that is packed and tested is the comparison that it came from.

use crate::expr::{Expr, Op, mask};

/// A mask with more runs of equal bits stays a mask.
const MAX_MASK_RUNS: u32 = 6;

macro_rules! binary_methods {
    ($($name:ident $op:ident),*) => {$(
        pub fn $name(&self, other: &Self) -> Self {
            self.binary(Op::$op, other)
        }
    )*};
}

impl Expr {
    binary_methods!(and And, or Or, xor Xor, add Add, sub Sub, mul Mul, equal Equal, below Below, less Less);

    /// A constant of the same width.
    pub fn like(&self, value: impl Into<u128>) -> Self {
        Self::constant(self.width(), value)
    }

    pub fn is(&self, value: impl Into<u128>) -> Self {
        self.equal(&self.like(value))
    }

    pub fn is_nonzero(&self) -> Self {
        self.is(0_u8).not()
    }

    pub fn bit(&self, index: u32) -> Self {
        self.extract(index, 1)
    }

    pub fn sign(&self) -> Self {
        self.bit(self.width() - 1)
    }

    /// Cut or zero-extended.
    pub fn resize(&self, width: u32) -> Self {
        if width <= self.width() {
            self.extract(0, width)
        } else {
            Self::constant(width - self.width(), 0_u8).concat(self)
        }
    }

    pub fn sign_extend(&self, width: u32) -> Self {
        if width <= self.width() {
            self.extract(0, width)
        } else {
            self.sign().spread(width - self.width()).concat(self)
        }
    }

    /// This one bit, `width` times.
    pub fn spread(&self, width: u32) -> Self {
        self.select(&Self::constant(width, u128::MAX), &Self::constant(width, 0_u8))
    }

    /// Joins at least one part, the lowest first.
    pub fn from_parts(parts: impl IntoIterator<Item = Self>) -> Self {
        parts.into_iter().reduce(|low, high| high.concat(&low)).expect("a value has parts")
    }

    /// Its parts of `width` bits, the lowest first.
    pub fn parts(&self, width: u32) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator {
        (0..self.width() / width).map(move |index| self.extract(index * width, width))
    }

    pub fn not(&self) -> Self {
        match (self.op(), self.operands()) {
            (Some(Op::Not), [inner]) => inner.clone(),
            (Some(Op::Concat), [high, low]) => high.not().concat(&low.not()),
            _ => Self::raw(Op::Not, self.width(), &[self]),
        }
    }

    /// `then` if this bit is set.
    pub fn select(&self, then: &Self, otherwise: &Self) -> Self {
        if self.is_constant() || then == otherwise {
            return if self.value() != 0 { then.clone() } else { otherwise.clone() };
        }
        if then.width() == 1 && then.is_constant() && otherwise.is_constant() {
            return if then.value() != 0 { self.clone() } else { self.not() };
        }
        Self::raw(Op::Select, then.width(), &[self, then, otherwise])
    }

    /// The condition and the two constants, if it chooses between such.
    fn as_choice(&self) -> Option<(&Self, &Self, &Self)> {
        match (self.op()?, self.operands()) {
            (Op::Select, [condition, a, b]) if a.is_constant() && b.is_constant() => Some((condition, a, b)),
            _ => None,
        }
    }

    fn as_concat(&self) -> Option<(&Self, &Self)> {
        if let (Op::Concat, [high, low]) = (self.op()?, self.operands()) { Some((high, low)) } else { None }
    }

    pub fn extract(&self, from: u32, width: u32) -> Self {
        debug_assert!(width > 0 && from + width <= self.width());
        if width == self.width() {
            return self.clone();
        }
        if let Some((condition, a, b)) = self.as_choice() {
            return condition.select(&a.extract(from, width), &b.extract(from, width));
        }
        match (self.op(), self.operands()) {
            (None, _) => Self::constant(width, self.value() >> from),
            (Some(Op::Extract(low)), [inner]) => inner.extract(low + from, width),
            (Some(Op::Concat), [high, low]) => match low.width() {
                split if from >= split => high.extract(from - split, width),
                split if from + width <= split => low.extract(from, width),
                split => high.extract(0, from + width - split).concat(&low.extract(from, split - from)),
            },
            _ => Self::raw(Op::Extract(from), width, &[self]),
        }
    }

    /// These bits above those of `low`. Concatenations nest towards the low end.
    pub fn concat(&self, low: &Self) -> Self {
        if let Some((top, middle)) = self.as_concat() {
            return top.concat(&middle.concat(low));
        }
        let joined = match low.as_concat() {
            Some((middle, bottom)) => self.join(middle).map(|top| top.concat(bottom)),
            None => self.join(low),
        };
        joined.unwrap_or_else(|| Self::raw(Op::Concat, self.width() + low.width(), &[self, low]))
    }

    /// The two as one part, if they were cut from one.
    fn join(&self, low: &Self) -> Option<Self> {
        let width = self.width() + low.width();
        match (self.op(), low.op()) {
            (None, None) => Some(Self::constant(width, self.value() << low.width() | low.value())),
            (Some(Op::Extract(upper)), Some(Op::Extract(lower))) => {
                let whole = &self.operands()[0];
                (upper == lower + low.width() && *whole == low.operands()[0]).then(|| whole.extract(lower, width))
            }
            _ => {
                let ((condition, a, b), (same, c, d)) = (self.as_choice()?, low.as_choice()?);
                (condition == same).then(|| condition.select(&a.concat(c), &b.concat(d)))
            }
        }
    }

    /// Any operator of two operands. But for a concatenation, they have the same width.
    pub fn binary(&self, op: Op, other: &Self) -> Self {
        if op == Op::Concat {
            return self.concat(other);
        }
        debug_assert_eq!(self.width(), other.width(), "{op:?}");
        let commutes = matches!(op, Op::And | Op::Or | Op::Xor | Op::Add | Op::Mul | Op::Equal);
        let (a, b) = if commutes && self.is_constant() { (other, self) } else { (self, other) };
        let width = if matches!(op, Op::Equal | Op::Below | Op::Less) { 1 } else { a.width() };
        let simpler = match (a.is_constant(), b.is_constant()) {
            (true, true) => None,
            (false, true) => a.with_constant(op, b),
            _ => a.with_formula(op, b),
        };
        simpler.unwrap_or_else(|| Self::raw(op, width, &[a, b]))
    }

    fn with_constant(&self, op: Op, constant: &Self) -> Option<Self> {
        let (number, width) = (constant.value(), self.width());
        if let Some((condition, a, b)) = self.as_choice() {
            return Some(condition.select(&a.binary(op, constant), &b.binary(op, constant)));
        }
        let count = number.min(width.into()) as u32;
        Some(match op {
            Op::And | Op::Mul if number == 0 => constant.clone(),
            Op::Or | Op::Xor | Op::Add | Op::Sub | Op::Shl | Op::Shr | Op::Sar if number == 0 => self.clone(),
            Op::And if number == mask(width) => self.clone(),
            Op::Or if number == mask(width) => constant.clone(),
            Op::Xor if number == mask(width) => self.not(),
            Op::Mul if number.is_power_of_two() => self.binary(Op::Shl, &self.like(number.ilog2())),
            Op::DivUnsigned if number.is_power_of_two() => self.binary(Op::Shr, &self.like(number.ilog2())),
            Op::Shl | Op::Shr if count == width => self.like(0_u8),
            Op::Shl => self.extract(0, width - count).concat(&Self::constant(count, 0_u8)),
            Op::Shr => self.extract(count, width - count).resize(width),
            Op::Sar => self.extract(count.min(width - 1), (width - count).max(1)).sign_extend(width),
            Op::Equal if width == 1 && number == 1 => self.clone(),
            Op::Equal if width == 1 => self.not(),
            Op::And | Op::Or | Op::Xor | Op::Equal if let Some((_, low)) = self.as_concat() => {
                self.split(op, constant, low.width())
            }
            Op::And | Op::Or if ((number ^ number >> 1) & mask(width - 1)).count_ones() < MAX_MASK_RUNS => {
                self.split(op, constant, number.trailing_zeros().max(number.trailing_ones()))
            }
            Op::Add | Op::Equal => match (self.op()?, self.operands()) {
                (Op::Add, [a, b]) if b.is_constant() && op == Op::Add => a.add(&b.add(constant)),
                (Op::Add, [a, b]) if b.is_constant() => a.equal(&constant.sub(b)),
                (Op::Sub, [a, b]) if b.is_constant() && op == Op::Equal => a.equal(&constant.add(b)),
                (Op::Sub | Op::Xor, [a, b]) if number == 0 => a.equal(b),
                _ => return None,
            },
            _ => return None,
        })
    }

    fn with_formula(&self, op: Op, other: &Self) -> Option<Self> {
        let cancel = |a: &Self, b: &Self| match (a.op()?, a.operands()) {
            (Op::Xor, [x, y]) if x == b => Some(y.clone()),
            (Op::Xor, [x, y]) if y == b => Some(x.clone()),
            _ => None,
        };
        match op {
            Op::And | Op::Or if self == other => Some(self.clone()),
            Op::Xor | Op::Sub if self == other => Some(self.like(0_u8)),
            Op::Equal | Op::Below | Op::Less if self == other => Some(Self::truth(op == Op::Equal)),
            Op::Xor if let Some(rest) = cancel(self, other).or_else(|| cancel(other, self)) => Some(rest),
            Op::And | Op::Or | Op::Xor | Op::Equal => {
                let ((_, low), (_, other_low)) = (self.as_concat()?, other.as_concat()?);
                Some(self.split(op, other, low.width().max(other_low.width())))
            }
            _ => None,
        }
    }

    /// A bitwise operator or an equality, done apart on the bits below `at` and on the rest.
    fn split(&self, op: Op, other: &Self, at: u32) -> Self {
        let part = |from, width| self.extract(from, width).binary(op, &other.extract(from, width));
        let (high, low) = (part(at, self.width() - at), part(0, at));
        if op == Op::Equal { high.and(&low) } else { high.concat(&low) }
    }
}
