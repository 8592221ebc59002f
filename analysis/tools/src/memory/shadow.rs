//! The tags of one process's memory, by virtual address.
//!
//! Tags belong to physical pages. A page that a process cannot write to is not yet its own: it is missing, or is shared
//! with a parent or a child. Its tags are therefore put off until the fault that makes it so.

use std::borrow::Cow;
use std::ops::Range;

use rangemap::{RangeMap, RangeSet};
use sysemu_core::{Architecture, PAGE_BYTES, PhysAddr, Privilege, State, VirtAddr, split_at_pages};
use sysemu_guest::Cpu;
use sysemu_linux::Remapping;

use super::tags::{DEFINED, UNADDRESSABLE, UNDEFINED};

static ZEROS: [u8; PAGE_BYTES] = [0; PAGE_BYTES];

/// A processor whose tags may be changed.
pub(super) struct Target<'a> {
    pub architecture: &'a dyn Architecture,
    pub state: &'a mut State,
    /// The physical bytes that have been given new tags, if anyone asks.
    pub marked: Option<Vec<Range<u64>>>,
}

impl Target<'_> {
    pub fn cpu(&self) -> Cpu<'_> {
        Cpu { architecture: self.architecture, state: self.state }
    }

    pub fn own_page(&self, address: u64) -> Option<PhysAddr> {
        self.cpu().user_physical(address, true)
    }

    pub fn fill(&mut self, start: PhysAddr, length: u64, tag: u8) {
        self.state.memory.fill_tags(start, length as usize, tag);
        self.marked.iter_mut().for_each(|marked| marked.push(start.0..start.0 + length));
    }
}

/// Bytes within one page.
pub(super) struct Piece<'a> {
    pub bytes: &'a [u8],
    pub tags: Cow<'a, [u8]>,
}

#[derive(Clone, Default)]
pub(super) struct Shadow {
    pending: RangeMap<u64, u8>,
    /// Addresses whose faults the kernel is still handling.
    faults: Vec<u64>,
    /// Pages with pending tags that are read nonetheless. Each read of one must be shown.
    pub watched: RangeSet<u64>,
    /// What the allocator has taken from the kernel.
    pub heap_areas: RangeSet<u64>,
    program_break: Option<u64>,
    view: View,
}

/// How tags are read.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum View {
    #[default]
    Exact,
    Taint,
    CachedPages,
}

impl Shadow {
    /// One for tags that are taint. A tainted byte reads as wholly undefined, and so does one that is not in RAM.
    pub fn of_taint() -> Self {
        Self { view: View::Taint, ..Self::default() }
    }

    /// One that sees what compiled code does. Any page that the TLB lacks reads as unaddressable.
    pub fn of_cached_pages() -> Self {
        Self { view: View::CachedPages, ..Self::default() }
    }

    pub fn mark(&mut self, target: &mut Target, range: Range<u64>, tag: u8) {
        let mut put_off = range.start..range.start;
        for part in split_at_pages(range) {
            if let Some(physical) = target.own_page(part.start) {
                target.fill(physical, part.end - part.start, tag);
                self.put_off(std::mem::replace(&mut put_off, part.end..part.end), tag);
            }
            put_off.end = part.end;
        }
        self.put_off(put_off, tag);
    }

    /// Gives the bytes from `start` on each its own tag.
    pub fn write(&mut self, target: &mut Target, start: u64, tags: &[u8]) {
        for part in split_at_pages(start..start + tags.len() as u64) {
            let (mut at, tags) = (part.start, &tags[(part.start - start) as usize..(part.end - start) as usize]);
            match target.own_page(at) {
                Some(physical) => _ = target.state.memory.write_tags(physical, tags),
                None => tags.chunk_by(u8::eq).for_each(|run| {
                    self.put_off(at..at + run.len() as u64, run[0]);
                    at += run.len() as u64;
                }),
            }
        }
    }

