//! The work of the commands that need no crate of their own. Each returns a typed result, and prints nothing.

mod demo;
mod info;
mod inspect;

pub use demo::{Demo, DemoStage, demo, mote_demo};
pub use info::{Info, LoggedInput};
pub use inspect::{Inspection, MemoryContents, ProcessEntry, ProcessList, ScreenText};
