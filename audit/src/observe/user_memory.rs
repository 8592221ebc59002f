//! Reads a process's memory with its tags.

use std::ops::Range;

use sysemu_core::{Memory, PAGE_BYTES, PhysAddr, VirtAddr};

/// The parts of RAM that hold those of `addresses` that are resident, each with its virtual address.
pub fn resident_parts(
    memory: &Memory,
    translate: impl Fn(u64) -> Option<PhysAddr>,
    addresses: Range<u64>,
) -> impl Iterator<Item = (u64, Range<usize>)> {
    // No more can be resident, and a guest may name any length.
    let end = addresses.end.min(addresses.start.saturating_add(memory.bytes().len() as u64));
    (VirtAddr(addresses.start).page_start().0..end).step_by(PAGE_BYTES).filter_map(move |page| {
        let part = page.max(addresses.start)..page.saturating_add(PAGE_BYTES as u64).min(end);
        Some((part.start, memory.range(translate(part.start)?, part.end.checked_sub(part.start)? as usize)?))
    })
}

pub fn is_tainted(memory: &Memory, part: &Range<usize>) -> bool {
    !are_zeros(&memory.tags()[part.clone()])
}

pub fn are_zeros(bytes: &[u8]) -> bool {
    // A comparison of slices is one `memcmp`.
    static ZEROS: [u8; PAGE_BYTES] = [0; PAGE_BYTES];
    bytes.chunks(PAGE_BYTES).all(|chunk| *chunk == ZEROS[..chunk.len()])
}
