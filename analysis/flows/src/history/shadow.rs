//! What each tainted byte holds, and which copy it belongs to.

use rustc_hash::FxHashMap;
use sysemu_core::{PAGE_BYTES, PhysAddr};

use super::site::Place;

/// What a byte belongs to: the index of a copy, or one of the constants.
pub(super) type Holder = u32;
pub(super) const CLEAN: Holder = Holder::MAX;
/// Its copy may still be growing.
pub(super) const UNSETTLED: Holder = Holder::MAX - 1;

/// A clean byte has the value 0 here.
pub(super) struct Page {
    pub bytes: [u8; PAGE_BYTES],
    pub tags: [u8; PAGE_BYTES],
    pub holders: [Holder; PAGE_BYTES],
}

/// Only pages that have, or lately had, a tag.
#[derive(Default)]
pub(super) struct Shadow(FxHashMap<(usize, usize), Box<Page>>);

impl Shadow {
    pub fn get(&self, (processor, address): Place) -> Option<&Page> {
        self.0.get(&(processor, PhysAddr(address).page_number())).map(|page| &**page)
    }

    /// The page of `place`, which is clean if it is new.
    pub fn page(&mut self, (processor, address): Place) -> &mut Page {
        let clean = || Box::new(Page { bytes: [0; _], tags: [0; _], holders: [CLEAN; _] });
        self.0.entry((processor, PhysAddr(address).page_number())).or_insert_with(clean)
    }

    pub fn holder(&self, place: Place) -> Holder {
        self.get(place).map_or(CLEAN, |page| page.holders[PhysAddr(place.1).page_offset()])
    }

    /// The numbers of a processor's pages, in order.
    pub fn pages_of(&self, processor: usize) -> Vec<usize> {
        let mut pages: Vec<_> = self.0.keys().filter(|key| key.0 == processor).map(|key| key.1).collect();
        pages.sort_unstable();
        pages
    }

    pub fn remove(&mut self, processor: usize, page: usize) {
        self.0.remove(&(processor, page));
    }
}
