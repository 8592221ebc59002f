//! Every call stack that has occurred, as a tree, so that one number stands for a whole stack.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use super::modules::Code;

/// A call stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Node(u32);

impl Node {
    /// The empty stack.
    pub const ROOT: Self = Self(0);

    /// Stacks are numbered as they first occur.
    #[inline]
    pub fn number(self) -> u64 {
        self.0.into()
    }
}

/// Beyond so many stacks, new ones are cut short.
const MAX_NODES: usize = 1 << 24;

/// The innermost call of a stack.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallEdge {
    pub outer: Node,
    pub site: Code,
    /// Where it went.
    pub entry: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct CallTree {
    calls: Vec<CallEdge>,
    nodes: FxHashMap<CallEdge, Node>,
    /// The stacks that were added whole, by their hashes. One whose hash is taken has the next that is free.
    whole: FxHashMap<u64, Node>,
}

impl CallTree {
    pub(super) fn push(&mut self, outer: Node, site: Code, entry: u64) -> Node {
        let call = CallEdge { outer, site, entry };
        if self.calls.len() == MAX_NODES {
            return self.nodes.get(&call).copied().unwrap_or(outer);
        }
        *self.nodes.entry(call).or_insert_with(|| {
            self.calls.push(call);
            Node(self.calls.len() as u32)
        })
    }

    /// The stack with these call `sites`, innermost first. It takes one look-up, and shares no calls with others.
    pub(super) fn intern(&mut self, sites: &[Code]) -> Node {
        let mut hash = FxBuildHasher.hash_one(sites.iter().fold(0u64, |all, site| all.rotate_left(11) ^ site.address));
        while let Some(&node) = self.whole.get(&hash) {
            if self.is_whole(node, sites) {
                return node;
            }
            hash = hash.wrapping_add(1);
        }
        if self.calls.len() + sites.len() > MAX_NODES {
            return sites.split_last().map_or(Node::ROOT, |(_, inner)| self.intern(inner));
        }
        let node = sites.iter().rev().fold(Node::ROOT, |outer, &site| {
            self.calls.push(CallEdge { outer, site, entry: 0 });
            Node(self.calls.len() as u32)
        });
        self.whole.insert(hash, node);
        node
    }

    /// Whether a stack that was added whole has these `sites`. Its calls lie in a row, outermost first.
    fn is_whole(&self, Node(end): Node, sites: &[Code]) -> bool {
        let Some(start) = (end as usize).checked_sub(sites.len()) else { return false };
        let calls = &self.calls[start..end as usize];
        calls.first().map_or(end == 0, |outermost| outermost.outer == Node::ROOT)
            && calls.iter().skip(1).all(|call| call.outer != Node::ROOT)
            && calls.iter().rev().map(|call| &call.site).eq(sites)
    }

    /// The calls of a stack, innermost first.
    pub fn calls(&self, node: Node) -> impl Iterator<Item = CallEdge> {
        let innermost = |node: Node| node.0.checked_sub(1).map(|index| self.calls[index as usize]);
        std::iter::successors(innermost(node), move |call| innermost(call.outer))
    }
}
