//! Puts the program and its secret into the guest, and runs it.

pub mod delivery;
pub mod libraries;
pub mod program;
pub mod run;
pub mod search_path;
