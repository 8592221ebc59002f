//! Holds the basic blocks that are interpreted, one after another.
//!
//! Most run too seldom to stay in the host's caches. From here, all parts of one are fetched at once, and its successor
//! is often next to it.

use std::ops::Range;

use sysemu_ir::Block;

use crate::interpreter::Tables;

/// The tables of all its blocks, each joined to the last.
#[derive(Default)]
pub(in crate::engine) struct Pool(Block);

/// Where the tables of one block are.
#[derive(Clone)]
pub(in crate::engine) struct Pooled {
    ops: Span,
    constants: Span,
    instructions: Span,
    literals: u32,
    functions: u32,
    routines: u32,
    exits: u32,
}

type Span = Range<u32>;

impl Pool {
    pub fn add(&mut self, block: &Block) -> Pooled {
        let all = &mut self.0;
        Pooled {
            ops: append(&mut all.ops, &block.ops),
            constants: append(&mut all.constants, &block.constants),
            instructions: append(&mut all.instructions, &block.instructions),
            literals: append(&mut all.literals, &block.literals).start,
            functions: append(&mut all.functions, &block.functions).start,
            routines: append(&mut all.routines, &block.routines).start,
            exits: append(&mut all.exits, &block.exits).start,
        }
    }

    #[inline]
    pub fn tables(&self, block: &Pooled) -> Tables<'_> {
        let (all, range) = (&self.0, |span: &Span| span.start as usize..span.end as usize);
        Tables {
            ops: &all.ops[range(&block.ops)],
            constants: &all.constants[range(&block.constants)],
            instructions: &all.instructions[range(&block.instructions)],
            literals: &all.literals[block.literals as usize..],
            functions: &all.functions[block.functions as usize..],
            routines: &all.routines[block.routines as usize..],
            exits: &all.exits[block.exits as usize..],
        }
    }

    /// About how many bytes it takes.
    pub fn weight(&self) -> usize {
        let Block { ops, constants, literals, instructions, exits, .. } = &self.0;
        size_of_val(&ops[..])
            + size_of_val(&constants[..])
            + size_of_val(&literals[..])
            + size_of_val(&instructions[..])
            + size_of_val(&exits[..])
    }
}

fn append<T: Copy>(all: &mut Vec<T>, new: &[T]) -> Span {
    let start = all.len() as u32;
    all.extend_from_slice(new);
    start..all.len() as u32
}
