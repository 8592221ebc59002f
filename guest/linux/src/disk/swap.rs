//! Whose page is in a slot of the swap area.

use rustc_hash::FxHashMap;
use sysemu_core::VirtAddr;

use crate::files::inode_path;
use crate::guest::Vmi;
use crate::owners::{Owner, OwnerKind, Owners};
use crate::raw::{Object, PAGE_SIZE, Pages, xarray_entry, xarray_load};

/// In a page table entry, the area's number is in the top five bits, and the inverted slot in bits 9 to 58.
const ENTRY_AREA_SHIFT: u32 = 59;
const ENTRY_SLOT_SHIFT: u32 = 9;
/// Elsewhere the kernel keeps the slot in the low bits of a word, and the area from this bit on.
const AREA_SHIFT: u32 = 58;
const MAX_AREAS: u64 = 32;
const SLOTS_PER_CACHE: u64 = 1 << 14;
const MAX_FILE_PAGES: u64 = 1 << 20;

/// A swap area that is in use.
struct Area<'a> {
    number: u64,
    information: Object<'a>,
    /// For each slot that holds a page of a RAM file system, its inode and the page's index.
    file_pages: FxHashMap<u64, (Object<'a>, u64)>,
}

pub struct Swap<'a> {
    guest: Vmi<'a>,
    owners: Owners<'a>,
    area: Option<Area<'a>>,
}

impl<'a> Swap<'a> {
    /// Reads the state of the area that has this many slots.
    pub fn read(guest: Vmi<'a>, slots: u64) -> Self {
        let space = guest.space;
        let area = |number: u64| {
            let pointer = space.memory.word(space.symbols.address("swap_info")?.wrapping_add(8 * number))?;
            let information =
                space.object("swap_info_struct", pointer).filter(|area| area.number("max") == Some(slots))?;
            Some(Area { number, information, file_pages: file_pages(guest, number) })
        };
        Self { guest, owners: guest.owners(), area: (0..MAX_AREAS).find_map(area) }
    }

    /// The owner of the byte at `offset` in the area.
    pub fn owner(&self, offset: u64) -> Owner {
        let (slot, inside) = (offset / PAGE_SIZE, offset % PAGE_SIZE);
        let Some(area) = self.area.as_ref().filter(|area| self.is_used(area, slot)) else {
            return Owner::new(OwnerKind::Swap, "freed slot");
        };
        let in_file = || {
            let &(inode, index) = area.file_pages.get(&slot)?;
            Some(Owner { path: inode_path(inode), file_offset: Some(index * PAGE_SIZE + inside), ..Owner::default() })
        };
        let names_slot = |entry: u64| {
            entry >> ENTRY_AREA_SHIFT == area.number && (!entry % (1 << ENTRY_AREA_SHIFT)) >> ENTRY_SLOT_SHIFT == slot
        };
        let owner =
            self.owners.swapped_out(names_slot, inside).or_else(in_file).or_else(|| self.in_cache(area, slot, inside));
        Owner { kind: OwnerKind::Swap, ..owner.unwrap_or_default() }
    }

    fn is_used(&self, area: &Area, slot: u64) -> bool {
        let mut count = [0];
        let read = |map: u64| self.guest.space.memory.read(VirtAddr(map) + slot, &mut count);
        area.information.number("swap_map").and_then(read).is_some() && count != [0]
    }

    /// A page that was read back keeps its slot for a while.
    fn in_cache(&self, area: &Area, slot: u64, inside: u64) -> Option<Owner> {
        let space = self.guest.space;
        let caches = space.memory.word(space.symbols.address("swapper_spaces")?.wrapping_add(8 * area.number))?;
        let cache = space.object("address_space", caches)?.neighbour(slot / SLOTS_PER_CACHE)?;
        let page = Pages::new(space)?.by_pointer(xarray_load(cache.field("i_pages")?, slot)?)?;
        Some(self.owners.owner(page.address + inside))
    }
}

fn file_pages(guest: Vmi<'_>, area: u64) -> FxHashMap<u64, (Object<'_>, u64)> {
    let files = guest
        .space
        .global("list_head", "shmem_swaplist")
        .into_iter()
        .flat_map(|head| head.list("shmem_inode_info", "swaplist"));
    let pages = files.filter_map(|file| file.field("vfs_inode")).flat_map(|inode| {
        (0..inode.number("i_size").unwrap_or(0).div_ceil(PAGE_SIZE)).map(move |index| (inode, index))
    });
    let slot_of = |(inode, index): (Object, u64)| {
        // An odd entry is a number, not a pointer.
        let value = xarray_entry(inode.field("i_mapping->i_pages")?, index).filter(|entry| entry & 1 != 0)? >> 1;
        (value >> AREA_SHIFT == area).then_some(value % (1 << AREA_SHIFT))
    };
    pages.take(MAX_FILE_PAGES as usize).filter_map(|page| Some((slot_of(page)?, page))).collect()
}
