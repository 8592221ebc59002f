//! Analyses of a recording: smashed stacks, data races and profiles.
//!
//! Each replays a [`Scope`] under a probe. They learn about the guest from a
//! [`Tracker`](sysemu_guest::tracker::Tracker).

mod profile;
mod races;
mod scope;
mod stack;

pub use profile::*;
pub use races::*;
pub use scope::{Scope, Stretch, ToolError};
pub use stack::*;
pub use sysemu_guest::tracker::Context;
pub use sysemu_linux::ProcessChoice;
