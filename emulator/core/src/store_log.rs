//! A log of the instructions that put tags into memory, kept for as long as they are few.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::address::PhysAddr;
use crate::clock::Counts;

/// Neighbouring bytes that an instruction changed, and left tagged. Their values are secret, and are not kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaggedStore {
    /// The counters before the instruction.
    pub counts: Counts,
    pub pc: u64,
    /// Physical addresses, within one page.
    pub bytes: Range<u64>,
    /// The page that it read, if it copied a whole page to another.
    pub copied_page: Option<PhysAddr>,
}

/// Each store that it notes runs alone, so it gives up after a fixed number. The default one has no room.
#[derive(Default)]
pub(crate) struct StoreLog {
    stores: Vec<TaggedStore>,
    /// How many more stores and entries it takes.
    room: usize,
}

impl StoreLog {
    pub fn new(room: usize) -> Self {
        Self { stores: Vec::new(), room }
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.room > 0
    }

    /// Notes a store that is about to replace the values and tags of `old` with those of `new`.
    pub fn note(&mut self, whole: TaggedStore, old: (&[u8], &[u8]), new: (&[u8], &[u8])) {
        let is_news = |at: usize| new.1[at] != 0 && (new.0[at], new.1[at]) != (old.0[at], old.1[at]);
        let (mut at, len) = (0, new.0.len());
        self.room = self.room.saturating_sub(1);
        while let Some(start) = (at..len).find(|&at| is_news(at)).filter(|_| self.has_room()) {
            at = (start..len).find(|&at| !is_news(at)).unwrap_or(len);
            let bytes = whole.bytes.start + start as u64..whole.bytes.start + at as u64;
            self.stores.push(TaggedStore { bytes, ..whole });
            self.room -= 1;
        }
    }

    /// All the stores in order, unless there were too many.
    pub fn into_stores(self) -> Option<Vec<TaggedStore>> {
        self.has_room().then_some(self.stores)
    }
}
