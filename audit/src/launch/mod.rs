//! Puts the program and its secret into the guest, and runs it.

pub mod delivery;
mod dialogue;
mod doubts;
pub mod own_copies;
pub mod run;
