//! Hashing and compressing a batch of pages. It changes nothing in the store, so any thread can do it.

use crate::bases::Bases;
use crate::encoding::ZSTD_LEVEL;
use crate::page_table::Slot;
use crate::{Digest, Page, PageBatch, PageIndex};

/// How a page differs from its stored version.
pub(crate) enum Change {
    None,
    Zeroed,
    /// It is the next page of the frame, as a delta if it has a base.
    Content {
        digest: Digest,
        base: Option<Slot>,
    },
}

pub(crate) struct Packed {
    /// One for each page of the batch.
    pub changes: Vec<Change>,
    /// That of the frame, if any page needs one.
    pub body: Option<Vec<u8>>,
}

pub(crate) struct Packer {
    content: Vec<Page>,
    zstd: zstd::bulk::Compressor<'static>,
}

impl Packer {
    pub fn new() -> Self {
        let zstd = zstd::bulk::Compressor::new(ZSTD_LEVEL).expect("the level is valid");
        Self { content: Vec::with_capacity(PageBatch::CAPACITY), zstd }
    }

    pub fn pack(&mut self, batch: &PageBatch, index: &PageIndex, bases: &Bases) -> Packed {
        self.content.clear();
        let changes = batch.iter().map(|(id, page)| match Digest::of_page(id, page) {
            digest if digest == index.digest_of(id) => Change::None,
            digest if digest == Digest::default() => Change::Zeroed,
            digest => {
                let place = self.content.len();
                self.content.extend_from_slice(std::slice::from_ref(page));
                Change::Content { digest, base: bases.subtract(id, &mut self.content[place]) }
            }
        });
        let changes = changes.collect();
        let body = (!self.content.is_empty())
            .then(|| self.zstd.compress(self.content.as_flattened()).expect("compressing in memory cannot fail"));
        Packed { changes, body }
    }
}
