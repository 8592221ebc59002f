//! What `analyze stack` finds.

use serde::Serialize;
use sysemu_flows::Chain;
use sysemu_guest::{Frame, Instant};

use crate::scope::{Stretch, Unchecked};
use sysemu_guest::tracker::Context;

/// The answer of [`check_stacks`](crate::check_stacks).
#[derive(Debug, Serialize)]
pub struct StackReport {
    #[serde(flatten)]
    pub stretch: Stretch,
    /// How many returns were compared with their calls.
    pub returns_checked: u64,
    /// In the order of time.
    pub findings: Vec<StackFinding>,
    /// False if there were more findings than are kept.
    pub complete: bool,
    pub unchecked: Vec<Unchecked>,
}

/// Something that went wrong with control flow.
#[derive(Debug, Serialize)]
pub struct StackFinding {
    #[serde(flatten)]
    pub problem: StackProblem,
    /// When it was first noticed.
    #[serde(flatten)]
    pub at: Instant,
    #[serde(flatten)]
    pub context: Context,
    /// The call stack then, innermost first.
    pub stack: Vec<Frame>,
    /// How often it happened at this place.
    pub occurrences: u64,
}

/// The kinds of finding.
#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum StackProblem {
    /// A return address is not what its call pushed.
    ReturnAddress {
        /// Where it lies.
        address: u64,
        expected: u64,
        found: u64,
        /// `None` if no instruction did it, but a device.
        overwrite: Option<Overwrite>,
        /// How the first tainted byte of it came from the input, if it has one.
        input: Option<Box<Chain>>,
        /// How many bytes of that input the guest had read before this one, if it read it from a device's register.
        input_offset: Option<u64>,
    },
    /// A jump, call or return went to an address that depends on tainted input.
    TaintedJump { target: u64 },
    /// A mote's stack has grown into its variables or its heap, or a task's has outgrown its place.
    StackOverflow {
        /// The lowest address of the stack.
        address: u64,
        /// The first address above the data.
        data_end: u64,
        /// The variable that it has reached.
        variable: Option<String>,
        /// Tasks count from 1, in the order in which they first ran.
        task: Option<usize>,
    },
}

/// The instruction that first changed a return address.
#[derive(Debug, Serialize)]
pub struct Overwrite {
    #[serde(flatten)]
    pub at: Instant,
    /// Its call stack, innermost first.
    pub written_by: Vec<Frame>,
}
