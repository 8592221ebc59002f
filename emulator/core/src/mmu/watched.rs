//! What has been derived from the bytes of a page: translations, if it is a page table, and blocks, if it is code.

use std::ops::Range;

use smallvec::SmallVec;

use crate::address::{PAGE_BYTES, VirtAddr};

/// One bit for each byte of a page.
#[derive(Clone)]
pub(crate) struct ByteSet([u64; PAGE_BYTES / 64]);

impl Default for ByteSet {
    fn default() -> Self {
        Self([0; _])
    }
}

impl ByteSet {
    #[inline]
    pub fn insert(&mut self, bytes: Range<usize>) {
        words(bytes).for_each(|(word, mask)| self.0[word] |= mask);
    }

    pub fn remove(&mut self, bytes: Range<usize>) {
        words(bytes).for_each(|(word, mask)| self.0[word] &= !mask);
    }

    #[inline]
    pub fn overlaps(&self, bytes: Range<usize>) -> bool {
        words(bytes).any(|(word, mask)| self.0[word] & mask != 0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|&word| word == 0)
    }

    /// The offsets within `bytes` of the aligned groups of `size` bytes that are in the set.
    pub fn groups(&self, bytes: Range<usize>, size: usize) -> impl Iterator<Item = usize> {
        words(bytes.start / size * size..bytes.end).flat_map(move |(word, mask)| {
            let mut left = self.0[word] & mask;
            std::iter::from_fn(move || {
                let first = (left != 0).then(|| left.trailing_zeros() as usize)?;
                left &= !(((1 << size) - 1) << first);
                Some(word * 64 + first)
            })
        })
    }
}

#[inline]
fn words(bytes: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    (bytes.start / 64..bytes.end.div_ceil(64)).map(move |word| {
        let below = |end: usize| !u64::MAX.unbounded_shl(end.saturating_sub(word * 64) as u32);
        (word, below(bytes.end) & !below(bytes.start))
    })
}

/// A place in the virtual address space that a page table governs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct TableRole {
    /// The address that an entry at the start of the page would govern.
    pub base: VirtAddr,
    pub entry_bytes: u8,
    pub span_bits: u8,
}

impl TableRole {
    /// The first address that the entry at `offset` governs.
    pub fn governed_by(self, offset: usize) -> VirtAddr {
        self.base + (((offset / usize::from(self.entry_bytes)) as u64) << self.span_bits)
    }
}

#[derive(Default)]
pub(super) struct Watched {
    /// The entries that translations came from.
    pub entries: ByteSet,
    pub roles: SmallVec<[TableRole; 2]>,
    /// The bytes that blocks were lifted from.
    pub code: Option<Box<ByteSet>>,
    /// Each virtual page at which the code has run, and its id there, the latest last.
    pub views: SmallVec<[(VirtAddr, u32); 1]>,
}

impl Watched {
    /// Whether writing `bytes` would outdate something.
    #[inline]
    pub fn depends_on(&self, bytes: Range<usize>) -> bool {
        self.entries.overlaps(bytes.clone()) || self.code.as_ref().is_some_and(|code| code.overlaps(bytes))
    }

    pub fn is_idle(&self) -> bool {
        self.views.is_empty() && self.entries.is_empty()
    }
}
