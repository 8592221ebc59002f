//! Pins, and who drives them.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    A,
    B,
    C,
    D,
    E,
    F,
    /// Has only five pins.
    G,
}

impl Port {
    pub const ALL: [Self; 7] = [Self::A, Self::B, Self::C, Self::D, Self::E, Self::F, Self::G];

    /// `Port::B.pin(7)` is PB7.
    pub const fn pin(self, bit: u8) -> Pin {
        assert!(bit < 8);
        Pin(self as u8 * 8 + bit)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pin(u8);

impl Pin {
    /// All 53 pins.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..53).map(Self)
    }

    pub const fn port(self) -> Port {
        Port::ALL[self.0 as usize / 8]
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "P{:?}{}", self.port(), self.0 % 8)
    }
}

/// A set of pins: one byte for each port, port A lowest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pins(pub u64);

impl Pins {
    /// Those pins of `port` whose bits are set.
    pub const fn of(port: Port, bits: u8) -> Self {
        Self((bits as u64) << (port as u8 * 8))
    }

    #[inline]
    pub const fn has(self, pin: Pin) -> bool {
        self.0 >> pin.0 & 1 != 0
    }

    #[inline]
    pub fn set(&mut self, pin: Pin, member: bool) {
        self.0 = self.0 & !(1 << pin.0) | u64::from(member) << pin.0;
    }

    pub const fn port(self, port: Port) -> u8 {
        (self.0 >> (port as u8 * 8)) as u8
    }
}

/// What the chip, or the board, does to the pins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drive {
    pub driven: Pins,
    /// Driven high or, where not driven, pulled up.
    pub high: Pins,
    /// The tag of each port's levels, indexed by [`Port`]. Only a board sets these.
    #[serde(skip)]
    pub tags: [u8; 7],
}

impl Drive {
    /// Drives `pin` high or low.
    #[inline]
    pub fn set(&mut self, pin: Pin, high: bool) {
        self.driven.set(pin, true);
        self.high.set(pin, high);
    }

    /// The level that `pin` is driven to, if it is driven.
    #[inline]
    pub fn level(&self, pin: Pin) -> Option<bool> {
        self.driven.has(pin).then(|| self.high.has(pin))
    }

    /// The pins that are high when `self` meets `other`. `self` wins a conflict, and a floating pin is low.
    #[inline]
    pub fn resolve(&self, other: &Self) -> Pins {
        let undriven = other.high.0 | self.high.0 & !other.driven.0;
        Pins(self.high.0 & self.driven.0 | undriven & !self.driven.0)
    }
}
