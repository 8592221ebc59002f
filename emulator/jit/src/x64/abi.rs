//! How generated code uses the host's registers, and where it finds things.
//!
//! | Registers | Use |
//! |---|---|
//! | `rax`, `rdx`, `xmm0`, `xmm1` | Scratch within one operation |
//! | `rbp` | The [`CpuState`] |
//! | `rsp` | A return address for each call that the guest has made in this stay, so that the host predicts returns |
//! | `r15` | The [`Counter`] |
//! | Eight others, `xmm8` to `xmm15` | The guest's hottest registers, and their tags. A block may [borrow](Pinning::loosened) the eight |
//! | Three others, `xmm2` to `xmm7` | Values within a block |

use std::mem::offset_of;

use sysemu_core::{Counts, CpuState, Layout, PAGE_BYTES, Privilege, TLB_ENTRIES, TlbEntry, VirtAddr};
use sysemu_ir::{Cost, Reg};

use super::assembler::{HostReg, Mem, RBP, RBX, RCX, RDI, RSI};

/// The code space begins with the routines, and then has a jump table for each family of blocks.
pub const ROUTINE_BYTES: usize = 8192;
pub const JUMP_TABLES: usize = 64;
pub const JUMP_TABLE_BYTES: usize = 8 << 16;

/// The size of a page, as an immediate.
pub const PAGE: i32 = PAGE_BYTES as i32;

pub const COUNTER: HostReg = HostReg(15);
const PINNED: [HostReg; 8] =
    [RBX, HostReg(8), HostReg(9), HostReg(10), HostReg(11), HostReg(12), HostReg(13), HostReg(14)];
const TEMPORARIES: [HostReg; 3] = [RCX, RSI, RDI];

/// `rbp` points this far into the frame. One-byte offsets then reach [`Near`], the first 144 bytes of registers, and
/// through [`tlb_entry`] all of user code's TLB.
pub const FRAME_BIAS: i32 = offset_of!(CpuState, registers) as i32 + 16;

const TLB_BYTES: usize = TLB_ENTRIES * size_of::<TlbEntry>();
/// The bits that [`tlb_entry`] wants set: all but those that choose an entry.
pub const TLB_INDEX_FILL: i32 = !((TLB_BYTES - size_of::<TlbEntry>()) as i32);

fn frame(offset: usize) -> Mem {
    Mem::at(RBP, offset as i32 - FRAME_BIAS)
}

pub fn register(reg: Reg) -> Mem {
    frame(offset_of!(CpuState, registers) + usize::from(reg.offset))
}

pub fn log() -> Mem {
    frame(offset_of!(CpuState, log))
}

/// The field at `offset` of the TLB entry for `address`.
pub fn tlb_for(privilege: Privilege, offset: usize, address: VirtAddr) -> Mem {
    let entry = privilege as usize * TLB_BYTES + TlbEntry::index(address) * size_of::<TlbEntry>();
    frame(offset_of!(CpuState, tlb) + entry + offset)
}

/// The same field of the entry whose offset is in `index`, together with [`TLB_INDEX_FILL`].
pub fn tlb_entry(privilege: Privilege, offset: usize, index: HostReg) -> Mem {
    tlb_for(privilege, offset, VirtAddr(0)).plus(-TLB_INDEX_FILL).indexed(index, 0)
}

/// The lengths that the stack's page is checked for. A range is checked as the next that holds it.
pub const STACK_SPANS: [usize; 4] = [8, 32, 128, 320];

/// The uses of the words next to the registers.
///
/// The stack's page is a copy of one TLB entry that allows writes. It spares most lookups, and lets an access start
/// before its check is done. It is invalid once that entry has changed.
#[derive(Clone, Copy)]
pub enum Near {
    StackPage,
    /// That of the latest lookup for the stack, whether or not the page is valid.
    StackAddend,
    /// For each of [`STACK_SPANS`], the first offset in the page at which it does not fit. Zero if that is invalid.
    StackLimits,
    Spills = 6,
}

pub const NEAR_SPILLS: usize = 4;

pub fn near(field: Near, index: usize) -> Mem {
    frame(offset_of!(CpuState, near) + (field as usize + index) * 8)
}

/// The fixed uses of the frame's scratch area. Spilled values follow them.
#[derive(Clone, Copy)]
pub enum Scratch {
    /// The address of the running [`Session`](super::session::Session).
    Session,
    /// The tick at which the counter reaches zero.
    LastTick,
    /// Where the jump table of this stay lies, from the routine that its empty entries lead to.
    JumpTable,
    /// What `rsp` is with no return address on it.
    StackBase,
    /// What `rsp` was before it was aligned for a Rust function.
    StackTop,
    /// See [`Memory::tag_distance`](sysemu_core::Memory::tag_distance).
    TagDistance,
    /// Where the TLB entry of the stack's page lies from `rbp`, and then its `write_page`.
    StackEntry,
    /// Whether the session has an interceptor.
    Intercepts,
    /// Four arguments.
    Arguments,
    Spills = 12,
}

