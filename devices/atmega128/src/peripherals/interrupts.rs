//! Which interrupts are requested, and what taking one clears.

use super::Peripherals;
use super::io::IVSEL;
use crate::vector;

impl Peripherals {
    /// One bit for each vector.
    pub(super) fn gather_requests(&self) -> u64 {
        let lines = [
            (self.external.requests(self.levels).into(), vector::INT0),
            (self.spi.requests().into(), vector::SPI_STC),
            (self.usarts[0].requests(), vector::USART0_RX),
            (self.adc.requests().into(), vector::ADC),
            (self.eeprom.requests().into(), vector::EE_READY),
            (self.comparator.requests().into(), vector::ANALOG_COMP),
            (self.usarts[1].requests(), vector::USART1_RX),
            (self.twi.requests().into(), vector::TWI),
            (self.flash.requests().into(), vector::SPM_READY),
        ];
        lines.iter().fold(self.timers.requests(), |all, &(lines, first)| all | lines << first)
    }

    /// Brings `requests` up to date if only the SPI has changed.
    pub(super) fn follow_spi_request(&mut self) {
        self.requests = self.requests & !(1 << vector::SPI_STC) | u64::from(self.spi.requests()) << vector::SPI_STC;
    }

    pub fn requests_interrupt(&self) -> bool {
        self.requests != 0
    }

    pub(super) fn vector_table(&self) -> u32 {
        if self.reset_pending {
            self.fuses.reset_address()
        } else if self.mcucr & IVSEL != 0 {
            self.fuses.boot_start()
        } else {
            0
        }
    }

    /// Returns the most urgent vector, and clears its flag unless only the firmware can.
    pub(super) fn acknowledge(&mut self, now: u64) -> u8 {
        if std::mem::take(&mut self.reset_pending) {
            return 0;
        }
        let number = self.requests.trailing_zeros() as u8;
        match number {
            vector::INT0..=vector::INT7 => self.external.eifr &= !(1 << (number - vector::INT0)),
            vector::SPI_STC => self.spi.acknowledge(),
            vector::USART0_TX => self.usarts[0].acknowledge_transmit(),
            vector::USART1_TX => self.usarts[1].acknowledge_transmit(),
            vector::ADC => self.adc.acknowledge(),
            vector::ANALOG_COMP => self.comparator.acknowledge(),
            _ => self.timers.acknowledge(number, &self.clocks, now),
        }
        number
    }
}
