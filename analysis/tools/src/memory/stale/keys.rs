//! Gives each block of a process its key.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::key::{Key, WORD, period};
use super::places::{Places, Pointers};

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
