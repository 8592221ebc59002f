//! The global variables that C declares `_Atomic`. Their machine code need not show it.

use gimli::{AttributeValue, Dwarf, UnitOffset};

use super::debug_info::{MAX_REFERENCES, Reader, Unit, for_each_static, inherited};
use super::types::{array_length, type_size};

/// Bounds the work for large arrays, and for damaged files.
const MAX_STEPS: usize = 1 << 18;

/// The address of each atomic variable, array element and member.
pub fn find(dwarf: &Dwarf<Reader>) -> Vec<u64> {
    let mut search = AtomicsScan { found: Vec::new(), steps_left: MAX_STEPS };
    for_each_static(dwarf, |unit, entry, address| _ = search.visit(unit, entry, address, MAX_REFERENCES));
    search.found
}

struct AtomicsScan {
    found: Vec<u64>,
    steps_left: usize,
}

impl AtomicsScan {
    /// Looks into the type of the entry at `typed`, for a value at `address`.
    fn visit(&mut self, unit: Unit, typed: UnitOffset, address: u64, depth: usize) -> Option<()> {
        let (depth, before) = (depth.checked_sub(1)?, self.found.len());
        self.steps_left = self.steps_left.checked_sub(1)?;
        let AttributeValue::UnitRef(offset) = inherited(unit, typed, gimli::DW_AT_type)? else { return None };
        match unit.entry(offset).ok()?.tag() {
            gimli::DW_TAG_atomic_type => self.found.push(address),
            gimli::DW_TAG_typedef | gimli::DW_TAG_volatile_type => self.visit(unit, offset, address, depth)?,
            gimli::DW_TAG_array_type => {
                let size = type_size(unit, offset)?;
                for index in 0..array_length(unit, offset)? {
                    self.visit(unit, offset, address.wrapping_add(index.wrapping_mul(size)), depth);
                    if self.found.len() == before || self.steps_left == 0 {
                        break;
                    }
                }
            }
            gimli::DW_TAG_structure_type => {
                let mut tree = unit.entries_tree(Some(offset)).ok()?;
                let mut members = tree.root().ok()?.children();
                while let Some(member) = members.next().ok()? {
                    let place = member.entry().attr_value(gimli::DW_AT_data_member_location).ok()?;
                    if let Some(place) = place.and_then(|place| place.udata_value()) {
                        self.visit(unit, member.entry().offset(), address.wrapping_add(place), depth);
                    }
                }
            }
            _ => {}
        }
        Some(())
    }
}
