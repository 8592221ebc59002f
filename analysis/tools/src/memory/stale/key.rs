//! Which block a pointer was made for.
//!
//! The high halves of a pointer's tags spell its block's key. The low halves of the tags of each aligned word in the
//! block spell it too, and compiled code compares the two. Keys add and subtract with their pointers, digit by digit, so
//! `new + (pointer - old)` has the new block's.

use sysemu_ir::KEY_DIGITS;

pub(super) const KEY_BITS: u8 = KEY_DIGITS as u8;
pub(super) const COLOUR_BITS: u8 = !KEY_BITS;
/// So many bytes of a block hold its key once.
pub(super) const WORD: u64 = 8;
/// Further from its block, a pointer is taken to have been made from a distance that has lost its keys.
pub(super) const OVERRUN_REACH: u64 = 128;
/// The first digit of a key is never zero.
const FIRST_DIGITS: u64 = 15;
/// Spreads serial numbers over all digits, so that a sum of keys is seldom a key. The second undoes it.
const SPREAD: [u32; 2] = [0x9e37_79b1, 0x0e8b_2f51];

/// As the tags of a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key(pub u64);

impl Key {
    pub fn is_some(self) -> bool {
        self.0 as u8 & KEY_BITS != 0
    }

    pub fn new(serial: u64, word_bytes: usize) -> Self {
        let digits = (serial as u32).wrapping_mul(SPREAD[0]);
        let tag = |index: usize| u64::from(digits >> (4 * (index - 1)) & 15) << (8 * index);
        Self((1..word_bytes).map(tag).fold(serial % FIRST_DIGITS + 1, |all, tag| all | tag) << 4)
    }

    /// The first serial number that has it.
    pub fn serial(self, word_bytes: usize) -> Option<u64> {
        let digits = (1..word_bytes).rev().fold(0, |all, index| all << 4 | (self.0 >> (8 * index + 4)) as u32 & 15);
        let period = period(word_bytes) / FIRST_DIGITS;
        let low = u64::from(digits.wrapping_mul(SPREAD[1])) % period;
        (0..FIRST_DIGITS).map(|high| high * period + low).find(|&serial| Self::new(serial, word_bytes) == self)
    }
}

/// How many keys a pointer has room for.
pub(super) fn period(word_bytes: usize) -> u64 {
    FIRST_DIGITS << (4 * (word_bytes - 1))
}
