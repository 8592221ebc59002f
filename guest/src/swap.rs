//! The contents of a process's pages that are in swap.

use std::any::Any;

use sysemu_core::{Machine, PAGE_BYTES, PhysAddr, VirtAddr};
use sysemu_linux::{Process, SwappedPage, Vmi};
use sysemu_pc::Pc;

static ZEROS: [u8; PAGE_BYTES] = [0; PAGE_BYTES];

/// The bytes and the tags of the page at `address` in a process, if the guest has swapped it out.
pub fn swapped_page<'a>(
    machine: &'a dyn Machine,
    guest: Vmi,
    process: &Process,
    address: VirtAddr,
) -> Option<(&'a [u8], &'a [u8])> {
    let pc: &Pc = (machine as &dyn Any).downcast_ref()?;
    let drive = pc.config().swap_range();
    let (memory, start) = match guest.swapped_page(process, address, drive.end - drive.start)? {
        SwappedPage::Cached(start) => (&pc.processor().state.memory, start),
        SwappedPage::OnDrive(offset) => (pc.disk(), PhysAddr(drive.start) + offset),
        SwappedPage::Zeros => return Some((&ZEROS, &ZEROS)),
    };
    memory.read(start, PAGE_BYTES).zip(memory.read_tags(start, PAGE_BYTES))
}
