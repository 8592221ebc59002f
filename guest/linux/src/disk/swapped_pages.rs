//! Where the pages are that a process has in swap.

use sysemu_core::{PhysAddr, VirtAddr};

use super::swap::swapped_files;
use super::swap_area::{Slot, SwapArea};
use crate::guest::Vmi;
use crate::mappings::Area;
use crate::process::Process;
use crate::raw::{Leaf, Object, PAGE_SIZE};

/// Where the contents of a swapped-out page are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SwappedPage {
    /// Still or again in RAM. The drive may not have it yet.
    Cached(PhysAddr),
    /// At this offset in the swap drive.
    OnDrive(u64),
    /// Nowhere, since they are all zero.
    Zeros,
}

impl<'a> Vmi<'a> {
    /// The page at `address` in a process, if it is in a swap drive of `drive_bytes`.
    pub fn swapped_page(&self, process: &Process, address: VirtAddr, drive_bytes: u64) -> Option<SwappedPage> {
        let swap = SwapArea::find(self.space, drive_bytes / PAGE_SIZE)?;
        let slot = match self.address_space(process)?.leaf(address) {
            Some(Leaf::Resident(_)) => return None,
            Some(Leaf::Absent(entry)) => Slot::of_page_table_entry(entry),
            None => {
                let area = self.areas(process).into_iter().find(|area| area.addresses.contains(&address.0))?;
                Slot::of_file_page(self.swapped_file(&area)?, file_page(&area, address.0))?
            }
        };
        if slot.area != swap.number || !swap.is_used(slot.index) {
            None
        } else if let Some(page) = swap.cached_page(slot.index) {
            Some(SwappedPage::Cached(page))
        } else if swap.is_zero(slot.index) {
            Some(SwappedPage::Zeros)
        } else {
            // zswap keeps pages compressed in RAM, and the drive then has what was there before.
            let compressed = self.space.global_word("zswap_stored_pages").unwrap_or(0) as u32;
            (compressed == 0).then_some(SwappedPage::OnDrive(slot.index * PAGE_SIZE))
        }
    }

    /// Whether a process has touched the private page at `address`, and still has it in RAM or in swap.
    pub fn has_touched(&self, process: &Process, address: u64) -> bool {
        self.address_space(process).is_some_and(|space| space.leaf(VirtAddr(address)).is_some())
    }

    /// The start of each page that a process has touched and still has, in RAM or in swap, in order.
    pub fn touched_pages(&self, process: &Process) -> Vec<VirtAddr> {
        let mut pages = Vec::new();
        if let Some(space) = self.address_space(process) {
            space.for_each_user_page(&mut |address, _| pages.push(address));
        }
        // Shared memory that is in swap has no page table entry.
        for area in self.areas(process) {
            let Some(inode) = self.swapped_file(&area) else { continue };
            let pages_in_file = inode.number("i_size").unwrap_or(0).div_ceil(PAGE_SIZE);
            let starts = area.addresses.clone().step_by(PAGE_SIZE as usize);
            let in_file = starts.map(|start| (start, file_page(&area, start))).take_while(|it| it.1 < pages_in_file);
            let in_swap = in_file.filter(|&(_, page)| Slot::of_file_page(inode, page).is_some());
            pages.extend(in_swap.map(|(start, _)| VirtAddr(start)));
        }
        pages.sort_unstable();
        pages.dedup();
        pages
    }

    /// The inode that `area` maps, if that has pages in swap.
    fn swapped_file(&self, area: &Area<'a>) -> Option<Object<'a>> {
        let inode = area.file?.number("f_mapping->host")?;
        swapped_files(*self).find(|file| file.address == inode)
    }
}

fn file_page(area: &Area, address: u64) -> u64 {
    area.offset.wrapping_add(address - area.addresses.start) / PAGE_SIZE
}
