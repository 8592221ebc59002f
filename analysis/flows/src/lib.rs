//! Where tainted bytes are, and how they got there.
//!
//! A [`Survey`] lists the tainted bytes of a machine as it stands. Tags say nothing of their past, so an
//! [`Investigation`] answers the other questions by replaying parts of a recording under probes.

mod declassify;
mod forms;
mod history;
mod input;
mod investigation;
mod overview;
mod report;
mod runaway;
mod survey;
mod traffic;
mod why;

pub use declassify::{NoSuchFunction, declassifier};
pub use forms::{KeyBlock, KnownValues, Secrets, Windows, in_digits};
pub use history::Sighting;
pub use investigation::Investigation;
pub use overview::Overview;
pub use report::*;
pub use survey::Survey;
pub use sysemu_guest::Guest;
pub use traffic::traffic;
