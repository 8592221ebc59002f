//! MicaZ motes, and the radio network that joins them.
//!
//! A [`Network`] is the machine, even of one mote. Each mote is an ATmega128 on a board with a CC2420 radio, an
//! AT45DB041 flash, a DS2401 serial number, three LEDs and sensors. The parts keep time in nanoseconds of the
//! network; only the chip counts cycles.

mod air;
mod board;
mod cc2420;
mod clock;
mod config;
mod control;
mod data_register;
mod event;
mod exchange;
mod group;
mod mote;
mod network;
mod parts;
mod restart;
mod rng;
mod schedule;
mod topology;
mod turn;
mod worker_pool;

pub use cc2420::frame::{MAX_BODY_BYTES, checksum};
pub use clock::Clock;
pub use config::{Link, MoteConfig, NetworkConfig};
pub use control::Control;
pub use data_register::DataRegister;
pub use event::{Cell, Event, FrameId, MoteEventKind, MoteState, Part, RadioState, ReceiveOutcome};
pub use mote::Mote;
pub use network::Network;
pub use parts::at45db::FLASH_BYTES;
pub use parts::sensors::Reading;
pub use parts::wiring::PIN_NAMES;
pub use restart::{RestartCause, Restarts};
pub use sysemu_atmega128::Fuses;
