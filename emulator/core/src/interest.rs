//! What a probe wants to see.

use std::collections::BTreeSet;
use std::ops::Range;

use smallvec::SmallVec;
use sysemu_ir::Kind;

use crate::address::{PAGE_BYTES, PhysAddr, VirtAddr};
use crate::walk::Privilege;

/// The instructions that a probe is shown. Each costs some tens of nanoseconds; all others run at full speed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Interest {
    /// Instructions at these virtual addresses, in any address space.
    pub addresses: BTreeSet<u64>,
    /// Instructions of these kinds.
    pub kinds: Vec<Kind>,
    pub every_instruction: bool,
    /// Narrows `kinds` and `every_instruction` to code that runs with this privilege.
    pub privilege: Option<Privilege>,
    /// Entries into interrupt and exception handlers.
    pub interrupts: bool,
    /// Instructions that read tagged memory, write tags to memory, or overwrite tagged memory.
    pub tagged_memory: bool,
    /// Only those that write tags to memory, which is cheaper.
    pub tagged_stores: bool,
    /// Every instruction that has run alone, for whatever reason. A pass picks some with a `StepIf`.
    pub lone_instructions: bool,
    pub watches: Vec<Watch>,
}

/// Instructions that access a range of addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Watch {
    pub range: Range<u64>,
    /// Whether the range is physical. A virtual one applies in every address space.
    pub physical: bool,
    pub reads: bool,
    pub writes: bool,
}

/// One access to memory, within one page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryAccess {
    pub address: VirtAddr,
    /// Past the end of memory for a device. A port has its number here and in `address`.
    pub physical: PhysAddr,
    pub port: bool,
    pub write: bool,
    /// What was read or written.
    pub bytes: SmallVec<[u8; 16]>,
    pub tags: SmallVec<[u8; 16]>,
    /// What a write replaced. Both are empty for a read or a device.
    pub old_bytes: SmallVec<[u8; 16]>,
    pub old_tags: SmallVec<[u8; 16]>,
}

impl MemoryAccess {
    /// Whether it put a tag into memory.
    pub fn stores_tags(&self) -> bool {
        self.write && !self.port && self.tags.iter().any(|&tag| tag != 0)
    }

    /// Whether it moved or destroyed a tag.
    pub fn touches_tags(&self) -> bool {
        self.tags.iter().chain(&self.old_tags).any(|&tag| tag != 0)
    }
}

impl Interest {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        let Self {
            addresses,
            kinds,
            every_instruction,
            privilege: _,
            interrupts,
            tagged_memory,
            tagged_stores,
            lone_instructions,
            watches,
        } = self;
        addresses.is_empty()
            && kinds.is_empty()
            && watches.is_empty()
            && !(every_instruction | interrupts | tagged_memory | tagged_stores | lone_instructions)
    }

    /// Whether the instruction is wanted for what it is, whatever it accesses.
    pub fn wants_instruction(&self, pc: u64, kind: Kind, privilege: Privilege) -> bool {
        self.addresses.contains(&pc)
            || (self.every_instruction || self.kinds.contains(&kind)) && self.privilege.is_none_or(|p| p == privilege)
    }

    /// As much of it as decides which instructions are wanted in the page of `pc`.
    pub(crate) fn within_page(&self, pc: VirtAddr) -> Self {
        let page = pc.page_start().0..=pc.0 | (PAGE_BYTES as u64 - 1);
        let Self { every_instruction, privilege, .. } = *self;
        let (addresses, kinds) = (self.addresses.range(page).copied().collect(), self.kinds.clone());
        Self { addresses, kinds, every_instruction, privilege, ..Self::default() }
    }

    pub fn wants_access(&self, access: &MemoryAccess) -> bool {
        self.tagged_memory && access.touches_tags()
            || self.tagged_stores && access.stores_tags()
            || !access.port && self.watches_range(access.address, access.physical, access.bytes.len(), access.write)
    }

    #[inline]
    pub(crate) fn watches_range(&self, address: VirtAddr, physical: PhysAddr, len: usize, write: bool) -> bool {
        self.watches.iter().any(|watch| {
            let start = if watch.physical { physical.0 } else { address.0 };
            (if write { watch.writes } else { watch.reads })
                && start < watch.range.end
                && watch.range.start < start.saturating_add(len as u64)
        })
    }
}
