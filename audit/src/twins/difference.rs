//! Finds the bytes without a tag in which the audited run differs from its twins.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use sysemu_core::PAGE_BYTES;

use crate::observe::snapshot::{Container, Contents, Snapshot};

/// Differing bytes with fewer than this between them belong together.
const GAP: u64 = 16;
/// What is this near a tag belongs to what taint has found. `zero-output` leaves such holes.
const NEAR_TAG: usize = 8;
/// What is this near a byte that depends on the clock is taken to do so too.
const NEAR_NOISE: usize = 7;
pub const WORD: usize = 8;

/// A stretch of the audited run's memory. It starts and ends at a word's edge.
#[derive(Clone)]
pub struct Difference {
    pub container: Container,
    pub address: u64,
    pub bytes: Vec<u8>,
    /// For each of `bytes`, whether a twin has another there.
    pub differs: Vec<bool>,
}

impl Difference {
    /// All that `twins` have otherwise than `audited` in the `wanted` containers, in order.
    pub fn all(audited: &Snapshot, twins: &[&Snapshot], wanted: impl Fn(Container) -> bool) -> Vec<Self> {
        let mut stretches = Vec::<(Container, Vec<u64>)>::new();
        for (&(container, start), page) in audited.pages.iter().filter(|((container, _), _)| wanted(*container)) {
            let others: Vec<_> = twins.iter().map(|twin| twin.pages.get(&(container, start))).collect();
            for address in differing_offsets(page, &others).into_iter().map(|offset| start + offset as u64) {
                match stretches.last_mut() {
                    Some((open, all)) if *open == container && all.last().is_some_and(|last| address - last <= GAP) => {
                        all.push(address)
                    }
                    _ => stretches.push((container, vec![address])),
                }
            }
        }
        let difference = |(container, all): (Container, Vec<u64>)| {
            let (address, end) =
                (all[0] - all[0] % WORD as u64, (all[all.len() - 1] + 1).next_multiple_of(WORD as u64));
            let mut differs = vec![false; (end - address) as usize];
            all.into_iter().for_each(|at| differs[(at - address) as usize] = true);
            Self { container, address, bytes: audited.read(container, address, differs.len()), differs }
        };
        stretches.into_iter().map(difference).collect()
    }

    /// How many bytes differ.
    pub fn size(&self) -> usize {
        self.differs.iter().filter(|&&differs| differs).count()
    }

    /// What another run holds in its place.
    pub fn bytes_in(&self, other: &Snapshot) -> Vec<u8> {
        other.read(self.container, self.address, self.bytes.len())
    }

    /// The values of the differing bytes in some run.
    pub fn value_in(&self, run: &Snapshot) -> Vec<u8> {
        self.bytes_in(run)
            .into_iter()
            .zip(&self.differs)
            .filter(|(_, differs)| **differs)
            .map(|(byte, _)| byte)
            .collect()
    }

    /// Forgets the bytes that also differ in `delayed`, a run with the same secret.
    pub fn forget_noise(&mut self, delayed: &Snapshot) {
        let noisy = self.bytes_in(delayed).into_iter().zip(&self.bytes).enumerate().filter(|(_, (a, b))| a != *b);
        for (at, _) in noisy {
            self.differs[at.saturating_sub(NEAR_NOISE)..self.bytes.len().min(at + NEAR_NOISE + 1)].fill(false);
        }
    }

    /// Forgets the one word that also differs in `reseeded`, a run with other random numbers, such as an allocator's key.
    /// More than one could be a masked copy.
    pub fn forget_random_word(&mut self, reseeded: &Snapshot) {
        let theirs = self.bytes_in(reseeded);
        let mut random = self.bytes.chunks(WORD).zip(theirs.chunks(WORD)).enumerate().filter(|(_, (a, b))| a != b);
        if let (Some((index, _)), None) = (random.next(), random.next()) {
            self.differs[index * WORD..][..WORD].fill(false);
        }
    }

    /// Forgets the pointers of the audited run that `is_dull` picks, by how far each is from its twin's.
    pub fn forget_pointers(&mut self, audited: &Snapshot, twin: &Snapshot, mut is_dull: impl FnMut(u64) -> bool) {
        let theirs = self.bytes_in(twin);
        let words = self.bytes.as_chunks::<WORD>().0.iter().zip(theirs.as_chunks::<WORD>().0);
        for ((&ours, &theirs), differs) in words.zip(self.differs.as_chunks_mut::<WORD>().0) {
            let [ours, theirs] = [ours, theirs].map(u64::from_le_bytes);
            if audited.is_pointer(self.container, ours) && is_dull(ours.wrapping_sub(theirs)) {
                differs.fill(false);
            }
        }
    }

    /// Forgets the pointers that have moved as far as an earlier one. One block of another size moves them all.
    pub fn forget_shifted_pointers(&mut self, audited: &Snapshot, twin: &Snapshot) {
        let mut distances = HashSet::new();
        self.forget_pointers(audited, twin, |distance| !distances.insert(distance));
    }

    /// The offsets from the first differing byte to the last, unless there are none.
    pub fn extent(&self) -> Option<Range<usize>> {
        Some(self.differs.iter().position(|&it| it)?..self.differs.iter().rposition(|&it| it)? + 1)
    }

    /// Where the bytes at `offsets` are in RAM, but for those that have tags.
    pub fn physical(&self, audited: &Snapshot, offsets: Range<usize>) -> Vec<Range<u64>> {
        let place = |offset: usize| {
            let address = self.address + offset as u64;
            let (page, at) = (
                audited.pages.get(&(self.container, address & !(PAGE_BYTES as u64 - 1)))?,
                address as usize % PAGE_BYTES,
            );
            Some(page.physical?.0 + at as u64).filter(|_| page.tags.as_ref().is_none_or(|tags| tags[at] == 0))
        };
        let places: Vec<_> = offsets.filter_map(place).collect();
        places.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len() as u64).collect()
    }
}

fn differing_offsets(page: &Contents, others: &[Option<&Contents>]) -> Vec<usize> {
    const ZEROS: &[u8] = &[0; PAGE_BYTES];
    const BLOCK: usize = 64;
    let others = others.iter().map(|other| other.and_then(|other| other.bytes.as_ref()));
    let is_same = |other: Option<&_>| other.map(Arc::as_ptr) == page.bytes.as_ref().map(Arc::as_ptr);
    let others: Vec<_> =
        others.filter(|&other| !is_same(other)).map(|other| other.map_or(ZEROS, |it| &it[..])).collect();
    let (bytes, tags) = (page.bytes.as_deref().unwrap_or(ZEROS), page.tags.as_deref().unwrap_or(ZEROS));
    let mut offsets = Vec::new();
    for start in (0..PAGE_BYTES).step_by(BLOCK).take(if others.is_empty() { 0 } else { usize::MAX }) {
        let block = start..start + BLOCK;
        if others.iter().all(|other| other[block.clone()] == bytes[block.clone()]) {
            continue;
        }
        for word in block.step_by(WORD) {
            let near = word.saturating_sub(NEAR_TAG)..PAGE_BYTES.min(word + WORD + NEAR_TAG);
            if tags[near.clone()] == ZEROS[near] {
                offsets.extend((word..word + WORD).filter(|&at| others.iter().any(|other| other[at] != bytes[at])));
            }
        }
    }
    offsets
}
