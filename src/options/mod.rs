//! Groups of options that several commands share, and their conversion to configurations.

mod machine;
mod motes;
mod program;
mod secret;
mod solver;
mod taint;
mod target;

pub use machine::{BoardName, EngineOption, GuestName, MachineOptions, PcOptions, RunArguments};
pub use program::ProgramArguments;
pub use secret::SecretOptions;
pub use solver::SolverOptions;
pub use taint::{RuleOptions, TaintOptions};
pub use target::{FileOption, Target};
