//! Storing the pages that changed.

use serde::{Deserialize, Serialize};

use crate::bases::Bases;
use crate::encoding::ZSTD_LEVEL;
use crate::page_table::{PageTable, Slot, StoredPage};
use crate::{Digest, FrameWriter, Kind, Offset, Page, PageBatch, PageId, PageIndex, StoreError};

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
    content: Vec<Page>,
    zstd: zstd::bulk::Compressor<'static>,
}

impl PageWriter {
    /// Continues from the image in `index`. The default index is all zeros.
    pub fn new(index: PageIndex) -> Self {
        let zstd = zstd::bulk::Compressor::new(ZSTD_LEVEL).expect("the level is valid");
        Self { index, changed: Vec::new(), bases: Bases::default(), content: Vec::new(), zstd }
    }

    /// Keeps up to `bytes` of the pages that it stores, so that one which changes a little takes little room.
    pub fn with_deltas(self, bytes: usize) -> Self {
        Self { bases: Bases::new(bytes), ..self }
    }

    /// Adds pages to the next image.
    pub fn add(&mut self, frames: &mut FrameWriter, batch: &PageBatch) -> Result<(), StoreError> {
        self.content.clear();
        for (id, page) in batch.iter() {
            let digest = Digest::of_page(id, page);
            if digest == self.index.digest_of(id) {
                continue;
            }
            let stored = (digest != Digest::default()).then(|| {
                let slot = Slot { frame: frames.end(), index: self.content.len() as u8 };
                self.content.extend_from_slice(std::slice::from_ref(page));
                let base = self.bases.subtract(id, &mut self.content[usize::from(slot.index)]);
                if base.is_none() {
                    self.bases.insert(id, slot, page, digest);
                }
                StoredPage { slot, digest, base }
            });
            self.index.set(id, stored);
            self.changed.push((id, stored));
        }
        if !self.content.is_empty() {
            let packed = self.zstd.compress(self.content.as_flattened()).expect("compressing in memory cannot fail");
            frames.append(Kind::PAGES, &packed)?;
        }
        Ok(())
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
