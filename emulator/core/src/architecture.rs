//! What a CPU front end provides.

use serde::{Deserialize, Serialize};
use sysemu_ir::{Builder, Lifted};

use crate::addressing::Addressing;
use crate::context::Context;
use crate::layout::Layout;
use crate::registers::Registers;
use crate::trap::{Fault, Halt};
use crate::walk::Privilege;

/// A kind of CPU. It has no state of its own: all of that is in the register file.
pub trait Architecture: Addressing + Send + Sync {
    fn layout(&self) -> &Layout;

    /// What lifting depends on, besides the code and its address. An instruction that may change it must poll.
    fn mode(&self, registers: &Registers) -> Mode;

    /// Builds the one instruction at the start of `code`, which lies at `pc`. It must not set the program counter.
    fn lift(&self, builder: &mut Builder, mode: Mode, pc: u64, code: &[u8]) -> Result<Lifted, LiftError>;

    /// Takes a pending interrupt if it can, and says what the processor does next.
    ///
    /// It is called after an instruction that polls, after each device access and at each deadline, and also at
    /// arbitrary other boundaries. The guest must not be able to tell how often.
    fn poll(&self, context: &mut Context<'_>) -> Result<Poll, Halt>;

    /// Enters the handler for `fault`, and returns the ticks that took. The program counter is at the instruction
    /// that faulted.
    fn enter_exception(&self, context: &mut Context<'_>, fault: Fault) -> Result<u16, Halt>;
}

/// Blocks lifted in one mode never run in another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Mode {
    /// That of instruction fetches, and of loads and stores in IR.
    pub privilege: Privilege,
    /// The architecture's own.
    pub bits: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LiftError {
    /// More bytes are needed. The engine fetches the next page, and tries again.
    Truncated,
    /// A valid instruction that is not implemented, as it would be named to the user.
    Unsupported(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Poll {
    Run,
    /// Run one instruction, then ask again: an interrupt waits for it.
    RunOne,
    /// A handler was entered, which took this many ticks.
    Entered {
        vector: u8,
        ticks: u16,
    },
    /// Nothing happens until a device's deadline, or input.
    Sleep,
}
