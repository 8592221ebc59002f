//! Page translation in all three forms (AMD APM volume 2, chapter 5).

use std::collections::{HashSet, VecDeque};

use sysemu_core::{Access, Fault, Memory, Paging, PhysAddr, Privilege, Registers, TableEntry, VirtAddr, Walk};

use crate::bits::{cr0, cr4, efer};
use crate::cpuid::PHYSICAL_ADDRESS_BITS;
use crate::exception::Exception;
use crate::registers as reg;

const PRESENT: u64 = 1 << 0;
const WRITABLE: u64 = 1 << 1;
const USER: u64 = 1 << 2;
const ACCESSED: u8 = 1 << 5;
const DIRTY: u8 = 1 << 6;
const LARGE: u64 = 1 << 7;
const NO_EXECUTE: u64 = 1 << 63;
/// The bits of an entry that hold the address of a table or page.
const FRAME: u64 = bits(12, PHYSICAL_ADDRESS_BITS);

/// The bits of a page fault's error code.
mod cause {
    pub const PROTECTION: u32 = 1 << 0;
    pub const WRITE: u32 = 1 << 1;
    pub const USER: u32 = 1 << 2;
    pub const RESERVED_BIT: u32 = 1 << 3;
    pub const FETCH: u32 = 1 << 4;
}

/// A mask of the bits from `low` up to, but without, `high`.
const fn bits(low: u32, high: u32) -> u64 {
    (1 << high) - (1 << low)
}

/// Whether the top 17 bits of `address` are equal.
pub(crate) fn is_canonical(address: u64) -> bool {
    address.wrapping_add(1 << 47) >> 48 == 0
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    /// Two levels of 32-bit entries.
    Legacy { large_pages: bool },
    /// Three levels of 64-bit entries.
    Pae,
    /// Four levels of 64-bit entries.
    Long,
}

impl Form {
    fn of(registers: &Registers) -> Self {
        let extensions = registers.get(reg::CR4);
        match (registers.get(reg::EFER) & efer::LMA != 0, extensions & cr4::PAE != 0) {
            (true, _) => Self::Long,
            (false, true) => Self::Pae,
            (false, false) => Self::Legacy { large_pages: extensions & cr4::PSE != 0 },
        }
    }

    /// The size of an entry, and for each level how many bits of address an entry spans.
    fn shape(self) -> (u8, &'static [u8]) {
        match self {
            Self::Legacy { .. } => (4, &[22, 12]),
            Self::Pae => (8, &[30, 21, 12]),
            Self::Long => (8, &[39, 30, 21, 12]),
        }
    }

    fn root(self, cr3: u64) -> u64 {
        cr3 & if self == Self::Pae { bits(5, 32) } else { FRAME }
    }

    /// Whether `entry` maps a page rather than a table.
    fn is_leaf(self, entry: u64, span: u8) -> bool {
        span == 12 || entry & LARGE != 0 && self != Self::Legacy { large_pages: false }
    }

    /// The bits that must be clear in a present entry, no-execute aside.
    fn reserved(self, span: u8, is_leaf: bool) -> u64 {
        let within_large_page = if is_leaf && span > 12 { bits(13, span.into()) } else { 0 };
        match (self, span) {
            (Self::Legacy { .. }, _) => within_large_page & 1 << 21,
            (Self::Pae, 30) => bits(PHYSICAL_ADDRESS_BITS, 63) | NO_EXECUTE | bits(1, 3) | bits(6, 9),
            (Self::Pae, _) => bits(PHYSICAL_ADDRESS_BITS, 63) | within_large_page,
            (Self::Long, 39) => bits(PHYSICAL_ADDRESS_BITS, 52) | bits(7, 9),
            (Self::Long, _) => bits(PHYSICAL_ADDRESS_BITS, 52) | within_large_page,
        }
    }

    /// The address of the page that a leaf maps.
    fn page(self, entry: u64, span: u8) -> u64 {
        // PSE-36 keeps the high bits of a 4 MiB page's address where its low bits would be.
        let high = if span == 22 { (entry & bits(13, 21)) << 19 } else { 0 };
        entry & FRAME & !bits(0, span.into()) | high
    }
}

/// The top-level table, if it fills a page of its own.
pub(crate) fn root_page(registers: &Registers) -> Option<PhysAddr> {
    let form = Form::of(registers);
    (form != Form::Pae && registers.get(reg::CR0) & cr0::PG != 0).then(|| PhysAddr(form.root(registers.get(reg::CR3))))
}

pub(crate) fn of(registers: &Registers) -> Paging {
    let (root, cr4) = (root_page(registers), registers.get(reg::CR4));
    // With PAE, PSE means nothing, and Linux sets it on its first CPU alone.
    let large_pages = if cr4 & cr4::PAE == 0 { cr4::PSE } else { 0 };
    let rules = [
        registers.get(reg::CR0) & (cr0::PG | cr0::WP),
        cr4 & (large_pages | cr4::PAE | cr4::SMEP),
        registers.get(reg::EFER) & (efer::LMA | efer::NXE),
        if root.is_some() { 0 } else { registers.get(reg::CR3) },
    ];
    Paging { root, rules }
}

