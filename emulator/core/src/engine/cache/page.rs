//! The blocks of one page of code.

use std::num::NonZeroU32;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;
use sysemu_ir::{Block, Ending, Op};

use super::deferred::Summary;
use super::pool::{Pool, Pooled};
use crate::address::{PAGE_BYTES, PhysAddr, VirtAddr};
use crate::architecture::Mode;
use crate::compiler::{Code, CodePage, Home, Left};
use crate::context::Context;
use crate::engine::history::BranchHistory;
use crate::engine::translate::{Head, Tagging};
use crate::interpreter::{Interpreter, Tables};
use crate::profile::ValueProfile;
use crate::state::State;
use crate::walk::Privilege;

/// A block that has run this often while it is being compiled waits for that: the compiler is short of a core.
pub(super) const MAX_COUNTED_RUNS: u16 = 256;
/// So many bytes of code share a hint.
const HINT_BYTES: usize = 4;

/// Which of the blocks at one address is meant.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::engine) enum Variant {
    Long(Tagging),
    /// One instruction, for where a longer block would pass a deadline.
    Short(Tagging),
    /// Where a long block has made a guess that failed, or the probe has intercepted an instruction. It makes no guess
    /// about its first instruction, hides that from the probe, and leads back to long ones.
    Fallback(Tagging),
    /// One instruction with an ordinary access that compiled code has given up on, such as one across two pages.
    Interpreted(Tagging),
    /// One instruction to run alone. It is tracked if there is a pass, and never compiled.
    Single,
}

impl Variant {
    /// Those that can be lifted without the pass, from a copy of their page.
    pub(super) const PLAIN_TRACES: [Self; 2] = [Self::Long(Tagging::Plain), Self::Fallback(Tagging::Plain)];

    /// Different for each, and below 32.
    #[inline]
    pub(super) fn number(self) -> u8 {
        match self {
            Self::Long(tagging) => tagging as u8,
            Self::Short(tagging) => 5 + tagging as u8,
            Self::Fallback(tagging) => 10 + tagging as u8,
            Self::Interpreted(tagging) => 15 + tagging as u8,
            Self::Single => 20,
        }
    }

    pub(in crate::engine) fn tagging(self) -> Tagging {
        match self {
            Self::Long(tagging) | Self::Short(tagging) | Self::Fallback(tagging) | Self::Interpreted(tagging) => {
                tagging
            }
            Self::Single => Tagging::Tracked,
        }
    }

    pub(super) fn is_ever_compiled(self) -> bool {
        !matches!(self, Self::Interpreted(_) | Self::Single)
    }

    /// Where a block of this variant belongs.
    pub(super) fn home(self, state: &State, mode: Mode, page: CodePage, next_page: Option<CodePage>) -> Home {
        let (tracked, tag_distance) = (self.tagging() != Tagging::Plain, state.memory.tag_distance());
        let (successors, fallback) = match self {
            Self::Long(it) | Self::Fallback(it) => (Self::Long(it).number(), Some(Self::Fallback(it).number())),
            _ => (self.number(), None),
        };
        Home { mode, tracked, variant: self.number(), successors, fallback, page, next_page, tag_distance }
    }
}

pub(in crate::engine) enum Body {
    Interpreted {
        block: Ir,
        end: End,
        runs: u16,
        /// How many of those ended in a branch that was taken, or in a computed jump that went where it had gone before.
        taken: u16,
        /// What will replace it, once the compiler is done.
        ordered: Option<Box<Order>>,
    },
    Compiled(Code),
    /// The probe wants the first instruction, or the block needs a clock that this thread lacks.
    Probed,
}

pub(in crate::engine) enum Ir {
    Pooled(Pooled),
    /// With the compiler, or with a probe.
    Shared(Arc<Block>),
}

pub(in crate::engine) struct Order {
    pub code: Code,
    /// That of a trace which the compiler lifts itself.
    pub summary: Option<Arc<OnceLock<Summary>>>,
}

