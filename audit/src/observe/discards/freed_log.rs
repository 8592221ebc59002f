//! All that the program has freed, so that twin runs can find a copy in it that has no tags.
//!
//! The audited run appends each block that it has not had before. A twin puts each of its own where the audited run
//! has the block that the same call freed at the same address.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::excerpt::Excerpt;
use super::list::{Discard, Origin};

/// Past this size the audit is inconclusive, unless it finds a leak.
const MAX_BYTES: usize = 128 << 20;
/// So many zeros keep the differences in two blocks apart.
const GAP: usize = 32;
const WORD: usize = 8;

/// The process, the caller, the address and the length of a block.
type Site = (u32, u64, u64, usize);

struct Entry {
    offset: usize,
    hash: u64,
    /// With how many blocks came from there before.
    site: (Site, u32),
    origin: Origin,
    excerpt: Excerpt,
}

#[derive(Default)]
pub struct FreedLog {
    /// Whether some blocks did not fit.
    pub has_lost_some: bool,
    entries: Vec<Entry>,
    length: usize,
    counts: FxHashMap<Site, u32>,
    hashes: FxHashSet<u64>,
    /// Present in a twin.
    counterparts: Option<Counterparts>,
}

/// What a twin has in the place of each of the audited run's blocks.
struct Counterparts {
    by_site: FxHashMap<(Site, u32), Vec<u8>>,
    /// The hashes of those blocks that it has not freed too, anywhere.
    unmatched: FxHashSet<u64>,
}

impl FreedLog {
    /// The empty log of a twin of the run that has this one.
    pub fn for_twin(&self) -> Self {
        let by_site = self.entries.iter().map(|entry| (entry.site, Vec::new())).collect();
        Self { counterparts: Some(Counterparts { by_site, unmatched: self.hashes.clone() }), ..Self::default() }
    }

    pub(super) fn add(&mut self, origin: Origin, excerpt: &Excerpt) {
        let site = (origin.pid, origin.return_address, excerpt.address, excerpt.bytes.len());
        let count = self.counts.entry(site).or_default();
        *count = count.wrapping_add(1);
        let (site, hash) = ((site, *count), xxh3_64(&excerpt.bytes));
        if let Some(Counterparts { by_site, unmatched }) = &mut self.counterparts {
            unmatched.remove(&hash);
            by_site.get_mut(&site).into_iter().for_each(|bytes| bytes.clone_from(&excerpt.bytes));
        } else if !self.hashes.contains(&hash) && excerpt.tags.contains(&0) {
            let offset = (self.length + GAP).next_multiple_of(WORD) + excerpt.address as usize % WORD;
            if offset + excerpt.bytes.len() + size_of::<Entry>() * self.entries.len() > MAX_BYTES {
                self.has_lost_some = true;
                return;
            }
            self.hashes.insert(hash);
            self.length = offset + excerpt.bytes.len();
            self.entries.push(Entry { offset, hash, site, origin, excerpt: excerpt.clone() });
        }
    }

    /// The bytes and the tags of this run's blocks, laid out as those of the `audited` run are.
    pub fn contents(&self, audited: &Self) -> (Vec<u8>, Vec<u8>) {
        let (mut bytes, mut tags) = (vec![0; audited.length], vec![0; audited.length]);
        for Entry { offset, hash, site, excerpt, .. } in &audited.entries {
            let twin = self.counterparts.as_ref().filter(|twin| twin.unmatched.contains(hash));
            let own = twin.and_then(|twin| twin.by_site.get(site)).unwrap_or(&excerpt.bytes);
            bytes[*offset..][..own.len()].copy_from_slice(own);
            tags[*offset..][..excerpt.tags.len()].copy_from_slice(&excerpt.tags);
        }
        (bytes, tags)
    }

    /// The bytes at `offsets` of the contents, as a copy without tags.
    pub fn discard_at(&self, offsets: Range<usize>) -> Option<Discard> {
        let entry = &self.entries[self.entries.partition_point(|it| it.offset < offsets.end).checked_sub(1)?];
        let end = entry.excerpt.bytes.len().min(offsets.end - entry.offset);
        let part = entry.excerpt.part(offsets.start.saturating_sub(entry.offset)..end)?;
        Some(Discard::new(entry.origin, part.untagged().tagged_part()?))
    }
}
