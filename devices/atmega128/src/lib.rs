//! The ATmega128: an AVR core, its memories and its peripherals.
//!
//! A board implements [`Board`], and runs an [`Atmega128`] against itself. Peripherals keep deadlines and are never
//! ticked, so sleep costs nothing. Registers and bits have the names that the datasheet gives them.

mod adc;
mod board;
mod byte;
mod chip;
mod clock;
mod comparator;
mod eeprom;
mod fuses;
mod peripherals;
mod pins;
mod polling;
mod ports;
mod power;
mod self_programming;
mod serial;
mod timer;
mod vector;
mod watchdog;

pub use board::{Analog, Board, TwiReply, TwiRequest, Voltage};
pub use byte::Byte;
pub use chip::Atmega128;
pub use clock::{Frequencies, NEVER};
pub use fuses::Fuses;
pub use pins::{Drive, Pin, Pins, Port};
pub use power::SleepMode;
