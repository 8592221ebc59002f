//! Breakpoints and watchpoints, and the reasons for which a motion stops.

use std::ops::Range;

use sysemu_core::{Event, Interest, Step, Watch};

use sysemu_guest::search::{Direction, Phase};

/// What gdb asks for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Motion {
    pub direction: Direction,
    /// The thread that is to move by one instruction. Without one, the motion goes on to a trap.
    pub step: Option<u32>,
    /// gdb believes that the other threads stand still, and must hear nothing of them.
    pub is_exclusive: bool,
}

/// Why a motion ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Stepped,
    Breakpoint,
    Watchpoint(Watchpoint),
    /// The process is about to die of this Linux signal.
    Signal(u8),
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

/// gdb may set the same one twice, and then removes it twice.
#[derive(Default)]
pub(crate) struct Traps {
    pub breakpoints: Vec<u64>,
    pub watchpoints: Vec<Watchpoint>,
}

impl Traps {
    /// What a probe must be shown. A single step looks at no breakpoint: gdb does that itself.
    pub fn interest(&self, motion: Motion) -> Interest {
        Interest {
            addresses: self.breakpoints.iter().copied().filter(|_| motion.step.is_none()).collect(),
            watches: self.watchpoints.iter().map(|point| point.watch.clone()).collect(),
            ..Interest::default()
        }
    }

    /// The trap that `step` sets off, in a motion that began at instruction count `start`.
    ///
    /// Forward, a breakpoint stops before its instruction. Backward, only an instruction that completed counts, so
    /// that one that faulted and ran again is met once.
    pub fn hit(&self, motion: Motion, start: u64, phase: Phase, step: &Step<'_>) -> Option<Reason> {
        let is_due = match motion.direction {
            Direction::Forwards => phase == Phase::Before && step.counts.instructions > start,
            Direction::Backwards => phase == Phase::After && matches!(step.event, Event::Instruction { .. }),
        };
        let breaks = is_due && motion.step.is_none() && self.breakpoints.contains(&step.pc);
        let watched = self.watchpoints.iter().find(|Watchpoint { watch, .. }| {
            step.accesses.iter().any(|access| {
                let touched = access.address.0..access.address.0.saturating_add(access.bytes.len() as u64);
                !access.port && overlap(&touched, &watch.range) && if access.write { watch.writes } else { watch.reads }
            })
        });
        watched.cloned().map(Reason::Watchpoint).or(breaks.then_some(Reason::Breakpoint))
    }
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}
