//! Running one of the host's programs in the ready guest.

mod options;
mod user;

pub use options::{ProgramOptions, Variable};
