//! Everything that a processor holds.

use std::ops::RangeInclusive;

use bytemuck::Zeroable;
use rustc_hash::FxHashSet;
use sysemu_ir::Reg;

use crate::address::{PhysAddr, VirtAddr};
use crate::clock::Counts;
use crate::early_log::EarlyLog;
use crate::host_memory::Zeroed;
use crate::interest::Interest;
use crate::layout::Layout;
use crate::memory::{Memory, Notice};
use crate::mmu::{Entries, Mapping, Mmu, TlbEntry};
use crate::registers::Registers;
use crate::store_log::StoreLog;
use crate::walk::{Paging, Privilege};

/// Withdrawing a page searches the whole TLB. For more pages than this, one flush costs less.
const FEW_NOTICES: usize = 16;
/// How many TLB entries of an address space are kept while another runs. One that runs briefly would spend more on
/// putting many back than on walks.
const PARKED_ENTRIES: RangeInclusive<usize> = 256..=16_384;
const TICKS_PER_PARKED_ENTRY: u64 = 200;

pub const LOG_ENTRIES: usize = 1 << 13;

/// The part of the state that generated code reaches through one base pointer.
#[derive(Zeroable)]
#[repr(C)]
pub struct CpuState {
    /// Indexed by privilege, then by [`TlbEntry::index`](crate::TlbEntry::index).
    pub tlb: Entries,
    /// The compiler's own, where the shortest offsets reach it, the registers and the end of the TLB.
    pub near: [u64; 10],
    pub registers: Registers,
    /// The compiler's own, with room for every value of a block.
    pub scratch: [u128; sysemu_ir::Value::FIRST_CONSTANT],
    /// See [`Op::Log`](sysemu_ir::Op::Log).
    pub log: [[u64; 4]; LOG_ENTRIES],
}

/// A CPU that waits for its turn.
#[derive(Clone, Default)]
pub(crate) struct ParkedCpu {
    pub registers: Registers,
    pub is_alternate: bool,
}

/// A processor's registers, memory and counters.
///
/// Several CPUs that share a memory are one processor. They take turns, and the counters add up all of them.
pub struct State {
    pub memory: Memory,
    pub counts: Counts,
    /// Whether user code runs in the pass's [`Form::Alternate`](crate::Form::Alternate). A probe may switch it freely.
    pub is_alternate: bool,
    /// Those of the layout, which a probe needs all the time.
    pc: Reg,
    stack_pointer: Reg,
    pub(crate) frame: Zeroed<CpuState>,
    pub(crate) mmu: Mmu,
    pub(crate) interest: Interest,
    /// Whether blocks move tags. If not, no register has one, and tagged bytes are kept out of the TLB.
    pub(crate) tracking: bool,
    /// Accesses that could not be made in a block because their bytes have tags.
    pub(crate) tag_misses: u64,
    /// Whether compiled code has just given up on an access that is ordinary all the same.
    pub(crate) needs_interpreter: bool,
    /// The tick at which the page tables were last switched.
    switched_at: u64,
    pub(crate) early: EarlyLog,
    pub(crate) store_log: StoreLog,
    /// The one whose registers are in `frame`. Its entry in `parked` means nothing.
    pub(crate) cpu: usize,
    /// By CPU, or empty if there is only one.
    pub(crate) parked: Vec<ParkedCpu>,
    /// Whether other CPUs are running on other threads.
    pub(crate) is_parallel: bool,
    /// While pages are [trapped](Self::trap_user_pages), those that have been released.
    pub(crate) released_pages: Option<FxHashSet<usize>>,
}

