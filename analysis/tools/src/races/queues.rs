//! What FreeRTOS's queues do for a mote's tasks and handlers: as mutexes they protect, and otherwise they order.
//!
//! A semaphore is a queue of empty items. One that is given back by whoever took it is in use as a mutex.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use sysemu_avr::registers::general;
use sysemu_guest::{Cpu, FreeRtos, QueueCall};

use super::clock::{Clock, ThreadIndex};

/// A queue's length is one byte. More items than this have overwritten one another.
const MAX_ITEMS: usize = 255;

/// A task or a handler.
#[derive(Default)]
struct Party {
    held: BTreeSet<u16>,
    clock: Clock,
    /// The call whose result is awaited, with its depth and its queue.
    call: Option<(QueueCall, usize, u16)>,
}

#[derive(Default)]
pub(super) struct Queues {
    parties: BTreeMap<ThreadIndex, Party>,
    /// By a queue's address, who sent each item in it, and when.
    items: BTreeMap<u16, VecDeque<(ThreadIndex, Clock)>>,
}

impl Queues {
    /// The addresses of the mutexes that `party` holds, and its clock.
    pub fn of(&mut self, party: ThreadIndex) -> (&BTreeSet<u16>, &Clock) {
        let Party { held, clock, .. } = Self::party(&mut self.parties, party);
        (held, clock)
    }

    fn party(parties: &mut BTreeMap<ThreadIndex, Party>, index: ThreadIndex) -> &mut Party {
        parties.entry(index).or_insert_with(|| {
            let mut party = Party::default();
            party.clock.tick(index);
            party
        })
    }

    /// Is called before each instruction of a party, which is `depth` calls deep.
    pub fn follow(&mut self, kernel: &FreeRtos, (index, depth): (ThreadIndex, usize), cpu: Cpu) {
        // The first argument and the result share their registers.
        let word = u16::from_le_bytes([24, 25].map(|number| cpu.register(general(number)).value as u8));
        let party = Self::party(&mut self.parties, index);
        if let Some((call, _, queue)) = party.call.take_if(|&mut (_, inside, _)| depth < inside) {
            let (items, has_failed) = (self.items.entry(queue).or_default(), word as u8 == 0);
            match call {
                QueueCall::Give if has_failed => {
                    if let Some(at) = items.iter().rposition(|it| it.0 == index) {
                        items.remove(at);
                    }
                }
                QueueCall::Take | QueueCall::Receive | QueueCall::Peek if !has_failed => {
                    if let Some((_, sent)) = items.front() {
                        party.clock.join(sent, true);
                    }
                    items.pop_front_if(|_| call != QueueCall::Peek);
                    party.held.extend((call == QueueCall::Take).then_some(queue));
                }
                _ => {}
            }
        }
        match kernel.queue_call_at(cpu.pc()) {
            Some(QueueCall::Give) if party.held.remove(&word) => {}
            Some(QueueCall::Give) => {
                let items = self.items.entry(word).or_default();
                items.push_back((index, party.clock.clone()));
                items.drain(..items.len().saturating_sub(MAX_ITEMS));
                party.clock.tick(index);
                party.call = Some((QueueCall::Give, depth, word));
            }
            Some(call) => party.call = Some((call, depth, word)),
            None => {}
        }
    }
}
