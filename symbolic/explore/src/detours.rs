//! Tells which alternatives of a run lead away from the goal, so that a search can leave them for later.
//!
//! It reads only the program's own jumps and calls. Where a library or an interrupt takes over, it is wrong, and that
//! costs only time.

use std::collections::{BTreeMap, BTreeSet};

use sysemu_symbolic::{BasicBlock, Decision, Flow, Function};

pub struct Detours {
    /// By their first addresses.
    blocks: BTreeMap<u64, Block>,
}

struct Block {
    end: u64,
    last: u64,
    /// Where a branch at its end jumps to, and where it goes on.
    ways: Option<[u64; 2]>,
    leads_to_goal: bool,
    /// An interrupt's handler returns to anywhere.
    is_in_handler: bool,
}

impl Detours {
    pub fn new(functions: &[Function], goal: &BTreeSet<u64>) -> Self {
        let all = || functions.iter().flat_map(|function| function.blocks.iter().map(move |block| (function, block)));
        let (mut before, mut returns) = (BTreeMap::<u64, Vec<u64>>::new(), BTreeMap::<u64, Vec<u64>>::new());
        let mut called = BTreeSet::new();
        for (function, block) in all() {
            let mut link = |to| before.entry(to).or_default().push(block.addresses.start);
            match &block.flow {
                Flow::Jump(targets) => targets.iter().copied().for_each(link),
                Flow::Call(target) => target.iter().copied().chain([block.addresses.end]).for_each(link),
                Flow::ComputedJump => function.blocks[1..].iter().for_each(|it| link(it.addresses.start)),
                Flow::Return => {}
            }
            // A function may also end by a jump to another.
            let leaves = |targets: &[u64]| targets.iter().any(|it| !function.addresses.contains(it));
            if matches!(&block.flow, Flow::Return | Flow::ComputedJump)
                || matches!(&block.flow, Flow::Jump(to) if leaves(to))
            {
                returns.entry(function.addresses.start).or_default().push(block.addresses.start);
            }
            if let Flow::Call(Some(target)) = block.flow {
                called.insert((target, block.addresses.end));
            }
        }
        for (function, back) in called {
            before.entry(back).or_default().extend(returns.get(&function).into_iter().flatten());
        }

        let holds_goal = |block: &&BasicBlock| goal.range(block.addresses.clone()).next().is_some();
        let mut waiting: Vec<_> = all().map(|it| it.1).filter(holds_goal).map(|it| it.addresses.start).collect();
        let mut leading = BTreeSet::new();
        while let Some(start) = waiting.pop() {
            waiting.extend(before.get(&start).filter(|_| !leading.contains(&start)).into_iter().flatten());
            leading.insert(start);
        }
        let block = |(function, block): (&Function, &BasicBlock)| {
            let ways = if let Flow::Jump(targets) = &block.flow { targets[..].try_into().ok() } else { None };
            let leads_to_goal = leading.contains(&block.addresses.start);
            let (end, is_in_handler) = (block.addresses.end, function.name.starts_with("__vector_"));
            (block.addresses.start, Block { end, last: block.last, ways, leads_to_goal, is_in_handler })
        };
        let blocks: BTreeMap<_, _> = all().map(block).collect();
        // If only a pointer or a library leads to the goal, no way is better than another.
        let is_known = functions.iter().any(|it| it.name == "main" && leading.contains(&it.addresses.start));
        Self { blocks: if is_known { blocks } else { BTreeMap::new() } }
    }

    /// Whether no jump or call leads to the goal once `decision` has gone the other way.
    pub fn contains(&self, decision: &Decision) -> bool {
        let holding =
            |address: u64| self.blocks.range(..=address).next_back().map(|it| it.1).filter(|it| address < it.end);
        let Some(block) = holding(decision.origin).filter(|it| !it.is_in_handler) else { return false };
        let other = block.ways.filter(|_| decision.pc == block.last).map(|ways| ways[usize::from(decision.holds)]);
        !other.and_then(holding).unwrap_or(block).leads_to_goal
    }
}
