//! Widths, SSA values and registers.

use serde::{Deserialize, Serialize};

/// Size of the register file.
pub const REGISTER_BYTES: usize = 4096;
/// How far a register's tags lie past it. Hosts stall on accesses that are a multiple of 4 KiB apart.
pub const REGISTER_TAG_DISTANCE: usize = REGISTER_BYTES + 2048;

/// The size of an operand, a memory access or a vector lane. Only vectors are `W128`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Width {
    W8,
    W16,
    W32,
    W64,
    W128,
}

impl Width {
    #[inline]
    pub const fn bytes(self) -> usize {
        1 << self as usize
    }

    #[inline]
    pub const fn bits(self) -> u32 {
        8 << self as u32
    }

    /// The bits of a scalar that this width covers.
    #[inline]
    pub const fn mask(self) -> u64 {
        // Without the reference, each call would build the table anew on the stack.
        const MASKS: &[u64; 5] = &[0xff, 0xffff, 0xffff_ffff, u64::MAX, u64::MAX];
        MASKS[self as usize]
    }

    /// The bits of a vector that this width covers.
    #[inline]
    pub const fn wide_mask(self) -> u128 {
        const MASKS: &[u128; 5] = &[0xff, 0xffff, 0xffff_ffff, u64::MAX as u128, u128::MAX];
        MASKS[self as usize]
    }

    #[inline]
    pub const fn from_bytes(bytes: usize) -> Option<Self> {
        match bytes {
            1 => Some(Self::W8),
            2 => Some(Self::W16),
            4 => Some(Self::W32),
            8 => Some(Self::W64),
            16 => Some(Self::W128),
            _ => None,
        }
    }

    /// The narrowest that covers these `bits` of a scalar.
    #[inline]
    pub fn holding(bits: u64) -> Self {
        [Self::W8, Self::W16, Self::W32].into_iter().find(|width| bits <= width.mask()).unwrap_or(Self::W64)
    }

    /// The low bits of `value`, read as a signed number.
    #[inline]
    pub const fn signed(self, value: u64) -> i64 {
        let unused = 64u32.saturating_sub(self.bits());
        (value << unused) as i64 >> unused
    }
}

/// The result of an operation, or an immediate from the block's pool of constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(u16);

impl Value {
    /// The slot of the first constant. Results take the slots below it.
    pub const FIRST_CONSTANT: usize = 0x8000;
    /// The scalar 0, in every block.
    pub const ZERO: Self = Self::constant(0);
    /// The scalar 1, in every block.
    pub const ONE: Self = Self::constant(1);

    /// The result of the operation at `index`.
    #[inline]
    pub const fn of_op(index: usize) -> Self {
        Self(index as u16)
    }

    #[inline]
    pub(crate) const fn constant(index: usize) -> Self {
        Self((Self::FIRST_CONSTANT + index) as u16)
    }

    /// The index of the defining operation, or `None` for a constant.
    #[inline]
    pub const fn op_index(self) -> Option<usize> {
        if self.slot() < Self::FIRST_CONSTANT { Some(self.slot()) } else { None }
    }

    /// A number below 65,536 that no other value of the block has.
    #[inline]
    pub const fn slot(self) -> usize {
        self.0 as usize
    }
}

/// A field of the register file. IR must always access a field through the same `Reg`, never in parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Reg {
    pub offset: u16,
    pub width: Width,
    /// Whether it reads as a vector, zero-extended from `width`.
    pub vector: bool,
}

impl Reg {
    /// A scalar register, or a vector register if `width` is `W128`.
    #[inline]
    pub const fn new(offset: usize, width: Width) -> Self {
        assert!(offset + width.bytes() <= REGISTER_BYTES);
        Self { offset: offset as u16, width, vector: matches!(width, Width::W128) }
    }

    /// The register that holds one tag byte for each byte of this one. Tags are always vectors.
    #[inline]
    pub const fn tags(self) -> Self {
        Self { offset: self.offset + REGISTER_TAG_DISTANCE as u16, width: self.width, vector: true }
    }

    #[inline]
    pub const fn holds_tags(self) -> bool {
        self.offset as usize >= REGISTER_BYTES
    }
}
