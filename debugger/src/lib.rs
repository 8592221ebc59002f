//! Serves a recording to gdb, forwards and backwards, and writes core files.
//!
//! A [`Debugger`] is a position in a recording, and a *subject* that gdb looks at there: a whole PC, one Linux
//! process, or a mote. A position is an instruction count.

mod address;
mod condition;
mod cursor;
mod debugger;
mod detector;
mod elf;
mod error;
mod locate;
mod monitor;
mod process_travel;
mod protocol;
mod scratch;
mod string_chunk;
mod subject;
mod traps;
mod travel;

pub use address::{Address, Listener};
pub use debugger::{Debugger, Options, Start};
pub use error::GdbError;
pub use monitor::Explain;
pub use protocol::{Client, Link, serve};
pub use sysemu_linux::ProcessChoice;
