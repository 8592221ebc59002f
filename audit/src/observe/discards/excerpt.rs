//! Keeps what some memory holds of the secret.

use std::ops::Range;

use sysemu_core::{Memory, PAGE_BYTES, PhysAddr, VirtAddr};
use sysemu_flows::{Secrets, Windows};

use crate::observe::user_memory::are_zeros;

/// A copy of half of the secret is more than a spilled register if it has the first size, and any is with the second.
const SUBSTANTIAL_BYTES: (usize, usize) = (8, 16);

/// Some of a process's memory, as it was.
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
    /// One for each run of those `parts` of `memory` that are not all zeros. Each part comes with its virtual address.
    pub(super) fn all(memory: &Memory, parts: impl Iterator<Item = (u64, Range<usize>)>) -> Vec<Self> {
        let parts: Vec<_> = parts.filter(|(_, part)| !are_zeros(&memory.bytes()[part.clone()])).collect();
        let excerpt = |run: &[(u64, Range<usize>)]| {
            let join = |all: &[u8]| run.iter().map(|(_, part)| &all[part.clone()]).collect::<Vec<_>>().concat();
            let pages = run.iter().map(|(_, part)| part.start / PAGE_BYTES).collect();
            let (bytes, tags) = (join(memory.bytes()), join(memory.tags()));
            Self { address: run[0].0, bytes, tags, is_untagged: false, pages }
        };
        parts.chunk_by(|a, b| a.0 + a.1.len() as u64 == b.0).map(excerpt).collect()
    }

    /// Takes the bytes that have no tags for a copy.
    pub(super) fn untagged(mut self) -> Self {
        self.tags.iter_mut().for_each(|tag| *tag = u8::from(*tag == 0));
        Self { is_untagged: true, ..self }
    }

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

    /// The bytes at `offsets`, unless there are none.
    pub(super) fn part(&self, offsets: Range<usize>) -> Option<Self> {
        let page = |offset: usize| (VirtAddr(self.address).page_offset() + offset) / PAGE_BYTES;
        (!offsets.is_empty()).then(|| Self {
            address: self.address + offsets.start as u64,
            bytes: self.bytes[offsets.clone()].into(),
            tags: self.tags[offsets.clone()].into(),
            is_untagged: self.is_untagged,
            pages: self.pages[page(offsets.start)..=page(offsets.end - 1)].into(),
        })
    }

    /// From its first tag to its last, if it has any.
    pub(super) fn tagged_part(&self) -> Option<Self> {
        let first = self.tags.iter().position(|&tag| tag != 0)?;
        self.part(first..self.tags.iter().rposition(|&tag| tag != 0)? + 1)
    }

    /// Whether its pages now hold one value throughout, as after `memset`.
    pub(super) fn is_wiped(&self, memory: &Memory) -> bool {
        let now = |part: Range<usize>| &memory.bytes()[self.physical(part.start).0 as usize..][..part.len()];
        let first = memory.bytes()[self.physical(0).0 as usize];
        self.contiguous_parts().flat_map(now).all(|&byte| byte == first)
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

    /// The copies in `excerpt`, with tags or without, that have a form with a name and are more than a spilled register.
    pub(super) fn copies(&self, excerpt: Excerpt) -> Vec<Excerpt> {
        let least = (self.shortest / 2).clamp(SUBSTANTIAL_BYTES.0, SUBSTANTIAL_BYTES.1);
        let among_tagged = |excerpt: &Excerpt, least: usize| -> Vec<_> {
            let ranges = self.secrets.tainted_copies(&excerpt.bytes, &excerpt.tags).into_iter();
            let copies = ranges.filter_map(|range| excerpt.part(range));
            copies.filter(|copy| copy.tags.iter().filter(|&&tag| tag != 0).count() >= least).collect()
        };
        if !self.windows.occur_in(&excerpt.bytes) {
            return Vec::new();
        }
        let tagged = among_tagged(&excerpt, least.min(self.shortest));
        let mut untagged = excerpt.untagged();
        // What `zero-output` leaves clean within a copy is no second one.
        for copy in &tagged {
            untagged.tags[(copy.address - untagged.address) as usize..][..copy.bytes.len()].fill(0);
        }
        [tagged, among_tagged(&untagged, least)].concat()
    }
}
