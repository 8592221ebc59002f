//! Every copy that a run ever held.

use serde::Serialize;

use super::finding::Finding;
use super::snapshot::Tracking;
use sysemu_guest::Instant;

/// The number of tainted bytes in memory from one moment on.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Sample {
    /// The moment.
    #[serde(flatten)]
    pub at: Instant,
    /// The number of bytes.
    pub tainted_bytes: u64,
}

/// The answer to `query --lifetime`.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Lifetime {
    /// Where the history ends.
    #[serde(flatten)]
    pub at: Instant,
    /// The rules in force.
    #[serde(flatten)]
    pub tracking: Tracking,
    /// False if there were too many tainted writes to follow, so that the history ends early.
    pub complete: bool,
    /// How many bytes of memory are tainted where the history ends.
    pub tainted_bytes: u64,
    /// The copies, ranked. Each has the owner that it had at birth.
    pub findings: Vec<Finding>,
    /// Tainted bytes over time.
    pub timeline: Vec<Sample>,
}
