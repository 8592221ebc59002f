//! What a JIT provides.

use std::io::{self, Read, Write};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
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
pub struct Home {
    pub mode: Mode,
    pub tracked: bool,
    /// The engine may keep several blocks for one address, which this tells apart.
    pub variant: u8,
    /// The variant of the blocks that it may jump to.
    pub successors: u8,
    /// If there is one, the block may make guesses, of its own or of a pass. Where one fails, it leaves before
    /// that instruction with [`Left::Fallback`], or for a block of this variant. If that is its own, it makes no guess
    /// that could fail at its first instruction.
    pub fallback: Option<u8>,
    pub page: CodePage,
    /// For an instruction that straddles two pages.
    pub next_page: Option<CodePage>,
    /// See [`Memory::tag_distance`](crate::Memory::tag_distance).
    pub tag_distance: usize,
}

/// A compiler's handle for a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
    /// For the block's [`fallback`](Home::fallback).
    Fallback,
}

impl From<Trap> for Left {
    fn from(trap: Trap) -> Self {
        Self::Trap(trap)
    }
}

/// How far a compiler has come with a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    Pending,
    Ready,
    /// It never will be ready: there is no room left, and the engine must call [`Compiler::clear`].
    Full,
}

/// What has come of offering a probe an instruction that compiled code has abandoned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interception {
    /// The block must be left with [`Trap::Step`].
    Refused,
    /// The block must be left with [`Left::Jump`].
    Leaves,
    /// This code takes over, for at most so many ticks. It is ready, tracked and of the same mode, and it fits.
    GoesOn(Code, u64),
}

/// Is called with the registers and the counters up to date. It changes no code and no page table.
pub type Interceptor<'a> = &'a mut dyn FnMut(&mut Context<'_>) -> Interception;

/// Gives the block to compile, on whichever thread does that.
pub type BlockSource = Box<dyn FnOnce() -> Arc<Block> + Send>;

/// Turns blocks into host code, for one processor or for several alike.
pub trait Compiler: Send {
    /// Starts on the block at `pc`, and may return before it is done.
    fn compile(&mut self, pc: VirtAddr, source: BlockSource, home: Home) -> Code;

    /// Whether `code` can run yet. With `wait`, the answer is never [`Readiness::Pending`].
    fn readiness(&mut self, code: Code, wait: bool) -> Readiness;

    /// Another like it, with no code yet and no thread of its own, unless the host refuses.
    fn sibling(&self, layout: &Layout) -> Option<Box<dyn Compiler>>;

    /// Links all its code, which must be ready and must not have run, and writes it out.
    fn save(&mut self, to: &mut dyn Write) -> io::Result<()>;

    /// Takes what one like it has saved in this build of the program, under the same [`Code`]s. It must have no code,
    /// and after a failure it has none.
    fn load(&mut self, from: &mut dyn Read) -> io::Result<()>;

    /// Discards all code.
    fn clear(&mut self);

    /// Runs `code`, which is ready, and any compiled blocks that follow it, for at most `ticks`. The first
    /// block fits. Tracked code may ask the `interceptor` before it leaves with [`Trap::Step`].
    fn run(&mut self, code: Code, context: &mut Context<'_>, ticks: u64, interceptor: Option<Interceptor<'_>>) -> Left;
}
