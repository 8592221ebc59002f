//! Drives the wired devices through the bus, as a CPU would.

mod fuzz;
mod ide;
mod nvme;
mod virtio;
mod wiring;

use sysemu_core::{Bus, BusAccess, Channel, Memory, PhysAddr, Revision, Tagged, Target};
use sysemu_ir::Width;

use super::chipset::Chipset;
use super::config::PcConfig;
use crate::fifo::tests::SECRET;

const RAM_BYTES: usize = 2 << 20;

struct Bench {
    chipset: Chipset,
    ram: Memory,
    now: u64,
}

impl Bench {
    /// With a disk and swap of 1 MiB each.
    fn new() -> Self {
        let config = PcConfig { disk_bytes: 1 << 20, swap_bytes: 1 << 20, has_ide: true, ..PcConfig::default() };
        let (ram, medium) = (Memory::new(RAM_BYTES).unwrap(), Memory::new(2 << 20).unwrap());
        Bench { chipset: Chipset::new(&config, Revision::NEWEST, medium, &ram), ram, now: 0 }
    }

    fn read(&mut self, target: Target, width: Width) -> Tagged {
        self.chipset.read(BusAccess { target, width, now: self.now, memory: &mut self.ram })
    }

    fn write(&mut self, target: Target, width: Width, data: Tagged) {
        self.chipset.write(BusAccess { target, width, now: self.now, memory: &mut self.ram }, data);
    }

    fn output(&mut self, port: u64, value: u8) {
        self.write(Target::Port(port), Width::W8, Tagged::clean(value.into()));
    }

    fn load(&mut self, address: u64) -> u64 {
        self.read(Target::Memory(PhysAddr(address)), Width::W32).low()
    }

    fn store(&mut self, address: u64, value: u64) {
        self.write(Target::Memory(PhysAddr(address)), Width::W32, Tagged::clean(value));
    }

    fn put(&mut self, address: u64, words: &[u64]) {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        self.ram.write(PhysAddr(address), &bytes).unwrap();
    }

    fn number(&self, address: u64, size: usize) -> u64 {
        self.ram.read_number(PhysAddr(address), size).unwrap()
    }

    fn input_secret(&mut self, channel: Channel, bytes: &[u8]) {
        self.chipset.input(channel, bytes, SECRET, &mut self.ram, self.now);
    }

    /// Lets time pass, stopping at every deadline and at least every `step`.
    fn wait(&mut self, nanos: u64, step: u64) {
        let end = self.now + nanos;
        loop {
            let deadline = self.chipset.advance(self.now, &mut self.ram);
            assert!(deadline > self.now);
            if self.now == end {
                return;
            }
            self.now = deadline.min(end).min(self.now.saturating_add(step));
        }
    }

    fn irq_is_requested(&mut self, irq: u8) -> bool {
        self.read(Target::Port(if irq < 8 { 0x20 } else { 0xa0 }), Width::W8).low() >> (irq % 8) & 1 != 0
    }
}
