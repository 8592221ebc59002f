//! Which block a pointer was made for.
//!
//! The high halves of a pointer's tags spell its block's key. The low halves of the tags of each aligned word in the
//! block spell it too, and compiled code compares the two. Keys add and subtract with their pointers, digit by digit, so
//! `new + (pointer - old)` has the new block's.

use std::ops::Range;

use rustc_hash::FxHashMap;
use sysemu_ir::KEY_DIGITS;

use super::places::{Places, Pointers};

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

    fn new(serial: u64, word_bytes: usize) -> Self {
        let digits = (serial as u32).wrapping_mul(SPREAD[0]);
        let tag = |index: usize| u64::from(digits >> (4 * (index - 1)) & 15) << (8 * index);
        Self((1..word_bytes).map(tag).fold(serial % FIRST_DIGITS + 1, |all, tag| all | tag) << 4)
    }

    /// The first serial number that has it.
    fn serial(self, word_bytes: usize) -> Option<u64> {
        let digits = (1..word_bytes).rev().fold(0, |all, index| all << 4 | (self.0 >> (8 * index + 4)) as u32 & 15);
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
    /// Only of a 32-bit program. Another has so many keys that it need not use one twice.
    places: Places,
    /// Whether a block has had to take a key that a pointer to another may have, and so passes for that one.
    pub have_run_out: bool,
}

impl Keys {
    pub fn of_block(&self, start: u64) -> Option<Key> {
        self.blocks.get(&start).copied()
    }

    /// The start of a block in use that has `key`. Of several, the one beside `address`.
    pub fn holder(&self, key: Key, address: u64) -> Option<u64> {
        let beside = self.places.beside(key, &(address..address + 1)).find(|&start| self.of_block(start) == Some(key));
        beside.or_else(|| self.starts.get(&key).copied())
    }

    /// Whether it may be that of a freed block.
    pub fn may_be_dead(&self, key: Key) -> bool {
        let serial = (self.issued > 0).then(|| key.serial(self.word_bytes)).flatten().filter(|&it| it < self.issued);
        serial.is_some_and(|serial| !self.starts.contains_key(&key) || serial + period(self.word_bytes) < self.issued)
    }

    /// The key of a new block, or of one that `is_resized`. That keeps its own, unless it has moved.
    pub fn issue(&mut self, block: &Range<u64>, is_resized: bool, word_bytes: usize, pointers: Pointers) -> Key {
        let own = is_resized.then(|| self.of_block(block.start)).flatten();
        self.word_bytes = word_bytes;
        let mut found = self.unused_key(block, own);
        if found.is_none() && !self.have_run_out {
            self.places.sweep_beside(block, |key, start| self.blocks.get(&start) == Some(&key), pointers);
            found = self.unused_key(block, own);
        }
        self.have_run_out |= found.is_none();
        let key = found.or(own).unwrap_or_else(|| self.next_key());
        if let Some(old) = self.blocks.insert(block.start, key) {
            self.starts.remove(&old);
        }
        self.starts.insert(key, block.start);
        if word_bytes < WORD as usize && !self.have_run_out {
            self.places.add(key, block);
            self.places.sweep_if_due(|key, start| self.blocks.get(&start) == Some(&key), pointers);
        }
        key
    }

    /// One with which no pointer to another block can lead into `block`. That must be its `own`, if it has one.
    fn unused_key(&mut self, block: &Range<u64>, own: Option<Key>) -> Option<Key> {
        match own {
            Some(key) => self.places.beside(key, block).all(|start| start == block.start).then_some(key),
            None if self.issued < period(self.word_bytes) => Some(self.next_key()),
            None if self.word_bytes == WORD as usize || self.have_run_out => None,
            None => (0..period(self.word_bytes)).find_map(|_| {
                let key = self.next_key();
                self.places.beside(key, block).next().is_none().then_some(key)
            }),
        }
    }

    fn next_key(&mut self) -> Key {
        self.issued += 1;
        Key::new(self.issued - 1, self.word_bytes)
    }

    pub fn retire(&mut self, start: u64) -> Option<Key> {
        let key = self.blocks.remove(&start)?;
        self.starts.remove(&key);
        Some(key)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    const BLOCK: Range<u64> = 0x1000..0x1040;

    #[test]
    fn a_sweep_of_all_places_keeps_those_that_a_pointer_leads_to() {
        let (mut keys, sweeps) = (Keys::default(), Cell::new(0));
        let stale = keys.issue(&BLOCK, false, 4, &|_| None);
        keys.retire(BLOCK.start);
        let pointers = |_| {
            sweeps.set(sweeps.get() + 1);
            Some(vec![(stale, BLOCK.start - 8)])
        };
        // After these, its key is next in turn.
        for start in (1..5 * period(4)).map(|index| 0x10_0000 + 64 * index) {
            keys.issue(&(start..start + 40), false, 4, &pointers);
            keys.retire(start);
        }
        assert_eq!(keys.issue(&BLOCK, false, 4, &pointers), Key::new(1, 4));
        assert_eq!((sweeps.get(), keys.have_run_out), (1, false));
    }

    #[test]
    fn a_block_may_grow_over_a_freed_one_of_its_key_only_if_no_pointer_to_that_is_left() {
        for (left, have_run_out) in [(Some(vec![]), false), (Some(vec![(Key::new(0, 4), 0x1008)]), true), (None, true)]
        {
            let (mut keys, pointers) = (Keys::default(), |_| left.clone());
            for start in (0..period(4)).map(|index| BLOCK.start + 64 * index) {
                keys.issue(&(start..start + 40), false, 4, &pointers);
                keys.retire(start);
            }
            assert_eq!(keys.issue(&(0x100..0x110), false, 4, &pointers), Key::new(0, 4));
            assert_eq!(keys.issue(&(0x100..BLOCK.end), true, 4, &pointers), Key::new(0, 4));
            assert_eq!(keys.have_run_out, have_run_out);
        }
    }
}
