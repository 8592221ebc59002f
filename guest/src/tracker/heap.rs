//! The heap blocks of one process.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::allocators::{BlockSize, HeapFunction, glibc_block_size};
use super::call_tree::Node;
use super::modules::Code;
use super::subscription::{Family, GuestEvent, HeapTracking};
use crate::abi::Cpu;

/// More than a guest's RAM and swap together. What claims to return a larger block is no allocator.
const LARGEST_BLOCK: u64 = 260 << 30;

/// A block that an allocator has handed out.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Block {
    /// As it was asked for.
    pub size: u64,
    /// The allocator's function, and the call stack within it if stacks are followed.
    pub allocated_by: (Code, Node),
    /// A freed block is known until its memory is handed out again.
    pub freed_by: Option<(Code, Node)>,
    pub family: Family,
    pub is_zeroed: bool,
}

/// A call into the allocator that has not returned. The allocator's calls to itself are not followed.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct HeapCall {
    function: HeapFunction,
    pub family: Family,
    arguments: [u64; 4],
    /// The block that it frees or resizes.
    old: Option<Range<u64>>,
    made_by: (Code, Node),
}

/// Blocks by their starts. Most are put where one has been, which needs no search.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Heap {
    blocks: FxHashMap<u64, Block>,
    starts: BTreeSet<u64>,
}

impl Heap {
    /// The block that covers `address`, and its start.
    pub fn block_at(&self, address: u64) -> Option<(u64, &Block)> {
        let (start, block) = self.with_block(*self.starts.range(..=address).next_back()?);
        (address - start < block.size).then_some((start, block))
    }

    /// The block that starts at `start`.
    pub fn get(&self, start: u64) -> Option<&Block> {
        self.blocks.get(&start)
    }

    /// The last block that starts at or before `address`, and the first after it.
    pub fn around(&self, address: u64) -> [Option<(u64, &Block)>; 2] {
        let next = self.starts.range(address.saturating_add(1)..).next();
        [self.starts.range(..=address).next_back(), next].map(|found| found.map(|&start| self.with_block(start)))
    }

    /// The blocks that have not been freed, by address.
    pub fn in_use(&self) -> impl Iterator<Item = (u64, &Block)> {
        self.starts.iter().map(|&start| self.with_block(start)).filter(|(_, block)| block.freed_by.is_none())
    }

    /// Begins a call at the first instruction of `function`.
    pub(super) fn enter(
        &mut self,
        (function, family): (HeapFunction, Family),
        tracking: HeapTracking,
        made_by: (Code, Node),
        cpu: Cpu,
        events: &mut Vec<GuestEvent>,
    ) -> HeapCall {
        let arguments = cpu.convention().first_argument_values(cpu);
        let old = match function {
            HeapFunction::Free(size) | HeapFunction::Resize(size, _) => self.block(arguments, size, cpu),
            _ => None,
        };
        if tracking == HeapTracking::Checked && matches!(function, HeapFunction::Free(_) | HeapFunction::Resize(..)) {
            match arguments[0] {
                0 => {}
                start if old.is_none() => events.push(GuestEvent::BadFree(start)),
                start if self.blocks[&start].family != family => events.push(GuestEvent::MismatchedFree(start, family)),
                _ => {}
            }
        }
        match (function, old.clone()) {
            (HeapFunction::Free(_), Some(block)) => {
                self.free(block.start, made_by);
                events.push(GuestEvent::Free(block));
            }
            (_, block) => events.extend(block.map(GuestEvent::Resize)),
        }
        HeapCall { function, family, arguments, old, made_by }
    }

    /// Ends a call that has returned. A new block is kept if its allocator needs that, or if `keeps_all`.
    pub(super) fn leave(&mut self, call: HeapCall, keeps_all: bool, cpu: Cpu, events: &mut Vec<GuestEvent>) {
        let (HeapCall { function, family, arguments, old, made_by }, convention) = (call, cpu.convention());
        let result = convention.result(cpu);
        let (start, size) = match function {
            HeapFunction::Allocate(size) | HeapFunction::Resize(_, size) => (result, arguments[size]),
            HeapFunction::AllocateArray => (result, arguments[0].saturating_mul(arguments[1])),
            HeapFunction::AllocateInto if result as u32 == 0 => {
                (cpu.read(arguments[0], convention.word_bytes()).unwrap_or(0), arguments[2])
            }
            HeapFunction::UsableSize => return events.extend(self.widen(arguments[0], result)),
            HeapFunction::AllocateInto | HeapFunction::Free(_) | HeapFunction::Inspect => return,
        };
        if start != 0 && (size > LARGEST_BLOCK || start.checked_add(size).is_none()) {
            return;
        }
        let new = start..start.saturating_add(size);
        if let Some(old) = old {
            // One that fails leaves the block as it was.
            let has_failed = start == 0 && size != 0;
            if !has_failed {
                self.free(old.start, made_by);
            }
            events.push(GuestEvent::Resized { new: if has_failed { old.clone() } else { new.clone() }, old });
        }
        let knows_sizes = matches!(function, HeapFunction::Resize(BlockSize::Given | BlockSize::GlibcHeader, _));
        if start != 0 && (keeps_all || !knows_sizes) {
            let is_zeroed = function == HeapFunction::AllocateArray;
            self.insert(start, Block { size, allocated_by: made_by, freed_by: None, family, is_zeroed });
            events.push(GuestEvent::Allocate(new));
        }
    }

    fn with_block(&self, start: u64) -> (u64, &Block) {
        (start, &self.blocks[&start])
    }

    /// Forgets the blocks that it overlaps.
    fn insert(&mut self, start: u64, block: Block) {
        if let Some(old) = self.blocks.get_mut(&start).filter(|old| old.size >= block.size) {
            *old = block;
            return;
        }
        let last = start + block.size.saturating_sub(1);
        while let Some((other, _)) = self
            .starts
            .range(..=last)
            .next_back()
            .map(|&it| self.with_block(it))
            .filter(|&(other, old)| other >= start || other + old.size > start)
        {
            self.starts.remove(&other);
            self.blocks.remove(&other);
        }
        self.starts.insert(start);
        self.blocks.insert(start, block);
    }

    fn block(&self, [start, given, ..]: [u64; 4], size: BlockSize, cpu: Cpu) -> Option<Range<u64>> {
        let tracked = self.blocks.get(&start).filter(|block| block.freed_by.is_none()).map(|block| block.size);
        let size = match size {
            BlockSize::Tracked => tracked,
            BlockSize::Given => Some(given),
            BlockSize::GlibcHeader => tracked.or_else(|| glibc_block_size(cpu, start)),
        };
        Some(start..start.checked_add(size?)?).filter(|_| start != 0)
    }

    fn widen(&mut self, start: u64, size: u64) -> Option<GuestEvent> {
        let block = self
            .blocks
            .get_mut(&start)
            .filter(|block| block.freed_by.is_none() && (block.size + 1..=LARGEST_BLOCK).contains(&size))?;
        let new = start..start.checked_add(size)?;
        Some(GuestEvent::Resized { old: start..start + std::mem::replace(&mut block.size, size), new })
    }

    fn free(&mut self, start: u64, by: (Code, Node)) {
        if let Some(block) = self.blocks.get_mut(&start) {
            block.freed_by = Some(by);
        }
    }
}
