//! The FreeRTOS mutexes that each of a mote's tasks holds.

use std::collections::{BTreeMap, BTreeSet};

use sysemu_avr::registers::general;
use sysemu_guest::{Cpu, FreeRtos, MutexCall};

#[derive(Default)]
struct Holder {
    held: BTreeSet<u16>,
    /// The depth of the call that is trying to take a mutex, and that mutex.
    taking: Option<(usize, u16)>,
}

#[derive(Default)]
pub(super) struct Mutexes(BTreeMap<usize, Holder>);

impl Mutexes {
    /// By their addresses.
    pub fn held_by(&self, task: usize) -> &BTreeSet<u16> {
        const NONE: &BTreeSet<u16> = &BTreeSet::new();
        self.0.get(&task).map_or(NONE, |holder| &holder.held)
    }

    /// Is called before each instruction of `task`, which is `depth` calls deep.
    pub fn follow(&mut self, kernel: &FreeRtos, (task, depth): (usize, usize), cpu: Cpu) {
        // The first argument and the result share their registers.
        let word = u16::from_le_bytes([24, 25].map(|number| cpu.register(general(number)).value as u8));
        let holder = self.0.entry(task).or_default();
        if let Some((_, mutex)) = holder.taking.take_if(|&mut (inside, _)| depth < inside) {
            holder.held.extend((word as u8 != 0).then_some(mutex));
        }
        match kernel.mutex_call_at(cpu.pc()) {
            Some(MutexCall::Take) => holder.taking = Some((depth, word)),
            Some(MutexCall::Give) => _ = holder.held.remove(&word),
            None => {}
        }
    }
}
