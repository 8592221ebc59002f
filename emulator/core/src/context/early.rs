//! Port accesses from within compiled code.
//!
//! Firmware reads timers and sets pins every few instructions, and most of that changes nothing that a poll would
//! see. Such an access is made in place. If it turns out to matter after all, the block is left: after the instruction
//! if that has nothing more to do, and else before it. It then finds the access already made when it runs alone.

use sysemu_ir::Width;

use super::Context;
use crate::bus::{BusAccess, EarlyAccess, Target};

impl Context<'_> {
    /// Reads a port at tick `now`, or writes `written` to it. `None` means that the instruction must run alone. If the
    /// access is calm, it read no tag, and nothing calls for a poll before tick `horizon`.
    #[inline]
    pub fn access_port_early(
        &mut self,
        port: u64,
        width: Width,
        written: Option<u64>,
        now: u64,
        horizon: u64,
    ) -> Option<EarlyAccess> {
        let state = &mut *self.state;
        state.early.keep_only(now);
        if state.tracking || state.interest.tagged_memory || state.early.is_full() {
            return None;
        }
        let access = BusAccess { target: Target::Port(port), width, now, memory: &mut state.memory };
        let EarlyAccess { value, tags, is_calm } = self.bus.access_early(access, written, horizon)?;
        state.follow_memory();
        state.early.note(value, tags);
        Some(EarlyAccess { value, tags, is_calm: is_calm && tags == 0 })
    }
}
