//! Physical memory, with a tag for each byte and a record of which pages have changed.

use std::fs::File;
use std::io;
use std::ops::Range;

use bytemuck::Zeroable;
use sysemu_ir::Width;

use crate::address::{PAGE_BYTES, PhysAddr};
use crate::bytes::{all_zero, first_nonzero, from_little_endian};
use crate::host_memory::HostMemory;

/// Up to 16 little-endian bytes, and in `tags` the tag of each at the same position.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tagged {
    pub value: u128,
    pub tags: u128,
}

impl Tagged {
    #[inline]
    pub const fn clean(value: u64) -> Self {
        Self { value: value as u128, tags: 0 }
    }

    #[inline]
    pub const fn byte(value: u8, tag: u8) -> Self {
        Self { value: value as u128, tags: tag as u128 }
    }

    /// The low 64 bits of the value.
    #[inline]
    pub const fn low(self) -> u64 {
        self.value as u64
    }
}

/// Something that happened to memory and that the TLB or the code cache must follow.
pub(crate) enum Notice {
    /// Bytes of a watched page were written.
    Written(PhysAddr, usize),
    /// A page may have gained tags, in the bytes before its first one.
    Tagged(usize),
    /// Dirty marks were cleared, so no page may be written without a new mark.
    Cleaned,
}

#[derive(Clone, Copy, Zeroable)]
struct Page {
    dirty: bool,
    was_ever_dirty: bool,
    tags_dirty: bool,
    maybe_tagged: bool,
    tagged_when_taken: bool,
    /// Something other than an instruction has written a tag to it.
    deposited: bool,
    watched: bool,
    /// Whether another thread has derived translations or code from it.
    watched_elsewhere: bool,
    /// No byte before this offset has a tag.
    first_tag: u16,
    /// How often a write has lowered that since its tags were last taken.
    lowerings: u8,
}

/// Each lowering costs a search of the TLB. After so many, the clean start of the page is given up.
const MAX_LOWERINGS: u8 = 16;

/// Fewer pages than this do not repay the huge page that they lie in.
const DENSE_PAGES: usize = 384;

/// Zeroed at first. The host backs only the pages that are written, so it also serves as a sparse disk.
pub struct Memory {
    /// The bytes, a gap, then the tags.
    map: HostMemory,
    len: usize,
    pages: Vec<Page>,
    dirty: Vec<usize>,
    dirty_tags: Vec<usize>,
    /// What anything but an instruction has written in pages with tags, while a probe wants tagged memory.
    pub(crate) outside_writes: Option<Vec<Range<usize>>>,
    pub(crate) notices: Vec<Notice>,
    /// Whether a TLB reads the notices.
    pub(crate) mapped: bool,
    /// The pages that were watched elsewhere, and may have been written since.
    pub(crate) outdated_elsewhere: Vec<usize>,
    /// How often the dirty marks have been cleared.
    pub(crate) cleanings: u64,
}

impl Memory {
    /// `len` is rounded up to whole pages.
    pub fn new(len: usize) -> io::Result<Self> {
        let len = len.checked_next_multiple_of(PAGE_BYTES).ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(Self::over(HostMemory::new(len.saturating_mul(2).saturating_add(PAGE_BYTES))?, len))
    }

    /// The same bytes for another thread, with marks of its own.
    pub(crate) fn alias(&self) -> Self {
        Self::over(self.map.alias(), self.len)
    }

    fn over(map: HostMemory, len: usize) -> Self {
        let pages = bytemuck::zeroed_vec(len / PAGE_BYTES);
        let (dirty, dirty_tags, outside_writes, notices, mapped, outdated_elsewhere, cleanings) = Default::default();
        Self { map, len, pages, dirty, dirty_tags, outside_writes, notices, mapped, outdated_elsewhere, cleanings }
    }

    /// A guest's RAM fills them soon enough.
    pub(crate) fn prefer_huge_pages(&self) {
        self.map.prefer_huge_pages(0..self.len);
    }