pub(in crate::engine) struct Entry {
    pub(super) key: u64,
    pub body: Body,
    pub head: Head,
    pub max_ticks: u16,
    /// The id of the next page, if the first instruction reaches into that.
    pub(super) next_page: Option<NonZeroU32>,
}

impl Entry {
    /// What its [`key`] was made from, if it is one of [`Variant::PLAIN_TRACES`].
    pub(super) fn as_plain_trace(&self) -> Option<(Mode, usize, Variant)> {
        let (offset, bits) = (self.key as usize % PAGE_BYTES, (self.key >> 18) as u32);
        let modes = [Privilege::Supervisor, Privilege::User].map(|privilege| Mode { privilege, bits });
        let mut all = modes.into_iter().flat_map(|mode| Variant::PLAIN_TRACES.map(|variant| (mode, offset, variant)));
        all.find(|&(mode, _, variant)| key(mode, VirtAddr(offset as u64), variant) == self.key)
    }

    /// About how many bytes it takes outside the pool.
    pub(super) fn weight(&self) -> usize {
        let ir = match &self.body {
            Body::Interpreted { block: Ir::Shared(block), .. } => size_of::<Block>() + size_of_val(&block.ops[..]) * 2,
            _ => 0,
        };
        2 * size_of::<Self>() + ir
    }
}

/// The blocks of one [`CodePage`](crate::CodePage).
pub(in crate::engine) struct Page {
    pub(super) address: VirtAddr,
    pub(super) physical: PhysAddr,
    /// Each block's index, by its key.
    indexes: FxHashMap<u64, u32>,
    /// By place in the page, the index that was last found there. Reading one costs a cache miss less than the map.
    hints: [u16; PAGE_BYTES / HINT_BYTES],
    pub(super) weight: usize,
    pub blocks: Vec<Entry>,
    pub(super) history: BranchHistory,
    pub(super) profile: ValueProfile,
    /// Where the last block has led, if a trace that is being lifted is likely to go on there. That needs none of its own.
    pub(super) covered: Option<u64>,
}

impl Page {
    pub(super) fn new(address: VirtAddr, physical: PhysAddr) -> Self {
        let (indexes, weight, blocks, history, profile, covered) = Default::default();
        Self { address, physical, indexes, hints: [0; _], weight, blocks, history, profile, covered }
    }

    #[inline]
    pub(super) fn index_of(&mut self, key: u64) -> Option<usize> {
        // An intercepted instruction is looked up in three variants in a row, which must not share a hint.
        let hint = &mut self.hints[(key + kind_of(key) * 212) as usize % PAGE_BYTES / HINT_BYTES];
        if self.blocks.get(usize::from(*hint)).is_some_and(|entry| entry.key == key) {
            return Some(usize::from(*hint));
        }
        let index = *self.indexes.get(&key)?;
        *hint = index as u16;
        Some(index as usize)
    }

    pub(super) fn reserve(&mut self, blocks: usize) {
        self.blocks.reserve_exact(blocks);
        self.indexes.reserve(blocks);
    }

    /// Replaces any block with the same key. One that only comes back to the pool keeps its counts and its order.
    pub(super) fn insert(&mut self, entry: Entry) {
        self.weight += entry.weight();
        let index = *self.indexes.entry(entry.key).or_insert(self.blocks.len() as u32) as usize;
        let Some(old) = self.blocks.get_mut(index) else { return self.blocks.push(entry) };
        self.weight -= old.weight();
        match (&mut old.body, &entry.body) {
            (Body::Interpreted { block: Ir::Pooled(lost), .. }, Body::Interpreted { block: Ir::Pooled(new), .. })
                if old.next_page == entry.next_page =>
            {
                lost.clone_from(new)
            }
            _ => *old = entry,
        }
    }

    pub(super) fn drop_interpreted(&mut self) {
        (self.indexes, self.weight, self.profile) = Default::default();
        let kept =
            std::mem::take(&mut self.blocks).into_iter().filter(|it| !matches!(it.body, Body::Interpreted { .. }));
        kept.for_each(|entry| self.insert(entry));
    }

