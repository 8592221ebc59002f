//! Which parts of a result are known to be zero.

use crate::block::Block;
use crate::flags;
use crate::float::FloatKind;
use crate::op::Op;
use crate::scalar::{BinaryOp, UnaryOp, insert_bytes};
use crate::value::{Value, Width};
use crate::vector::VectorOp;

const EVERY_BYTE: u64 = 0xffff;

impl Block {
    /// A mask of what may be set in `value`: its bits for a scalar, its bytes for a vector.
    /// `earlier` holds that mask for each operation so far.
    #[inline]
    pub fn maybe_set(&self, earlier: &[u64], value: Value) -> u64 {
        self.constant(value).unwrap_or_else(|| earlier[value.slot()])
    }

    /// The same mask for the result of `op`.
    #[inline(always)]
    pub fn result_maybe_set(&self, earlier: &[u64], op: Op) -> u64 {
        let of = |value| self.maybe_set(earlier, value);
        match op {
            Op::Get(reg) if reg.vector => low_bytes(reg.width),
            Op::Get(reg) => reg.width.mask(),
            Op::Unary { op: op @ (UnaryOp::ZeroExtend | UnaryOp::SignExtend | UnaryOp::ByteSwap), width, a } => {
                op.eval(width, of(a))
            }
            Op::Unary { .. } => 0x7f,
            Op::Binary { op, width, a, b } => match (op, self.constant(b)) {
                (BinaryOp::And | BinaryOp::Or, _) => op.eval(width, of(a), of(b)),
                (BinaryOp::Xor, _) => (of(a) | of(b)) & width.mask(),
                (BinaryOp::Shl | BinaryOp::Shr | BinaryOp::RotateRight, Some(count)) => op.eval(width, of(a), count),
                (BinaryOp::Add, _) => sum_bits(of(a), of(b)) & width.mask(),
                (BinaryOp::Mul, Some(factor)) if of(a) <= 1 => factor & width.mask(),
                _ => width.mask(),
            },
            Op::Insert { width, at, base, part } => insert_bytes(width, at, of(base).into(), of(part)) as u64,
            Op::Flags { op: flags::FlagsOp::Sub, b: Value::ZERO, carry: Value::ZERO, .. } => {
                flags::ALL & !(flags::CARRY | flags::HALF_CARRY | flags::OVERFLOW)
            }
            Op::Flags { .. } => flags::ALL,
            Op::Test { .. } | Op::AnyBit(_) => 1,
            Op::Select { then, otherwise, .. } => of(then) | of(otherwise),
            Op::Literal(index) => nonzero_bytes(self.literals[usize::from(index)]),
            Op::Vector { op, lane, a, b } => match op {
                VectorOp::And => of(a) & of(b),
                VectorOp::AndNot => of(b) & self.compared_with_zero(a).map_or(EVERY_BYTE, of),
                VectorOp::Or | VectorOp::Xor => of(a) | of(b),
                VectorOp::Equal | VectorOp::PackSigned | VectorOp::PackUnsigned | VectorOp::Lookup => EVERY_BYTE,
                _ => whole_lanes(lane, of(a) | of(b)),
            },
            Op::VectorShift { lane, vector, .. } => whole_lanes(lane, of(vector)),
            Op::Permute { a, b, pattern } => {
                let sources = of(a) | of(b) << 16;
                bytes_where(self.literals[usize::from(pattern)], |index| sources.unbounded_shr(index.into()) & 1 == 1)
            }
            Op::Pair { low, high } => nonzero_bytes(u128::from(of(low)) | u128::from(of(high)) << 64),
            Op::ExtractLane { lane, .. } => lane.mask(),
            Op::InsertLane { lane, index, vector, .. } => {
                of(vector) | low_bytes(lane) << (usize::from(index) * lane.bytes())
            }
            Op::SignMask { lane, .. } => (1 << (128 / lane.bits())) - 1,
            Op::Float { op, .. } if op.kind == FloatKind::Order => {
                flags::FILLER | flags::ZERO | flags::PARITY | flags::CARRY
            }
            Op::Float { op, .. } if op.yields_scalar() => op.result_lane().mask(),
            Op::Float { .. } => EVERY_BYTE,
            Op::Load { width: Width::W128, .. } | Op::Apply { result: Width::W128, .. } => EVERY_BYTE,
            Op::Load { width, .. } | Op::Apply { result: width, .. } => width.mask(),
            Op::LoadedTags(load) => match self.definition(load) {
                Some(Op::Load { width, .. }) => low_bytes(width),
                _ => EVERY_BYTE,
            },
            _ => u64::MAX,
        }
    }

    /// The vector whose zero bytes `mask` marks, if it is such a comparison.
    #[inline]
    pub fn compared_with_zero(&self, mask: Value) -> Option<Value> {
        let Op::Vector { op: VectorOp::Equal, lane: Width::W8, a, b } = self.definition(mask)? else { return None };
        (self.literal(b) == Some(0)).then_some(a)
    }
}

/// What may be set in a sum, given that of its terms.
#[inline]
fn sum_bits(a: u64, b: u64) -> u64 {
    a.checked_add(b).map_or(u64::MAX, |largest| u64::MAX.unbounded_shr(largest.leading_zeros()))
}

pub(crate) fn low_bytes(width: Width) -> u64 {
    (1 << width.bytes()) - 1
}

/// A bit for each byte that is not zero.
#[inline]
fn nonzero_bytes(vector: u128) -> u64 {
    const LOW_BITS: u64 = u64::from_le_bytes([0x7f; 8]);
    // The product gathers the top bit of each byte in its highest byte.
    let of =
        |half: u64| ((((half & LOW_BITS) + LOW_BITS) | half) & !LOW_BITS).wrapping_mul(0x0002_0408_1020_4081) >> 56;
    of(vector as u64) | of((vector >> 64) as u64) << 8
}

/// A bit for each byte that has all its bits set.
#[inline]
pub(crate) fn full_bytes(vector: u128) -> u64 {
    nonzero_bytes(!vector) ^ EVERY_BYTE
}

fn bytes_where(vector: u128, test: impl Fn(u8) -> bool) -> u64 {
    vector.to_le_bytes().into_iter().rev().fold(0, |mask, byte| mask << 1 | u64::from(test(byte)))
}

fn whole_lanes(lane: Width, bytes: u64) -> u64 {
    let spread = (0..lane as u32).fold(bytes & EVERY_BYTE, |bytes, step| bytes | bytes >> (1 << step));
    let firsts = [0xffff, 0x5555, 0x1111, 0x0101, 0x0001][lane as usize];
    (spread & firsts) * low_bytes(lane)
}
