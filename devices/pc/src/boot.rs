//! What a loader hands the board. There is no BIOS: the board places the bytes and starts the CPU in them.

use std::borrow::Cow;
use std::ops::Range;

/// Where a loader may put what it tells the kernel.
pub const BOOT_DATA: Range<u64> = 0x1000..0x4000;
/// The board's descriptor table, and the first stack, which grows down towards it.
pub(crate) const DESCRIPTOR_PAGE: Range<u64> = BOOT_DATA.end..0x5000;
/// The board's page tables, which only a 64-bit kernel gets.
pub(crate) const PAGE_TABLES: Range<u64> = DESCRIPTOR_PAGE.end..0xb000;

/// From the extended BIOS data area to the end of the first megabyte.
const LEGACY_HOLE: Range<u64> = 0x9fc00..0x10_0000;

/// Bytes for one place in physical memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment<'a> {
    /// The physical address of the first byte.
    pub address: u64,
    /// The contents. RAM starts as zeros.
    pub bytes: Cow<'a, [u8]>,
}

/// How the CPU starts: in ring 0 with interrupts off, and flat code and data. Linux gets the selectors that
/// its boot protocol names, 0x10 and 0x18. Any other gets 0x08 and 0x10, which xv6 takes for granted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// 64-bit mode, with the first 4 GiB mapped one to one.
    Long {
        /// The first instruction.
        rip: u64,
        /// For Linux, the address of its boot parameters.
        rsi: u64,
    },
    /// 32-bit protected mode without paging.
    Protected {
        /// The first instruction.
        eip: u32,
        /// For Multiboot, its magic number.
        eax: u32,
        /// For Multiboot, the address of its information structure.
        ebx: u32,
        /// For Linux, the address of its boot parameters.
        esi: u32,
        /// Whether the kernel is Linux.
        is_linux: bool,
    },
}

impl Entry {
    /// Where the board builds its tables. A loader leaves these addresses free.
    pub fn tables(self) -> Range<u64> {
        match self {
            Self::Long { .. } => DESCRIPTOR_PAGE.start..PAGE_TABLES.end,
            Self::Protected { .. } => DESCRIPTOR_PAGE,
        }
    }
}

/// A loaded kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BootImage<'a> {
    /// What goes into RAM, in this order.
    pub segments: Vec<Segment<'a>>,
    /// Where it starts.
    pub entry: Entry,
}

/// A range of physical addresses, as firmware reports it to a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryRange {
    /// The addresses.
    pub range: Range<u64>,
    /// Whether the kernel may use them as RAM (E820 type 1) or not (type 2).
    pub usable: bool,
}

/// The E820 map of a PC with this much RAM.
pub fn memory_map(memory_bytes: u64) -> [MemoryRange; 3] {
    [(0..LEGACY_HOLE.start, true), (LEGACY_HOLE, false), (LEGACY_HOLE.end..memory_bytes, true)]
        .map(|(range, usable)| MemoryRange { range, usable })
}
