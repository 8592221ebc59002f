//! The transfer device: a two-way stream of tagged bytes between the host and a program in the guest.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use sysemu_core::Channel;

use crate::fifo::{Fifo, TaggedByte};
use crate::outbox::Outbox;

/// The transfer device's ports.
pub const TRANSFER_PORTS: RangeInclusive<u16> = DATA..=FLUSH;

/// Four ports, each of which takes or gives one byte, so that an access of any width works.
const DATA: u16 = 0x520;
/// Four ports that read as the number of waiting bytes.
const WAITING: u16 = 0x524;
/// A write lets the host answer before the next instruction.
const FLUSH: u16 = 0x528;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Transfer {
    pub incoming: Fifo,
}

impl Transfer {
    pub fn read(&mut self, port: u16) -> TaggedByte {
        let waiting = u32::try_from(self.incoming.len()).unwrap_or(u32::MAX);
        match port {
            DATA..WAITING => self.incoming.pop().unwrap_or_default(),
            WAITING..FLUSH => TaggedByte::clean(waiting.to_le_bytes()[usize::from(port - WAITING)]),
            _ => TaggedByte::default(),
        }
    }

    /// Takes the next `bytes`, if `port` gives them and they are there, without a tag. Whole files are read so.
    pub fn read_row(&mut self, port: u64, bytes: &mut [u8]) -> bool {
        port == u64::from(DATA) && self.incoming.pop_clean(bytes)
    }

    pub fn write(port: u16, byte: TaggedByte, outbox: &mut Outbox, now: u64) {
        match port {
            DATA..WAITING => outbox.append(Channel::Transfer, byte, now),
            FLUSH => outbox.urgent = true,
            _ => {}
        }
    }
}
