//! What a processor sees of its devices.

use sysemu_ir::Width;

use crate::address::PhysAddr;
use crate::clock::Limit;
use crate::memory::{Memory, Tagged};
use crate::state::State;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// An address past the end of memory.
    Memory(PhysAddr),
    /// A port. A CPU and its board may agree on numbers that no instruction reaches, as a private link.
    Port(u64),
}

/// A device access of at most 64 bits.
pub struct BusAccess<'a> {
    pub target: Target,
    pub width: Width,
    /// The processor's ticks at the start of the instruction.
    pub now: u64,
    /// For DMA.
    pub memory: &'a mut Memory,
}

/// What has come of a port access from within compiled code.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Early {
    /// It was not made, and the instruction must run alone.
    Refused,
    /// It read no tag, and a poll before the horizon would still find no news.
    Calm,
    Eventful,
}

/// The outcome of [`Bus::read_early`]. It fits in a register.
#[derive(Clone, Copy)]
#[repr(C, align(4))]
pub struct EarlyRead {
    pub outcome: Early,
    pub value: u8,
    pub tag: u8,
}

impl EarlyRead {
    pub const REFUSED: Self = Self { outcome: Early::Refused, value: 0, tag: 0 };
}

/// What a board's scheduler lets the CPU do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// It runs, at most until this tick.
    Until(u64),
    /// No CPU runs before this tick, unless a device wakes one.
    IdleUntil(u64),
    /// This CPU takes its place. That counts as an instruction and a branch.
    PassTo(usize),
    /// The run returns [`Stop::Device`](crate::Stop::Device).
    ToBoard,
}

/// The devices of one processor.
///
/// The processor calls [`advance`](Self::advance) after every access (but see
/// [`read_early`](Self::read_early)), at every deadline, and at any other instruction boundary it likes. Neither
/// behaviour nor saved state may depend on those extra calls.
pub trait Bus {
    fn read(&mut self, access: BusAccess<'_>) -> Tagged;

    fn write(&mut self, access: BusAccess<'_>, data: Tagged);

    /// Fills `bytes` as a row of reads of `size` bytes from `port` would, if that is quicker and gives no tag. Returns whether
    /// it has.
    fn read_row(&mut self, _port: u64, _size: usize, _bytes: &mut [u8]) -> bool {
        false
    }

    /// Does what is due by tick `now`, and returns the next deadline: later than `now`, or `u64::MAX` for none.
    /// It is called often, so it should return at once if nothing is due.
    fn advance(&mut self, now: u64, memory: &mut Memory) -> u64;

    /// Whether the board must take over before the next instruction: to reset, or to ask something of the host.
    /// [`Processor::run`](crate::Processor::run) returns [`Stop::Device`](crate::Stop::Device) for as long as it holds.
    fn needs_board(&self) -> bool;

    /// Comes once [`needs_board`](Self::needs_board) holds. If that is because the processor only goes round a loop
    /// until the next deadline, this may take it there at once, but not past `limit`. Returns whether it can run on.
    fn skip_waiting(&mut self, _: &mut State, _limit: Limit) -> bool {
        false
    }

    /// Whether [`schedule`](Self::schedule) has anything to say. It is asked once for each run.
    fn has_scheduler(&self) -> bool {
        false
    }

    /// Comes before each poll. Like a poll, it may come at any other boundary too.
    fn schedule(&mut self, _: &mut State) -> Turn {
        Turn::Until(u64::MAX)
    }

    /// Follows a [`Turn::PassTo`].
    fn begin_turn(&mut self, _: &mut State) {}

    /// Reads a byte from a port, for compiled code that means to run on to tick `horizon` without a poll. Since the
    /// last poll, every access has been calm.
    fn read_early(&mut self, _port: u32, _now: u64, _horizon: u64) -> EarlyRead {
        EarlyRead::REFUSED
    }

    /// Writes a clean byte in the same way.
    fn write_early(&mut self, _port: u32, _value: u8, _now: u64, _horizon: u64, _: &mut Memory) -> Early {
        Early::Refused
    }

    /// What every poll needs to know, beyond interrupts, in bits that a CPU and its board agree on.
    fn status(&self) -> u64 {
        0
    }

    fn interrupt_pending(&self) -> bool;

    /// Accepts the most urgent pending interrupt, and returns its vector.
    fn acknowledge_interrupt(&mut self, now: u64) -> u8;

    /// Whether a non-maskable interrupt is pending. If `accept`, it no longer is afterwards.
    fn nonmaskable_interrupt(&mut self, _accept: bool) -> bool {
        false
    }
}

/// A bus with nothing on it, for a bare CPU. Reads give all ones.
pub struct NoDevices;

impl Bus for NoDevices {
    fn read(&mut self, access: BusAccess<'_>) -> Tagged {
        Tagged::clean(access.width.mask())
    }

    fn write(&mut self, _: BusAccess<'_>, _: Tagged) {}

    fn advance(&mut self, _: u64, _: &mut Memory) -> u64 {
        u64::MAX
    }

    fn needs_board(&self) -> bool {
        false
    }

    fn interrupt_pending(&self) -> bool {
        false
    }

    fn acknowledge_interrupt(&mut self, _: u64) -> u8 {
        0
    }
}