    /// So do its tags if all code is tracked, except for what is in use already, which is mostly the kernel's.
    pub(crate) fn prefer_huge_pages_for_tags(&mut self) {
        self.map.prefer_huge_pages(self.len..self.map.len());
        let in_use: Vec<_> = self.written_pages().map(|page| self.tag_distance() + page * PAGE_BYTES).collect();
        self.map.avoid_huge_pages(&in_use, usize::MAX);
    }

    /// Says that the bytes of these pages are about to be loaded. The host need not back the gaps between them.
    pub fn expect_load(&mut self, pages: impl Iterator<Item = usize>) {
        let is_new = |page: &usize| self.pages.get(*page).is_some_and(|it| !it.was_ever_dirty);
        let mut offsets: Vec<_> = pages.filter(is_new).map(|page| page * PAGE_BYTES).collect();
        offsets.sort_unstable();
        self.map.avoid_huge_pages(&offsets, DENSE_PAGES);
    }

    /// Gives `pages` the bytes of `file` from `offset` on, which the host reads only when they are used. The file must
    /// not change afterwards. All three numbers are multiples of 64 KiB. After a failure, the pages hold anything.
    pub fn map_file(&mut self, pages: Range<usize>, file: &File, offset: u64) -> io::Result<()> {
        let (start, len) = (PhysAddr::of_page(pages.start), pages.len() * PAGE_BYTES);
        let range = self.range(start, len).ok_or(io::ErrorKind::InvalidInput)?;
        self.for_each_page(start, len, Self::prepare_values);
        self.map.map_file(range, file, offset)
    }

    pub fn page_count(&self) -> usize {
        self.pages.len()
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.map[..self.len]
    }

    /// One tag for each of [`bytes`](Self::bytes).
    #[inline]
    pub fn tags(&self) -> &[u8] {
        &self.map[self.tag_distance()..][..self.len]
    }

    /// How far a byte's tag lies past it in host memory. Hosts stall on accesses a multiple of 4 KiB apart.
    #[inline]
    pub fn tag_distance(&self) -> usize {
        self.len + PAGE_BYTES / 2
    }

    /// The indexes of `len` bytes at `address`, if all of them are in memory.
    #[inline]
    pub fn range(&self, address: PhysAddr, len: usize) -> Option<Range<usize>> {
        let start = usize::try_from(address.0).ok()?;
        start.checked_add(len).filter(|&end| end <= self.len).map(|end| start..end)
    }

    #[inline]
    pub fn read(&self, address: PhysAddr, len: usize) -> Option<&[u8]> {
        Some(&self.map[self.range(address, len)?])
    }

    #[inline]
    pub fn read_tags(&self, address: PhysAddr, len: usize) -> Option<&[u8]> {
        Some(&self.tags()[self.range(address, len)?])
    }

    /// A little-endian number of up to eight bytes.
    #[inline]
    pub fn read_number(&self, address: PhysAddr, len: usize) -> Option<u64> {
        Some(from_little_endian(self.read(address, len)?) as u64)
    }

    /// The bytes or tags at `index` of the whole mapping, for a width that the host could not predict.
    #[inline(always)]
    pub(crate) fn read_any(&self, index: usize, width: Width) -> u128 {
        // Another thread may be writing to the next page.
        match index % PAGE_BYTES <= PAGE_BYTES - 16 {
            true => from_little_endian(&self.map[index..][..16]) & width.wide_mask(),
            false => from_little_endian(&self.map[index..][..width.bytes()]),
        }
    }

    /// Writes clean bytes. Like every write, it does nothing and returns `None` unless all of them are in memory.
    pub fn write(&mut self, address: PhysAddr, bytes: &[u8]) -> Option<()> {
        self.write_values(address, bytes)?;
        self.for_each_page(address, bytes.len(), |memory, page, range| {
            if memory.pages[page].maybe_tagged {
                memory.mark_tags_dirty(page);
                memory.note_outside_write(&range);
                memory.raw_tags(range).fill(0);
            }
        })
    }

