//! Where each undefined value came from. This is followed only in a second replay, once one has been used.

use std::ops::Range;

use rangemap::RangeMap;
use rustc_hash::FxHashMap;
use sysemu_core::{MemoryAccess, split_at_pages};
use sysemu_guest::Cpu;
use sysemu_guest::tracker::{Code, Node, Threads};
use sysemu_ir::Op;

use super::definedness::{Definedness, Input};

/// The bytes past a block's end that a read of a whole vector gets are undefined.
const WIDEST_READ: u64 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    /// A block of this size, and who allocated it.
    Heap(u64, (Code, Node)),
    /// An instruction of the function whose frame it was.
    Stack(Code),
}

/// An entry means something only while its place is undefined. A byte without one is as the allocator left it.
#[derive(Default)]
pub(super) struct Origins {
    /// By physical address.
    memory: RangeMap<u64, Origin>,
    /// By virtual address, for the parts of frames that were not in RAM yet.
    untouched: RangeMap<u64, Origin>,
    /// By thread and offset.
    registers: FxHashMap<(u32, u16), Origin>,
}

impl Origins {
    pub fn of(&self, input: Input, threads: &Threads, cpu: Cpu) -> Option<Origin> {
        match input {
            Input::Register(register) => self.registers.get(&(threads.current.id, register.offset)).copied(),
            Input::Memory(address) => self.memory.get(&cpu.physical(address)?.0).copied().or_else(|| {
                let [before, _] = threads.heap().around(address);
                let block = before.filter(|(start, block)| address - start < block.size + WIDEST_READ);
                block.map(|(_, it)| Origin::Heap(it.size, it.allocated_by)).or(self.untouched.get(&address).copied())
            }),
        }
    }

    pub fn set_physical(&mut self, range: Range<u64>, origin: Option<Origin>) {
        match origin {
            _ if range.is_empty() => {}
            Some(origin) => self.memory.insert(range, origin),
            None => self.memory.remove(range),
        }
    }

    pub fn set(&mut self, cpu: Cpu, range: Range<u64>, origin: Option<Origin>) {
        for part in split_at_pages(range) {
            if let Some(start) = cpu.physical(part.start) {
                self.set_physical(start.0..start.0 + (part.end - part.start), origin);
            } else if let Some(origin) = origin {
                self.untouched.insert(part, origin);
            }
        }
    }

    /// Passes on the origins of an instruction's inputs to its results.
    pub fn follow(&mut self, values: &Definedness, threads: &Threads, cpu: Cpu) {
        let origin = |value| values.inputs(value).into_iter().find_map(|input| self.of(input, threads, cpu));
        let undefined = values.written_registers().filter(|&(_, _, tags)| tags != 0);
        let registers: Vec<_> = undefined.map(|(register, value, _)| (register.offset, origin(value))).collect();
        let mut stores = Vec::new();
        for &op in &values.ir.ops {
            if let Op::Store { width, address, value, .. } = op
                && values.bits(value).undefined & width.wide_mask() != 0
            {
                let start = values.address(address);
                stores.push((start..start.saturating_add(width.bytes() as u64), origin(value)));
            }
        }
        stores.into_iter().for_each(|(range, origin)| self.set(cpu, range, origin));
        for (offset, origin) in registers {
            match origin {
                Some(origin) => self.registers.insert((threads.current.id, offset), origin),
                None => self.registers.remove(&(threads.current.id, offset)),
            };
        }
    }

    /// The same for a string instruction that has copied bytes, within a page on each side.
    pub fn follow_copy(&mut self, accesses: &[MemoryAccess], threads: &Threads, cpu: Cpu) {
        if let [read, write] = accesses
            && (!read.write && write.write && read.tags == write.tags)
        {
            self.copy(read.address.0, write.address.0, &read.tags, threads, cpu);
        }
    }

    /// Bytes with these `tags` have been copied.
    pub fn copy(&mut self, from: u64, to: u64, tags: &[u8], threads: &Threads, cpu: Cpu) {
        let (mut offset, mut copied) = (0, Vec::new());
        // No value is narrower than it is aligned, so each aligned word of a run may have an origin of its own.
        for word in tags.chunk_by(|a, b| (*a == 0) == (*b == 0)).flat_map(|run| run.chunks(8)) {
            let end = offset + word.len() as u64;
            if word[0] != 0 {
                let origin = self.of(Input::Memory(from + offset), threads, cpu);
                match copied.last_mut() {
                    Some((Range { end: last, .. }, same)) if *last == to + offset && *same == origin => {
                        *last = to + end
                    }
                    _ => copied.push((to + offset..to + end, origin)),
                }
            }
            offset = end;
        }
        copied.into_iter().for_each(|(range, origin)| self.set(cpu, range, origin));
    }
}
