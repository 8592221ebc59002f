//! The XArray, which holds a file's cached pages.

use super::object::Object;

const SLOT_BITS: u32 = 6;
const SLOT_MASK: u64 = (1 << SLOT_BITS) - 1;
/// Marks a node, or below 4096 a reference to a sibling slot.
const INTERNAL: u64 = 2;

/// The pointer at `index`.
pub fn xarray_load(array: Object, index: u64) -> Option<u64> {
    xarray_entry(array, index).filter(|entry| entry & 3 == 0)
}

/// The pointer or tagged number at `index`.
pub fn xarray_entry(array: Object, index: u64) -> Option<u64> {
    let is_internal = |entry: u64| entry & 3 == INTERNAL;
    let mut entry = array.number("xa_head")?;
    let mut covered_bits = if is_internal(entry) { u64::BITS } else { 0 };
    let mut is_root = true;
    while is_internal(entry) {
        let node = array.space.object("xa_node", entry - INTERNAL)?;
        let shift = Some(node.number("shift")? as u32).filter(|&shift| shift < covered_bits)?;
        if is_root && index >> shift > SLOT_MASK {
            return None;
        }
        let slots = node.field("slots")?.address;
        let slot = |number: u64| array.space.memory.word(slots.wrapping_add(8 * number));
        entry = slot(index >> shift & SLOT_MASK)?;
        if is_internal(entry) && entry >> 2 < SLOT_MASK {
            entry = slot(entry >> 2)?;
        }
        (covered_bits, is_root) = (shift, false);
    }
    (entry != 0 && (!is_root || index == 0)).then_some(entry)
}
