//! Which block a pointer was made for.
//!
//! The low halves of a pointer's tags spell its block's key. The high halves of the tags of each aligned word in the
//! block spell it too, and compiled code compares the two. Keys add and subtract with their pointers, digit by digit, so
//! `new + (pointer - old)` has the new block's.

use rustc_hash::FxHashMap;

pub(super) const KEY_BITS: u8 = 0x0f;
pub(super) const COLOUR_BITS: u8 = 0xf0;
/// So many bytes of a block hold its key once.
pub(super) const WORD: u64 = 8;
/// The first digit of a key is never zero.
const FIRST_DIGITS: u64 = 15;
/// Spreads serial numbers over all digits, so that a sum of keys is seldom a key. The second undoes it.
const SPREAD: [u32; 2] = [0x9e37_79b1, 0x0e8b_2f51];

/// As the tags of a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key(pub u64);

impl Key {
    pub fn is_some(self) -> bool {
        self.0 as u8 & KEY_BITS != 0
    }

    /// The high halves of the tags of each word of its block.
    pub fn colours(self) -> [u8; WORD as usize] {
        (self.0 << 4).to_le_bytes()
    }

    fn new(serial: u64, word_bytes: usize) -> Self {
        let digits = (serial as u32).wrapping_mul(SPREAD[0]);
        let tag = |index: usize| u64::from(digits >> (4 * (index - 1)) & 15) << (8 * index);
        Self((1..word_bytes).map(tag).fold(serial % FIRST_DIGITS + 1, |all, tag| all | tag))
    }

    /// The first serial number that has it.
    fn serial(self, word_bytes: usize) -> Option<u64> {
        let digits = (1..word_bytes).rev().fold(0, |all, index| all << 4 | (self.0 >> (8 * index)) as u32 & 15);
        let period = period(word_bytes) / FIRST_DIGITS;
        let low = u64::from(digits.wrapping_mul(SPREAD[1])) % period;
        (0..FIRST_DIGITS).map(|high| high * period + low).find(|&serial| Self::new(serial, word_bytes) == self)
    }
}

/// How many keys a pointer has room for.
fn period(word_bytes: usize) -> u64 {
    FIRST_DIGITS << (4 * (word_bytes - 1))
}

/// Those of one process.
#[derive(Clone, Default)]
pub(super) struct Keys {
    /// By the start of each block in use, and the other way round.
    blocks: FxHashMap<u64, Key>,
    starts: FxHashMap<Key, u64>,
    issued: u64,
    word_bytes: usize,
}

impl Keys {
    pub fn of_block(&self, start: u64) -> Option<Key> {
        self.blocks.get(&start).copied()
    }

    /// The start of the newest block that has `key`, if that is in use.
    pub fn holder(&self, key: Key) -> Option<u64> {
        self.starts.get(&key).copied()
    }

    /// Whether it may be that of a freed block.
    pub fn may_be_dead(&self, key: Key) -> bool {
        let serial = (self.issued > 0).then(|| key.serial(self.word_bytes)).flatten().filter(|&it| it < self.issued);
        serial.is_some_and(|serial| self.holder(key).is_none() || serial + period(self.word_bytes) < self.issued)
    }

    pub fn issue(&mut self, start: u64, word_bytes: usize) -> Key {
        let key = Key::new(self.issued, word_bytes);
        if let Some(old) = self.blocks.insert(start, key) {
            self.starts.remove(&old);
        }
        self.starts.insert(key, start);
        (self.issued, self.word_bytes) = (self.issued + 1, word_bytes);
        key
    }

    pub fn retire(&mut self, start: u64) -> Option<Key> {
        let key = self.blocks.remove(&start)?;
        self.starts.remove(&key);
        Some(key)
    }
}
