//! Which of a mote's interrupts are enabled, each by its own bit. Names and addresses are the datasheet's.

use sysemu_avr::map;
use sysemu_core::{Machine, Step};
use sysemu_micaz::Network;

/// Each register's data address, and the vector that each of its bits enables, from bit 0 on. 0 stands for none.
const REGISTERS: [(u16, [u8; 8]); 11] = [
    (0x26, [0, 0, 0, 21, 0, 0, 0, 0]),       // ADCSRA
    (0x28, [0, 0, 0, 23, 0, 0, 0, 0]),       // ACSR
    (0x2a, [0, 0, 0, 0, 0, 19, 20, 18]),     // UCSR0B
    (0x2d, [0, 0, 0, 0, 0, 0, 0, 17]),       // SPCR
    (0x3c, [0, 0, 0, 22, 0, 0, 0, 0]),       // EECR
    (0x57, [16, 15, 14, 13, 12, 11, 10, 9]), // TIMSK
    (0x59, [1, 2, 3, 4, 5, 6, 7, 8]),        // EIMSK
    (0x68, [0, 0, 0, 0, 0, 0, 0, 34]),       // SPMCSR
    (0x74, [33, 0, 0, 0, 0, 0, 0, 0]),       // TWCR
    (0x7d, [24, 28, 29, 27, 26, 25, 0, 0]),  // ETIMSK
    (0x9a, [0, 0, 0, 0, 0, 31, 32, 30]),     // UCSR1B
];

/// A probe cannot see the peripherals, so this follows the writes to them. Only a reset also changes these bits.
#[derive(Clone, Copy, Default)]
pub struct InterruptMasks {
    /// A bit for each vector.
    pub enabled: u64,
}

impl InterruptMasks {
    /// `None` for anything but a mote.
    pub fn of(machine: &dyn Machine, processor: usize) -> Option<Self> {
        let (chip, mut masks) = (&Network::of(machine)?.motes[processor].chip, Self::default());
        REGISTERS.iter().for_each(|(address, vectors)| masks.write(vectors, chip.peek(*address).value));
        Some(masks)
    }

    /// Is called after each instruction. Returns the vectors that it has enabled.
    pub fn follow(&mut self, step: &Step<'_>) -> u64 {
        let before = self.enabled;
        for access in step.accesses.iter().filter(|access| access.write) {
            // A register is a port if the instruction names it, and memory if a pointer does.
            let written = if access.port { access.address.0 as u16 } else { map::data_address(access.address) };
            if let Some((_, vectors)) = REGISTERS.iter().find(|(address, _)| *address == written) {
                self.write(vectors, access.bytes[0]);
            }
        }
        self.enabled & !before
    }

    fn write(&mut self, vectors: &[u8; 8], value: u8) {
        for (bit, &vector) in vectors.iter().enumerate().filter(|&(_, &vector)| vector != 0) {
            self.enabled = self.enabled & !(1 << vector) | u64::from(value >> bit & 1) << vector;
        }
    }
}
