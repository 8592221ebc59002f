//! Turns the kernel's ORC entries into DWARF call frame information, which gdb needs for `backtrace` and `finish`.

use std::ops::Range;

use gimli::X86_64;
use gimli::constants::*;
use sysemu_symbols::{OrcBase, OrcEntry, OrcKind};

/// Where the saved RIP and RSP are in a `pt_regs`, and in what an interrupt pushes. RBP is only in the first.
const REGISTERS_RIP: i64 = 128;
const REGISTERS_RBP: i64 = 32;
const RIP_TO_RSP: i64 = 24;

/// A `.debug_frame` section with one entry for each function. `entries` are by address. The file's
/// addresses count from `base`.
pub(super) fn write(
    functions: impl Iterator<Item = Range<u64>>,
    base: u64,
    entries: &[(u64, Option<OrcEntry>)],
) -> Vec<u8> {
    let mut section = Vec::new();
    // The common entry: version 1, no augmentation, and both alignment factors 1.
    add_record(&mut section, &[&u32::MAX.to_le_bytes()[..], &[1, 0, 1, 1, X86_64::RA.0 as u8]].concat());
    for function in functions.filter(|function| !function.is_empty()) {
        let Some(first) = entries.partition_point(|entry| entry.0 <= function.start).checked_sub(1) else { continue };
        let mut record = [
            &0_u32.to_le_bytes()[..],
            &function.start.wrapping_sub(base).to_le_bytes(),
            &(function.end - function.start).to_le_bytes(),
        ]
        .concat();
        let (mut place, mut last) = (function.start, Vec::new());
        for &(address, entry) in entries[first..].iter().take_while(|entry| entry.0 < function.end) {
            advance(&mut record, address.saturating_sub(place));
            place = place.max(address);
            let rules = rules(entry);
            record.extend(rules.iter().filter(|rule| !last.contains(*rule)).flatten());
            last = rules.into();
        }
        add_record(&mut section, &record);
    }
    section
}

fn add_record(section: &mut Vec<u8>, record: &[u8]) {
    section.extend((record.len() as u32).to_le_bytes());
    section.extend(record);
}

fn advance(record: &mut Vec<u8>, distance: u64) {
    match distance {
        0 => {}
        1..64 => record.push(DW_CFA_advance_loc.0 | distance as u8),
        _ => record.extend([DW_CFA_advance_loc4.0].into_iter().chain((distance as u32).to_le_bytes())),
    }
}

/// An instruction with a register, and perhaps an offset.
fn rule(operation: DwCfa, register: gimli::Register, offset: Option<i64>) -> Vec<u8> {
    [operation.0, register.0 as u8].into_iter().chain(offset.into_iter().flat_map(signed_leb128)).collect()
}

fn signed_leb128(value: i64) -> Vec<u8> {
    let low = value as u8 & 0x7f;
    if (-64..64).contains(&value) { vec![low] } else { [vec![low | 0x80], signed_leb128(value >> 7)].concat() }
}

/// The rules for the frame's address, RIP, RSP and RBP. Where the stack was switched, gdb's backtrace ends.
fn rules(entry: Option<OrcEntry>) -> [Vec<u8>; 4] {
    let saved = |register, offset| rule(DW_CFA_offset_extended_sf, register, Some(offset));
    let (base, offset, entry) = match entry.map(|entry| (entry.stack_pointer, entry)) {
        Some(((OrcBase::Rsp, offset), entry)) => (X86_64::RSP, offset, entry),
        Some(((OrcBase::Rbp, offset), entry)) => (X86_64::RBP, offset, entry),
        _ => {
            return [
                rule(DW_CFA_def_cfa_sf, X86_64::RSP, Some(0)),
                rule(DW_CFA_undefined, X86_64::RA, None),
                vec![],
                vec![],
            ];
        }
    };
    let frame = rule(DW_CFA_def_cfa_sf, base, Some(offset.into()));
    let rbp = match (entry.kind, entry.frame_pointer) {
        (OrcKind::Registers, _) => saved(X86_64::RBP, REGISTERS_RBP),
        (_, Some((OrcBase::PreviousStackPointer, offset))) => saved(X86_64::RBP, offset.into()),
        _ => rule(DW_CFA_same_value, X86_64::RBP, None),
    };
    let rip = match entry.kind {
        OrcKind::Call => return [frame, saved(X86_64::RA, -8), rule(DW_CFA_val_offset_sf, X86_64::RSP, Some(0)), rbp],
        OrcKind::Registers => REGISTERS_RIP,
        OrcKind::InterruptFrame => 0,
    };
    [frame, saved(X86_64::RA, rip), saved(X86_64::RSP, rip + RIP_TO_RSP), rbp]
}
