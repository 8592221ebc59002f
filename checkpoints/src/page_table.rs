//! The frames that say where the pages of an image are.

use serde::{Deserialize, Serialize};

use crate::{Digest, FrameReader, Kind, Offset, PageId, StoreError};

/// A place in a [`Kind::PAGES`] frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Slot {
    pub frame: Offset,
    pub index: u8,
}

/// Where the content of a page is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StoredPage {
    pub slot: Slot,
    pub digest: Digest,
    /// If there is one, `slot` holds the exclusive or of the page with this earlier, whole one.
    pub base: Option<Slot>,
}

/// The body of a [`Kind::PAGE_TABLE`] frame.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PageTable<Entry = StoredPage> {
    /// The table that this one amends. Without one it is a whole index.
    pub previous: Option<Offset>,
    /// `None` is a page that became zero.
    pub entries: Vec<(PageId, Option<Entry>)>,
}

impl PageTable {
    pub fn read(reader: &FrameReader, at: Offset) -> Result<Self, StoreError> {
        if reader.frame(at)?.is_some_and(|frame| frame.kind == Kind::WHOLE_PAGE_TABLE) {
            let PageTable { previous, entries } = reader.read_packed(at, Kind::WHOLE_PAGE_TABLE)?;
            let whole = |(slot, digest)| StoredPage { slot, digest, base: None };
            return Ok(Self { previous, entries: entries.into_iter().map(|(id, it)| (id, it.map(whole))).collect() });
        }
        let table: Self = reader.read_packed(at, Kind::PAGE_TABLE)?;
        let mut stored = table.entries.iter().filter_map(|(_, stored)| *stored);
        if stored.any(|page| page.base.is_some_and(|base| base.frame >= page.slot.frame)) {
            return Err(reader.damaged(at, "a page comes before its base"));
        }
        Ok(table)
    }

    /// What reading this table costs, in entries. The constant stands for fetching and unpacking the frame.
    pub fn cost(&self) -> usize {
        self.entries.len() + 64
    }
}
