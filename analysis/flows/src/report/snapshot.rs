//! Every tainted byte at one moment.

use serde::Serialize;
use sysemu_guest::{Feature, Frame, Gap, Instant};
use sysemu_taint::CutKind;

use super::finding::Finding;

/// A function at which tags were stopped.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct CutReport {
    /// The function's name.
    pub function: String,
    /// Why tags stop there.
    pub kind: CutKind,
    /// How often a declassified function has returned since the first tainted input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub returns: Option<u64>,
}

/// Taint has spread far beyond copies of the secret, so findings mean little.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Runaway {
    /// When it began.
    pub began: Instant,
    /// The address of the instruction at which it began.
    pub address: u64,
    /// That instruction's call stack, innermost first.
    pub stack: Vec<Frame>,
    /// What the instruction did, in words.
    pub cause: String,
}

/// The rules under which an answer holds.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Tracking {
    /// The value of `--taint`.
    pub sources: String,
    /// The value of `--policy`.
    pub policy: String,
    /// How many tainted bytes had entered the machine. With none, an empty answer proves nothing.
    pub delivered_bytes: u64,
    /// Every function at which tags stop.
    pub cuts: Vec<CutReport>,
    /// Present if taint ran away.
    pub runaway: Option<Runaway>,
    /// What the guest's kernel does not let us read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unreadable: Vec<Gap>,
}

impl Tracking {
    /// Why taint is not cut where it must be. Tags then spread to bytes that say nothing of the secret.
    pub fn missing_cut(&self) -> Option<&Gap> {
        self.unreadable.iter().find(|gap| gap.feature == Feature::TaintCuts)
    }
}

/// The answer to `query --where-tainted`.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Snapshot {
    /// The moment asked about.
    #[serde(flatten)]
    pub at: Instant,
    /// The rules in force.
    #[serde(flatten)]
    pub tracking: Tracking,
    /// How many bytes are tainted in the whole machine.
    pub tainted_bytes: u64,
    /// Those bytes, ranked.
    pub findings: Vec<Finding>,
    /// For how many of the last of them no writer was sought.
    pub undescribed: u64,
}
