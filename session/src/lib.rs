//! Starts a machine, runs a script on it, and opens recordings.
//!
//! A run takes a configuration and a [`Frontend`], which stands for the terminal, and returns a typed result.

pub mod agent;
mod cache;
mod chaos;
mod config;
mod console;
mod file_set;
mod frontend;
mod host;
mod interact;
mod invocation;
pub mod linux;
mod live;
mod motes;
mod peripherals;
mod piece;
pub mod play;
pub mod program;
mod recordings;
mod run;
pub mod script;
mod seed_search;
mod stand_in;
mod start;
pub mod stdio;
mod throttle;
mod transcript;

pub use config::{Hardware, LinuxOptions, OwnKernel, RunConfig, RunOptions, Workload};
pub use console::Console;
pub use file_set::{FileSet, absolute};
pub use frontend::{Action, Activity, Frontend, Headless};
pub use host::Host;
pub use linux::cached_kernel;
pub use live::{Ending, Live, Runner, TaggedBytes};
pub use motes::{FuseSettings, MoteOptions, Motes, SensorSetting, SerialLines, UartEnd, processor_of};
pub use piece::Piece;
pub use recordings::{
    TaintChoice, console_of, newest_recording, next_recording, open_recording, replay_with_tags, rules_for, screen,
};
pub use run::{RunReport, run, run_with_stdio};
pub use script::{Script, ScriptError};
pub use seed_search::{CapturedOutput, Failure, find_failure};
pub use stand_in::StandIn;
pub use start::power_on_motes;
pub use transcript::excerpt;
