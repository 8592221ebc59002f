//! The blocks of one page of code.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;
use sysemu_ir::{Block, Ending, Op};

use super::deferred::Summary;
use crate::address::{PhysAddr, VirtAddr};
use crate::architecture::Mode;
use crate::compiler::{Code, CodePage, Left};
use crate::context::Context;
use crate::engine::translate::{Head, Tagging};
use crate::interpreter::Interpreter;
use crate::mmu::ByteSet;

/// A block that has run this often while it is being compiled waits for that: the compiler is short of a core.
pub(super) const MAX_COUNTED_RUNS: u32 = 256;

/// Which of the blocks at one address is meant.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::engine) enum Variant {
    Long(Tagging),
    /// One instruction, for where a longer block would pass a deadline.
    Short(Tagging),
    /// Where a long block has made a guess that failed. It makes none, and leads back to long ones.
    Fallback(Tagging),
    /// One instruction to run alone. It is tracked if there is a pass, and never compiled.
    Single,
}

impl Variant {
    /// Different for each, and below sixteen.
    #[inline]
    pub(super) fn number(self) -> u8 {
        match self {
            Self::Long(tagging) => tagging as u8,
            Self::Short(tagging) => 4 + tagging as u8,
            Self::Fallback(tagging) => 8 + tagging as u8,
            Self::Single => 12,
        }
    }

    pub(super) fn tagging(self) -> Tagging {
        match self {
            Self::Long(tagging) | Self::Short(tagging) | Self::Fallback(tagging) => tagging,
            Self::Single => Tagging::Tracked,
        }
    }

    /// The variant of the blocks that follow one of this.
    pub(super) fn successor(self) -> Self {
        if let Self::Fallback(tagging) = self { Self::Long(tagging) } else { self }
    }

    pub(in crate::engine) fn fallback(self) -> Option<Self> {
        if let Self::Long(tagging) = self { Some(Self::Fallback(tagging)) } else { None }
    }
}

pub(in crate::engine) enum Body {
    Interpreted {
        block: Arc<Block>,
        end: End,
        runs: u32,
        /// How many of those ended in a branch that was taken.
        taken: u32,
        /// What will replace it, once the compiler is done.
        ordered: Option<Order>,
    },
    Compiled(Code),
    /// The probe wants the first instruction, or the block needs a clock that this thread lacks.
    Probed,
}

pub(in crate::engine) struct Order {
    pub code: Code,
    /// That of a trace which the compiler lifts itself.
    pub summary: Option<Arc<OnceLock<Summary>>>,
}

pub(in crate::engine) struct Entry {
    pub body: Body,
    pub head: Head,
    pub max_ticks: u16,
    pub(super) next_page: Option<CodePage>,
}

impl Entry {
    /// About how many bytes it takes.
    pub(super) fn weight(&self) -> usize {
        let ir = match &self.body {
            Body::Interpreted { block, .. } => size_of::<Block>() + size_of_val(&block.ops[..]) * 2,
            _ => 0,
        };
        2 * size_of::<Self>() + ir
    }
}

/// The blocks of one [`CodePage`].
pub(in crate::engine) struct Page {
    pub(super) address: VirtAddr,
    pub(super) physical: PhysAddr,
    pub(super) entries: FxHashMap<u64, u32>,
    pub(super) weight: usize,
    pub blocks: Vec<Entry>,
    /// The branches that the interpreter has mostly seen taken, by their first bytes.
    pub(super) usually_taken: ByteSet,
    /// Where the last block has led, if a trace that is being lifted is likely to go on there. That needs none of its own.
    pub(super) covered: Option<u64>,
}

impl Page {
    /// Runs a block that is not compiled yet, and notes which way it went.
    pub fn interpret(&mut self, index: usize, interpreter: &mut Interpreter, context: &mut Context<'_>) -> Left {
        let Body::Interpreted { block, end, runs, taken, ordered } = &mut self.blocks[index].body else {
            unreachable!("the caller checked")
        };
        let (start, branches) = (context.registers().get(interpreter.pc), context.state.counts.branches);
        let left = interpreter.run(block, context);
        let (next, is_taken) = (context.registers().get(interpreter.pc), context.state.counts.branches != branches);
        let branch = end.branch.map(usize::from).filter(|_| left == Left::Jump);
        let is_traced = self.covered.take() == Some(start) || ordered.as_ref().is_some_and(|it| it.summary.is_some());
        if is_traced && left == Left::Jump && next > start && end.is_direct {
            let is_usual = branch.is_none_or(|at| self.usually_taken.overlaps(at..at + 1) == is_taken);
            self.covered = is_usual.then_some(next);
        }
        if *runs < MAX_COUNTED_RUNS {
            *runs += 1;
            if let Some(at) = branch.filter(|_| ordered.is_none()) {
                *taken += u32::from(is_taken);
                let note = if 2 * *taken > *runs { ByteSet::insert } else { ByteSet::remove };
                note(&mut self.usually_taken, at..at + 1);
            }
        }
        left
    }
}

/// How a basic block ends.
#[derive(Clone, Copy)]
pub(in crate::engine) struct End {
    /// Where in its page the conditional branch is, if it has one.
    branch: Option<u16>,
    /// Whether a trace can go on past it.
    is_direct: bool,
}

impl End {
    pub(super) fn of(block: &Block) -> Self {
        let is_branch =
            matches!(block.exits[..], [.., taken, not_taken] if taken.cost.branches != not_taken.cost.branches);
        let branch =
            block.instructions.last().filter(|_| is_branch).map(|last| VirtAddr(last.address).page_offset() as u16);
        let is_fixed = matches!(block.ops.last(), Some(&Op::ExitIf { target, .. }) if block.constant(target).is_some());
        Self { branch, is_direct: is_fixed && block.ending == Ending::Jump }
    }
}

/// Tells apart the blocks of one page.
#[inline]
pub(super) fn key(mode: Mode, pc: VirtAddr, variant: Variant) -> u64 {
    u64::from(mode.bits) << 17
        | u64::from(variant.number()) << 13
        | (mode.privilege as u64) << 12
        | pc.page_offset() as u64
}
