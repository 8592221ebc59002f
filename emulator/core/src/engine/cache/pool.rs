//! Holds the basic blocks that are interpreted, one after another.
//!
//! Most run too seldom to stay in the host's caches. From here, all parts of one are fetched at once, and its successor
//! is often next to it.

use sysemu_ir::Block;

use crate::interpreter::Tables;

/// The tables of all its blocks, each joined to the last.
#[derive(Default)]
pub(in crate::engine) struct Pool(Block);

/// Where the tables of one block are.
#[derive(Clone)]
pub(in crate::engine) struct Pooled {
    ops: u32,
    constants: u32,
    instructions: u32,
    literals: u32,
    functions: u32,
    routines: u32,
    exits: u32,
    /// Those of the first three.
    lengths: [u16; 3],
}

impl Pool {
    pub fn add(&mut self, block: &Block) -> Pooled {
        let all = &mut self.0;
        Pooled {
            ops: append(&mut all.ops, &block.ops),
            constants: append(&mut all.constants, &block.constants),
            instructions: append(&mut all.instructions, &block.instructions),
            literals: append(&mut all.literals, &block.literals),
            functions: append(&mut all.functions, &block.functions),
            routines: append(&mut all.routines, &block.routines),
            exits: append(&mut all.exits, &block.exits),
            lengths: [block.ops.len(), block.constants.len(), block.instructions.len()].map(|it| it as u16),
        }
    }

    #[inline]
    pub fn tables(&self, block: &Pooled) -> Tables<'_> {
        let (all, [ops, constants, instructions]) = (&self.0, block.lengths.map(usize::from));
        Tables {
            ops: &all.ops[block.ops as usize..][..ops],
            constants: &all.constants[block.constants as usize..][..constants],
            instructions: &all.instructions[block.instructions as usize..][..instructions],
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

/// Returns where they start.
fn append<T: Copy>(all: &mut Vec<T>, new: &[T]) -> u32 {
    let start = all.len() as u32;
    all.extend_from_slice(new);
    start
}