/// Translates a linear address.
pub(crate) fn walk(
    registers: &Registers,
    memory: &Memory,
    address: VirtAddr,
    access: Access,
    privilege: Privilege,
) -> Result<Walk, Fault> {
    let form = Form::of(registers);
    let exists = if form == Form::Long { is_canonical(address.0) } else { address.0 >> 32 == 0 };
    if !exists {
        return Err(Fault { vector: Exception::GeneralProtection as u8, code: 0, address: address.0 });
    }
    if registers.get(reg::CR0) & cr0::PG == 0 {
        return Ok(Walk::fixed(PhysAddr(address.0)));
    }
    let (entry_bytes, spans) = form.shape();
    let no_execute = entry_bytes == 8 && registers.get(reg::EFER) & efer::NXE != 0;
    let guards_user_code = registers.get(reg::CR4) & cr4::SMEP != 0;
    let fault = |code| {
        let how = match access {
            Access::Write => cause::WRITE,
            Access::Fetch if no_execute || guards_user_code => cause::FETCH,
            _ => 0,
        };
        let who = if privilege == Privilege::User { cause::USER } else { 0 };
        Fault { vector: Exception::PageFault as u8, code: code | how | who, address: address.0 }
    };

    let (mut walk, mut table) = (Walk::default(), form.root(registers.get(reg::CR3)));
    // What every level allows, with no-execute turned into a right.
    let mut rights = WRITABLE | USER | NO_EXECUTE;
    for &span in spans {
        let index = (address.0 >> span) % (4096 / u64::from(entry_bytes));
        let place = PhysAddr(table + index * u64::from(entry_bytes));
        let entry = read_entry(memory, place, entry_bytes);
        if entry & PRESENT == 0 {
            return Err(fault(0));
        }
        let is_leaf = form.is_leaf(entry, span);
        if entry & (form.reserved(span, is_leaf) | if no_execute { 0 } else { NO_EXECUTE }) != 0 {
            return Err(fault(cause::PROTECTION | cause::RESERVED_BIT));
        }
        // The four entries at the top of PAE have no rights and no Accessed bit.
        let mut mark = 0;
        if (form, span) != (Form::Pae, 30) {
            rights &= entry ^ NO_EXECUTE;
            mark = if is_leaf && access == Access::Write { ACCESSED | DIRTY } else { ACCESSED };
        }
        walk.entries.push(TableEntry { address: place, bytes: entry_bytes, span_bits: span, mark });
        if is_leaf {
            walk.physical = PhysAddr(form.page(entry, span) | address.0 & bits(0, span.into()));
            break;
        }
        table = entry & FRAME;
    }

    let (is_user, user_page) = (privilege == Privilege::User, rights & USER != 0);
    let allowed = match access {
        Access::Read => true,
        Access::Write => rights & WRITABLE != 0 || !is_user && registers.get(reg::CR0) & cr0::WP == 0,
        Access::Fetch => rights & NO_EXECUTE != 0 && (is_user || !user_page || !guards_user_code),
    };
    if allowed && (user_page || !is_user) { Ok(walk) } else { Err(fault(cause::PROTECTION)) }
}

/// Linear addresses that lead to consecutive bytes of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MappedRange {
    pub start: VirtAddr,
    pub physical: PhysAddr,
    pub length: u64,
}

/// All that the page tables map of `memory`, by address. A table that is reached twice is listed at its first place
/// only, since aliases can multiply without bound.
pub fn mapped_ranges(registers: &Registers, memory: &Memory) -> Vec<MappedRange> {
    let (form, size) = (Form::of(registers), memory.bytes().len() as u64);
    if registers.get(reg::CR0) & cr0::PG == 0 {
        return vec![MappedRange { start: VirtAddr(0), physical: PhysAddr(0), length: size }];
    }
    let (entry_bytes, spans) = form.shape();
    let (mut pages, mut seen) = (Vec::new(), HashSet::new());
    let mut tables = VecDeque::from([(form.root(registers.get(reg::CR3)), 0, 0)]);
    while let Some((table, level, base)) = tables.pop_front() {
        let span = spans[level];
        for index in 0..if (form, span) == (Form::Pae, 30) { 4 } else { 4096 / u64::from(entry_bytes) } {
            let entry = read_entry(memory, PhysAddr(table + index * u64::from(entry_bytes)), entry_bytes);
            let start = (((base | index << span) << 16) as i64 >> 16) as u64;
            if entry & PRESENT != 0 && form.is_leaf(entry, span) {
                let physical = form.page(entry, span);
                let length = size.saturating_sub(physical).min(1 << span);
                pages.push(MappedRange { start: VirtAddr(start), physical: PhysAddr(physical), length });
            } else if entry & PRESENT != 0 && entry & FRAME < size && seen.insert(entry & FRAME) {
                tables.push_back((entry & FRAME, level + 1, start));
            }
        }
    }
    pages.retain(|page| page.length > 0);
    pages.sort_by_key(|page| page.start);
    pages.dedup_by(|next, run| {
        let continues = next.start == run.start + run.length && next.physical == run.physical + run.length;
        run.length += if continues { next.length } else { 0 };
        continues
    });
    pages
}

/// A table outside memory holds nothing present.
fn read_entry(memory: &Memory, place: PhysAddr, size: u8) -> u64 {
    let rest = usize::try_from(place.0).ok().and_then(|start| memory.bytes().get(start..)).unwrap_or_default();
    match size {
        4 => rest.first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes).into()),
        _ => rest.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes)),
    }
}
