//! The reports of `analyze` and `trace`. Whatever the guest chose is escaped.

mod checks;
mod emissions;
mod energy;
mod flame_graph;
mod memory;
mod profile;
mod races;
mod stack;
mod timing;
mod trace;
mod words;

pub use self::checks::{Check, Checked};
pub use self::emissions::{Emitted, Marked, PathReport, Trained, write_predicted};
pub use self::flame_graph::write_flame_graph;
pub use self::profile::{write_folded, write_lcov};
pub use self::trace::{Outline, write_sequence};
