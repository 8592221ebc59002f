//! Finds calls, returns, system calls and accesses in a recording, forwards and backwards.
//!
//! A [`Selector`] says what to look for. A [`Matcher`] is the probe that recognises it in a running machine. A
//! [`Search`] replays no more of a recording than it takes to find the nearest [`Hit`]s, on an [`Explorer`], which
//! also reads the machine at any moment.

mod error;
mod explorer;
mod matcher;
mod registers;
mod search;
mod selector;
mod variables;

pub use error::EventError;
pub use explorer::{Explorer, Running};
pub use matcher::{Hit, Matcher};
pub use registers::Register;
pub use search::{Found, Search};
pub use selector::{Accesses, Selector, What};
pub use sysemu_guest::search::Direction;
pub use sysemu_linux::ProcessChoice;
pub use sysemu_symbols::ValueKind;
