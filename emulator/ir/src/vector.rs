//! Lane-wise operations on 128-bit vectors, and their meaning.

use crate::scalar::BinaryOp;
use crate::value::Width;

/// The entry of a permutation pattern that yields zero.
pub const ZERO_BYTE: u8 = 0x80;

/// An operation on two vectors. The lane width is that of the result, except where a variant says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VectorOp {
    And,
    Or,
    Xor,
    /// `!a & b`.
    AndNot,
    Add,
    Sub,
    AddSaturateSigned,
    AddSaturateUnsigned,
    SubSaturateSigned,
    SubSaturateUnsigned,
    /// All ones where equal.
    Equal,
    /// All ones where `a > b`, signed.
    Greater,
    MinSigned,
    MinUnsigned,
    MaxSigned,
    MaxUnsigned,
    /// Unsigned, rounding up.
    Average,
    Mul,
    MulHighSigned,
    MulHighUnsigned,
    /// The full product of each lane's low halves.
    MulWideSigned,
    MulWideUnsigned,
    /// The sum of the signed products of each lane's low halves and of its high halves.
    MulAddPairs,
    /// The same for bytes, unsigned in `a` and signed in `b`, with signed saturation.
    MulAddBytes,
    /// The signed product, shifted right by 15 with rounding.
    MulHighRounded,
    /// Each lane of `a` shifted by the same lane of `b`, as in [`Shift`].
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
    /// The sum of the absolute differences of each lane's bytes.
    SumOfDifferences,
    /// Narrows the signed double-width lanes of `a`, then those of `b`, with signed saturation.
    PackSigned,
    /// The same, with unsigned saturation.
    PackUnsigned,
    /// Each byte of `b` picks a byte of `a` by its low four bits, or zero if its top bit is set.
    Lookup,
}

impl VectorOp {
    pub const ALL: [Self; 32] = {
        use VectorOp::*;
        [
            And,
            Or,
            Xor,
            AndNot,
            Add,
            Sub,
            AddSaturateSigned,
            AddSaturateUnsigned,
            SubSaturateSigned,
            SubSaturateUnsigned,
            Equal,
            Greater,
            MinSigned,
            MinUnsigned,
            MaxSigned,
            MaxUnsigned,
            Average,
            Mul,
            MulHighSigned,
            MulHighUnsigned,
            MulWideSigned,
            MulWideUnsigned,
            MulAddPairs,
            MulAddBytes,
            MulHighRounded,
            ShiftLeft,
            ShiftRight,
            ShiftRightSigned,
            SumOfDifferences,
            PackSigned,
            PackUnsigned,
            Lookup,
        ]
    };

    /// The lane widths at which the operation exists.
    pub fn lanes(self) -> &'static [Width] {
        use {VectorOp::*, Width::*};
        match self {
            And | Or | Xor | AndNot | Add | Sub | Equal | Greater => &[W8, W16, W32, W64],
            MinSigned | MinUnsigned | MaxSigned | MaxUnsigned => &[W8, W16, W32],
            AddSaturateSigned | AddSaturateUnsigned | SubSaturateSigned | SubSaturateUnsigned => &[W8, W16],
            Average | PackSigned | PackUnsigned => &[W8, W16],
            Mul => &[W16, W32],
            MulHighSigned | MulHighUnsigned | MulAddBytes | MulHighRounded => &[W16],
            MulAddPairs | ShiftRightSigned => &[W32],
            ShiftLeft | ShiftRight => &[W32, W64],
            MulWideSigned | MulWideUnsigned | SumOfDifferences => &[W64],
            Lookup => &[W8],
        }
    }

    #[inline(always)]
    pub fn eval(self, lane: Width, a: u128, b: u128) -> u128 {
        // These four are the commonest, and come in no order that the host could predict.
        const TRUTH: [[u64; 3]; 4] = [[!0, 0, 0], [!0, !0, !0], [0, !0, !0], [0, 0, !0]];
        match TRUTH.get(self as usize).map(|row| row.map(|it| i128::from(it as i64) as u128)) {
            Some([both, only_a, only_b]) => a & b & both | a & !b & only_a | !a & b & only_b,
            None => self.eval_lanes(lane, a, b),
        }
    }

    fn eval_lanes(self, lane: Width, a: u128, b: u128) -> u128 {
        match self {
            // Passes apply these to tags at nearly every access.
            Self::Equal if lane == Width::W8 => by_bytes(a, b, |a, b| if a == b { 0xff } else { 0 }),
            Self::Equal if lane == Width::W64 => {
                from_lanes(Width::W64, |at| u64::from(lane_of(Width::W64, a ^ b, at) == 0).wrapping_neg())
            }
            Self::Add if lane == Width::W8 => by_bytes(a, b, u8::wrapping_add),
            Self::Sub if lane == Width::W8 => by_bytes(a, b, u8::wrapping_sub),
            Self::Lookup => permute_bytes(a, 0, b & u128::from_le_bytes([ZERO_BYTE | 15; 16])),
            Self::PackSigned | Self::PackUnsigned => self.pack(lane, a) | self.pack(lane, b) << 64,
            _ => from_lanes(lane, |index| self.eval_lane(lane, lane_of(lane, a, index), lane_of(lane, b, index))),
        }
    }

    fn pack(self, lane: Width, source: u128) -> u128 {
        let wide = if lane == Width::W8 { Width::W16 } else { Width::W32 };
        (0..128 / wide.bits()).fold(0, |packed, index| {
            let value = wide.signed(lane_of(wide, source, index));
            let narrow = saturate(lane, value, self == Self::PackSigned) & lane.mask();
            packed | u128::from(narrow) << (index * lane.bits())
        })
    }

    fn eval_lane(self, lane: Width, a: u64, b: u64) -> u64 {
        let (signed_a, signed_b) = (lane.signed(a), lane.signed(b));
        let product = |half: Width, shift: u32| (half.signed(a >> shift) * half.signed(b >> shift)) as u64;
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::AddSaturateSigned => saturate(lane, signed_a + signed_b, true),
            Self::AddSaturateUnsigned => saturate(lane, (a + b) as i64, false),
            Self::SubSaturateSigned => saturate(lane, signed_a - signed_b, true),
            Self::SubSaturateUnsigned => a.saturating_sub(b),
            Self::Equal => u64::from(a == b).wrapping_neg(),
            Self::Greater => u64::from(signed_a > signed_b).wrapping_neg(),
            Self::MinSigned => signed_a.min(signed_b) as u64,
            Self::MinUnsigned => a.min(b),
            Self::MaxSigned => signed_a.max(signed_b) as u64,
            Self::MaxUnsigned => a.max(b),
            Self::Average => (a + b).div_ceil(2),
            Self::Mul => a.wrapping_mul(b),
            Self::MulHighSigned => BinaryOp::MulHighSigned.eval(lane, a, b),
            Self::MulHighUnsigned => BinaryOp::MulHighUnsigned.eval(lane, a, b),
            Self::MulWideSigned => product(Width::W32, 0),
            Self::MulWideUnsigned => (a & Width::W32.mask()) * (b & Width::W32.mask()),
            Self::MulAddPairs => product(Width::W16, 0).wrapping_add(product(Width::W16, 16)),
            Self::MulAddBytes => {
                let product = |shift: u32| (a >> shift & 0xff) as i64 * Width::W8.signed(b >> shift);
                saturate(lane, product(0) + product(8), true)
            }
            Self::MulHighRounded => ((signed_a * signed_b + 0x4000) >> 15) as u64,
            Self::ShiftLeft => Shift::Left.eval_lane(lane, a, b),
            Self::ShiftRight => Shift::Right.eval_lane(lane, a, b),
            Self::ShiftRightSigned => Shift::RightSigned.eval_lane(lane, a, b),
            Self::SumOfDifferences => {
                a.to_le_bytes().into_iter().zip(b.to_le_bytes()).map(|(a, b)| u64::from(a.abs_diff(b))).sum()
            }
            Self::And | Self::Or | Self::Xor | Self::AndNot | Self::Lookup | Self::PackSigned | Self::PackUnsigned => {
                unreachable!("{self:?} is evaluated on whole vectors")
            }
        }
    }
}

