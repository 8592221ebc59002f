//! Finding and reading the pages of one image.

use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::bases::exclusive_or;
use crate::encoding::decompress_into;
use crate::page_table::{PageTable, StoredPage};
use crate::{Digest, FrameReader, Kind, Offset, PAGE_BYTES, Page, PageBatch, PageId, StoreError, ZERO_PAGE};

/// How many frames are unpacked side by side, which bounds the memory that reading takes.
const FRAMES_AT_ONCE: usize = 32;

/// What [`PageIndex::read`] has unpacked of a page.
#[derive(Clone, Copy)]
pub enum PagePart<'a> {
    /// Its content, unless a delta follows.
    Whole(&'a Page),
    /// What to change in the whole page that came before.
    Delta(&'a Page),
}

impl PagePart<'_> {
    /// Brings `page` up to this part.
    pub fn apply(self, page: &mut Page) {
        match self {
            Self::Whole(content) => page.copy_from_slice(content),
            Self::Delta(delta) => exclusive_or(page, delta),
        }
    }
}

/// A page that is wanted from a frame: its place there, and whether that holds a delta.
type Wanted = (PageId, u8, bool);

/// Says where each page of an image is stored. Pages of zeros are not listed.
#[derive(Clone, Debug, Default)]
pub struct PageIndex {
    pub(crate) pages: FxHashMap<PageId, StoredPage>,
    /// The last table that was applied.
    pub(crate) table: Option<Offset>,
    /// The cost of the tables since the last whole index.
    pub(crate) amendments: usize,
    digest: Digest,
}

impl PageIndex {
    /// The index of the image whose table is at `table`.
    pub fn load(reader: &FrameReader, table: Offset) -> Result<Self, StoreError> {
        Self::default().moved_to(reader, table)
    }

    /// Like [`Self::load`], but reads no table that `self` has seen.
    pub fn moved_to(&self, reader: &FrameReader, table: Offset) -> Result<Self, StoreError> {
        self.moved_through(reader, table, |at| PageTable::read(reader, at))
    }

    /// The same, with the tables that `read` gives.
    pub(crate) fn moved_through(
        &self,
        reader: &FrameReader,
        table: Offset,
        mut read: impl FnMut(Offset) -> Result<PageTable, StoreError>,
    ) -> Result<Self, StoreError> {
        let mut chain = Vec::new();
        let mut next = Some(table);
        while let Some(at) = next.filter(|_| next != self.table) {
            let table = read(at)?;
            next = table.previous;
            if next.is_some_and(|previous| previous >= at) {
                return Err(reader.damaged(at, "a page table amends a later one"));
            }
            chain.push((at, table));
        }
        let mut index = if next.is_some() { self.clone() } else { Self::default() };
        for (at, table) in chain.iter().rev() {
            index.pages.reserve(table.entries.len());
            table.entries.iter().for_each(|&(id, stored)| index.set(id, stored));
            index.note_table(*at, table);
        }
        Ok(index)
    }

    pub(crate) fn set(&mut self, id: PageId, stored: Option<StoredPage>) {
        let old = match stored {
            Some(stored) => self.pages.insert(id, stored),
            None => self.pages.remove(&id),
        };
        let digest = |page: Option<StoredPage>| page.map_or(0, |page| page.digest.0);
        self.digest.0 = self.digest.0.wrapping_sub(digest(old)).wrapping_add(digest(stored));
    }

    pub(crate) fn note_table(&mut self, at: Offset, table: &PageTable) {
        self.table = Some(at);
        self.amendments = if table.previous.is_some() { self.amendments + table.cost() } else { 0 };
    }

    /// The hash of the whole image: the sum of [`Digest::of_page`] over its pages.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Where the image's table is, unless it is the default image of zeros.
    pub fn table(&self) -> Option<Offset> {
        self.table
    }

    /// The hash of one page.
    pub fn digest_of(&self, id: PageId) -> Digest {
        self.pages.get(&id).map(|stored| stored.digest).unwrap_or_default()
    }

    /// The pages whose content differs between the two images, in no order.
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = PageId> + 'a {
        let changed = self.pages.iter().filter(|&(&id, stored)| other.digest_of(id) != stored.digest);
        let added = other.pages.keys().filter(|id| !self.pages.contains_key(id));
        changed.map(|(id, _)| id).chain(added).copied()
    }

    /// Hands the parts of each of `ids` to `visit`, the pages in no order. Unpacking uses every core.
    pub fn read<E: From<StoreError>>(
        &self,
        reader: &FrameReader,
        ids: impl IntoIterator<Item = PageId>,
        mut visit: impl FnMut(PageId, PagePart<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut wanted: BTreeMap<Offset, Vec<Wanted>> = BTreeMap::new();
        for id in ids {
            match self.pages.get(&id) {
                Some(&StoredPage { slot, base, .. }) => {
                    wanted.entry(slot.frame).or_default().push((id, slot.index, base.is_some()));
                    if let Some(base) = base {
                        wanted.entry(base.frame).or_default().push((id, base.index, false));
                    }
                }
                None => visit(id, PagePart::Whole(&ZERO_PAGE))?,
            }
        }
        let wanted: Vec<_> = wanted.into_iter().collect();
        let [mut ready, mut spare] = [(); 2].map(|()| vec![Vec::new(); wanted.len().min(FRAMES_AT_ONCE)]);
        let mut current: &[(Offset, Vec<Wanted>)] = &[];
        // While one batch is visited, which is mostly the host's page faults, the next is unpacked.
        for next in wanted.chunks(FRAMES_AT_ONCE).chain([&[][..]]) {
            let mut unpacked = Ok(());
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| {
                    unpacked = next.par_iter().zip(&mut spare).try_for_each(|((at, _), to)| unpack(reader, *at, to));
                });
                current.iter().zip(&ready).try_for_each(|((at, slots), buffer)| {
                    let (pages, _) = buffer.as_chunks::<PAGE_BYTES>();
                    let page =
                        |slot| pages.get(usize::from(slot)).ok_or_else(|| reader.damaged(*at, "a page is missing"));
                    slots.iter().try_for_each(|&(id, slot, is_delta)| {
                        visit(id, if is_delta { PagePart::Delta(page(slot)?) } else { PagePart::Whole(page(slot)?) })
                    })
                })
            })?;
            unpacked?;
            (current, ready, spare) = (next, spare, ready);
        }
        Ok(())
    }
}

fn unpack(reader: &FrameReader, at: Offset, buffer: &mut Vec<u8>) -> Result<(), StoreError> {
    let body = reader.read(at, Kind::PAGES)?;
    buffer.clear();
    buffer.reserve_exact(PageBatch::CAPACITY * PAGE_BYTES);
    decompress_into(&body, buffer).map_err(reader.malformed(at))
}