    /// Runs a block that is not compiled yet, and notes which way it went.
    pub fn interpret(
        &mut self,
        index: usize,
        pool: &Pool,
        interpreter: &mut Interpreter,
        context: &mut Context<'_>,
    ) -> Left {
        // The block that was lifted next is the likeliest to follow, and the host can fetch it meanwhile.
        std::hint::black_box(self.blocks.get(index + 1).map(|next| next.key));
        let Body::Interpreted { block, end, runs, taken, ordered } = &mut self.blocks[index].body else {
            unreachable!("the caller checked")
        };
        let (start, branches) = (context.state.pc(), context.state.counts.branches);
        let tables = match block {
            Ir::Pooled(block) => pool.tables(block),
            Ir::Shared(block) => Tables::of(block),
        };
        let left = interpreter.run(&tables, context);
        interpreter.observed.drain(..).for_each(|(site, value)| self.profile.note(site, value));
        let (next, is_taken) = (context.state.pc(), context.state.counts.branches != branches);
        let is_traced = self.covered.take() == Some(start) || ordered.as_ref().is_some_and(|it| it.summary.is_some());
        // The trace takes these runs over. Only those that come from elsewhere call for another.
        if is_traced && ordered.is_none() {
            (*runs, *taken) = (0, 0);
        }
        if is_traced && left == Left::Jump && next > start {
            let is_usual = match *end {
                End::Direct => true,
                End::Branch(at) => self.history.usually_takes(at.into()) == is_taken,
                End::Predictable(_) | End::Other => false,
            };
            self.covered = is_usual.then_some(next);
        }
        if *runs < MAX_COUNTED_RUNS {
            *runs += 1;
            let mut count = |is_hit: bool| {
                *taken += u16::from(is_hit);
                2 * *taken > *runs
            };
            match *end {
                _ if left != Left::Jump || ordered.is_some() => {}
                End::Branch(at) => self.history.set_usually_taken(at.into(), count(is_taken)),
                End::Predictable(at) => self.history.note_target(at.into(), next, |is_same| count(is_same) && is_same),
                End::Direct | End::Other => {}
            }
        }
        left
    }
}

/// How a basic block ends. A number is the offset of its last instruction in the page.
#[derive(Clone, Copy)]
pub(in crate::engine) enum End {
    /// In a fixed place, where a trace can go on.
    Direct,
    Branch(u16),
    /// In a computed call, or a jump through a variable as in a linkage table. Most of those have one target.
    Predictable(u16),
    Other,
}

impl End {
    pub(super) fn of(block: &Block) -> Self {
        let (Some(last), Some(&Op::ExitIf { target, .. })) = (block.instructions.last(), block.ops.last()) else {
            return Self::Other;
        };
        let at = VirtAddr(last.address).page_offset() as u16;
        let is_branch =
            matches!(block.exits[..], [.., taken, not_taken] if taken.cost.branches != not_taken.cost.branches);
        match (block.definition(target), block.ending) {
            (None, Ending::Jump) if is_branch => Self::Branch(at),
            (None, Ending::Jump) => Self::Direct,
            (Some(_), Ending::Call(_)) => Self::Predictable(at),
            (Some(Op::Load { address, .. }), Ending::Jump) if block.constant(address.base).is_some() => {
                Self::Predictable(at)
            }
            _ => Self::Other,
        }
    }
}

/// The part of a [`key`] that tells apart the blocks at one address, save for their privilege.
#[inline]
pub(super) fn kind_of(key: u64) -> u64 {
    key >> 13
}

/// Tells apart the blocks of one page.
#[inline]
pub(super) fn key(mode: Mode, pc: VirtAddr, variant: Variant) -> u64 {
    u64::from(mode.bits) << 18
        | u64::from(variant.number()) << 13
        | (mode.privilege as u64) << 12
        | pc.page_offset() as u64
}
