//! What a trace shows.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::instrument::Method;
use crate::program::Place;

/// The answer of [`reconstruct`](crate::reconstruct).
#[derive(Debug, Default, Serialize)]
pub struct Reconstruction {
    pub method: Method,
    /// Whether exactly one path fits the whole trace.
    pub exact: bool,
    #[serde(skip)]
    pub sequence: Vec<Executed>,
    pub instructions: usize,
    /// How many of them belong to only some of the paths that fit.
    pub uncertain_instructions: usize,
    pub interrupts: usize,
    pub snapshots: usize,
    pub trace_bytes: usize,
    pub ending: Ending,
    /// The last block that the path enters.
    pub last_block: Option<Place>,
    pub ambiguities: Vec<Ambiguity>,
    /// If any choice is open: all the blocks to log in the next run, those of this one included.
    pub log: BTreeSet<u32>,
    /// How often each block ran in the whole trace.
    pub blocks: Vec<BlockCount>,
}

/// One instruction on the path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Executed {
    /// Where it is in the original firmware.
    pub address: u32,
    /// Where its copy is in the instrumented firmware.
    pub copy: u32,
    /// False where other paths fit too.
    pub is_certain: bool,
}

/// Why the path ends where it does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    /// The path reaches the last snapshot.
    #[default]
    Complete,
    /// The same, but the mote ran on with no room for more.
    FlashFull,
    /// The firmware restarted after the last block, though no path of its code leads there.
    Restarted,
    /// No path goes on from the last block and fits the trace.
    NoPath,
    /// Too many paths fit to follow them all.
    TooManyPaths,
}

/// A choice that the trace leaves open.
#[derive(Debug, Serialize)]
pub struct Ambiguity {
    /// Logging this block decides it.
    pub log: Place,
    /// How many instructions had run when it first arose.
    pub first_instruction: usize,
    pub occurrences: usize,
}

#[derive(Debug, Serialize)]
pub struct BlockCount {
    pub block: Place,
    pub count: u64,
}
