//! What gdb wants to stop at, and the reasons for which a motion stops.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use sysemu_core::Watch;
use sysemu_guest::search::Direction;

use crate::condition::Condition;

/// What gdb asks for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Motion {
    pub direction: Direction,
    /// The thread that is to move by one instruction. Without one, the motion goes on to a trap.
    pub step: Option<u32>,
    /// gdb believes that the other threads stand still, and must hear nothing of them.
    pub is_exclusive: bool,
}

impl Motion {
    pub fn onwards(direction: Direction) -> Self {
        Self { direction, step: None, is_exclusive: false }
    }
}

/// Why a motion ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Stepped,
    Breakpoint,
    Watchpoint(Watchpoint),
    /// The process is about to get this Linux signal.
    Signal(u8),
    SystemCall(u32),
    SystemCallReturn(u32),
    Fork {
        child: u32,
        is_vfork: bool,
    },
    /// The process is at the first instruction of a new program.
    Exec,
    /// The kernel has loaded a module.
    Module,
    /// There is no more history in this direction.
    Edge(Direction),
    Interrupted,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Watchpoint {
    /// As gdb knows it.
    pub address: u64,
    /// As the processor knows it.
    pub watch: Watch,
}

impl Watchpoint {
    /// Whether such an access sets it off.
    pub fn sees(&self, address: u64, bytes: u64, is_write: bool) -> bool {
        overlap(&(address..address.saturating_add(bytes)), &self.watch.range)
            && if is_write { self.watch.writes } else { self.watch.reads }
    }
}

pub(crate) fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

/// Those of one process, or of the machine.
#[derive(Clone, Default)]
pub(crate) struct Traps {
    /// By address, and by whether gdb takes it for one in hardware. It stops if it has no conditions, or one holds.
    pub breakpoints: BTreeMap<(u64, bool), Vec<Condition>>,
    /// gdb may set the same one twice, and then removes it twice.
    pub watchpoints: Vec<Watchpoint>,
    /// The numbers of the system calls to stop at. An empty list means all.
    pub system_calls: Option<Vec<u32>>,
}

impl Traps {
    pub fn breakpoints_at(&self, address: u64) -> impl Iterator<Item = &Vec<Condition>> {
        self.breakpoints.range((address, false)..=(address, true)).map(|(_, conditions)| conditions)
    }

    pub fn catches_system_call(&self, number: u32) -> bool {
        self.system_calls.as_ref().is_some_and(|numbers| numbers.is_empty() || numbers.contains(&number))
    }
}

/// What gdb wants to hear of in every process.
#[derive(Clone, Default)]
pub(crate) struct Events {
    pub forks: bool,
    pub execs: bool,
    pub modules: bool,
    /// The Linux signals that have a handler, but for these. Without a set, none.
    pub signals_except: Option<BTreeSet<u8>>,
}
