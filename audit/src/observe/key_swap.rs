//! Gives a twin run another key than the one that the program has just made.

use sysemu_core::{Control, Interest, PhysAddr, Probe, State, Step};
use sysemu_replay::TaggedPlace;

use super::made_key::MadeKey;
use crate::config::twin::Twin;

/// Rewrites every copy of the key before the next instruction. A twin is never replayed, so it may be changed.
pub struct KeySwap<'a> {
    places: &'a [TaggedPlace],
    /// The new value of each byte. Copies that hold only a part of the key then stay in step with the others.
    substitutes: [u8; 256],
}

impl<'a> KeySwap<'a> {
    /// Changes the values of `key`, and returns the probe that does the same to the machine.
    pub fn new(key: &'a mut MadeKey, twin: &Twin) -> Self {
        let mut substitutes: [u8; 256] = std::array::from_fn(|byte| byte as u8);
        for value in &key.values {
            let changes = value.iter().zip(twin.secret(0, value)).filter(|(old, new)| *old != new);
            changes.for_each(|(&old, new)| substitutes[usize::from(old)] = new);
        }
        key.values.iter_mut().flatten().for_each(|byte| *byte = substitutes[usize::from(*byte)]);
        Self { places: &key.places, substitutes }
    }
}

impl Probe for KeySwap<'_> {
    fn interest(&self, _: usize) -> Interest {
        Interest { every_instruction: true, ..Interest::default() }
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let swap = |bytes: &[u8]| bytes.iter().map(|&byte| self.substitutes[usize::from(byte)]).collect::<Vec<_>>();
        // Places may overlap, so all are read before any is written.
        let mut writes = Vec::new();
        for place in self.places {
            match place {
                TaggedPlace::Memory(range) => {
                    let (start, length) = (PhysAddr(range.start), (range.end - range.start) as usize);
                    writes.extend(state.memory.read(start, length).map(|bytes| (start, swap(bytes))));
                }
                TaggedPlace::Register(name) => {
                    for register in step.architecture.layout().registers.iter().filter(|it| it.name == *name) {
                        let bytes = &mut state.registers_mut().bytes_mut()[register.bytes.clone()];
                        bytes.copy_from_slice(&swap(bytes));
                    }
                }
            }
        }
        writes.into_iter().for_each(|(start, bytes)| _ = state.memory.write_values(start, &bytes));
        Control::Stop
    }
}