    /// The same for a large file. A page that stays all zeros is neither backed nor dirtied.
    pub fn load(&mut self, address: PhysAddr, bytes: &[u8]) -> Option<()> {
        self.for_each_page(address, bytes.len(), |memory, page, range| {
            let part = &bytes[range.start - address.0 as usize..][..range.len()];
            if memory.pages[page].was_ever_dirty || memory.pages[page].maybe_tagged || !all_zero(part) {
                memory.write(PhysAddr(range.start as u64), part);
            }
        })
    }

    /// Writes bytes with their tags.
    pub fn write_tagged(&mut self, address: PhysAddr, bytes: &[u8], tags: &[u8]) -> Option<()> {
        self.write_values(address, bytes)?;
        self.write_tags(address, tags)
    }

    /// Writes bytes, and leaves their tags as they are.
    pub fn write_values(&mut self, address: PhysAddr, bytes: &[u8]) -> Option<()> {
        self.for_each_page(address, bytes.len(), |memory, page, range| {
            memory.prepare_values(page, range.clone());
            memory.map[range.clone()].copy_from_slice(&bytes[range.start - address.0 as usize..][..range.len()]);
        })
    }

    /// Comes before the bytes of `range` are written, which lie in `page`.
    #[inline]
    fn prepare_values(&mut self, page: usize, range: Range<usize>) {
        self.touch(page);
        if self.pages[page].watched {
            self.notices.push(Notice::Written(PhysAddr(range.start as u64), range.len()));
        }
    }

    /// Writes tags, and leaves the bytes as they are.
    pub fn write_tags(&mut self, address: PhysAddr, tags: &[u8]) -> Option<()> {
        self.set_tags(address, tags, true)
    }

    /// The tags of `len` bytes within one page, to change in place.
    #[inline]
    pub fn tags_mut(&mut self, address: PhysAddr, len: usize) -> Option<&mut [u8]> {
        let (range, page) = (self.range(address, len)?, address.page_number());
        (1..=PAGE_BYTES - address.page_offset()).contains(&len).then_some(())?;
        self.pages[page].deposited = true;
        self.prepare_tags(page, Some(range.start));
        self.note_outside_write(&range);
        Some(self.raw_tags(range))
    }

    /// Gives `len` bytes the same tag.
    pub fn fill_tags(&mut self, address: PhysAddr, len: usize, tag: u8) -> Option<()> {
        self.for_each_page(address, len, |memory, page, range| {
            if memory.prepare_tags(page, (tag != 0).then_some(range.start)) {
                memory.raw_tags(range).fill(tag);
            }
        })
    }

    /// Writes bytes with their tags, for an instruction.
    pub(crate) fn store(&mut self, address: PhysAddr, bytes: &[u8], tags: &[u8]) -> Option<()> {
        self.write_values(address, bytes)?;
        self.set_tags(address, tags, false)
    }

    /// Whether anything but an instruction has written a tag to the page since the last call.
    pub fn take_deposit(&mut self, page: usize) -> bool {
        std::mem::take(&mut self.pages[page].deposited)
    }

    fn set_tags(&mut self, address: PhysAddr, tags: &[u8], is_deposit: bool) -> Option<()> {
        self.for_each_page(address, tags.len(), |memory, page, range| {
            let tags = &tags[range.start - address.0 as usize..][..range.len()];
            let first = first_nonzero(tags).map(|offset| range.start + offset);
            memory.pages[page].deposited |= is_deposit && first.is_some();
            if !memory.prepare_tags(page, first) {
                return;
            }
            if is_deposit {
                memory.note_outside_write(&range);
            }
            memory.raw_tags(range).copy_from_slice(tags);
        })
    }

