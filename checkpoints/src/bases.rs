//! The pages that were last stored whole, against which later versions can be stored as deltas.

use rustc_hash::FxHashMap;

use crate::page_table::Slot;
use crate::{Digest, PAGE_BYTES, Page, PageId};

/// It keeps a bounded number. The default keeps none.
#[derive(Default)]
pub(crate) struct Bases {
    capacity: usize,
    indexes: FxHashMap<PageId, usize>,
    places: Vec<(PageId, Slot)>,
    pages: Vec<Box<Page>>,
}

impl Bases {
    pub fn new(bytes: usize) -> Self {
        Self { capacity: bytes / PAGE_BYTES, ..Self::default() }
    }

    /// Turns `page` into its delta and returns where its base is, if that leaves much less to store.
    pub fn subtract(&self, id: PageId, page: &mut Page) -> Option<Slot> {
        let index = *self.indexes.get(&id)?;
        let base = &*self.pages[index];
        (2 * differing_bytes(page, base) < differing_bytes(page, &crate::ZERO_PAGE)).then(|| {
            exclusive_or(page, base);
            self.places[index].1
        })
    }

    /// Notes that `page`, whose hash is `digest`, is stored whole in `slot`.
    pub fn insert(&mut self, id: PageId, slot: Slot, page: &Page, digest: Digest) {
        let index = match self.indexes.get(&id) {
            Some(&index) => index,
            None if self.pages.len() < self.capacity => {
                self.indexes.insert(id, self.pages.len());
                self.places.push((id, slot));
                return self.pages.push(Box::new(*page));
            }
            None if self.capacity == 0 => return,
            // One goes at random. Were it the oldest, a sweep over more pages than fit would never find its bases.
            None => digest.0 as usize % self.capacity,
        };
        self.indexes.remove(&self.places[index].0);
        self.indexes.insert(id, index);
        self.places[index] = (id, slot);
        self.pages[index].copy_from_slice(page);
    }
}

pub(crate) fn exclusive_or(page: &mut Page, other: &Page) {
    page.iter_mut().zip(other).for_each(|(byte, other)| *byte ^= other);
}

fn differing_bytes(a: &Page, b: &Page) -> usize {
    // Sums that fit a byte let the host add many at once.
    let count = |(a, b): (&[u8; 128], &[u8; 128])| a.iter().zip(b).fold(0u8, |sum, (a, b)| sum + u8::from(a != b));
    a.as_chunks().0.iter().zip(b.as_chunks().0).map(count).map(usize::from).sum()
}
