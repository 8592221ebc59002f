//! Keeps what some memory holds of the secret.

use std::ops::Range;

use sysemu_core::{Memory, PAGE_BYTES, PhysAddr, VirtAddr};
use sysemu_flows::{Secrets, Windows};

use crate::observe::user_memory::is_tainted;

/// A copy of half of the secret is more than a spilled register if it has the first size, and any is with the second.
const SUBSTANTIAL_BYTES: (usize, usize) = (8, 16);

/// Some of a process's memory, as it was. Its first and last bytes have tags.
#[derive(Clone)]
pub struct Excerpt {
    /// In the process.
    pub address: u64,
    pub bytes: Vec<u8>,
    pub tags: Vec<u8>,
    /// Whether it is a copy that had no tags, so that those here are made up.
    pub is_untagged: bool,
    /// The numbers of the physical pages that it spans.
    pages: Vec<usize>,
}

impl Excerpt {
    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address + self.bytes.len() as u64
    }

    /// Where the byte at `offset` was.
    pub fn physical(&self, offset: usize) -> PhysAddr {
        let at = VirtAddr(self.address).page_offset() + offset;
        PhysAddr((self.pages[at / PAGE_BYTES] * PAGE_BYTES + at % PAGE_BYTES) as u64)
    }

    /// The offsets of the parts that lay in one piece.
    pub fn contiguous_parts(&self) -> impl Iterator<Item = Range<usize>> {
        let (skipped, mut pages) = (VirtAddr(self.address).page_offset(), 0);
        self.pages.chunk_by(|a, b| a + 1 == *b).map(move |run| {
            let first = pages;
            pages += run.len();
            (first * PAGE_BYTES).saturating_sub(skipped)..(pages * PAGE_BYTES - skipped).min(self.bytes.len())
        })
    }

    /// From the first tag within `offsets` to the last, if there is any.
    pub(super) fn part(&self, offsets: Range<usize>) -> Option<Self> {
        let mut tagged = offsets.filter(|&offset| self.tags[offset] != 0);
        let first = tagged.next()?;
        let last = tagged.next_back().unwrap_or(first);
        let page = |offset: usize| (VirtAddr(self.address).page_offset() + offset) / PAGE_BYTES;
        Some(Self {
            address: self.address + first as u64,
            bytes: self.bytes[first..=last].into(),
            tags: self.tags[first..=last].into(),
            is_untagged: self.is_untagged,
            pages: self.pages[page(first)..=page(last)].into(),
        })
    }

    /// Whether its pages now have one value in the place of every tagged byte, as after `memset`.
    pub(super) fn is_wiped(&self, memory: &Memory) -> bool {
        let now = |offset: usize| memory.bytes()[self.physical(offset).0 as usize];
        let is_clean = memory.tags()[self.physical(0).0 as usize] == 0;
        is_clean && (0..self.bytes.len()).all(|offset| self.tags[offset] == 0 || now(offset) == now(0))
    }
}

/// The secrets so far.
#[derive(Default)]
pub struct SecretIndex {
    pub secrets: Secrets,
    pub(super) windows: Windows,
    shortest: usize,
}

impl SecretIndex {
    pub fn new(values: &[Vec<u8>]) -> Self {
        let secrets = Secrets::new(&[], values);
        let shortest = secrets.iter().map(<[u8]>::len).min().unwrap_or(usize::MAX);
        Self { windows: Windows::of(&secrets), secrets, shortest }
    }

    /// What `parts` of `memory`, each with its virtual address, hold of the secrets.
    pub(super) fn excerpts(&self, memory: &Memory, parts: impl Iterator<Item = (u64, Range<usize>)>) -> Vec<Excerpt> {
        let has_window = |part: &Range<usize>| self.windows.occur_in_words(&memory.bytes()[part.clone()]);
        let suspects: Vec<_> = parts.filter(|(_, part)| is_tainted(memory, part) || has_window(part)).collect();
        let mut excerpts = Vec::new();
        for run in suspects.chunk_by(|a, b| a.0 + a.1.len() as u64 == b.0) {
            let join = |all: &[u8]| run.iter().map(|(_, part)| &all[part.clone()]).collect::<Vec<_>>().concat();
            let pages = run.iter().map(|(_, part)| part.start / PAGE_BYTES).collect();
            let (bytes, tags) = (join(memory.bytes()), join(memory.tags()));
            let mut whole = Excerpt { address: run[0].0, bytes, tags, is_untagged: false, pages };
            excerpts.extend(whole.part(0..whole.bytes.len()));

            let mut words = whole.bytes.chunks(8).zip(whole.tags.chunks(8));
            if words.any(|(bytes, tags)| tags == [0; 8] && self.windows.occur_in_words(bytes)) {
                whole.tags.iter_mut().for_each(|tag| *tag = u8::from(*tag == 0));
                whole.is_untagged = true;
                excerpts.extend(self.copies(&whole).filter(|copy| copy.bytes.len() >= SUBSTANTIAL_BYTES.0));
            }
        }
        excerpts
    }

    /// The copies in `excerpt` that have a form with a name, and are more than a spilled register.
    pub(super) fn copies(&self, excerpt: &Excerpt) -> impl Iterator<Item = Excerpt> {
        let least = (self.shortest / 2).clamp(SUBSTANTIAL_BYTES.0, SUBSTANTIAL_BYTES.1).min(self.shortest);
        let ranges = self.secrets.tainted_copies(&excerpt.bytes, &excerpt.tags).into_iter();
        let copies = ranges.filter_map(|range| excerpt.part(range));
        copies.filter(move |copy| copy.tags.iter().filter(|&&tag| tag != 0).count() >= least)
    }
}
