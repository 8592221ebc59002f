//! What compiling a block produces, and the parts of the code space that it goes to.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use sysemu_core::{Home, Mode};

use super::assembler::{Assembler, Position};

/// Code is kept apart by how often it runs, so that the main paths are dense in the host's caches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Main,
    /// Side exits.
    Warm,
    /// TLB misses, faults and links not yet made.
    Cold,
    Literals,
}

/// The blocks that a jump may lead to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Family {
    pub mode: Mode,
    pub tracked: bool,
    variant: u8,
}

impl Family {
    /// Those like the block at `home`, but of `variant`.
    pub fn of(Home { mode, tracked, .. }: Home, variant: u8) -> Self {
        Self { mode, tracked, variant }
    }
}

/// A jump to a fixed guest address, which leaves generated code until it is linked.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Site {
    pub target: u64,
    pub family: Family,
    pub displacement: Position,
    pub guard: Guard,
    pub is_fallback: bool,
}

/// What makes sure that the target's page still holds the code that was linked.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Guard {
    /// It is the page of the jump itself, which has this id, so both are retired together.
    SamePage(u32),
    /// The site compares the TLB with the id that is stored here.
    Id(Position),
}

/// The ways into a compiled block.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Entries {
    /// Checks that `rax` is the block's address and that its page is mapped.
    pub computed: Position,
    pub direct: Position,
}

#[derive(Serialize, Deserialize)]
pub struct Compiled {
    pub pc: u64,
    pub family: Family,
    /// The id of its page.
    pub page: u32,
    /// They mean nothing until it is ready.
    pub entries: Entries,
    /// That of the blocks that may follow it.
    pub jump_table: Position,
    /// Whether it is one of those itself.
    pub is_in_table: bool,
}

/// How far a code space has been filled.
#[derive(Clone, Copy)]
pub struct Fill {
    /// By [`Section`].
    pub ends: [Position; 4],
    pub sites: usize,
}

#[derive(Default)]
pub struct Output {
    /// By [`Section`]. Each holds only the block that is being emitted.
    pub sections: [Assembler; 4],
    pub literals: FxHashMap<u128, Position>,
    /// That block's sites, which are numbered on from the earlier ones.
    pub sites: Vec<Site>,
    pub earlier_sites: usize,
}

impl Output {
    /// Takes back the code of the block that is being emitted. Its literals stay.
    pub fn discard_block(&mut self) {
        self.sections[..Section::Literals as usize].iter_mut().for_each(|asm| asm.bytes.clear());
        self.sites.clear();
    }

    pub fn literal(&mut self, bits: u128) -> Position {
        *self.literals.entry(bits).or_insert_with(|| {
            let pool = &mut self.sections[Section::Literals as usize];
            let position = pool.here();
            pool.raw(&bits.to_le_bytes());
            position
        })
    }
}
