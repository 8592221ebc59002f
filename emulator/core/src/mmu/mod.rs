//! Keeps the TLB and the code cache invisible.
//!
//! A page that a translation or a block was derived from is *watched*: it is kept out of the write TLB, and a write
//! to the bytes that mattered drops what came from them. The guest therefore never needs to flush anything.

mod tlb;
mod watched;

use std::ops::Range;

pub(crate) use tlb::Entries;
pub use tlb::{TLB_ENTRIES, TlbEntry};
pub(crate) use watched::ByteSet;

use crate::address::{PAGE_BYTES, PhysAddr, VirtAddr};
use crate::memory::Memory;
use crate::rights::Claims;
use crate::walk::{Privilege, Walk};
use tlb::Filled;
use watched::{TableRole, Watched};

/// A table with more aliases than this is forgotten and watched afresh.
const MAX_ROLES: usize = 16;
/// Each process may map a library at another address. Code is kept for this many of the latest.
const MAX_VIEWS: usize = 12;

/// The TLB entries through which a page was last made writable, newest first.
type Writers = [u32; 4];

pub(crate) struct Mmu {
    filled: Filled,
    watched: Vec<Option<Box<Watched>>>,
    writers: Vec<Writers>,
    /// The address of each code page, by its id less one.
    code_pages: Vec<VirtAddr>,
    /// How often a page has begun to be watched.
    pub watches_begun: u64,
    /// Code pages that were overwritten, for the code cache to discard.
    pub retired_code: Vec<u32>,
    /// Once CPUs have run in parallel, it needs a right to each page that it watches, or that user code reaches then.
    pub claims: Option<Claims>,
}

/// The MMU with the two things that it keeps in step.
pub(crate) struct Mapping<'a> {
    pub mmu: &'a mut Mmu,
    pub tlb: &'a mut Entries,
    pub memory: &'a mut Memory,
}

impl Mmu {
    pub fn new(tlb: &mut Entries, pages: usize) -> Self {
        Self {
            filled: Filled::new(tlb),
            watched: bytemuck::zeroed_vec(pages),
            writers: vec![[0; 4]; pages],
            code_pages: Vec::new(),
            watches_begun: 0,
            retired_code: Vec::new(),
            claims: None,
        }
    }

    #[inline]
    pub fn claim(&mut self, page: usize, write: bool) -> bool {
        self.claims.as_mut().is_none_or(|claims| claims.claim(page, write))
    }

    #[inline]
    pub fn is_watched(&self, page: usize) -> bool {
        self.watched[page].is_some()
    }

    /// Whether writing `len` bytes at `address`, within one page, would outdate a translation or a block.
    #[inline]
    pub fn depends_on(&self, address: PhysAddr, len: usize) -> bool {
        let offset = address.page_offset();
        self.watched[address.page_number()].as_ref().is_some_and(|page| page.depends_on(offset..offset + len))
    }
}

