//! What the chip is soldered to.

use crate::byte::Byte;
use crate::clock::{Frequencies, NEVER};
use crate::pins::{Drive, Pins};
use crate::power::SleepMode;

/// A pin whose voltage the ADC or the comparator measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Analog {
    /// ADC0 to ADC7.
    Adc(u8),
    Ain0,
    Ain1,
    Aref,
    Avcc,
}

/// A voltage, and the tag of what is derived from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Voltage {
    pub microvolts: u32,
    pub tag: u8,
}

/// One step of a TWI (I²C) master.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TwiRequest {
    /// A start condition, then a 7-bit address and the read bit.
    Address(u8),
    Write(Byte),
    /// `acknowledge` asks for more bytes after this one.
    Read {
        acknowledge: bool,
    },
    Stop,
}

/// A slave's answer to a [`TwiRequest`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TwiReply {
    /// No acknowledgement. A read gives 0xff.
    Silence,
    Acknowledge,
    Data(Byte),
}

/// The parts around the chip. The defaults describe a chip with only power connected.
///
/// `now` is in CPU cycles since power-on, and never decreases. Before any call at `now`, the chip has called
/// [`advance`](Self::advance) for each earlier deadline. After any call that may change them, it asks again for
/// [`drive`](Self::drive) and [`deadline`](Self::deadline). Calls depend only on what the firmware does, never on
/// how a run is sliced.
pub trait Board {
    /// When the board next does something by itself, or [`NEVER`].
    fn deadline(&self) -> u64 {
        NEVER
    }

    /// Called exactly at the deadline, which must then move on.
    fn advance(&mut self, _now: u64) {}

    /// What the board does to the pins.
    fn drive(&self) -> Drive {
        Drive::default()
    }

    /// The chip has changed its outputs or pull-ups. Those of SPI, TWI and the USARTs are not shown bit by bit.
    fn pins_changed(&mut self, _now: u64, _chip: &Drive) {}

    /// Comes before that, for each write to PORTD: the pins that it changes, and the tag of the data that decided
    /// them. Nothing but tags may depend on it.
    fn shifting(&mut self, _changed: Pins, _tag: u8) {}

    /// The chip, as SPI master, has shifted out the last bit of `byte`. Returns the byte shifted in.
    fn spi_exchange(&mut self, _now: u64, _byte: Byte) -> Byte {
        0xff.into()
    }

    /// USART 0 or 1 has sent the stop bit of `byte`.
    fn usart_transmit(&mut self, _now: u64, _usart: usize, _byte: Byte) {}

    /// The next byte to put on that USART's receive line. Asked whenever the line is idle and the receiver is on.
    fn usart_receive(&mut self, _now: u64, _usart: usize) -> Option<Byte> {
        None
    }

    /// The chip, as TWI master, has finished a step.
    fn twi(&mut self, _now: u64, _request: TwiRequest) -> TwiReply {
        TwiReply::Silence
    }

    /// The ADC gives `1024 * input / reference`, rounded down.
    fn voltage(&mut self, _now: u64, pin: Analog) -> Voltage {
        Voltage { microvolts: if matches!(pin, Analog::Aref | Analog::Avcc) { 3_000_000 } else { 0 }, tag: 0 }
    }

    /// The CPU cycles that an EEPROM write takes: 8,448 cycles of an RC oscillator of about 1 MHz.
    fn eeprom_write_cycles(&mut self, _now: u64, frequencies: Frequencies) -> u64 {
        frequencies.cycles_in(8448)
    }

    /// The CPU has gone to sleep, or with `None` runs again.
    fn sleep_changed(&mut self, _now: u64, _mode: Option<SleepMode>) {}

    /// The watchdog has reset the chip.
    fn watchdog_expired(&mut self, _now: u64) {}

    /// The CPU enters a handler.
    fn interrupt_taken(&mut self, _now: u64, _vector: u8) {}

    /// The CPU runs the instruction at address 0, after a reset or by a jump.
    fn passed_address_zero(&mut self, _now: u64) {}

    /// Whether the chip runs on at full speed if XDIV divides its clock. Otherwise it halts, as that is not modelled.
    fn ignores_clock_divider(&self) -> bool {
        false
    }
}

/// A chip with nothing attached.
impl Board for () {}
