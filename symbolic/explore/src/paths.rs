//! Marker-to-marker paths: where the markers are, and which paths a run takes.
//!
//! A marker is at a function's entry, at a loop's head, after a call, and where too many paths join. A path leads from
//! one marker to the next, or to a call, a return or a computed jump. It thus has no cycle, and lies in one function.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::FxHashMap;
use sysemu_symbolic::{Flow, Function};

/// A block that more paths would lead to gets a marker.
const MAX_JOINING: usize = 8;

pub struct Block {
    pub addresses: Range<u64>,
    pub function: usize,
    /// The prefix that is only this block, if it has a marker.
    start: Option<usize>,
}

/// The beginning of some paths, or a whole one.
struct Prefix {
    /// The block of its marker.
    first: usize,
    is_path: bool,
}

#[derive(Default)]
pub struct PathMap {
    pub functions: Vec<Function>,
    pub blocks: Vec<Block>,
    prefixes: Vec<Prefix>,
    /// From a prefix and the next block to the longer prefix.
    longer: FxHashMap<(usize, usize), usize>,
    /// The blocks, by the addresses of their last instructions.
    by_last: FxHashMap<u64, usize>,
}

impl PathMap {
    pub fn new(functions: Vec<Function>) -> Self {
        let mut map = Self::default();
        functions.iter().enumerate().for_each(|(index, function)| map.add(index, function));
        Self { functions, ..map }
    }

    fn add(&mut self, index: usize, function: &Function) {
        let (base, successors) = (self.blocks.len(), successors(function));
        let markers = markers(function, &successors);
        for (number, block) in function.blocks.iter().enumerate() {
            self.blocks.push(Block { addresses: block.addresses.clone(), function: index, start: None });
            self.by_last.extend((!block.is_padding).then_some((block.last, base + number)));
        }
        for &marker in &markers {
            let mut waiting = vec![(None, marker)];
            while let Some((before, block)) = waiting.pop() {
                let is_path = before.is_some() && markers.contains(&block) || successors[block].is_empty();
                let prefix = self.prefixes.len();
                self.prefixes.push(Prefix { first: base + marker, is_path });
                match before {
                    Some(before) => drop(self.longer.insert((before, base + block), prefix)),
                    None => self.blocks[base + block].start = Some(prefix),
                }
                waiting.extend(successors[block].iter().filter(|_| !is_path).map(|&next| (Some(prefix), next)));
            }
        }
    }

    /// Each path's ID, with the block of its marker.
    pub fn paths(&self) -> impl Iterator<Item = (usize, usize)> {
        self.prefixes.iter().enumerate().filter(|(_, it)| it.is_path).map(|(id, it)| (id, it.first))
    }

    /// The instructions that a [`Trace`] must be shown.
    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        self.by_last.keys().copied()
    }

    pub fn function_at(&self, address: u64) -> Option<usize> {
        let index = self.functions.partition_point(|it| it.addresses.end <= address);
        self.functions.get(index).filter(|it| it.addresses.contains(&address)).map(|_| index)
    }
}

/// The first block from `address` on that is not padding.
fn past_padding(function: &Function, address: u64) -> Option<usize> {
    (function.block_at(address)?..function.blocks.len()).find(|&index| !function.blocks[index].is_padding)
}

fn successors(function: &Function) -> Vec<BTreeSet<usize>> {
    let of = |block: &sysemu_symbolic::BasicBlock| match &block.flow {
        Flow::Jump(targets) if !block.is_padding => {
            targets.iter().filter_map(|&it| past_padding(function, it)).collect()
        }
        _ => BTreeSet::new(),
    };
    function.blocks.iter().map(of).collect()
}

fn markers(function: &Function, successors: &[BTreeSet<usize>]) -> BTreeSet<usize> {
    let is_call = |block: &&sysemu_symbolic::BasicBlock| matches!(block.flow, Flow::Call(_));
    let starts = function.blocks.iter().filter(is_call).map(|it| it.addresses.end).chain([function.addresses.start]);
    let mut markers: BTreeSet<_> = starts.filter_map(|address| past_padding(function, address)).collect();
    // Only a computed jump leads to these.
    let reached: BTreeSet<_> = successors.iter().flatten().collect();
    let real = || (0..successors.len()).filter(|&index| !function.blocks[index].is_padding);
    markers.extend(real().filter(|index| !reached.contains(index)));

    let (mut finished, mut is_seen, mut is_open) =
        (Vec::new(), vec![false; successors.len()], vec![false; successors.len()]);
    for root in real() {
        let mut stack = Vec::from_iter((!is_seen[root]).then(|| (root, successors[root].iter())));
        while let Some((block, rest)) = stack.last_mut() {
            (is_seen[*block], is_open[*block]) = (true, true);
            match rest.next() {
                Some(&head) if is_open[head] => drop(markers.insert(head)),
                Some(&next) if !is_seen[next] => stack.push((next, successors[next].iter())),
                Some(_) => {}
                None => {
                    is_open[*block] = false;
                    finished.extend(stack.pop().map(|(block, _)| block));
                }
            }
        }
    }
    let mut arriving = vec![0; successors.len()];
    for &block in finished.iter().rev() {
        markers.extend((arriving[block] > MAX_JOINING).then_some(block));
        let leaving = if markers.contains(&block) { 1 } else { arriving[block] };
        successors[block].iter().for_each(|&next| arriving[next] += leaving);
    }
    markers
}

/// What one run, or many, have covered.
#[derive(Clone)]
pub struct Trace {
    /// The path under way, unless its beginning was missed.
    pub prefix: Option<usize>,
    pub paths: Vec<bool>,
    pub blocks: Vec<bool>,
    /// How many paths have been completed, with repetitions.
    pub length: u64,
}

impl Trace {
    pub fn new(map: &PathMap) -> Self {
        Self { prefix: None, paths: vec![false; map.prefixes.len()], blocks: vec![false; map.blocks.len()], length: 0 }
    }

    /// Follows the instruction at `pc`.
    pub fn step(&mut self, map: &PathMap, pc: u64) {
        let Some(&block) = map.by_last.get(&pc) else { return };
        self.blocks[block] = true;
        let longer = self.prefix.take().and_then(|prefix| map.longer.get(&(prefix, block)).copied());
        for prefix in longer.into_iter().chain(map.blocks[block].start) {
            if map.prefixes[prefix].is_path {
                (self.paths[prefix], self.length) = (true, self.length + 1);
            } else {
                self.prefix = Some(prefix);
            }
        }
    }

    /// Adds what `other` has covered, and returns how many of its paths are new.
    pub fn add(&mut self, other: &Self) -> usize {
        self.blocks.iter_mut().zip(&other.blocks).for_each(|(own, &other)| *own |= other);
        let pairs = self.paths.iter_mut().zip(&other.paths);
        pairs.filter(|(own, other)| **other && !**own).map(|(own, _)| *own = true).count()
    }

    pub fn path_count(&self) -> usize {
        self.paths.iter().filter(|&&is_covered| is_covered).count()
    }
}