pub fn scratch(field: Scratch, index: usize) -> Mem {
    frame(offset_of!(CpuState, scratch) + (field as usize + index) * 16)
}

/// Which guest registers live in which host registers.
#[derive(Clone)]
pub struct Pinning {
    pub pinned: Vec<(Reg, HostReg)>,
    /// Those for scalars come first.
    pub temporaries: Vec<HostReg>,
    /// Those that are pinned between blocks, but lie in the frame within this one.
    pub unpinned: Vec<(Reg, HostReg)>,
    /// `pinned`, by the register's offset.
    by_offset: Vec<Option<HostReg>>,
}

impl Pinning {
    pub fn new(layout: &Layout, tracked: bool) -> Self {
        let mut pinned: Vec<_> = layout.hot.iter().copied().zip(PINNED).collect();
        if tracked {
            pinned.extend(layout.hot.iter().map(|reg| reg.tags()).zip((8..16).map(HostReg::xmm)));
        }
        Self::of(pinned, Vec::new())
    }

    /// For a block that is short of temporaries. Of the scalars, only `kept` stays pinned.
    pub fn loosened(&self, kept: Option<Reg>) -> Self {
        let (pinned, unpinned) = self.pinned.iter().partition(|&&(reg, _)| reg.vector || Some(reg) == kept);
        Self::of(pinned, unpinned)
    }

    fn of(pinned: Vec<(Reg, HostReg)>, unpinned: Vec<(Reg, HostReg)>) -> Self {
        let free = PINNED.into_iter().chain((2..16).map(HostReg::xmm));
        let free = free.filter(|&host| pinned.iter().all(|&(_, taken)| taken != host));
        let mut by_offset = vec![None; pinned.iter().map(|(reg, _)| usize::from(reg.offset) + 1).max().unwrap_or(0)];
        pinned.iter().for_each(|&(reg, host)| by_offset[usize::from(reg.offset)] = Some(host));
        Self { temporaries: TEMPORARIES.into_iter().chain(free).collect(), pinned, unpinned, by_offset }
    }

    pub fn host(&self, reg: Reg) -> Option<HostReg> {
        *self.by_offset.get(usize::from(reg.offset))?
    }

    pub fn temporaries_for(&self, vector: bool) -> &[HostReg] {
        let (scalars, vectors) = self.temporaries.split_at(self.temporaries.partition_point(|reg| !reg.is_vector()));
        if vector { vectors } else { scalars }
    }
}

/// Packs the counts into one register: ticks left at the top, so that running out makes it negative, and below them
/// 16 bits each of instructions run and branches taken. Instructions are left out when they equal ticks.
#[derive(Clone, Copy)]
pub struct Counter {
    pub tick_shift: u32,
}

impl Counter {
    /// Keeps the lower fields from overflowing, with room for a block that is charged before it runs. It also
    /// bounds the return addresses on the host's stack, to less than a megabyte.
    pub const MAX_TICKS: u64 = 0xf000;

    pub fn new(layout: &Layout) -> Self {
        Self { tick_shift: if layout.one_tick_each { 16 } else { 32 } }
    }

    /// What to subtract for `cost`.
    pub fn charge(self, cost: Cost) -> i64 {
        let instructions = if self.tick_shift == 16 { 0 } else { i64::from(cost.instructions) << 16 };
        (i64::from(cost.ticks) << self.tick_shift) - instructions - i64::from(cost.branches)
    }

    /// What took the counter from `ticks` to `counter`.
    #[inline]
    pub fn spent(self, ticks: u64, counter: u64) -> Counts {
        let ticks = ticks - (counter >> self.tick_shift);
        let instructions = if self.tick_shift == 16 { ticks } else { counter >> 16 & 0xffff };
        Counts { ticks, instructions, branches: counter & 0xffff }
    }
}

/// Why generated code returned. It travels in `edx`, with the program counter in `rax`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Jump,
    Poll,
    Step,
    /// A jump that could be linked, from the site with this index.
    Unlinked(u32),
}

impl Reason {
    pub fn encode(self) -> u64 {
        match self {
            Self::Jump => 0,
            Self::Poll => 1,
            Self::Step => 2,
            Self::Unlinked(site) => u64::from(site) << 2 | 3,
        }
    }

    pub fn decode(bits: u64) -> Self {
        match bits & 3 {
            0 => Self::Jump,
            1 => Self::Poll,
            2 => Self::Step,
            _ => Self::Unlinked((bits >> 2) as u32),
        }
    }
}

/// What an access that missed the TLB asks for, in `edx`: its length, and these bits.
pub const MISS_WRITE: u64 = 1 << 16;
/// The range covers several accesses, of which only the first is sure to happen.
pub const MISS_SHARED: u64 = 1 << 17;
/// The write is not the first of those.
pub const MISS_LATER_WRITE: u64 = 1 << 18;
