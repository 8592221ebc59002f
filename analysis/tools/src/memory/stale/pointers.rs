//! Finds the 32-bit pointers that have a key.

use std::ops::Range;

use sysemu_core::State;
use sysemu_linux::Kernel;

use super::key::{KEY_BITS, Key};

/// The key and the value of each one into `area`. `None` if the current process may have some in swap.
///
/// All of RAM is searched, since the kernel holds the registers of waiting threads, and whatever is in a pipe.
pub(super) fn find(kernel: &Kernel, state: &State, area: Range<u64>) -> Option<Vec<(Key, u64)>> {
    let (guest, memory) = (kernel.guest(state), &state.memory);
    let process = guest.current()?.process;
    if guest.touched_pages(&process).len() > guest.resident_pages(&process).len() {
        return None;
    }
    let pages = memory.tagged_pages().map(|page| (memory.page(page), memory.page_tags(page)));
    let registers = (0..state.cpu_count()).map(|cpu| state.registers_of(cpu)).map(|it| (it.bytes(), it.tags()));
    let words = pages.chain(registers).flat_map(|(bytes, tags)| bytes.array_windows().zip(tags.array_windows()));
    let pointer = |(&value, &tags): (&[u8; 4], &[u8; 4])| {
        let key = u32::from_le_bytes(tags) & u32::from_le_bytes([KEY_BITS; 4]);
        (Key(key.into()), u64::from(u32::from_le_bytes(value)))
    };
    Some(words.map(pointer).filter(|(key, value)| key.is_some() && area.contains(value)).collect())
}
