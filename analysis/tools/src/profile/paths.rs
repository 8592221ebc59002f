//! The acyclic paths through one function.
//!
//! No control-flow graph is needed. Each activation keeps its way from the entry with the loops cut out, and an edge
//! that leads back onto that way is a back edge.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use sysemu_ir::Kind;

use super::report::Path;
use sysemu_guest::Cpu;
use sysemu_guest::tracker::{Code, ModuleId, Modules, Threads};

/// The address and length of each instruction on a path.
type PathInstructions = Vec<(u64, u8)>;

/// How far one activation has come.
#[derive(Default)]
struct Walk {
    /// The instruction count at which it began.
    born: u64,
    way: PathInstructions,
    /// Where in `way` the current path starts.
    start: usize,
}

pub(super) struct PathCounter {
    function: String,
    /// Where the function's code is in each module that has run.
    ranges: FxHashMap<ModuleId, Vec<Range<u64>>>,
    /// By thread and depth.
    open: FxHashMap<(u32, usize), Walk>,
    /// By whether it loops, too.
    counts: FxHashMap<(ModuleId, PathInstructions, bool), u64>,
}

impl PathCounter {
    pub fn new(function: String) -> Self {
        let (ranges, open, counts) = Default::default();
        Self { function, ranges, open, counts }
    }

    /// Follows one instruction, after which control is at `next`.
    pub fn step(&mut self, threads: &Threads, code: Code, length: u8, kind: Kind, cpu: Cpu) {
        let next = cpu.pc();
        let ranges = self.ranges.entry(code.module).or_insert_with(|| {
            let module = &threads.modules[code.module];
            let symbols = module.symbols().into_iter().flat_map(|symbols| symbols.matching(&self.function));
            symbols
                .map(|it| it.range().start.wrapping_add(module.bias)..it.range().end.wrapping_add(module.bias))
                .collect()
        });
        let is_inside = |address: u64| ranges.iter().any(|range| range.contains(&address));
        if !is_inside(code.address) {
            return;
        }
        let stack = &threads.current.stack;
        let (key, born) = ((threads.current.id, stack.depth()), stack.innermost().map_or(0, |it| it.born));
        // An activation that a `longjmp` ended has left its path behind.
        let Walk { mut way, mut start, .. } =
            self.open.remove(&key).filter(|walk| walk.born == born).unwrap_or_default();
        // A long string instruction runs in several steps.
        if next != code.address || !cpu.isa().repeats_in_place() {
            way.push((code.address, length));
        }
        let stays = matches!(kind, Kind::Call | Kind::SystemCall);
        let leaves = matches!(kind, Kind::Return | Kind::SystemReturn) || !stays && !is_inside(next);
        let next = if stays { code.address.wrapping_add(length.into()) } else { next };
        let head = way.iter().position(|&(address, _)| address == next);
        if leaves || head.is_some() {
            *self.counts.entry((code.module, way[start..].to_vec(), !leaves)).or_default() += 1;
            start = head.unwrap_or(0);
            way.truncate(start);
        }
        if !leaves {
            self.open.insert(key, Walk { born, way, start });
        }
    }
}

/// The paths that all the counters have seen.
pub(super) fn list<'a>(counters: impl Iterator<Item = (&'a PathCounter, &'a Modules)>) -> Vec<Path> {
    let mut merged: BTreeMap<(Vec<u64>, usize), Path> = BTreeMap::new();
    for (counter, modules) in counters {
        for (&(module, ref trail, loops), &count) in &counter.counts {
            let module = &modules[module];
            let follows =
                |index: usize| index > 0 && trail[index - 1].0 + u64::from(trail[index - 1].1) == trail[index].0;
            let starts = (0..trail.len()).filter(|&index| !follows(index));
            let blocks: Vec<u64> = starts.map(|index| trail[index].0.wrapping_sub(module.bias)).collect();
            let path = merged.entry((blocks.clone(), trail.len())).or_insert_with(|| {
                let mut lines: Vec<u32> = trail.iter().filter_map(|&(at, _)| module.describe(at).pop()?.line).collect();
                lines.dedup();
                Path { count: 0, instructions: trail.len(), loops, blocks, lines }
            });
            path.count += count;
        }
    }
    let mut paths: Vec<Path> = merged.into_values().collect();
    paths.sort_by_key(|path| Reverse(path.count));
    paths
}
