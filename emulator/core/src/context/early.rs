//! Port accesses from within compiled code.
//!
//! Firmware reads timers and sets pins every few instructions, and most of that changes nothing that a poll would
//! see. Such an access is made in place. If it turns out to matter after all, the block is left: after the instruction
//! if that has nothing more to do, and else before it. It then finds the access already made when it runs alone.

use super::Context;
use crate::bus::{Bus, EarlyAccess};
use crate::state::State;

impl Context<'_> {
    /// Reads a byte from a port at tick `now`, for plain code. `None` means that the instruction must run alone. If the
    /// access is calm, it read no tag, and nothing calls for a poll before tick `horizon`.
    #[inline]
    pub fn read_port_early(&mut self, port: u32, now: u64, horizon: u64) -> Option<EarlyAccess> {
        let read = self.early(now, |bus, _| bus.read_early(port, now, horizon))?;
        Some(EarlyAccess { is_calm: read.is_calm && read.tag == 0, ..read })
    }

    /// Writes one in the same way.
    #[inline]
    pub fn write_port_early(&mut self, port: u32, value: u8, now: u64, horizon: u64) -> Option<EarlyAccess> {
        self.early(now, |bus, state| {
            let written = bus.write_early(port, value, now, horizon, &mut state.memory);
            state.follow_memory();
            written
        })
    }

    #[inline]
    fn early(
        &mut self,
        now: u64,
        access: impl FnOnce(&mut dyn Bus, &mut State) -> Option<EarlyAccess>,
    ) -> Option<EarlyAccess> {
        let state = &mut *self.state;
        state.early.keep_only(now);
        if state.interest.tagged_memory || state.early.is_full() {
            return None;
        }
        access(self.bus, state).inspect(|made| state.early.note(made.value, made.tag))
    }
}
