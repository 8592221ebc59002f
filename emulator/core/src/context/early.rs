//! Port accesses from within compiled code.
//!
//! Firmware reads timers and sets pins every few instructions, and most of that changes nothing that a poll would
//! see. Such an access is made in place. If it turns out to matter after all, the block is left: after the instruction
//! if that has nothing more to do, and else before it. It then finds the access already made when it runs alone.

use super::Context;
use crate::bus::{Early, EarlyRead};

impl Context<'_> {
    /// Whether plain code may access ports in place. A probe for tags must see each read.
    #[inline]
    pub fn allows_early_ports(&self) -> bool {
        !self.state.interest.tagged_memory
    }

    /// Reads a byte from a port, for the instruction at tick `now` in code that means to run on to tick `horizon`. It
    /// must be that instruction's first access.
    #[inline]
    pub fn read_port_early(&mut self, port: u32, now: u64, horizon: u64) -> EarlyRead {
        let read = self.bus.read_early(port, now, horizon);
        if read.outcome != Early::Refused {
            self.state.early.note_read(now, read.value, read.tag);
        }
        read
    }

    /// Writes one in the same way. It must be the instruction's first write.
    #[inline]
    pub fn write_port_early(&mut self, port: u32, value: u8, now: u64, horizon: u64) -> Early {
        let outcome = self.bus.write_early(port, value, now, horizon, &mut self.state.memory);
        if outcome != Early::Refused {
            self.state.early.note_write(now);
            self.state.follow_memory();
        }
        outcome
    }
}
