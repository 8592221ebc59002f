//! The translation cache that the interpreter and generated code read.

use bytemuck::Zeroable;

use crate::address::{PAGE_BYTES, VirtAddr};
use crate::walk::Privilege;

/// Entries for each privilege. A page's entry is its number modulo this.
pub const TLB_ENTRIES: usize = 1 << 16;
/// Filled entries are listed by 512 GiB region: the span of one top-level entry, which a context switch drops.
const REGION_BITS: u8 = 39;
const REGIONS: usize = 512;
const PARKED_SPACES: usize = 6;
/// A search of more entries than this drops all of them instead, so that the next search is short.
const LONGEST_SEARCH: usize = 8192;

/// An access of `size` bytes hits if `address - page <= PAGE_BYTES - size`, wrapping. In a page with tags, `page` is
/// lower than its address by all that follows the clean start. An access that misses there is ordinary if its own
/// bytes are clean, and generated code looks at them.
///
/// An empty field holds an address that is far from the entry's pages. For all entries but the first two that
/// is zero, so the host need not back the unused ones.
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct TlbEntry {
    pub read_page: u64,
    pub write_page: u64,
    /// The host address minus the virtual address.
    pub addend: u64,
    /// The [`CodePage::id`](crate::CodePage::id) that may run here, or zero.
    pub code: u32,
    /// The guest may write to `read_page` and it is marked so, even if `write_page` is withheld.
    pub(crate) walked_for_write: bool,
    /// The translation is good, but each access must be checked. `read_page` is then one page too high, and misses.
    pub(crate) withheld: bool,
}

impl TlbEntry {
    #[inline]
    pub fn index(address: VirtAddr) -> usize {
        address.page_number() % TLB_ENTRIES
    }

    /// Whether it knows where an access to the page of `address` leads, even if that access would miss.
    #[inline]
    pub(crate) fn translates(&self, address: VirtAddr, write: bool) -> bool {
        let field = self.read_page.wrapping_sub(u64::from(self.withheld) * PAGE_BYTES as u64);
        Self::stands_for(field, address.page_start().0) && (self.walked_for_write || !write)
    }

    /// Whether a `read_page` or `write_page` is for the page at `address`, which belongs in its entry.
    #[inline]
    pub(crate) fn stands_for(field: u64, address: u64) -> bool {
        address.wrapping_sub(field) <= PAGE_BYTES as u64
    }

    pub(crate) fn no_page(index: usize) -> u64 {
        if index < 2 { 4 * PAGE_BYTES as u64 } else { 0 }
    }
}

pub(crate) type Entries = [[TlbEntry; TLB_ENTRIES]; 2];

/// The entries of an address space that is not the current one.
struct InactiveSpace {
    root: usize,
    entries: Vec<(VirtAddr, Privilege, TlbEntry)>,
}

/// A page that was given an entry.
#[derive(Clone, Copy)]
struct Noted {
    page: VirtAddr,
    privilege: Privilege,
    /// The [`host_page`] that reads lead to. An entry for code alone has one that means nothing.
    host_page: u32,
}

/// Which entries are in use, so that dropping them costs no more than filling them did.
pub(super) struct Filled {
    regions: Vec<Vec<Noted>>,
    count: usize,
    /// Oldest first. Whatever drops an entry drops all of these.
    parked: Vec<InactiveSpace>,
}

impl Filled {
    pub fn new(entries: &mut Entries) -> Self {
        for privilege in [Privilege::Supervisor, Privilege::User] {
            [0, PAGE_BYTES as u64].into_iter().for_each(|page| clear(entries, VirtAddr(page), privilege));
        }
        Self { regions: vec![Vec::new(); REGIONS], count: 0, parked: Vec::new() }
    }

    /// Whether entries that were since replaced have made the lists too long to keep.
    pub fn overgrown(&self) -> bool {
        self.count > 4 * TLB_ENTRIES
    }

    pub fn note(&mut self, page: VirtAddr, privilege: Privilege, addend: u64) {
        self.regions[region(page)].push(Noted { page, privilege, host_page: host_page(page.0.wrapping_add(addend)) });
        self.count += 1;
    }

