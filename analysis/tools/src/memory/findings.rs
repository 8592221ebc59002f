//! Gathers errors as they happen, and names them at the end.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use sysemu_guest::Site;
use sysemu_guest::tracker::{Block, Code, Heap, Node, ProcessId, Threads};
use sysemu_replay::Recording;

use super::error::Error;
use super::origins::Origin;
use super::report::{Cause, HeapBlock, MemoryFinding, MemoryKind, ValueOrigin};
use super::suppressions::Suppressions;

/// Errors whose stacks agree this far are one finding, as in Memcheck.
const TELLING_FRAMES: usize = 4;
/// A block that is further from an address says nothing about it.
const NEAR_BYTES: u64 = 1024;

pub(super) struct Seen {
    pub error: Error,
    pub site: Site,
    process: ProcessId,
    stack: (Code, Node),
    block: Option<(u64, Block)>,
    count: u64,
}

impl Seen {
    pub fn uses_undefined_bits(&self) -> bool {
        matches!(self.error.kind, MemoryKind::UndefinedValue | MemoryKind::UndefinedOutput)
    }
}

#[derive(Default)]
pub(super) struct Findings {
    pub seen: Vec<Seen>,
    indexes: FxHashMap<(MemoryKind, Cause, ProcessId, (Code, Node)), usize>,
}

/// The block that holds `address`, or else the nearest, and how far away that is.
pub(super) fn nearest_block(heap: &Heap, address: u64) -> Option<(u64, Block, u64)> {
    let distance =
        |start: u64, size: u64| start.saturating_sub(address).max((address + 1).saturating_sub(start + size));
    let blocks = heap.around(address.min(u64::MAX - 1)).into_iter().flatten();
    let blocks =
        blocks.filter(|_| address < u64::MAX).map(|(start, block)| (start, *block, distance(start, block.size)));
    blocks.filter(|&(.., distance)| distance <= NEAR_BYTES).min_by_key(|&(.., distance)| distance)
}

impl Findings {
    /// Notes an error of the current process.
    pub fn add(&mut self, threads: &Threads, site: Site, stack: (Code, Node), error: Error) {
        let process = threads.current.process;
        match self.indexes.entry((error.kind, error.cause, process, stack)) {
            Entry::Occupied(index) => {
                let seen = &mut self.seen[*index.get()];
                seen.count += 1;
                if error.kind == MemoryKind::LostBlock {
                    seen.error.bytes = seen.error.bytes.zip(error.bytes).map(|(a, b)| a + b);
                }
            }
            Entry::Vacant(index) => {
                index.insert(self.seen.len());
                let address = error.address.filter(|_| error.kind != MemoryKind::LostBlock);
                let nearest = || nearest_block(threads.heap(), address?).map(|(start, block, _)| (start, block));
                let block = error.block.or_else(nearest);
                self.seen.push(Seen { error, site, process, stack, block, count: 1 });
            }
        }
    }

    /// The origins that a second replay has found, by index.
    pub fn origins_in(&self, traced: &Self, theirs: &Threads) -> FxHashMap<usize, ValueOrigin> {
        let key = |seen: &Seen| (seen.site.counts.instructions, seen.error.kind);
        let origins: FxHashMap<_, _> = traced.seen.iter().filter_map(|it| Some((key(it), it.error.origin?))).collect();
        let describe = |origin: &Origin| match *origin {
            Origin::Heap(size, (code, node)) => {
                Some(ValueOrigin::Heap { size, allocated_by: theirs.describe(code, node) })
            }
            Origin::Stack(code) => theirs.modules.describe(code).pop().map(|frame| ValueOrigin::Stack { frame }),
        };
        self.seen
            .iter()
            .enumerate()
            .filter_map(|(index, it)| Some((index, describe(origins.get(&key(it))?)?)))
            .collect()
    }

    /// Returns how many there were.
    pub fn remove_suppressed(&mut self, threads: &Threads, suppressions: &Suppressions) -> u64 {
        let count = self.seen.len();
        self.seen.retain(|seen| !suppressions.matches(seen.error, threads, seen.stack));
        self.indexes.clear();
        (count - self.seen.len()) as u64
    }

    pub fn describe(
        self,
        threads: &Threads,
        recording: &Recording,
        mut origins: FxHashMap<usize, ValueOrigin>,
    ) -> Vec<MemoryFinding> {
        let (mut findings, mut alike) = (Vec::<MemoryFinding>::new(), FxHashMap::default());
        let describe = |(code, node)| threads.describe(code, node);
        for (index, Seen { error, site, process, stack, block, count }) in self.seen.into_iter().enumerate() {
            let (Error { kind, cause, address, bytes, function, .. }, mut stack) = (error, describe(stack));
            if let Some(name) = function.filter(|_| stack[0].line.is_none() || stack[0].function.starts_with('_')) {
                stack[0].function = name.into();
            }
            // Each process has its files at other addresses.
            let depth = if kind == MemoryKind::LostBlock { usize::MAX } else { TELLING_FRAMES };
            let frames = stack.iter().take(depth).map(|it| (it.function.clone(), it.file.clone(), it.line));
            let known = *alike.entry((kind, cause, frames.collect::<Vec<_>>())).or_insert(findings.len());
            if let Some(finding) = findings.get_mut(known) {
                finding.occurrences += count;
                if kind == MemoryKind::LostBlock {
                    finding.bytes = finding.bytes.zip(bytes).map(|(a, b)| a + b);
                }
                continue;
            }
            let block = block.map(|(address, Block { size, allocated_by, freed_by, .. })| HeapBlock {
                address,
                size,
                allocated_by: describe(allocated_by),
                freed_by: freed_by.map(describe).unwrap_or_default(),
            });
            let (at, context, origin) =
                (site.instant(recording), threads.context(process).clone(), origins.remove(&index));
            findings.push(MemoryFinding {
                kind,
                cause,
                at,
                context,
                stack,
                occurrences: count,
                address,
                bytes,
                block,
                origin,
            });
        }
        findings
    }
}
