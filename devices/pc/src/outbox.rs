//! What the devices have said to the host since it last looked.

use std::ops::Range;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, PoisonError};

use sysemu_core::{Channel, Nanos, Output};

use crate::fifo::{TaggedByte, tags, values};

/// One `rep` instruction can make thousands of accesses in a nanosecond of guest time. The host gets a look after so
/// many, or a signal could wait for hours.
const ACCESSES_BETWEEN_LOOKS: u32 = 1 << 20;

/// Bytes, some of them tagged, that a card has moved into RAM or out of it. It is not part of the machine's state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DmaTransfer {
    pub time: Nanos,
    /// Physical addresses.
    pub ram: Range<u64>,
    /// Where the first byte is on the drives. `None` for data from the host.
    pub disk: Option<u64>,
    pub is_to_ram: bool,
}

#[derive(Default)]
pub(crate) struct Outbox {
    outputs: Vec<Output>,
    /// Whether the run should return, so that the host can answer before the guest goes on.
    pub urgent: bool,
    accesses: u32,
    observer: Mutex<Option<Sender<DmaTransfer>>>,
}

impl Outbox {
    /// Counts an access to any device.
    pub fn note_access(&mut self) {
        self.accesses += 1;
        if self.accesses == ACCESSES_BETWEEN_LOOKS {
            (self.accesses, self.urgent) = (0, true);
        }
    }

    /// Takes the place of any earlier observer.
    pub fn observe(&self) -> Receiver<DmaTransfer> {
        let (sender, receiver) = mpsc::channel();
        *self.observer.lock().unwrap_or_else(PoisonError::into_inner) = Some(sender);
        receiver
    }

    pub fn report(&mut self, transfer: Option<DmaTransfer>) {
        if let (Some(transfer), Ok(Some(observer))) = (transfer, self.observer.get_mut()) {
            // An observer that has gone is no concern of the machine's.
            _ = observer.send(transfer);
        }
    }

    /// Forgets what has not been taken, and keeps the observer.
    pub fn clear(&mut self) {
        *self = Self { observer: std::mem::take(&mut self.observer), ..Self::default() };
    }

    /// Adds one whole message.
    pub fn send(&mut self, channel: Channel, bytes: &[TaggedByte], now: u64) {
        self.outputs.push(Output { processor: 0, channel, time: Nanos(now), bytes: values(bytes), tags: tags(bytes) });
    }

    /// Adds a byte to a stream.
    pub fn append(&mut self, channel: Channel, byte: TaggedByte, now: u64) {
        match self.outputs.last_mut().filter(|last| last.channel == channel) {
            Some(last) => {
                last.bytes.push(byte.value);
                last.tags.push(byte.tag);
            }
            None => self.send(channel, &[byte], now),
        }
    }

    pub fn take(&mut self) -> Vec<Output> {
        for output in self.outputs.iter_mut().filter(|output| output.tags.iter().all(|&tag| tag == 0)) {
            output.tags.clear();
        }
        std::mem::take(&mut self.outputs)
    }
}
