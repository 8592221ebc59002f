//! The kernel's record of the slots in a swap area.
//!
//! A byte map of users and an XArray of cached pages have given way to a table in each cluster of slots: the XArray in
//! Linux 6.18, the map in 7.1, and the bitmap of zero pages in 7.2.

use sysemu_core::{PhysAddr, VirtAddr};

use crate::raw::{KernelSpace, Object, PAGE_SIZE, Page, Pages, xarray_entry, xarray_load};

/// In a page table entry, the area's number is in the top five bits, and the inverted slot in bits 9 to 58.
const ENTRY_AREA_SHIFT: u32 = 59;
const ENTRY_SLOT_SHIFT: u32 = 9;
/// Elsewhere the kernel keeps the slot in the low bits of a word, and the area from this bit on.
const AREA_SHIFT: u32 = 58;
const MAX_AREAS: u64 = 32;
const SLOTS_PER_CACHE: u64 = 1 << 14;
/// The pages of a huge page, which may be swapped as one.
const MAX_FOLIO_PAGES: usize = 512;

/// A table's entry is a pointer to a cached page, or else has one of these marks.
const TABLE_MARKS: u64 = 3;
const HOLDS_PAGE_NUMBER: u64 = 2;
/// The lowest of the five flags at the top of a marked entry.
const IS_ZERO_PAGE: u64 = 1 << 59;

/// A place for one page in swap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub area: u64,
    pub index: u64,
}

impl Slot {
    /// The slot that the page table entry of an absent page names.
    pub fn of_page_table_entry(entry: u64) -> Self {
        Self { area: entry >> ENTRY_AREA_SHIFT, index: (!entry % (1 << ENTRY_AREA_SHIFT)) >> ENTRY_SLOT_SHIFT }
    }

    /// The slot that holds a page of a file in a RAM file system.
    pub fn of_file_page(inode: Object, page: u64) -> Option<Self> {
        let array = inode.field("i_mapping->i_pages")?;
        // An odd entry is a number, not a pointer.
        let entry = xarray_entry(array, page).filter(|entry| entry & 1 != 0)?;
        let earlier =
            (0..page).rev().take(MAX_FOLIO_PAGES).take_while(|&page| xarray_entry(array, page) == Some(entry));
        Some(Self::of_value((entry >> 1) + earlier.count() as u64))
    }

    fn of_value(value: u64) -> Self {
        Self { area: value >> AREA_SHIFT, index: value % (1 << AREA_SHIFT) }
    }
}

/// A `swap_info_struct`.
#[derive(Clone, Copy)]
pub struct SwapArea<'a> {
    pub number: u64,
    information: Object<'a>,
}

impl<'a> SwapArea<'a> {
    /// The area that has this many slots.
    pub fn find(space: KernelSpace<'a>, slots: u64) -> Option<Self> {
        let all = space.symbols.address("swap_info")?;
        (0..MAX_AREAS).find_map(|number| {
            let information = space.object("swap_info_struct", space.memory.word(all.wrapping_add(8 * number))?)?;
            (information.number("max")? == slots).then_some(Self { number, information })
        })
    }

    pub fn is_used(self, slot: u64) -> bool {
        let mut users = [0];
        if let Some(map) = self.information.number("swap_map").filter(|&map| map != 0) {
            self.information.space.memory.read(VirtAddr(map) + slot, &mut users);
        }
        users != [0] || self.table_entry(slot).is_some_and(|entry| entry != 0)
    }

    /// Whether the slot stands for a page of zeros, which since Linux 6.12 is not written to the drive.
    pub fn is_zero(self, slot: u64) -> bool {
        match self.information.number("zeromap") {
            Some(bitmap) => {
                let word = self.information.space.memory.word(bitmap.wrapping_add(slot / 64 * 8));
                word.is_some_and(|word| word >> (slot % 64) & 1 != 0)
            }
            None => self.table_entry(slot).is_some_and(|entry| entry & TABLE_MARKS != 0 && entry & IS_ZERO_PAGE != 0),
        }
    }

    /// The page in RAM that is on its way to the slot, or was read back from it.
    pub fn cached_page(self, slot: u64) -> Option<PhysAddr> {
        let pages = Pages::new(self.information.space)?;
        let head = match self.table_entry(slot) {
            Some(entry) if entry & TABLE_MARKS == HOLDS_PAGE_NUMBER => {
                pages.at(PhysAddr(((entry % IS_ZERO_PAGE) >> 2).checked_mul(PAGE_SIZE)?))?
            }
            Some(entry) => pages.by_pointer(entry).filter(|_| entry & TABLE_MARKS == 0)?,
            None => self.in_xarray(pages, slot)?,
        };
        let later = slot.checked_sub(Slot::of_value(head.object.number("private")?).index)?;
        (later < MAX_FOLIO_PAGES as u64).then(|| head.address + later * PAGE_SIZE)
    }

    fn table_entry(self, slot: u64) -> Option<u64> {
        let space = self.information.space;
        let slots_per_cluster = space.size_of("swap_table")? / 8;
        let cluster = self.information.follow("cluster_info")?.neighbour(slot.checked_div(slots_per_cluster)?)?;
        cluster.follow("table")?.neighbour(slot % slots_per_cluster)?.value()
    }

    fn in_xarray(self, pages: Pages<'a>, slot: u64) -> Option<Page<'a>> {
        let space = self.information.space;
        let caches = space.memory.word(space.symbols.address("swapper_spaces")?.wrapping_add(8 * self.number))?;
        let array = space.object("address_space", caches)?.neighbour(slot / SLOTS_PER_CACHE)?.field("i_pages")?;
        // Since Linux 6.11, each cache counts from zero.
        let pointer = xarray_load(array, slot).or_else(|| xarray_load(array, slot % SLOTS_PER_CACHE))?;
        Some(pages.head(pages.by_pointer(pointer)?))
    }
}