    /// Drops the entries for the aligned `1 << span_bits` bytes at `start`.
    pub fn drop_range(&mut self, entries: &mut Entries, start: VirtAddr, span_bits: u8) {
        self.drop_parked();
        if 1u64.unbounded_shl(span_bits.into()) == PAGE_BYTES as u64 {
            clear(entries, start, Privilege::Supervisor);
            clear(entries, start, Privilege::User);
        } else {
            self.remove(entries, start, span_bits, |_, _, _| {});
        }
    }

    /// Drops the entries that lead to the page at a host address.
    pub fn drop_aliases(&mut self, entries: &mut Entries, host_address: u64) {
        if self.count > LONGEST_SEARCH {
            return self.drop_all(entries);
        }
        self.drop_parked();
        for region in &mut self.regions {
            for noted in region.extract_if(.., |noted| noted.host_page == host_page(host_address)) {
                clear(entries, noted.page, noted.privilege);
                self.count -= 1;
            }
        }
    }

    /// Takes such a range out of the TLB. Up to `room` entries are put back when `root` is the top-level table again.
    pub fn park(&mut self, entries: &mut Entries, root: usize, (start, span_bits): (VirtAddr, u8), room: usize) {
        let mut parked =
            self.parked.pop_if(|last| last.root == root).unwrap_or(InactiveSpace { root, entries: Vec::new() });
        self.remove(entries, start, span_bits, |page, privilege, entry| {
            if entry.read_page == page.0 || entry.code != 0 {
                // The oldest come first. Were they kept, pages long out of use would be put back for ever.
                if parked.entries.len() >= room {
                    parked.entries.clear();
                }
                parked.entries.push((page, privilege, entry));
            }
        });
        if self.parked.len() == PARKED_SPACES {
            self.parked.remove(0);
        }
        self.parked.push(parked);
    }

    /// Puts back what was parked for `root`. The right to write must be asked for again, but needs no walk.
    pub fn unpark(&mut self, entries: &mut Entries, root: usize, code_page: impl Fn(u32) -> VirtAddr) {
        let Some(at) = self.parked.iter().position(|parked| parked.root == root) else { return };
        for (page, privilege, saved) in self.parked.remove(at).entries {
            let index = TlbEntry::index(page);
            let (entry, none) = (&mut entries[privilege as usize][index], TlbEntry::no_page(index));
            if saved.read_page == page.0 {
                *entry = TlbEntry { write_page: none, code: entry.code, ..saved };
            }
            if saved.code != 0 && code_page(saved.code) == page {
                entry.code = saved.code;
            }
            self.note(page, privilege, saved.addend);
        }
    }

    pub fn drop_parked(&mut self) {
        self.parked.clear();
    }

    fn remove(
        &mut self,
        entries: &mut Entries,
        start: VirtAddr,
        span_bits: u8,
        mut removed: impl FnMut(VirtAddr, Privilege, TlbEntry),
    ) {
        let regions = if span_bits > REGION_BITS { 0..REGIONS } else { region(start)..region(start) + 1 };
        for region in &mut self.regions[regions] {
            region.retain(|&Noted { page, privilege, .. }| {
                let inside = page.0 >> span_bits == start.0 >> span_bits;
                if inside {
                    removed(page, privilege, entries[privilege as usize][TlbEntry::index(page)]);
                    clear(entries, page, privilege);
                    self.count -= 1;
                }
                !inside
            });
        }
    }

    pub fn drop_all(&mut self, entries: &mut Entries) {
        self.drop_parked();
        if std::mem::take(&mut self.count) > 0 {
            for Noted { page, privilege, .. } in self.regions.iter_mut().flat_map(|region| region.drain(..)) {
                clear(entries, page, privilege);
            }
        }
    }
}

/// Enough of a host address to tell its page from nearly all others.
fn host_page(host_address: u64) -> u32 {
    (host_address / PAGE_BYTES as u64) as u32
}

fn region(address: VirtAddr) -> usize {
    (address.0 >> REGION_BITS) as usize % REGIONS
}

fn clear(entries: &mut Entries, page: VirtAddr, privilege: Privilege) {
    let index = TlbEntry::index(page);
    let none = TlbEntry::no_page(index);
    entries[privilege as usize][index] = TlbEntry { read_page: none, write_page: none, ..TlbEntry::zeroed() };
}
