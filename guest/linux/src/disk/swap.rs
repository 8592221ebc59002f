//! Whose page is in a slot of the swap drive.

use rustc_hash::FxHashMap;

use super::swap_area::{Slot, SwapArea};
use crate::files::inode_path;
use crate::guest::Vmi;
use crate::owners::{Owner, OwnerKind, Owners};
use crate::raw::{Object, PAGE_SIZE};

const MAX_FILE_PAGES: usize = 1 << 20;

pub struct Swap<'a> {
    owners: Owners<'a>,
    area: Option<SwapArea<'a>>,
    /// For each slot that holds a page of a RAM file system, its inode and the page's index.
    file_pages: FxHashMap<u64, (Object<'a>, u64)>,
}

impl<'a> Swap<'a> {
    /// Reads the state of the area that has this many slots.
    pub fn read(guest: Vmi<'a>, slots: u64) -> Self {
        let area = SwapArea::find(guest.space, slots);
        let file_pages = area.map(|area| file_pages(guest, area.number)).unwrap_or_default();
        Self { owners: guest.owners(), area, file_pages }
    }

    /// The owner of the byte at `offset` in the area.
    pub fn owner(&self, offset: u64) -> Owner {
        let (index, inside) = (offset / PAGE_SIZE, offset % PAGE_SIZE);
        // What the drive holds under a page of zeros is left from an earlier page.
        let Some(area) = self.area.filter(|area| area.is_used(index) && !area.is_zero(index)) else {
            return Owner::new(OwnerKind::Swap, "freed slot");
        };
        let in_file = || {
            let &(inode, page) = self.file_pages.get(&index)?;
            Some(Owner { path: inode_path(inode), file_offset: Some(page * PAGE_SIZE + inside), ..Owner::default() })
        };
        // A page that was read back keeps its slot for a while.
        let in_cache = || Some(self.owners.owner(area.cached_page(index)? + inside));
        let names_slot = |entry| Slot::of_page_table_entry(entry) == Slot { area: area.number, index };
        let owner = self.owners.swapped_out(names_slot, inside).or_else(in_file).or_else(in_cache);
        Owner { kind: OwnerKind::Swap, ..owner.unwrap_or_default() }
    }
}

/// The files of RAM file systems that have pages in swap.
pub fn swapped_files(guest: Vmi<'_>) -> impl Iterator<Item = Object<'_>> {
    let head = guest.space.global("list_head", "shmem_swaplist");
    let files = head.into_iter().flat_map(|head| head.list("shmem_inode_info", "swaplist"));
    files.filter(|file| file.number("swapped") != Some(0)).filter_map(|file| file.field("vfs_inode"))
}

fn file_pages(guest: Vmi<'_>, area: u64) -> FxHashMap<u64, (Object<'_>, u64)> {
    let pages = swapped_files(guest)
        .flat_map(|inode| (0..inode.number("i_size").unwrap_or(0).div_ceil(PAGE_SIZE)).map(move |page| (inode, page)));
    let slot_of = |(inode, page)| Slot::of_file_page(inode, page).filter(|slot| slot.area == area);
    pages.take(MAX_FILE_PAGES).filter_map(|page| Some((slot_of(page)?.index, page))).collect()
}
