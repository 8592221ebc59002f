//! What a user does, as a library: run a machine, open a recording, audit a program.
//!
//! Each takes a configuration and an [`Attendant`], which stands for the terminal, and returns a typed result.

mod agent;
mod attendant;
pub mod audit;
mod cache;
mod config;
mod console;
mod demo;
mod host;
mod info;
mod inspect;
mod interact;
mod linux;
mod live;
mod motes;
mod pace;
mod parcel;
mod peripherals;
mod play;
mod recordings;
mod run;
mod script;
mod start;
mod story;
mod transcript;

pub use attendant::{Action, Activity, Attendant, Nobody};
pub use config::{Conduct, Guest, Hardware, LinuxOptions, OwnKernel, RunConfig};
pub use console::Console;
pub use demo::{Demo, DemoStage, demo, mote_demo};
pub use info::{Info, LoggedInput};
pub use inspect::{Inspection, MemoryContents, ProcessEntry, ProcessList, ScreenText};
pub use linux::cached_kernel;
pub use live::Ending;
pub use motes::{MoteOptions, Motes, SensorSetting, SerialLines, UartEnd, processor_of};
pub use recordings::{TaintChoice, console_of, newest_recording, next_recording, replay_with_tags, screen};
pub use run::{RunReport, run};
pub use script::{Script, ScriptError};
pub use story::Story;
