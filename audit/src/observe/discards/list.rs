//! The discards of a run, with those that are alike in groups.

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;

use sysemu_flows::{DiscardKind, Occurrence};

use super::excerpt::Excerpt;

/// Past so many that differ, the audit is inconclusive unless it finds a leak.
const MAX_DISCARDS: usize = 200_000;

/// How, where and when memory was let go of.
#[derive(Clone, Copy)]
pub struct Origin {
    pub how: DiscardKind,
    pub pid: u32,
    /// The instruction count, at which the bytes were still there.
    pub instructions: u64,
    /// Where the return address of a call to the allocator lay.
    pub(super) stack_top: u64,
    pub(super) return_address: u64,
}

/// Memory that the program let go of unwiped.
pub struct Discard {
    pub origin: Origin,
    pub excerpt: Excerpt,
    /// The count at which the program wiped it after all.
    pub wiped_at: Option<u64>,
    /// Where the same call let go of the same bytes again, before the next check.
    pub repeats: Vec<Occurrence>,
}

impl Discard {
    pub fn new(origin: Origin, excerpt: Excerpt) -> Self {
        Self { origin, excerpt, wiped_at: None, repeats: Vec::new() }
    }
}

#[derive(Default)]
pub struct Discards {
    /// By a number that grows with time.
    all: HashMap<u64, (Discard, usize)>,
    next: u64,
    /// How many checks there have been.
    pub checks: usize,
    /// Whether each is kept apart, since a rule asks who wrote it.
    pub keeps_apart: bool,
    /// Whether some did not fit.
    pub has_lost_some: bool,
    /// The hashes of the heap's discards, with their addresses.
    seen: HashSet<u64>,
    /// The number of a discard, by its hash without the address.
    groups: HashMap<u64, u64>,
}

impl Discards {
    /// Adds what has gone back to the heap.
    pub(super) fn add_block(&mut self, origin: Origin, excerpt: Excerpt) {
        let hasher = self.seen.hasher().clone();
        let kind =
            hasher.hash_one((origin.pid, origin.stack_top, origin.return_address, &excerpt.bytes, &excerpt.tags));
        if !self.seen.insert(hasher.hash_one((kind, excerpt.address))) {
            return;
        }
        let group = hasher.hash_one((kind, self.checks));
        let first = self.groups.get(&group).and_then(|number| self.all.get_mut(number));
        if let Some((first, _)) = first.filter(|_| !self.keeps_apart) {
            first.repeats.push(Occurrence { address: excerpt.physical(0).0, virtual_address: Some(excerpt.address) });
        } else if let Some(number) = self.add(origin, excerpt) {
            self.groups.insert(group, number);
        }
    }

    /// Returns its number.
    pub(super) fn add(&mut self, origin: Origin, excerpt: Excerpt) -> Option<u64> {
        if self.all.len() == MAX_DISCARDS {
            self.has_lost_some = true;
            return None;
        }
        self.next += 1;
        self.all.insert(self.next, (Discard::new(origin, excerpt), self.checks));
        Some(self.next)
    }

    pub(super) fn bytes(&self, number: u64) -> Option<&[u8]> {
        Some(&self.all.get(&number)?.0.excerpt.bytes)
    }

    /// Notes that the program has wiped one. It then counts only at the checks that came in between.
    pub(super) fn wipe(&mut self, number: u64, instructions: u64) {
        match self.all.get_mut(&number) {
            Some((discard, checks)) if *checks < self.checks => discard.wiped_at = Some(instructions),
            _ => _ = self.all.remove(&number),
        }
    }

    /// Takes them, in the order of time.
    pub fn take(&mut self) -> Vec<Discard> {
        let mut all: Vec<_> = self.all.drain().collect();
        all.sort_by_key(|(number, (discard, _))| (discard.origin.instructions, *number));
        all.into_iter().map(|(_, (discard, _))| discard).collect()
    }
}
