//! Following a few pages through many images, without building the whole index of each.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::page_table::PageTable;
use crate::{FrameReader, Offset, Page, PageId, PageIndex, StoreError, ZERO_PAGE};

/// The content of chosen pages in one image after another. No table is read twice, and no page that has not changed.
pub struct PageHistory {
    pages: FxHashMap<PageId, Box<Page>>,
    /// Of the chosen pages alone, as are `tables`.
    index: PageIndex,
    tables: FxHashMap<Offset, PageTable>,
    /// The file that `tables` came from.
    reader: Option<Arc<FrameReader>>,
}

impl PageHistory {
    /// Starts in the image of zeros.
    pub fn new(ids: impl IntoIterator<Item = PageId>) -> Self {
        let pages = ids.into_iter().map(|id| (id, Box::new(ZERO_PAGE))).collect();
        Self { pages, index: PageIndex::default(), tables: FxHashMap::default(), reader: None }
    }

    /// Moves to the image whose table is at `table`. After a failure, the history is of no further use.
    pub fn move_to(&mut self, reader: &Arc<FrameReader>, table: Offset) -> Result<(), StoreError> {
        if self.reader.replace(Arc::clone(reader)).is_none_or(|earlier| !Arc::ptr_eq(&earlier, reader)) {
            self.tables.clear();
        }
        let index = PageIndex::default().moved_through(reader, table, |at| {
            if !self.tables.contains_key(&at) {
                let mut table = PageTable::read(reader, at)?;
                table.entries = table.entries.iter().copied().filter(|(id, _)| self.pages.contains_key(id)).collect();
                self.tables.insert(at, table);
            }
            Ok(self.tables[&at].clone())
        })?;
        index.read(reader, self.index.differences(&index), |id, part| {
            self.pages.get_mut(&id).into_iter().for_each(|page| part.apply(page));
            Ok::<_, StoreError>(())
        })?;
        self.index = index;
        Ok(())
    }

    /// One of the chosen pages.
    pub fn page(&self, id: PageId) -> &Page {
        &self.pages[&id]
    }
}
