//! What a turn needs to know of a mote, so that it does not touch one that sleeps.

use crate::air::NOTICE;
use crate::clock::MICROSECOND;
use crate::mote::Mote;

/// A mote stops only between instructions, so it may pass the end of its turn by a few cycles.
pub const TURN: u64 = NOTICE - 2 * MICROSECOND;

#[derive(Clone, Copy)]
pub struct Turn {
    /// When it may next do anything.
    pub due: u64,
    pub state: CpuState,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CpuState {
    Working,
    /// Its radio may still be at work.
    HaltedForGood,
    /// It has been killed.
    Off,
    /// It has met an instruction that it cannot run, and meets it again in each later run.
    Crashed,
}

impl Turn {
    pub const UNKNOWN: Self = Self { due: 0, state: CpuState::Working };

    /// Follows a change to its mote.
    pub fn review(&mut self, mote: &Mote) {
        if self.state != CpuState::Crashed {
            self.due = mote.board.clock.time_of(mote.chip.next_activity());
            self.state = match mote.chip.is_off() {
                true => CpuState::Off,
                false if mote.chip.is_halted_for_good() => CpuState::HaltedForGood,
                false => CpuState::Working,
            };
        }
    }

    /// Whether its mote runs no instruction again by itself.
    pub fn only_waits(&self) -> bool {
        matches!(self.state, CpuState::HaltedForGood | CpuState::Off)
    }

    /// Whether its mote must run in the turn that lasts until `end`, of a run to `goal`. One that sleeps through a
    /// turn can catch up later.
    pub fn is_due(&self, end: u64, goal: u64) -> bool {
        self.state == CpuState::Working && (self.due <= end || end >= goal)
    }
}