    /// Comes before tags are written to a page, of which the one at index `first` is the first that is not clean.
    /// Returns whether writing them could change anything.
    #[inline]
    fn prepare_tags(&mut self, number: usize, first: Option<usize>) -> bool {
        let page = &mut self.pages[number];
        match first.map(|index| (index % PAGE_BYTES) as u16) {
            None if !page.maybe_tagged => return false,
            Some(offset) if !page.maybe_tagged || offset < page.first_tag => {
                let was_in_tlb = !page.maybe_tagged || page.lowerings < MAX_LOWERINGS;
                (page.maybe_tagged, page.first_tag, page.lowerings) = (true, offset, page.lowerings.saturating_add(1));
                if was_in_tlb {
                    self.notify(Notice::Tagged(number));
                }
            }
            _ => {}
        }
        self.mark_tags_dirty(number);
        true
    }

    fn note_outside_write(&mut self, range: &Range<usize>) {
        self.outside_writes.iter_mut().for_each(|writes| writes.push(range.clone()));
    }

    /// Where a device or a tool may have changed tags since the last call. A probe is not shown those writes, so they
    /// are noted while it wants [`tagged_memory`](crate::Interest::tagged_memory).
    pub fn take_outside_writes(&mut self) -> Vec<Range<usize>> {
        self.outside_writes.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// The numbers of the pages that may hold other bytes than zeros, in order.
    pub fn written_pages(&self) -> impl Iterator<Item = usize> {
        (0..self.pages.len()).filter(|&page| self.pages[page].was_ever_dirty)
    }

    /// The numbers of the pages that hold a tag, in order.
    pub fn tagged_pages(&self) -> impl Iterator<Item = usize> {
        (0..self.pages.len()).filter(|&page| self.pages[page].maybe_tagged && !all_zero(self.page_tags(page)))
    }

    pub fn page(&self, number: usize) -> &[u8] {
        &self.bytes()[number * PAGE_BYTES..][..PAGE_BYTES]
    }

    pub fn page_tags(&self, number: usize) -> &[u8] {
        &self.tags()[number * PAGE_BYTES..][..PAGE_BYTES]
    }

    /// The pages that [`take_dirty`](Self::take_dirty) would return, in no order.
    pub fn dirty_pages(&self) -> &[usize] {
        &self.dirty
    }

    /// The pages whose bytes may have changed since the last call, in order.
    pub fn take_dirty(&mut self) -> Vec<usize> {
        self.notify(Notice::Cleaned);
        self.cleanings += 1;
        let mut pages = std::mem::take(&mut self.dirty);
        pages.iter().for_each(|&page| self.pages[page].dirty = false);
        pages.sort_unstable();
        pages
    }

    /// The pages whose tags, or tagged bytes, may have been written since the last call, in order.
    pub fn take_dirty_tags(&mut self) -> Vec<usize> {
        let mut pages = std::mem::take(&mut self.dirty_tags);
        if !pages.is_empty() {
            self.notify(Notice::Cleaned);
        }
        pages.retain(|&page| {
            let tagged = self.clean_start(page) < PAGE_BYTES;
            (self.pages[page].tags_dirty, self.pages[page].lowerings) = (false, 0);
            std::mem::replace(&mut self.pages[page].tagged_when_taken, tagged) || tagged || self.pages[page].deposited
        });
        pages.sort_unstable();
        pages
    }

    /// How many bytes at the start of the page are sure to be clean, until a notice says otherwise. It is all of them
    /// if the page has no tag. It must not be asked while the TLB lets tags be written to the page.
    #[inline]
    pub(crate) fn clean_start(&mut self, number: usize) -> usize {
        let Page { maybe_tagged, first_tag, lowerings, .. } = self.pages[number];
        if !maybe_tagged {
            return PAGE_BYTES;
        }
        let first = first_nonzero(&self.page_tags(number)[first_tag.into()..]).map(|at| first_tag + at as u16);
        (self.pages[number].maybe_tagged, self.pages[number].first_tag) = (first.is_some(), first.unwrap_or(0));
        first.map_or(PAGE_BYTES, |first| if lowerings < MAX_LOWERINGS { first.into() } else { 0 })
    }

    /// Marks a page whose bytes are about to be written directly.
    #[inline]
    pub(crate) fn touch(&mut self, page: usize) {
        if std::mem::take(&mut self.pages[page].watched_elsewhere) {
            self.outdated_elsewhere.push(page);
        }
        self.mark_dirty(page);
    }

    /// The same for an instruction's write, which hints at where the next new pages will be.
    #[inline]
    pub(crate) fn touch_by_instruction(&mut self, page: usize) {
        if !self.pages[page].was_ever_dirty {
            self.map.reach(page * PAGE_BYTES, self.len);
        }
        self.touch(page);
    }

    /// Marks one for a write that outdates no translation and no code.
    #[inline]
    pub(crate) fn mark_dirty(&mut self, page: usize) {
        if !std::mem::replace(&mut self.pages[page].dirty, true) {
            self.pages[page].was_ever_dirty = true;
            self.dirty.push(page);
        }
    }

    /// Marks a page whose tags are about to be written directly.
    #[inline]
    pub(crate) fn touch_tags(&mut self, page: usize) {
        (self.pages[page].maybe_tagged, self.pages[page].first_tag) = (true, 0);
        self.mark_tags_dirty(page);
    }

    #[inline]
    fn mark_tags_dirty(&mut self, page: usize) {
        if !std::mem::replace(&mut self.pages[page].tags_dirty, true) {
            self.dirty_tags.push(page);
        }
    }

    /// Asks for a notice of each write to the page.
    pub(crate) fn set_watched(&mut self, page: usize, watched: bool) {
        self.pages[page].watched = watched;
    }

    pub(crate) fn set_watched_elsewhere(&mut self, page: usize) {
        self.pages[page].watched_elsewhere = true;
    }

    #[inline]
    pub(crate) fn raw(&mut self) -> &mut [u8] {
        &mut self.map[..self.len]
    }

    #[inline]
    pub(crate) fn raw_tags(&mut self, range: Range<usize>) -> &mut [u8] {
        let distance = self.tag_distance();
        &mut self.map[distance..][range]
    }

    /// The host address of the first byte, for generated code.
    #[inline]
    pub fn host_address(&self) -> u64 {
        self.map.address()
    }

    fn notify(&mut self, notice: Notice) {
        if self.mapped {
            self.notices.push(notice);
        }
    }

    fn for_each_page(
        &mut self,
        address: PhysAddr,
        len: usize,
        mut visit: impl FnMut(&mut Self, usize, Range<usize>),
    ) -> Option<()> {
        let Range { mut start, end } = self.range(address, len)?;
        while start < end {
            let next = end.min((start + 1).next_multiple_of(PAGE_BYTES));
            visit(self, start / PAGE_BYTES, start..next);
            start = next;
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_load_equals_a_write_and_skips_only_pages_that_stay_zero() {
        let mut file = vec![0; 5 * PAGE_BYTES];
        file[3 * PAGE_BYTES] = 9;
        let [mut loaded, written] = [Memory::load, Memory::write].map(|put| {
            let mut memory = Memory::new(6 * PAGE_BYTES).unwrap();
            memory.write(PhysAddr::of_page(1), &[7]).unwrap();
            memory.write_tags(PhysAddr::of_page(2), &[1]).unwrap();
            memory.take_dirty();
            assert_eq!(put(&mut memory, PhysAddr::of_page(2), &file), None);
            put(&mut memory, PhysAddr(5), &file).unwrap();
            memory
        });
        assert!(loaded.bytes() == written.bytes() && loaded.tags() == written.tags());
        assert_eq!(loaded.take_dirty(), [1, 2, 3]);
    }
}
