//! Ports A to G, and the external interrupts on their pins.

use serde::{Deserialize, Serialize};

use crate::byte::Byte;
use crate::pins::{Drive, Pins, Port};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Ports {
    pub ddr: [u8; 7],
    pub port: [Byte; 7],
    /// PUD.
    pub pull_ups_disabled: bool,
}

impl Ports {
    pub fn drive(&self) -> Drive {
        let pack = |[a, b, c, d, e, f, g]: [u8; 7]| u64::from_le_bytes([a, b, c, d, e, f, g, 0]);
        let (driven, high) = (pack(self.ddr), pack(self.port.map(|byte| byte.value)));
        let high = if self.pull_ups_disabled { high & driven } else { high };
        Drive { driven: Pins(driven), high: Pins(high), ..Drive::default() }
    }
}

/// INT0 to INT3 are PD0 to PD3; INT4 to INT7 are PE4 to PE7.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct ExternalInterrupts {
    /// EICRA and EICRB.
    pub control: [u8; 2],
    pub eimsk: u8,
    pub eifr: u8,
}

fn lines(levels: Pins) -> u8 {
    levels.port(Port::D) & 0x0f | levels.port(Port::E) & 0xf0
}

impl ExternalInterrupts {
    /// The lines whose sense control is `mode`: 0 low level, 1 any edge, 2 falling, 3 rising.
    fn sensing(&self, mode: u16) -> u8 {
        // A one in the low bit of each pair that matches, and then those bits side by side.
        let same = !(u16::from_le_bytes(self.control) ^ (mode * 0x5555));
        let spread = same & same >> 1 & 0x5555;
        [(1, 0x3333), (2, 0x0f0f), (4, 0x00ff)].iter().fold(spread, |bits, (by, kept)| (bits | bits >> by) & kept) as u8
    }

    pub fn set_control(&mut self, index: usize, value: u8) {
        self.control[index] = value;
        self.eifr &= !self.sensing(0);
    }

    /// Edges on INT4 to INT7 are seen only while the I/O clock runs.
    pub fn observe(&mut self, before: Pins, after: Pins, io_clock: bool) {
        let changed = (lines(before) ^ lines(after)) & if io_clock { 0xff } else { 0x0f };
        if changed != 0 {
            let high = lines(after);
            self.eifr |= changed & (self.sensing(1) | self.sensing(2) & !high | self.sensing(3) & high);
        }
    }

    pub fn requests(&self, levels: Pins) -> u8 {
        if self.eimsk == 0 { 0 } else { (self.eifr | self.sensing(0) & !lines(levels)) & self.eimsk }
    }
}
