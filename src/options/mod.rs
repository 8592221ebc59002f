//! Groups of options that several commands share, and their conversion to configurations.

mod machine;
mod motes;
mod taint;
mod target;

pub use machine::{BoardName, EngineOption, GuestName, MachineOptions, PcOptions, RunArguments};
pub use taint::{RuleOptions, TaintOptions};
pub use target::{FileOption, Target};
