//! What a JIT provides.

use sysemu_ir::Block;

use crate::address::VirtAddr;
use crate::architecture::Mode;
use crate::context::Context;
use crate::layout::Layout;
use crate::trap::Trap;

/// A page of code at one virtual address. Its blocks are valid while the TLB entry for that address holds its id.
/// Overwriting the code retires the id, so links to its blocks never need to be undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CodePage {
    pub address: VirtAddr,
    pub id: u32,
}

/// Where a block belongs.
#[derive(Clone, Copy)]
pub struct Home<'a> {
    pub layout: &'a Layout,
    pub mode: Mode,
    pub tracked: bool,
    /// The engine may keep several blocks for one address. Each must jump only to those of its own variant.
    pub variant: u8,
    pub page: CodePage,
    /// For an instruction that straddles two pages.
    pub next_page: Option<CodePage>,
    /// See [`Memory::tag_distance`](crate::Memory::tag_distance).
    pub tag_distance: usize,
}

/// A compiler's handle for a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Code(pub u32);

/// How a block was left. The program counter and the counters are up to date in every case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Left {
    /// For another block.
    Jump,
    /// By an exit that polls.
    Poll,
    /// Before the instruction at the program counter.
    Trap(Trap),
    /// Nothing ran: the compiler has learned how to do better, and wants the block again.
    Outdated,
}

/// Turns blocks into host code, for one processor or for several alike.
pub trait Compiler: Send {
    /// Returns `None` when it has no room left, after which the engine calls [`clear`](Self::clear).
    fn compile(&mut self, block: &Block, home: Home<'_>) -> Option<Code>;

    /// Another like it, with no code yet, unless the host refuses.
    fn sibling(&self, layout: &Layout) -> Option<Box<dyn Compiler>>;

    /// Discards all code.
    fn clear(&mut self);

    /// Runs `code`, and any compiled blocks that follow it, for at most `ticks`. The first block fits.
    fn run(&mut self, code: Code, context: &mut Context<'_>, ticks: u64) -> Left;
}
