//! Watching a run.

use sysemu_ir::{Block, Kind};

use crate::architecture::Architecture;
use crate::clock::Counts;
use crate::interest::{Interest, MemoryAccess};
use crate::interpreter::Results;
use crate::state::State;
use crate::trap::Fault;
use crate::walk::Privilege;

/// A tool that is shown chosen instructions, with the exact state around each.
///
/// It may change tags. Changing anything else makes a replay diverge.
pub trait Probe {
    /// What to show of processor `index`. Asked when a run starts, and after [`Control::Reconsider`].
    fn interest(&self, index: usize) -> Interest;

    /// Called first for an instruction that is about to run alone, if the probe wants
    /// [`lone_instructions`](Interest::lone_instructions). With `true`, the probe has done all that it must, and the
    /// instruction runs in a block after all, which is much quicker. It is still shown if that block gives up on it.
    fn intercept(&mut self, _step: &Step<'_>, _state: &mut State) -> bool {
        false
    }

    /// Called before an instruction that is wanted for its address or kind. The instruction may then fault, and be
    /// shown again. If this stops the run, it is called again when the run resumes.
    fn before(&mut self, _step: &Step<'_>, _state: &mut State) -> Control {
        Control::Continue
    }

    /// Called after a wanted instruction has completed, or a handler has been entered.
    fn after(&mut self, _step: &Step<'_>, _state: &mut State) -> Control {
        Control::Continue
    }

    /// Called between two instructions, before another CPU takes over or time passes while none can run.
    fn end_turn(&mut self, _processor: usize, _architecture: &dyn Architecture, _state: &mut State) {}

    /// Called after that, with the registers of the CPU that goes on.
    fn begin_turn(&mut self, _processor: usize, _architecture: &dyn Architecture, _state: &mut State) {}
}

/// What a probe wants to happen next, from the mildest to the most drastic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Control {
    Continue,
    /// Continue, with a new [`Interest`].
    Reconsider,
    Stop,
}

/// One instruction, or one entry into a handler.
pub struct Step<'a> {
    /// The processor's index in its machine.
    pub processor: usize,
    pub architecture: &'a dyn Architecture,
    /// The program counter before it.
    pub pc: u64,
    pub privilege: Privilege,
    /// The counters before it.
    pub counts: Counts,
    pub event: Event<'a>,
    /// Everything that it read and wrote, in order. Empty before it has run.
    pub accesses: &'a [MemoryAccess],
    /// Meaningless before it has run.
    pub results: Results<'a>,
}

#[derive(Clone, Copy)]
pub enum Event<'a> {
    Instruction {
        kind: Kind,
        length: u8,
        /// Its operations, tracked if there is a pass.
        ir: &'a Block,
    },
    Interrupt(u8),
    Exception(Fault),
}
