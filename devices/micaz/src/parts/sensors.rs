//! The sensors on the ADC's inputs, and the battery.

use serde::{Deserialize, Serialize};
use sysemu_atmega128::Analog;

/// A change in what a mote measures. It reaches the machine as input on [`Channel::Adc`](sysemu_core::Channel::Adc).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// A sensor is a divider across the battery, so this is what the ADC gives against AVCC: 0 to 1023.
    Sensor {
        channel: u8,
        steps: u16,
    },
    Battery {
        millivolts: u16,
    },
}

const BATTERY: u8 = 8;
/// In place of a channel, and before any reading: how many motes get the readings, from the input's own on.
const SHARERS: u8 = 9;

impl Reading {
    pub fn to_bytes(self) -> Vec<u8> {
        let (Self::Sensor { steps: value, .. } | Self::Battery { millivolts: value }) = self;
        let channel = if let Self::Sensor { channel, .. } = self { channel } else { BATTERY };
        [&[channel], &value.to_le_bytes()[..]].concat()
    }

    /// The same, for this number of consecutive `motes`.
    pub fn to_shared_bytes(self, motes: u16) -> Vec<u8> {
        let [low, high] = motes.to_le_bytes();
        if motes == 1 { self.to_bytes() } else { [vec![SHARERS, low, high], self.to_bytes()].concat() }
    }

    /// How many motes `bytes` are for.
    pub(crate) fn sharers(bytes: &[u8]) -> usize {
        if let [SHARERS, low, high, ..] = *bytes { u16::from_le_bytes([low, high]).into() } else { 1 }
    }
}

/// The eight inputs in steps, then the battery in millivolts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Sensors([u16; 9]);

impl Default for Sensors {
    fn default() -> Self {
        Self(std::array::from_fn(|channel| if channel == BATTERY.into() { 3000 } else { 512 }))
    }
}

impl Sensors {
    /// Takes the bytes of any number of [`Reading`]s.
    pub fn update(&mut self, bytes: &[u8]) {
        for &[channel, low, high] in bytes.as_chunks().0 {
            if let Some(value) = self.0.get_mut(usize::from(channel)) {
                *value = u16::from_le_bytes([low, high]);
            }
        }
    }

    /// `noise` is in steps.
    pub fn microvolts(&self, pin: Analog, noise: i64) -> u32 {
        let battery = 1000 * i64::from(self.0[usize::from(BATTERY)]);
        match pin {
            // In the middle of its step.
            Analog::Adc(channel) => {
                let steps = (i64::from(self.0[usize::from(channel & 7)]) + noise).clamp(0, 1023);
                (battery * (2 * steps + 1) / 2048) as u32
            }
            Analog::Aref | Analog::Avcc => battery as u32,
            Analog::Ain0 | Analog::Ain1 => 0,
        }
    }
}
