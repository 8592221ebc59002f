//! Storing the pages that changed.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::bases::Bases;
use crate::packer::{Change, Packed, Packer};
use crate::page_table::{PageTable, Slot, StoredPage};
use crate::{Digest, FrameWriter, Kind, Offset, PageBatch, PageId, PageIndex, StoreError};

/// Fewer would not repay setting up a compressor.
const BATCHES_PER_PACKER: usize = 4;

/// A whole memory image in a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// Its page table, for [`PageIndex::load`].
    pub table: Offset,
    /// The hash of its content.
    pub digest: Digest,
}

/// Turns dirtied pages into a series of images. A page that is zero, or was rewritten with the same bytes, takes no
/// room.
pub struct PageWriter {
    index: PageIndex,
    changed: Vec<(PageId, Option<StoredPage>)>,
    bases: Bases,
    packer: Packer,
}

impl PageWriter {
    /// Continues from the image in `index`. The default index is all zeros.
    pub fn new(index: PageIndex) -> Self {
        Self { index, changed: Vec::new(), bases: Bases::default(), packer: Packer::new() }
    }

    /// Keeps up to `bytes` of the pages that it stores, so that one which changes a little takes little room.
    pub fn with_deltas(self, bytes: usize) -> Self {
        Self { bases: Bases::new(bytes), ..self }
    }

    /// Adds pages to the next image.
    pub fn add(&mut self, frames: &mut FrameWriter, batch: &PageBatch) -> Result<(), StoreError> {
        let packed = self.packer.pack(batch, &self.index, &self.bases);
        self.store(frames, batch, packed)
    }

    /// The same on all cores, for batches that have no page in common.
    pub fn add_in_parallel(&mut self, frames: &mut FrameWriter, batches: &[PageBatch]) -> Result<(), StoreError> {
        let (index, bases) = (&self.index, &self.bases);
        let packing = batches.par_iter().with_min_len(BATCHES_PER_PACKER);
        let packed: Vec<_> = packing.map_init(Packer::new, |packer, batch| packer.pack(batch, index, bases)).collect();
        batches.iter().zip(packed).try_for_each(|(batch, packed)| self.store(frames, batch, packed))
    }

    fn store(&mut self, frames: &mut FrameWriter, batch: &PageBatch, packed: Packed) -> Result<(), StoreError> {
        let mut slots = (0..).map(|index| Slot { frame: frames.end(), index });
        for ((id, page), change) in batch.iter().zip(packed.changes) {
            let stored = match change {
                Change::None => continue,
                Change::Zeroed => None,
                Change::Content { digest, base } => slots.next().map(|slot| StoredPage { slot, digest, base }),
            };
            if let Some(StoredPage { slot, digest, base: None }) = stored {
                self.bases.insert(id, slot, page, digest);
            }
            self.index.set(id, stored);
            self.changed.push((id, stored));
        }
        packed.body.iter().try_for_each(|body| frames.append(Kind::PAGES, body).map(drop))
    }

    /// Ends an image, by writing its page table.
    pub fn commit(&mut self, frames: &mut FrameWriter) -> Result<Image, StoreError> {
        let digest = self.index.digest();
        if let (Some(table), true) = (self.index.table, self.changed.is_empty()) {
            return Ok(Image { table, digest });
        }
        let mut table = PageTable { previous: self.index.table, entries: std::mem::take(&mut self.changed) };
        // A whole index is due once the amendments cost more to read than it does. Loading an image then takes at
        // most twice the work of one index, however long the series is, and indexes at most double the tables' size.
        if self.index.amendments > self.index.pages.len() {
            table.previous = None;
            table.entries = self.index.pages.iter().map(|(&id, &stored)| (id, Some(stored))).collect();
            table.entries.sort_unstable_by_key(|&(id, _)| id);
        }
        let frame = frames.append_packed(Kind::PAGE_TABLE, &table)?;
        self.index.note_table(frame.at, &table);
        Ok(Image { table: frame.at, digest })
    }
}