impl Mapping<'_> {
    pub fn flush(&mut self) {
        self.mmu.filled.drop_all(self.tlb);
    }

    /// Drops every translation that leads to a physical page.
    pub fn withdraw(&mut self, page: usize) {
        self.mmu.filled.drop_aliases(self.tlb, self.memory.host_address() + PhysAddr::of_page(page).0);
    }

    /// Takes the right to write to a physical page out of the TLB.
    pub fn write_protect(&mut self, page: usize) {
        self.mmu.writers[page].into_iter().for_each(|slot| self.protect(slot, page));
    }

    /// Drops whatever was derived from a page.
    pub fn outdate(&mut self, page: usize) {
        if self.mmu.is_watched(page) {
            self.written(PhysAddr::of_page(page), PAGE_BYTES);
            self.retire_code(page);
        }
    }

    /// Whether `walk` holds while other CPUs run: none of them may write its tables, and it leaves no mark there.
    pub fn may_adopt_in_parallel(&mut self, walk: &Walk) -> bool {
        walk.entries
            .iter()
            .all(|entry| self.mmu.claim(entry.address.page_number(), false) && !entry.lacks_mark(self.memory))
    }

    /// Sets the marks that the access leaves in the tables, and watches the entries that it came through.
    pub fn adopt(&mut self, address: VirtAddr, walk: &Walk) {
        if self.mmu.filled.overgrown() {
            self.flush();
        }
        for entry in &walk.entries {
            let Some(range) = self.memory.range(entry.address, entry.bytes.into()) else { continue };
            let (page, offset) = (entry.address.page_number(), entry.address.page_offset());
            if entry.mark & !self.memory.bytes()[range.start] != 0 {
                self.memory.touch(page);
                self.memory.raw()[range.start] |= entry.mark;
                self.overwrite_code(page, offset..offset + 1);
            }
            let index = (offset / usize::from(entry.bytes)) as u64;
            let base = VirtAddr((address.0 >> entry.span_bits).wrapping_sub(index) << entry.span_bits);
            self.watch_entry(page, offset, TableRole { base, entry_bytes: entry.bytes, span_bits: entry.span_bits });
        }
    }

    /// Lets reads of a page's clean bytes go straight to memory, of which the first `clean` need no check. So do
    /// writes, if it was walked for one and is not watched. Without `clean`, it is only spared the next walk.
    pub fn fill(
        &mut self,
        address: VirtAddr,
        privilege: Privilege,
        physical: PhysAddr,
        walked_for_write: bool,
        clean: Option<usize>,
    ) {
        let withheld = clean.is_none();
        let write = walked_for_write && !withheld && !self.mmu.is_watched(physical.page_number());
        let (page, index) = (address.page_start(), TlbEntry::index(address));
        let addend = (self.memory.host_address() + physical.page_start().0).wrapping_sub(page.0);
        if write {
            let slot = (privilege as usize * TLB_ENTRIES + index) as u32;
            let writers = &mut self.mmu.writers[physical.page_number()];
            if !writers.contains(&slot) {
                let oldest = writers[3];
                *writers = [slot, writers[0], writers[1], writers[2]];
                self.protect(oldest, physical.page_number());
            }
        }
        let entry = &mut self.tlb[privilege as usize][index];
        let is_known = entry.translates(page, false) && entry.addend == addend;
        if !is_known {
            self.mmu.filled.note(page, privilege, addend);
        }
        let limited = page.0.wrapping_sub((PAGE_BYTES - clean.unwrap_or(0)) as u64);
        let write_page = if write { limited } else { TlbEntry::no_page(index) };
        let (read_page, withheld) = match withheld {
            // A page that is watched for writes alone stays readable.
            true if is_known => (entry.read_page, entry.withheld),
            true => (page.0.wrapping_add(PAGE_BYTES as u64), true),
            false => (limited, false),
        };
        let walked_for_write = walked_for_write || is_known && entry.walked_for_write;
        *entry = TlbEntry { read_page, write_page, addend, code: entry.code, walked_for_write, withheld };
    }

    /// The id under which the code of a page has run at `address`, if that is still good.
    pub fn code_id(&self, address: VirtAddr, physical: PhysAddr) -> Option<u32> {
        let views = &self.mmu.watched[physical.page_number()].as_ref()?.views;
        views.iter().rfind(|view| view.0 == address.page_start()).map(|view| view.1)
    }

    /// Lets the code of a page run at `address`, under an `id` that is not zero.
    pub fn fill_code(&mut self, address: VirtAddr, privilege: Privilege, physical: PhysAddr, id: u32) {
        let page = address.page_start();
        let views = &mut self.watch(physical.page_number()).views;
        views.retain(|view| view.0 != page);
        views.push((page, id));
        if views.len() > MAX_VIEWS {
            let stalest = views.remove(0);
            self.retire_view(stalest);
        }
        if self.mmu.code_pages.len() < id as usize {
            self.mmu.code_pages.resize(id as usize, VirtAddr::default());
        }
        self.mmu.code_pages[id as usize - 1] = page;
        self.mmu.filled.note(page, privilege, 0);
        self.tlb[privilege as usize][TlbEntry::index(page)].code = id;
    }

    /// Notes that a block was lifted from up to `len` bytes at `physical`, within its page.
    pub fn watch_code(&mut self, physical: PhysAddr, len: usize) {
        let offset = physical.page_offset();
        self.watch(physical.page_number()).code.get_or_insert_default().insert(offset..PAGE_BYTES.min(offset + len));
    }

    /// Drops what was derived from bytes that have been written.
    pub fn written(&mut self, address: PhysAddr, len: usize) {
        let (page, bytes) = (address.page_number(), address.page_offset()..address.page_offset() + len);
        self.overwrite_code(page, bytes.clone());
        let Some(watched) = &mut self.mmu.watched[page] else { return };
        for role in &watched.roles {
            for offset in watched.entries.groups(bytes.clone(), role.entry_bytes.into()) {
                self.mmu.filled.drop_range(self.tlb, role.governed_by(offset), role.span_bits);
            }
        }
        let size = watched.roles.iter().map(|role| usize::from(role.entry_bytes)).min().unwrap_or(1);
        watched.entries.remove(bytes.start / size * size..bytes.end.next_multiple_of(size));
        self.release_if_idle(page);
    }

    /// Moves to another top-level table. Translations under the entries that both share stay, and up to `room` others
    /// are parked.
    pub fn switch_root(&mut self, old: PhysAddr, new: PhysAddr, room: usize) {
        let (old, new) = (old.page_number(), new.page_number());
        if old == new {
            return;
        }
        let Some(Some(watched)) = self.mmu.watched.get_mut(old).filter(|_| new < self.memory.page_count()) else {
            return self.flush();
        };
        let (entries, roles) = (watched.entries.clone(), watched.roles.clone());
        // A table that maps itself is also a lower-level one, and cannot be swapped in that role.
        let Some(first) = roles.first().filter(|first| roles.iter().all(|role| role.span_bits == first.span_bits))
        else {
            return self.flush();
        };
        let (size, mut unshared) = (usize::from(first.entry_bytes), ByteSet::default());
        for offset in entries.groups(0..PAGE_BYTES, size) {
            let entry = |table| self.memory.read_number(PhysAddr::of_page(table) + offset as u64, size);
            if entry(old) == entry(new) {
                roles.iter().for_each(|&role| self.watch_entry(new, offset, role));
            } else {
                unshared.insert(offset..offset + size);
                roles.iter().for_each(|role| {
                    self.mmu.filled.park(self.tlb, old, (role.governed_by(offset), role.span_bits), room)
                });
            }
        }
        self.watch(old).entries = unshared;
        self.release_if_idle(old);
        self.mmu.filled.unpark(self.tlb, new, |id| self.mmu.code_pages[id as usize - 1]);
    }

    /// Retires every id of the code in a physical page.
    pub fn retire_code(&mut self, page: usize) {
        let Some(watched) = &mut self.mmu.watched[page] else { return };
        watched.code = None;
        std::mem::take(&mut watched.views).into_iter().for_each(|view| self.retire_view(view));
        self.release_if_idle(page);
    }

    fn retire_view(&mut self, (address, id): (VirtAddr, u32)) {
        self.tlb.iter_mut().for_each(|entries| entries[TlbEntry::index(address)].code = 0);
        self.mmu.filled.drop_parked();
        self.mmu.retired_code.push(id);
    }

    /// Forgets all code, so that its ids can be used again.
    pub fn forget_code(&mut self) {
        if !self.mmu.code_pages.is_empty() {
            (0..self.mmu.watched.len()).for_each(|page| self.retire_code(page));
        }
        self.mmu.retired_code.clear();
        self.mmu.code_pages.clear();
    }

    fn overwrite_code(&mut self, page: usize, bytes: Range<usize>) {
        let code = self.mmu.watched[page].as_ref().and_then(|page| page.code.as_ref());
        if code.is_some_and(|code| code.overlaps(bytes)) {
            self.retire_code(page);
        }
    }

    #[inline]
    fn watch_entry(&mut self, page: usize, offset: usize, role: TableRole) {
        let watched = self.watch(page);
        watched.entries.insert(offset..offset + usize::from(role.entry_bytes));
        if !watched.roles.contains(&role) {
            watched.roles.push(role);
            if watched.roles.len() > MAX_ROLES {
                watched.roles.drain(..MAX_ROLES - 4);
                self.flush();
            }
        }
    }

    #[inline]
    fn watch(&mut self, page: usize) -> &mut Watched {
        if !self.mmu.is_watched(page) {
            self.memory.set_watched(page, true);
            self.mmu.watches_begun += 1;
            self.write_protect(page);
            if let Some(claims) = &mut self.mmu.claims {
                claims.claim(page, false);
                claims.newly_watched.iter_mut().for_each(|pages| pages.push(page));
            }
        }
        self.mmu.watched[page].get_or_insert_default()
    }

    fn release_if_idle(&mut self, page: usize) {
        if self.mmu.watched[page].take_if(|watched| watched.is_idle()).is_some() {
            self.memory.set_watched(page, false);
        }
    }

    /// Takes the right to write away from a TLB entry, if it still leads to `page`.
    fn protect(&mut self, slot: u32, page: usize) {
        let entry = &mut self.tlb.as_flattened_mut()[slot as usize];
        let address = (self.memory.host_address() + PhysAddr::of_page(page).0).wrapping_sub(entry.addend);
        if TlbEntry::stands_for(entry.write_page, address) {
            entry.write_page = TlbEntry::no_page(slot as usize % TLB_ENTRIES);
        }
    }
}
