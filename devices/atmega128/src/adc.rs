//! The ADC (datasheet, "Analog to Digital Converter").

use serde::{Deserialize, Serialize};

use crate::board::{Analog, Voltage};
use crate::byte::{Byte, flag, merge};
use crate::clock::NEVER;

pub const BANDGAP: Voltage = Voltage { microvolts: 1_230_000, tag: 0 };
const INTERNAL_REFERENCE: Voltage = Voltage { microvolts: 2_560_000, tag: 0 };

const ADEN: u8 = 0x80;
const ADSC: u8 = 0x40;
const ADFR: u8 = 0x20;
const ADIF: u8 = 0x10;
const ADIE: u8 = 0x08;
const ADLAR: u8 = 0x20;

/// Times are cycles of the ADC's clock domain, before its prescaler.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Adc {
    pub admux: u8,
    /// But for ADSC, which follows from `conversion`.
    adcsra: u8,
    /// When the conversion under way ends, and ADMUX as it was at its start.
    conversion: Option<(u64, u8)>,
    enabled_at: u64,
    /// The first conversion is longer.
    warmed_up: bool,
    /// ADCL and ADCH, adjusted to the right.
    pub result: [Byte; 2],
    /// ADCL has been read and ADCH has not.
    locked: bool,
}

impl Adc {
    pub fn is_enabled(&self) -> bool {
        self.adcsra & ADEN != 0
    }

    pub fn adcsra(&self) -> u8 {
        self.adcsra | flag(self.conversion.is_some(), ADSC)
    }

    pub fn set_adcsra(&mut self, value: u8, now: u64) {
        if !self.is_enabled() || value & ADEN == 0 {
            (self.conversion, self.enabled_at, self.warmed_up) = (None, now, false);
        }
        self.adcsra = merge(self.adcsra, value, !(ADSC | ADIF)) & !(value & ADIF);
        if value & ADSC != 0 {
            self.start(now);
        }
    }

    /// The noise canceller: a conversion starts when the CPU goes to sleep to wait for one.
    pub fn sleep(&mut self, now: u64) {
        if self.adcsra & (ADIE | ADIF) == ADIE {
            self.start(now);
        }
    }

    fn start(&mut self, now: u64) {
        if self.is_enabled() && self.conversion.is_none() {
            let period = 1 << (self.adcsra & 7).max(1);
            let first_edge = self.enabled_at + now.saturating_sub(self.enabled_at).next_multiple_of(period);
            self.conversion = Some((first_edge + period * if self.warmed_up { 13 } else { 25 }, self.admux));
        }
    }

    /// ADCL for 0, ADCH for 1.
    pub fn read_result(&mut self, index: usize) -> Byte {
        self.locked = index == 0;
        let word = u16::from_le_bytes(self.result.map(|byte| byte.value));
        let adjusted = if self.admux & ADLAR != 0 { word << 6 } else { word };
        Byte { value: adjusted.to_le_bytes()[index], ..self.result[index] }
    }

    pub fn deadline(&self) -> u64 {
        self.conversion.map_or(NEVER, |(ends, _)| ends)
    }

    pub fn complete(&mut self, now: u64, measure: impl FnMut(Analog) -> Voltage) {
        let Some((_, admux)) = self.conversion.take() else { return };
        let (code, tag) = convert(admux, measure);
        if !self.locked {
            self.result = code.to_le_bytes().map(|value| Byte { value, tag });
        }
        (self.adcsra, self.warmed_up) = (self.adcsra | ADIF, true);
        if self.adcsra & ADFR != 0 {
            self.start(now);
        }
    }

    pub fn requests(&self) -> bool {
        self.adcsra & (ADIF | ADIE) == ADIF | ADIE
    }

    pub fn acknowledge(&mut self) {
        self.adcsra &= !ADIF;
    }
}

/// The ten-bit result and its tag. See the datasheet's "Input Channel and Gain Selections".
fn convert(admux: u8, mut measure: impl FnMut(Analog) -> Voltage) -> (u16, u8) {
    let reference = match admux >> 6 {
        0 => measure(Analog::Aref),
        1 => measure(Analog::Avcc),
        _ => INTERNAL_REFERENCE,
    };
    let mut pin = |number| measure(Analog::Adc(number));
    let (positive, negative, gain) = match admux & 31 {
        channel @ 0..8 => (pin(channel), None, 1),
        channel @ 8..16 => {
            let pair = channel >> 1 & 2;
            (pin(pair | channel & 1), Some(pin(pair)), if channel & 2 == 0 { 10 } else { 200 })
        }
        channel @ 16..30 => (pin(channel & 7), Some(pin(1 + (channel >> 3 & 1))), 1),
        30 => (BANDGAP, None, 1),
        _ => (Voltage::default(), None, 1),
    };
    let (input, full_scale) = (i64::from(positive.microvolts), i64::from(reference.microvolts.max(1)));
    let code = match negative {
        None => (input * 1024 / full_scale).min(1023),
        Some(negative) => {
            ((input - i64::from(negative.microvolts)) * gain * 512).div_euclid(full_scale).clamp(-512, 511)
        }
    };
    (code as u16 & 0x3ff, positive.tag | reference.tag | negative.map_or(0, |voltage| voltage.tag))
}
