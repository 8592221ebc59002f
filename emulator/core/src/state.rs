//! Everything that a processor holds.

use std::io;

use bytemuck::Zeroable;

use crate::address::PhysAddr;
use crate::clock::Counts;
use crate::early_log::EarlyLog;
use crate::interest::Interest;
use crate::memory::{Memory, Notice};
use crate::mmu::{Entries, Mapping, Mmu};
use crate::registers::Registers;
use crate::store_log::StoreLog;

/// Withdrawing a page searches the whole TLB. For more pages than this, one flush costs less.
const FEW_NOTICES: usize = 16;

/// The part of the state that generated code reaches through one base pointer.
#[derive(Zeroable)]
#[repr(C)]
pub struct CpuState {
    pub registers: Registers,
    /// The compiler's own, with room for every value of a block.
    pub scratch: [u128; sysemu_ir::Value::FIRST_CONSTANT],
    /// Indexed by privilege, then by [`TlbEntry::index`](crate::TlbEntry::index).
    pub tlb: Entries,
}

/// A processor's registers, memory and counters.
pub struct State {
    pub memory: Memory,
    pub counts: Counts,
    /// Whether user code runs in the pass's [`Form::Alternate`](crate::Form::Alternate). A probe may switch it freely.
    pub is_alternate: bool,
    pub(crate) frame: Box<CpuState>,
    pub(crate) mmu: Mmu,
    pub(crate) interest: Interest,
    /// Whether blocks move tags. If not, no register has one, and tagged pages are kept out of the TLB.
    pub(crate) tracking: bool,
    /// Accesses that missed the TLB because their page has tags.
    pub(crate) tagged_page_misses: u64,
    pub(crate) early: EarlyLog,
    pub(crate) store_log: StoreLog,
}

impl State {
    pub(crate) fn new(memory_bytes: usize) -> io::Result<Self> {
        let mut memory = Memory::new(memory_bytes)?;
        memory.mapped = true;
        memory.prefer_huge_pages();
        let mut frame = bytemuck::zeroed_box::<CpuState>();
        let mmu = Mmu::new(&mut frame.tlb, memory.page_count());
        let (counts, interest, early, store_log) = Default::default();
        let (is_alternate, tracking, tagged_page_misses) = Default::default();
        Ok(Self { memory, counts, is_alternate, frame, mmu, interest, tracking, tagged_page_misses, early, store_log })
    }

    #[inline]
    pub fn registers(&self) -> &Registers {
        &self.frame.registers
    }

    /// Call [`flush_tlb`](Self::flush_tlb) after changing a register that translation depends on.
    #[inline]
    pub fn registers_mut(&mut self) -> &mut Registers {
        &mut self.frame.registers
    }

    /// For generated code.
    pub fn frame_pointer(&mut self) -> *mut CpuState {
        &raw mut *self.frame
    }

    /// Drops every translation. Writes to page tables need no flush; changes to registers do.
    pub fn flush_tlb(&mut self) {
        self.mapping().flush();
    }

    /// A cheaper flush for when only the top-level table has changed, and it fills a page.
    pub fn switch_page_tables(&mut self, old_root: PhysAddr, new_root: PhysAddr) {
        self.mapping().switch_root(old_root, new_root);
    }

    #[inline]
    pub(crate) fn mapping(&mut self) -> Mapping<'_> {
        Mapping { mmu: &mut self.mmu, tlb: &mut self.frame.tlb, memory: &mut self.memory }
    }

    /// Whether tagged bytes must be kept from ordinary accesses.
    #[inline]
    pub(crate) fn guards_tags(&self) -> bool {
        !self.tracking || self.interest.tagged_memory
    }

    /// Whether an instruction that stores a tag must run alone.
    #[inline]
    pub(crate) fn guards_tagged_stores(&self) -> bool {
        self.guards_tags() || self.interest.tagged_stores || self.store_log.has_room()
    }

    /// Brings the TLB and the code pages up to date with writes that bypassed them.
    #[inline]
    pub(crate) fn follow_memory(&mut self) {
        while let Some(notice) = self.memory.notices.pop() {
            match notice {
                Notice::Written(address, len) => self.mapping().written(address, len),
                Notice::Tagged(_) if !self.guards_tags() => {}
                Notice::Tagged(page) if self.memory.notices.len() < FEW_NOTICES => self.mapping().withdraw(page),
                Notice::Tagged(_) | Notice::Cleaned => self.flush_tlb(),
            }
        }
    }
}
