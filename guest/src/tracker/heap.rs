//! The heap blocks of one process.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::allocators::{BlockSize, HeapFunction, glibc_block_size};
use super::call_tree::Node;
use super::modules::Code;
use super::subscription::GuestEvent;
use crate::abi::Cpu;

/// A block that an allocator has handed out.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Block {
    /// As it was asked for.
    pub size: u64,
    /// The allocator's function, and the call stack within it if stacks are followed.
    pub allocated_by: (Code, Node),
    /// A freed block is known until its memory is handed out again.
    pub is_freed: bool,
}

/// A call into the allocator that has not returned. The allocator's calls to itself are not followed.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct HeapCall {
    function: HeapFunction,
    arguments: [u64; 4],
    /// The block that it frees or resizes.
    old: Option<Range<u64>>,
    made_by: (Code, Node),
}

/// Blocks by their starts.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Heap(BTreeMap<u64, Block>);

impl Heap {
    /// The block that covers `address`, and its start.
    pub fn block_at(&self, address: u64) -> Option<(u64, &Block)> {
        let (&start, block) = self.0.range(..=address).next_back()?;
        (address - start < block.size).then_some((start, block))
    }

    /// Begins a call at the first instruction of `function`.
    pub(super) fn enter(
        &mut self,
        function: HeapFunction,
        made_by: (Code, Node),
        cpu: Cpu,
        events: &mut Vec<GuestEvent>,
    ) -> HeapCall {
        let convention = cpu.convention();
        let arguments = std::array::from_fn(|index| convention.argument_value(cpu, index));
        let old = match function {
            HeapFunction::Free(size) | HeapFunction::Resize(size, _) => self.block(arguments, size, cpu),
            _ => None,
        };
        match (function, old.clone()) {
            (HeapFunction::Free(_), Some(block)) => {
                self.free(block.start);
                events.push(GuestEvent::Free(block));
            }
            (_, block) => events.extend(block.map(GuestEvent::Resize)),
        }
        HeapCall { function, arguments, old, made_by }
    }

    /// Ends a call that has returned. A new block is kept if its allocator needs that, or if `keeps_all`.
    pub(super) fn leave(&mut self, call: HeapCall, keeps_all: bool, cpu: Cpu, events: &mut Vec<GuestEvent>) {
        let (HeapCall { function, arguments, old, made_by }, convention) = (call, cpu.convention());
        let result = convention.result(cpu);
        let (start, size) = match function {
            HeapFunction::Allocate(size) | HeapFunction::Resize(_, size) => (result, arguments[size]),
            HeapFunction::AllocateArray => (result, arguments[0].saturating_mul(arguments[1])),
            HeapFunction::AllocateInto if result as u32 == 0 => {
                (cpu.read(arguments[0], convention.word_bytes()).unwrap_or(0), arguments[2])
            }
            HeapFunction::AllocateInto | HeapFunction::Free(_) => return,
        };
        let new = start..start.saturating_add(size);
        if let Some(old) = old {
            // One that fails leaves the block as it was.
            let has_failed = start == 0 && size != 0;
            if !has_failed {
                self.free(old.start);
            }
            events.push(GuestEvent::Resized { new: if has_failed { old.clone() } else { new.clone() }, old });
        }
        let knows_sizes = matches!(function, HeapFunction::Resize(BlockSize::Given | BlockSize::GlibcHeader, _));
        if start != 0 && (keeps_all || !knows_sizes) {
            let first = self.block_at(start).map_or(start, |(first, _)| first);
            self.0.extract_if(first..new.end, |_, _| true).for_each(drop);
            self.0.insert(start, Block { size, allocated_by: made_by, is_freed: false });
            events.push(GuestEvent::Allocate(new));
        }
    }

    fn block(&self, [start, given, ..]: [u64; 4], size: BlockSize, cpu: Cpu) -> Option<Range<u64>> {
        let tracked = self.0.get(&start).filter(|block| !block.is_freed).map(|block| block.size);
        let size = match size {
            BlockSize::Tracked => tracked,
            BlockSize::Given => Some(given),
            BlockSize::GlibcHeader => tracked.or_else(|| glibc_block_size(cpu, start)),
        };
        Some(start..start.checked_add(size?)?).filter(|_| start != 0)
    }

    fn free(&mut self, start: u64) {
        if let Some(block) = self.0.get_mut(&start) {
            block.is_freed = true;
        }
    }
}
