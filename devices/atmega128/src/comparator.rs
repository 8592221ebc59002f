//! The comparator (datasheet, "Analog Comparator").

use serde::{Deserialize, Serialize};

use crate::adc::{Adc, BANDGAP};
use crate::board::{Analog, Voltage};
use crate::byte::{flag, merge};

const ACD: u8 = 0x80;
const ACBG: u8 = 0x40;
const ACO: u8 = 0x20;
const ACI: u8 = 0x10;
const ACIE: u8 = 0x08;
const ACIC: u8 = 0x04;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Comparator {
    pub acsr: u8,
    /// SFIOR's ACME: the negative input comes from the ADC's multiplexer while the ADC is off.
    pub multiplexed: bool,
}

impl Comparator {
    pub fn set_acsr(&mut self, value: u8) {
        self.acsr = merge(self.acsr, value, !(ACO | ACI)) & !(value & ACI);
    }

    /// Whether it triggers Timer1's input capture.
    pub fn captures(&self) -> bool {
        self.acsr & ACIC != 0
    }

    /// Whether a change matters before ACSR is next read.
    pub fn is_watched(&self) -> bool {
        self.acsr & (ACIE | ACIC) != 0
    }

    /// Compares the inputs, and returns the output if it has changed.
    pub fn compare(&mut self, adc: &Adc, mut measure: impl FnMut(Analog) -> Voltage) -> Option<bool> {
        if self.acsr & ACD != 0 {
            return None;
        }
        let positive = if self.acsr & ACBG != 0 { BANDGAP } else { measure(Analog::Ain0) };
        let negative = if self.multiplexed && !adc.is_enabled() { Analog::Adc(adc.admux & 7) } else { Analog::Ain1 };
        let high = positive.microvolts > measure(negative).microvolts;
        (high != (self.acsr & ACO != 0)).then(|| {
            let wanted_edge = self.acsr & 2 == 0 || high == (self.acsr & 1 != 0);
            self.acsr = self.acsr ^ ACO | flag(wanted_edge, ACI);
            high
        })
    }

    pub fn requests(&self) -> bool {
        self.acsr & (ACI | ACIE) == ACI | ACIE
    }

    pub fn acknowledge(&mut self) {
        self.acsr &= !ACI;
    }
}
