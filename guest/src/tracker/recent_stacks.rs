//! Remembers the call stacks that were taken lately, with the words that each follows from.
//!
//! A loop calls the allocator from the same stacks in the same order. Comparing their words is several times quicker than
//! a walk, each step of which waits for the last.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::call_tree::Node;
use super::modules::Code;

const SLOTS: usize = 256;

/// What decides a walk, besides its first instruction and the stack's top.
#[derive(Clone, Default)]
pub(super) struct Grounds {
    /// The frame pointer that it began with, if it has used that.
    pub frame: Option<u64>,
    /// The address and the value of each word that it has used.
    pub words: SmallVec<[(u64, u64); 16]>,
    /// Whether it has needed more than those.
    pub are_partial: bool,
}

#[derive(Clone)]
pub(super) struct KnownStack {
    pub stack: (Code, Node),
    pub top: u64,
    pub grounds: Grounds,
}

/// Those of one process. A copy is empty, to keep a fork cheap.
#[derive(Default)]
pub(super) struct RecentStacks {
    slots: Vec<Option<KnownStack>>,
    pub last: Option<Node>,
}

impl Clone for RecentStacks {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl RecentStacks {
    /// The place for the stack at `pc` and `top` that follows the last one. It may hold any other.
    #[inline]
    pub fn next(&mut self, pc: u64, top: u64) -> &mut Option<KnownStack> {
        self.slots.resize(SLOTS, None);
        &mut self.slots[FxBuildHasher.hash_one((pc, top, self.last)) as usize % SLOTS]
    }
}
