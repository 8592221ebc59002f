//! Condition flags, packed in one 16-bit scalar.
//!
//! The layout is the one an x86-64 host yields in two instructions. A guest keeps its flags in this form, and
//! converts only where software reads or writes its status register.

use crate::value::Width;

pub const OVERFLOW: u64 = 1;
/// Carry out of an addition, or borrow out of a subtraction.
pub const CARRY: u64 = 1 << 8;
/// Set in every computed value, and meaningless.
pub const FILLER: u64 = 1 << 9;
/// The low byte has an even number of ones.
pub const PARITY: u64 = 1 << 10;
/// Carry or borrow out of bit 3.
pub const HALF_CARRY: u64 = 1 << 12;
pub const ZERO: u64 = 1 << 14;
pub const NEGATIVE: u64 = 1 << 15;
/// Every bit that a computed value can have.
pub const ALL: u64 = OVERFLOW | CARRY | FILLER | PARITY | HALF_CARRY | ZERO | NEGATIVE;

/// Each flag has a tag of its own, though five share a byte. This is their order in the tags of a flags register.
pub const EACH: [u64; 6] = [OVERFLOW, CARRY, PARITY, HALF_CARRY, ZERO, NEGATIVE];

/// The tag of each flag, given those of the two bytes of the packed form.
pub fn tags_by_flag(by_byte: u16) -> u64 {
    let [low, high] = by_byte.to_le_bytes();
    u64::from_le_bytes([low, high, high, high, high, high, 0, 0])
}

/// The tags of the two bytes of the packed form, given that of each flag.
pub fn tags_by_byte(by_flag: u64) -> u16 {
    let [low, high @ ..] = by_flag.to_le_bytes();
    u16::from_le_bytes([low, high.into_iter().fold(0, |all, tag| all | tag)])
}

/// The arithmetic whose flags are wanted. A logical result has the flags of `result - 0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlagsOp {
    Add,
    Sub,
}

impl FlagsOp {
    /// The flags of `a + b + carry` or `a - b - carry`. Only bit 0 of `carry` counts.
    #[inline(always)]
    pub fn eval(self, width: Width, a: u64, b: u64, carry: u64) -> u64 {
        let (result, carries) = match self {
            Self::Add => {
                let sum = a.wrapping_add(b).wrapping_add(carry & 1);
                (sum, a & b | (a | b) & !sum)
            }
            Self::Sub => {
                let difference = a.wrapping_sub(b).wrapping_sub(carry & 1);
                (difference, !a & b | (!a | b) & difference)
            }
        };
        let top = width.bits() - 1;
        let nibble = (result ^ result >> 4) & 15;
        FILLER
            | (((carries >> top ^ carries >> (top - 1)) & 1) * OVERFLOW)
            | ((carries >> top & 1) * CARRY)
            | ((0x9669 >> nibble & 1) * PARITY)
            | ((carries >> 3 & 1) * HALF_CARRY)
            | (u64::from(result & width.mask() == 0) * ZERO)
            | ((result >> top & 1) * NEGATIVE)
    }
}

/// A question about flags, named for what it means after a subtraction. Each is followed by its opposite.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cond {
    Overflow,
    NoOverflow,
    /// Unsigned less: the carry flag.
    Below,
    AboveOrEqual,
    Equal,
    NotEqual,
    BelowOrEqual,
    Above,
    Negative,
    NotNegative,
    ParityEven,
    ParityOdd,
    Less,
    GreaterOrEqual,
    LessOrEqual,
    Greater,
}

impl Cond {
    pub const ALL: [Self; 16] = {
        use Cond::*;
        [
            Overflow,
            NoOverflow,
            Below,
            AboveOrEqual,
            Equal,
            NotEqual,
            BelowOrEqual,
            Above,
            Negative,
            NotNegative,
            ParityEven,
            ParityOdd,
            Less,
            GreaterOrEqual,
            LessOrEqual,
            Greater,
        ]
    };

    #[inline]
    pub fn opposite(self) -> Self {
        Self::ALL[self as usize ^ 1]
    }

    /// The flags that the answer depends on.
    #[inline(always)]
    pub fn reads(self) -> u64 {
        const SIGNED: u64 = NEGATIVE | OVERFLOW;
        const READ: &[u64; 8] = &[OVERFLOW, CARRY, ZERO, CARRY | ZERO, NEGATIVE, PARITY, SIGNED, SIGNED | ZERO];
        READ[self as usize / 2]
    }

    #[inline(always)]
    pub fn eval(self, flags: u64) -> bool {
        let mut read = flags & self.reads();
        if self as u8 >= Self::Less as u8 {
            read = read & ZERO | (read >> 15 ^ read) & 1;
        }
        (read != 0) != (self as u8 & 1 == 1)
    }
}