/// A shift of every lane by one scalar count. A count of the lane's width or more shifts everything out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    Left,
    Right,
    RightSigned,
}

impl Shift {
    pub const ALL: [Self; 3] = [Self::Left, Self::Right, Self::RightSigned];

    /// The lane widths at which the shift exists.
    pub fn lanes(self) -> &'static [Width] {
        match self {
            Self::Left | Self::Right => &[Width::W16, Width::W32, Width::W64],
            Self::RightSigned => &[Width::W16, Width::W32],
        }
    }

    #[inline]
    pub fn eval(self, lane: Width, vector: u128, count: u64) -> u128 {
        if lane == Width::W64 {
            let [low, high] = [0, 64].map(|at| self.eval_lane(Width::W64, (vector >> at) as u64, count));
            return u128::from(low) | u128::from(high) << 64;
        }
        from_lanes(lane, |index| self.eval_lane(lane, lane_of(lane, vector, index), count))
    }

    #[inline]
    fn eval_lane(self, lane: Width, value: u64, count: u64) -> u64 {
        let count = count.min(lane.bits().into()) as u32;
        match self {
            Self::Left => value.unbounded_shl(count),
            Self::Right => value.unbounded_shr(count),
            Self::RightSigned => lane.signed(value).unbounded_shr(count) as u64,
        }
    }
}

/// Each byte of `pattern` picks a byte: 0 to 15 from `a`, 16 to 31 from `b`, and zero for [`ZERO_BYTE`].
#[inline]
pub fn permute_bytes(a: u128, b: u128, pattern: u128) -> u128 {
    let sources = [a.to_le_bytes(), b.to_le_bytes()];
    let pick = |index: u8| sources.as_flattened().get(usize::from(index)).copied().unwrap_or(0);
    u128::from_le_bytes(pattern.to_le_bytes().map(pick))
}

/// The top bit of each lane, gathered from bit 0 up.
pub fn sign_mask(lane: Width, vector: u128) -> u64 {
    (0..128 / lane.bits()).fold(0, |mask, index| mask | lane_of(lane, vector, index) >> (lane.bits() - 1) << index)
}

#[inline]
fn by_bytes(a: u128, b: u128, op: impl Fn(u8, u8) -> u8) -> u128 {
    let (mut result, b) = (a.to_le_bytes(), b.to_le_bytes());
    result.iter_mut().zip(b).for_each(|(a, b)| *a = op(*a, b));
    u128::from_le_bytes(result)
}

#[inline]
fn lane_of(lane: Width, vector: u128, index: u32) -> u64 {
    (vector >> (index * lane.bits())) as u64 & lane.mask()
}

#[inline]
fn from_lanes(lane: Width, value: impl Fn(u32) -> u64) -> u128 {
    (0..128 / lane.bits()).fold(0, |all, index| all | u128::from(value(index) & lane.mask()) << (index * lane.bits()))
}

fn saturate(lane: Width, value: i64, signed: bool) -> u64 {
    let max = lane.mask() as i64;
    (if signed { value.clamp(!(max >> 1), max >> 1) } else { value.clamp(0, max) }) as u64
}
