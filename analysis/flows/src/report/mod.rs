//! The answers to taint queries, as plain values from which text, JSON and HTML are rendered.

mod chain;
mod finding;
mod form;
mod lifetime;
mod snapshot;
mod traffic;

pub use chain::{Chain, Link, Origin, Step};
pub use finding::{DiscardKind, Discarded, Ending, Finding, Occurrence, Space};
pub use form::{Encoding, Form};
pub use lifetime::{Lifetime, Sample};
pub use snapshot::{CutReport, Runaway, Snapshot, Tracking};
pub use traffic::{Direction, EthernetPacket, Traffic};
