//! Pages, their names and their hashes.

use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

/// The size of a page.
pub const PAGE_BYTES: usize = 4096;

/// The content of a page.
pub type Page = [u8; PAGE_BYTES];

/// What a page holds when an image does not list it.
pub static ZERO_PAGE: Page = [0; PAGE_BYTES];

/// Names a page among all the memories of a machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PageId {
    /// Which memory holds it.
    pub memory: u32,
    /// Its number there.
    pub number: u32,
}

/// A 64-bit XXH3 hash, or a sum of such. It detects accidents, and is no defence against forgery.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest(pub u64);

impl Digest {
    /// The hash of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self::default().then(bytes)
    }

    /// The hash of whatever `self` stands for, followed by `bytes`.
    pub fn then(self, bytes: &[u8]) -> Self {
        // This crate uses the widest vectors that the host turns out to have.
        Self(XxHash3_64::oneshot_with_seed(self.0, bytes))
    }

    /// The hash of a page in its place. A page of zeros hashes to zero, so that the sum over an image does not depend
    /// on which of them are listed.
    pub fn of_page(id: PageId, page: &Page) -> Self {
        if *page == ZERO_PAGE {
            return Self::default();
        }
        Self(u64::from(id.memory) << 32 | u64::from(id.number)).then(page)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

/// Copies of a few pages, on their way from the CPU's thread to a [`PageWriter`](crate::PageWriter).
#[derive(Debug)]
pub struct PageBatch {
    ids: Vec<PageId>,
    pages: Vec<Page>,
}

impl PageBatch {
    /// How many pages are compressed together. Reading one page unpacks them all.
    pub const CAPACITY: usize = 32;

    /// Copies the `content` of each of `ids`, of which there are at most [`Self::CAPACITY`].
    pub fn collect<'a>(ids: &[PageId], content: impl Fn(PageId) -> &'a Page) -> Self {
        assert!(ids.len() <= Self::CAPACITY);
        let mut pages = spare_buffers().pop().unwrap_or_else(|| Vec::with_capacity(Self::CAPACITY));
        ids.iter().for_each(|&id| pages.extend_from_slice(std::slice::from_ref(content(id))));
        Self { ids: ids.to_vec(), pages }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (PageId, &Page)> {
        self.ids.iter().copied().zip(&self.pages)
    }
}

impl Drop for PageBatch {
    fn drop(&mut self) {
        self.pages.clear();
        spare_buffers().push(std::mem::take(&mut self.pages));
    }
}

/// An allocator gives such buffers back to the host, and each checkpoint would then begin with a fault for each page.
fn spare_buffers() -> MutexGuard<'static, Vec<Vec<Page>>> {
    static SPARE: Mutex<Vec<Vec<Page>>> = Mutex::new(Vec::new());
    SPARE.lock().unwrap_or_else(PoisonError::into_inner)
}
