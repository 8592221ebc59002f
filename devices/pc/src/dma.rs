//! What a PCI card can reach: RAM, the disk's medium and the host. Tags travel with every byte.

use sysemu_core::{Channel, Memory, Nanos, PhysAddr};

use crate::fifo::{TaggedByte, tagged};
use crate::outbox::{DmaTransfer, Outbox};

/// An access that is not wholly in RAM reads as `None` and writes nothing.
pub(crate) struct Dma<'a> {
    pub ram: &'a mut Memory,
    pub medium: &'a mut Memory,
    pub outbox: &'a mut Outbox,
    pub now: u64,
}

impl Dma<'_> {
    pub fn read(&self, address: u64, length: usize) -> Option<Vec<TaggedByte>> {
        let address = PhysAddr(address);
        Some(tagged(self.ram.read(address, length)?, self.ram.read_tags(address, length)?.iter().copied()))
    }

    /// A little-endian field of a descriptor.
    pub fn read_number(&self, address: u64, size: usize) -> Option<u64> {
        self.ram.read_number(PhysAddr(address), size)
    }

    /// Writes data from the host.
    pub fn write(&mut self, address: u64, values: &[u8], tags: &[u8]) {
        self.ram.write_tagged(PhysAddr(address), values, tags);
        self.outbox.report(transfer(self.now, address, tags, None, true));
    }

    /// Copies `length` bytes from `offset` in the medium to `address`.
    pub fn load(&mut self, offset: u64, address: u64, length: usize) -> Option<()> {
        let tags = self.medium.read_tags(PhysAddr(offset), length)?;
        self.ram.write_tagged(PhysAddr(address), self.medium.read(PhysAddr(offset), length)?, tags);
        self.outbox.report(transfer(self.now, address, tags, Some(offset), true));
        Some(())
    }

    /// Copies `length` bytes from `address` to `offset` in the medium.
    pub fn store(&mut self, address: u64, offset: u64, length: usize) -> Option<()> {
        let tags = self.ram.read_tags(PhysAddr(address), length)?;
        self.medium.write_tagged(PhysAddr(offset), self.ram.read(PhysAddr(address), length)?, tags);
        self.outbox.report(transfer(self.now, address, tags, Some(offset), false));
        Some(())
    }

    pub fn write_clean(&mut self, address: u64, bytes: &[u8]) {
        self.ram.write(PhysAddr(address), bytes);
    }

    /// Sends a message, and stops the run so that the host can answer it at once.
    pub fn ask_host(&mut self, channel: Channel, message: &[TaggedByte]) {
        self.outbox.send(channel, message, self.now);
        self.outbox.urgent = true;
    }
}

/// `None` if no byte is tagged.
fn transfer(now: u64, address: u64, tags: &[u8], disk: Option<u64>, is_to_ram: bool) -> Option<DmaTransfer> {
    let ram = address..address.saturating_add(tags.len() as u64);
    (tags.iter().fold(0, |all, tag| all | tag) != 0).then_some(DmaTransfer { time: Nanos(now), ram, disk, is_to_ram })
}
