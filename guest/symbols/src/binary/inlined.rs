//! Finds where a function was inlined.

use std::ops::Range;

use gimli::{AttributeValue, Dwarf, UnitSectionOffset};
use rustc_hash::FxHashMap;

use super::debug_info::{Reader, function_name, ranges};
use crate::names::is_named;

/// One inlined copy of a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InlinedCall {
    /// Its first instruction.
    pub entry: u64,
    /// All its instructions. The compiler may interleave them with the caller's.
    pub ranges: Vec<Range<u64>>,
}

/// The inlined copies of every function that `name` fits, each with that function's name.
pub fn find(dwarf: &Dwarf<Reader>, name: &str) -> Vec<(String, InlinedCall)> {
    let mut headers = dwarf.units();
    let units: Vec<_> =
        std::iter::from_fn(|| headers.next().ok()?).filter_map(|header| dwarf.unit(header).ok()).collect();
    // With link-time optimisation, the function may be described in another unit.
    let name_if_wanted = |origin: UnitSectionOffset| {
        let unit = &units[units.partition_point(|unit| unit.header.offset() <= origin).checked_sub(1)?];
        function_name(unit.unit_ref(dwarf), origin.to_unit_offset(unit)?).filter(|found| is_named(found, name))
    };
    let (mut names, mut calls) = (FxHashMap::default(), Vec::new());
    for unit in units.iter().map(|unit| unit.unit_ref(dwarf)) {
        let mut entries = unit.entries();
        while let Ok(Some((_, entry))) = entries.next_dfs() {
            if entry.tag() != gimli::DW_TAG_inlined_subroutine {
                continue;
            }
            let origin = match entry.attr_value(gimli::DW_AT_abstract_origin) {
                Ok(Some(AttributeValue::UnitRef(offset))) => offset.to_unit_section_offset(&unit),
                Ok(Some(AttributeValue::DebugInfoRef(offset))) => offset.into(),
                _ => continue,
            };
            let Some(found) = names.entry(origin).or_insert_with(|| name_if_wanted(origin)) else { continue };
            // The linker leaves the entries of code that it discards, at address zero.
            let ranges: Vec<_> = ranges(unit, entry).into_iter().filter(|range| range.start != 0).collect();
            let stated = entry
                .attr_value(gimli::DW_AT_entry_pc)
                .ok()
                .flatten()
                .and_then(|value| unit.attr_address(value).ok()?);
            let stated = stated.filter(|address| ranges.iter().any(|range| range.contains(address)));
            if let Some(entry) = stated.or(ranges.first().map(|range| range.start)) {
                calls.push((found.clone(), InlinedCall { entry, ranges }));
            }
        }
    }
    calls
}
