//! Everything on the chip but the core and the memories, and the wires between the parts.

mod bus;
mod events;
mod interrupts;
mod io;
mod map;

use serde::{Deserialize, Serialize};

pub use self::bus::Wired;
use crate::adc::Adc;
use crate::byte::Byte;
use crate::clock::{Clocks, Frequencies, TimedSequence};
use crate::comparator::Comparator;
use crate::eeprom::Eeprom;
use crate::fuses::Fuses;
use crate::pins::{Drive, Pins};
use crate::ports::{ExternalInterrupts, Ports};
use crate::power::Cpu;
use crate::self_programming::SelfProgramming;
use crate::serial::spi::Spi;
use crate::serial::twi::Twi;
use crate::serial::usart::Usart;
use crate::timer::Timers;
use crate::watchdog::Watchdog;

/// The reset flags of MCUCSR.
const POWER_ON_RESET: u8 = 0x01;
const WATCHDOG_RESET: u8 = 0x08;

#[derive(Clone, Serialize, Deserialize)]
pub struct Peripherals {
    pub fuses: Fuses,
    clocks: Clocks,
    pub cpu: Cpu,
    /// The core has yet to notice a reset.
    reset_pending: bool,
    mcucr: u8,
    mcucsr: u8,
    /// IVCE.
    vector_change: TimedSequence,
    sfior: u8,
    /// Registers that hold a value and have no effect here: OCDR, XDIV, XMCRB, XMCRA and OSCCAL.
    inert: [u8; 5],

    ports: Ports,
    external: ExternalInterrupts,
    timers: Timers,
    pub usarts: [Usart; 2],
    pub spi: Spi,
    pub twi: Twi,
    adc: Adc,
    comparator: Comparator,
    eeprom: Eeprom,
    flash: SelfProgramming,
    watchdog: Watchdog,

    /// What the board was last told.
    pub drive: Drive,
    /// The pins that are high.
    pub levels: Pins,
    /// One bit for each vector that is requested, and the earliest deadline, as of the last change.
    requests: u64,
    pub deadline: u64,
    /// Nothing is due before this, but for the SPI and the board. It may be too early.
    #[serde(skip)]
    quiet_until: u64,
}

impl Peripherals {
    pub fn new(frequencies: Frequencies, fuses: Fuses) -> Self {
        Self::after_reset(Clocks::new(frequencies), fuses, POWER_ON_RESET, 0)
    }

    fn after_reset(clocks: Clocks, fuses: Fuses, mcucsr: u8, now: u64) -> Self {
        Self {
            fuses,
            cpu: Cpu::Running,
            reset_pending: false,
            mcucr: 0,
            mcucsr,
            vector_change: TimedSequence::default(),
            sfior: 0,
            inert: [0; 5],
            ports: Ports::default(),
            external: ExternalInterrupts::default(),
            timers: Timers::new(&clocks, now),
            usarts: Default::default(),
            spi: Spi::default(),
            twi: Twi::default(),
            adc: Adc::default(),
            comparator: Comparator::default(),
            eeprom: Eeprom::default(),
            flash: SelfProgramming::default(),
            watchdog: Watchdog::new(fuses.watchdog_always_on(), now),
            clocks,
            drive: Drive::default(),
            levels: Pins::default(),
            requests: 0,
            // The first look at the board.
            deadline: now,
            quiet_until: 0,
        }
    }

    /// The registers that can hold tags, by the name of their peripheral.
    pub fn data(&mut self) -> [(&'static str, Vec<&mut Byte>); 8] {
        let [usart0, usart1] = &mut self.usarts;
        [
            ("ports", self.ports.port.iter_mut().collect()),
            ("usart0", usart0.data().collect()),
            ("usart1", usart1.data().collect()),
            ("spi", self.spi.data().into()),
            ("twi", vec![&mut self.twi.twdr]),
            ("adc", self.adc.result.iter_mut().collect()),
            ("eeprom data register", vec![&mut self.eeprom.eedr]),
            ("flash page buffer", self.flash.data().collect()),
        ]
    }
}
