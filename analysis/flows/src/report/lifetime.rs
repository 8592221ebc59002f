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
    /// Always true. Scripts for the first release, whose histories could end early, still read it.
    pub complete: bool,
    /// How many bytes of memory are tainted where the history ends.
    pub tainted_bytes: u64,
    /// The copies, ranked. Each has the owner that it had at birth.
    pub findings: Vec<Finding>,
    /// How many of them have no owner and no call stacks.
    pub undescribed: u64,
    /// Tainted bytes over time.
    pub timeline: Vec<Sample>,
    /// Within each stretch of this length, the timeline has only the peak and the last change. With 0 it has them all.
    pub timeline_step_ns: u64,
}
