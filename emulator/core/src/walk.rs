//! The result of translating an address.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::address::PhysAddr;
use crate::memory::Memory;

/// All that translation depends on, besides the tables themselves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Paging {
    /// The top-level table, if it fills a page of its own.
    pub root: Option<PhysAddr>,
    /// The rest, in the architecture's own bits.
    pub rules: [u64; 4],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// A page that can be written can also be read.
    Write,
    Fetch,
}

/// Each has its own TLB. A CPU without protection is always `Supervisor`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Privilege {
    #[default]
    Supervisor,
    User,
}

/// A page table entry that a translation depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableEntry {
    /// Aligned to `bytes`.
    pub address: PhysAddr,
    /// Its size: 4 or 8.
    pub bytes: u8,
    /// It governs `1 << span_bits` bytes of virtual addresses.
    pub span_bits: u8,
    /// Bits that this access sets in its first byte, such as Accessed and Dirty.
    pub mark: u8,
}

/// Where an address leads, and the entries that say so.
#[derive(Clone, Debug, Default)]
pub struct Walk {
    pub physical: PhysAddr,
    pub entries: SmallVec<[TableEntry; 4]>,
}

impl Walk {
    /// A translation that no table governs.
    pub fn fixed(physical: PhysAddr) -> Self {
        Self { physical, entries: SmallVec::new() }
    }
}

impl TableEntry {
    /// Whether the access has yet to leave its mark there.
    #[inline]
    pub(crate) fn lacks_mark(&self, memory: &Memory) -> bool {
        memory.read(self.address, 1).is_some_and(|byte| self.mark & !byte[0] != 0)
    }
}