    /// `part` lies within one page. Nothing is known of one that is neither in RAM nor marked.
    pub fn read<'a>(&self, cpu: Cpu<'a>, part: Range<u64>) -> Option<Piece<'a>> {
        let (length, memory) = ((part.end - part.start) as usize, &cpu.state.memory);
        let at = |physical| {
            Some(Piece { bytes: memory.read(physical, length)?, tags: memory.read_tags(physical, length)?.into() })
        };
        if self.view == View::CachedPages {
            let known = self.read_own(cpu, part).map(|(bytes, tags)| Piece { bytes, tags: tags.into() });
            return known.or_else(|| Some(Piece { bytes: &ZEROS[..length], tags: vec![UNADDRESSABLE; length].into() }));
        } else if self.view == View::Taint {
            let unknown = || Piece { bytes: &ZEROS[..length], tags: vec![UNDEFINED; length].into() };
            let mut piece = cpu.user_physical(part.start, false).and_then(at).unwrap_or_else(unknown);
            piece.tags.to_mut().iter_mut().filter(|tag| **tag != DEFINED).for_each(|tag| *tag = UNDEFINED);
            return Some(piece);
        }
        if let Some(physical) = cpu.user_physical(part.start, true) {
            return at(physical);
        }
        let mut piece = match cpu.user_physical(part.start, false) {
            Some(physical) => at(physical)?,
            None if self.pending.overlaps(&part) => Piece { bytes: &ZEROS[..length], tags: ZEROS[..length].into() },
            None => return None,
        };
        for (range, &tag) in self.pending.overlapping(&part) {
            let [start, end] =
                [range.start.max(part.start), range.end.min(part.end)].map(|it| (it - part.start) as usize);
            piece.tags.to_mut()[start..end].fill(tag);
        }
        Some(piece)
    }

    /// The bytes and the tags of `part` as they lie in RAM, unless some may be pending.
    pub fn read_own<'a>(&self, cpu: Cpu<'a>, part: Range<u64>) -> Option<(&'a [u8], &'a [u8])> {
        if self.view == View::CachedPages && !cpu.state.is_page_cached(VirtAddr(part.start), Privilege::User) {
            return None;
        }
        let (start, length) =
            (cpu.user_physical(part.start, !self.pending.is_empty())?, (part.end - part.start) as usize);
        cpu.state.memory.read(start, length).zip(cpu.state.memory.read_tags(start, length))
    }

    /// Returns whether `address` is in a page whose tags are pending.
    pub fn note_fault(&mut self, address: u64) -> bool {
        let page = page_of(address);
        let is_pending = self.pending.overlaps(&page);
        self.faults.extend((is_pending && !self.faults.contains(&page.start)).then_some(page.start));
        is_pending
    }

    /// Has reads of a page shown, unless all that is pending there is defined. Returns whether that is new.
    pub fn watch(&mut self, address: u64) -> bool {
        let page = page_of(address);
        let is_new =
            !self.watched.contains(&address) && self.pending.overlapping(&page).any(|(_, &tag)| tag != DEFINED);
        if is_new {
            self.watched.insert(page);
        }
        is_new
    }

    /// Follows each return from a handler. Returns whether a watch has ended.
    pub fn settle_faults(&mut self, target: &mut Target) -> bool {
        let mut was_watched = false;
        for address in std::mem::take(&mut self.faults) {
            let Some(page_bytes) = target.cpu().writable_page_bytes(address) else {
                self.faults.push(address);
                continue;
            };
            let page = address & !(page_bytes - 1)..(address | (page_bytes - 1)) + 1;
            let clipped =
                |(range, &tag): (&Range<u64>, &u8)| (range.start.max(page.start)..range.end.min(page.end), tag);
            let due: Vec<_> = self.pending.overlapping(&page).map(clipped).collect();
            was_watched |= self.drop_pending(page);
            due.into_iter().for_each(|(range, tag)| self.mark(target, range, tag));
        }
        was_watched
    }

    /// The fault at `address` is over, and has not given the process the page.
    pub fn end_fault(&mut self, address: u64) {
        self.faults.retain(|&page| page != page_of(address).start);
    }

    /// Drops the marks of pages that the kernel has filled with no fault, before a fork makes them look untouched.
    pub fn drop_missed_marks(&mut self, target: &Target) {
        let pending: Vec<_> = self.pending.iter().map(|(range, _)| range.clone()).collect();
        let missed = pending.into_iter().flat_map(split_at_pages).filter(|part| target.own_page(part.start).is_some());
        missed.for_each(|part| self.pending.remove(part));
    }

    /// What the allocator maps is unaddressable until it is handed out.
    pub fn remap(&mut self, target: &mut Target, remapping: Remapping, by_allocator: bool) {
        let gained = match remapping {
            Remapping::Unmap(range) => return self.unmap(range),
            Remapping::Map(range) => {
                self.unmap(range.clone());
                range
            }
            Remapping::Move { from, to } => {
                let kept = from.start..from.start + (from.end - from.start).min(to.end - to.start);
                let moved = |address: u64| address.clamp(kept.start, kept.end) - from.start + to.start;
                let marks =
                    self.pending.overlapping(&kept).map(|(range, &tag)| (moved(range.start)..moved(range.end), tag));
                let marks: Vec<_> = marks.collect();
                [from.clone(), to.clone()].into_iter().for_each(|range| self.unmap(range));
                marks.into_iter().for_each(|(range, tag)| self.put_off(range, tag));
                self.heap_areas.extend((by_allocator && !to.is_empty()).then(|| to.clone()));
                moved(kept.end)..to.end
            }
            Remapping::Break(end) => {
                let old = self.program_break.replace(end).unwrap_or(end);
                self.unmap(end..old);
                if by_allocator && old < end {
                    self.heap_areas.insert(old..end);
                    self.mark(target, old..end, UNADDRESSABLE);
                }
                return;
            }
        };
        if by_allocator && !gained.is_empty() {
            self.heap_areas.insert(gained.clone());
            self.put_off(gained, UNADDRESSABLE);
        }
    }

    /// A page of a stack that has just been touched for the first time.
    pub fn add_stack_page(&mut self, address: u64) {
        self.put_off(page_of(address), UNDEFINED);
    }

    fn put_off(&mut self, range: Range<u64>, tag: u8) {
        if !range.is_empty() {
            self.pending.insert(range, tag);
        }
    }

    fn unmap(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.heap_areas.remove(range.clone());
            self.drop_pending(range);
        }
    }

    /// Returns whether any of `range` was watched.
    fn drop_pending(&mut self, range: Range<u64>) -> bool {
        let was_watched = self.watched.overlaps(&range);
        self.watched.remove(range.clone());
        self.pending.remove(range);
        was_watched
    }
}

fn page_of(address: u64) -> Range<u64> {
    let start = VirtAddr(address).page_start().0;
    start..start.saturating_add(PAGE_BYTES as u64)
}
