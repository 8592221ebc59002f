//! Where tainted bytes are, and how they got there.
//!
//! A [`Scanner`] lists the tainted bytes of a machine as it stands. Tags say nothing of their past, so an
//! [`Investigation`] answers the other questions by replaying parts of a recording under probes.

mod declassify;
mod forms;
mod history;
mod input;
mod investigation;
mod overview;
mod report;
mod runaway;
mod scanner;
mod traffic;
mod why;

pub use declassify::{NoSuchFunction, declassifier};
pub use forms::{KeyBlock, KnownValues, Secrets, Windows, in_digits};
pub use history::FindingsAt;
pub use investigation::Investigation;
pub use overview::Overview;
pub use report::*;
pub use scanner::Scanner;
pub use sysemu_guest::Guest;
pub use traffic::traffic;