impl State {
    pub(crate) fn new(mut memory: Memory, &Layout { pc, stack_pointer, .. }: &Layout) -> Self {
        memory.mapped = true;
        let mut frame = Zeroed::<CpuState>::new();
        Self {
            mmu: Mmu::new(&mut frame.tlb, memory.page_count()),
            memory,
            counts: Counts::default(),
            is_alternate: false,
            pc,
            stack_pointer,
            frame,
            interest: Interest::default(),
            tracking: false,
            tag_misses: 0,
            needs_interpreter: false,
            switched_at: 0,
            early: EarlyLog::default(),
            store_log: StoreLog::default(),
            cpu: 0,
            parked: Vec::new(),
            is_parallel: false,
            released_pages: None,
        }
    }

    /// The virtual address of the next instruction.
    #[inline]
    pub fn pc(&self) -> u64 {
        self.registers().get(self.pc)
    }

    #[inline]
    pub(crate) fn set_pc(&mut self, address: u64) {
        let pc = self.pc;
        self.registers_mut().set(pc, address);
    }

    /// See [`Layout::stack_pointer`].
    #[inline]
    pub fn stack_pointer(&self) -> Reg {
        self.stack_pointer
    }

    /// The index of the CPU that runs, and whose [`registers`](Self::registers) these are.
    #[inline]
    pub fn cpu(&self) -> usize {
        self.cpu
    }

    #[inline]
    pub fn cpu_count(&self) -> usize {
        self.parked.len().max(1)
    }

    #[inline]
    pub fn registers_of(&self, cpu: usize) -> &Registers {
        if cpu == self.cpu { self.registers() } else { &self.parked[cpu].registers }
    }

    pub fn registers_of_mut(&mut self, cpu: usize) -> &mut Registers {
        if cpu == self.cpu { self.registers_mut() } else { &mut self.parked[cpu].registers }
    }

    /// Makes each access of user code run alone, until its page is [released](Self::release_page). Unlike a miss in
    /// the TLB, that happens at the same instructions in every tier.
    pub fn trap_user_pages(&mut self) {
        self.released_pages.get_or_insert_default().clear();
        self.flush_tlb();
    }

    #[inline]
    pub fn is_trapped(&self, address: PhysAddr) -> bool {
        self.released_pages.as_ref().is_some_and(|released| !released.contains(&address.page_number()))
    }

    pub fn release_page(&mut self, address: PhysAddr) {
        self.released_pages.iter_mut().for_each(|released| _ = released.insert(address.page_number()));
    }

    /// Keeps the TLB right when the registers have been replaced.
    pub(crate) fn follow_paging(&mut self, old: Paging, new: Paging) {
        match old.root.zip(new.root) {
            _ if old == new => {}
            Some((from, to)) if old.rules == new.rules => self.switch_page_tables(from, to),
            _ => self.flush_tlb(),
        }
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

    /// Where `address` leads for an access with this privilege, if the TLB knows. That is quicker than a walk.
    #[inline]
    pub fn cached_translation(&self, address: VirtAddr, privilege: Privilege, write: bool) -> Option<PhysAddr> {
        let entry = &self.frame.tlb[privilege as usize][TlbEntry::index(address)];
        (entry.translates(address, write) && self.memory.notices.is_empty())
            .then(|| PhysAddr(address.0.wrapping_add(entry.addend) - self.memory.host_address()))
    }

    /// Whether a block could read all of the page at `address`, and would not have to ask.
    #[inline]
    pub fn is_page_cached(&self, address: VirtAddr, privilege: Privilege) -> bool {
        self.frame.tlb[privilege as usize][TlbEntry::index(address)].read_page == address.page_start().0
    }

    /// What a pass has [logged](sysemu_ir::Op::Log), by index.
    #[inline]
    pub fn log(&self) -> &[[u64; 4]; LOG_ENTRIES] {
        &self.frame.log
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
        let stay = self.counts.ticks.abs_diff(std::mem::replace(&mut self.switched_at, self.counts.ticks));
        let room = ((stay / TICKS_PER_PARKED_ENTRY) as usize).clamp(*PARKED_ENTRIES.start(), *PARKED_ENTRIES.end());
        self.mapping().switch_root(old_root, new_root, room);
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
