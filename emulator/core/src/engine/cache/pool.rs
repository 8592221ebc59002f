//! Holds the latest basic blocks that are interpreted, one after another.
//!
//! Most run too seldom to stay in the host's caches. From here, all parts of one are fetched at once, and its successor
//! is often next to it. Few run again after long, and those are lifted anew.

use std::collections::VecDeque;

use sysemu_ir::Block;

use crate::interpreter::Tables;

/// Blocks make way for new ones in chunks, of which there are so many.
const CHUNKS: usize = 64;
/// A chunk is full once it has so many blocks, or so many entries in all its tables.
const CHUNK_BLOCKS: usize = 512;
const CHUNK_ENTRIES: usize = u16::MAX as usize;

#[derive(Default)]
pub(in crate::engine) struct Pool {
    /// Each has the tables of its blocks, each joined to the last. The oldest comes first.
    chunks: VecDeque<Block>,
    /// The number of that one.
    oldest: u32,
    /// How many blocks the newest has room for.
    room: usize,
}

/// Where the tables of one block are, or were.
#[derive(Clone)]
pub(in crate::engine) struct Pooled {
    chunk: u32,
    ops: u16,
    constants: u16,
    instructions: u16,
    literals: u16,
    functions: u16,
    routines: u16,
    exits: u16,
    /// Those of the first three.
    lengths: [u16; 3],
}

impl Pool {
    pub fn add(&mut self, block: &Block) -> Pooled {
        if self.room == 0 {
            self.start_chunk();
        }
        let chunk = self.oldest.wrapping_add(self.chunks.len() as u32 - 1);
        let all = self.chunks.back_mut().expect("one has room");
        let pooled = Pooled {
            chunk,
            ops: append(&mut all.ops, &block.ops),
            constants: append(&mut all.constants, &block.constants),
            instructions: append(&mut all.instructions, &block.instructions),
            literals: append(&mut all.literals, &block.literals),
            functions: append(&mut all.functions, &block.functions),
            routines: append(&mut all.routines, &block.routines),
            exits: append(&mut all.exits, &block.exits),
            lengths: [block.ops.len(), block.constants.len(), block.instructions.len()].map(|it| it as u16),
        };
        self.room = if entries(all) < CHUNK_ENTRIES { self.room - 1 } else { 0 };
        pooled
    }

    fn start_chunk(&mut self) {
        let is_full = self.chunks.len() == CHUNKS;
        let mut chunk = self.chunks.pop_front_if(|_| is_full).unwrap_or_default();
        self.oldest = self.oldest.wrapping_add(is_full.into());
        chunk.clear();
        // A table that grew would leave its old memory behind.
        if let Some(last) = self.chunks.back().filter(|_| !is_full) {
            chunk.ops.reserve(2 * last.ops.len());
            chunk.constants.reserve(2 * last.constants.len());
            chunk.instructions.reserve(2 * last.instructions.len());
        }
        self.chunks.push_back(chunk);
        self.room = CHUNK_BLOCKS;
    }

    /// Whether `block` has yet to make way.
    #[inline]
    pub fn has(&self, block: &Pooled) -> bool {
        self.place(block) < self.chunks.len()
    }

    #[inline]
    fn place(&self, block: &Pooled) -> usize {
        block.chunk.wrapping_sub(self.oldest) as usize
    }

    /// Those of a block that it [has](Self::has).
    #[inline]
    pub fn tables(&self, block: &Pooled) -> Tables<'_> {
        let (all, [ops, constants, instructions]) = (&self.chunks[self.place(block)], block.lengths.map(usize::from));
        Tables {
            ops: &all.ops[block.ops.into()..][..ops],
            constants: &all.constants[block.constants.into()..][..constants],
            instructions: &all.instructions[block.instructions.into()..][..instructions],
            literals: &all.literals[block.literals.into()..],
            functions: &all.functions[block.functions.into()..],
            routines: &all.routines[block.routines.into()..],
            exits: &all.exits[block.exits.into()..],
        }
    }
}

fn entries(Block { ops, constants, literals, functions, routines, instructions, exits, .. }: &Block) -> usize {
    ops.len() + constants.len() + literals.len() + functions.len() + routines.len() + instructions.len() + exits.len()
}

/// Returns where they start.
fn append<T: Copy>(all: &mut Vec<T>, new: &[T]) -> u16 {
    let start = all.len() as u16;
    all.extend_from_slice(new);
    start
}
