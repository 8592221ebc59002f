//! Tells which steps set off a breakpoint or a watchpoint.

use std::ops::Range;

use sysemu_core::{Control, Event, Interest, MemoryAccess, State, Step, VirtAddr, Watch};
use sysemu_guest::little_endian;
use sysemu_guest::search::{Direction, Phase, Query};
use sysemu_ir::Kind;

use crate::condition::Operands;
use crate::string_chunk::Chunk;
use crate::subject::{Actor, Subject};
use crate::traps::{Motion, Reason, Traps, Watchpoint, overlap};

/// A reason to stop, and what is left to do about where exactly.
pub(crate) struct Hit {
    pub reason: Reason,
    pub refinement: Option<Refinement>,
}

pub(crate) enum Refinement {
    /// The access is that of one element.
    Within(Chunk),
    /// No instruction was seen to write. The bytes were still the old ones at this count.
    ChangedSince(u64),
}

impl From<Reason> for Hit {
    fn from(reason: Reason) -> Self {
        Self { reason, refinement: None }
    }
}

/// Watched bytes, and the parts of RAM that hold them.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Contents {
    pub bytes: Vec<u8>,
    parts: Vec<Range<u64>>,
}

impl Contents {
    /// `None` unless writes are watched, and the subject has those bytes whoever runs.
    pub fn of(point: &Watchpoint, subject: &dyn Subject, state: &State) -> Option<Self> {
        let (mut contents, mut rest) =
            (Self::default(), Some(point.watch.range.clone()).filter(|_| point.watch.writes)?);
        while !rest.is_empty() {
            let address = VirtAddr(rest.start);
            let ((physical, page), length) =
                (subject.page(state, address)?, (rest.end - rest.start).min(address.left_in_page() as u64));
            contents.bytes.extend(page.get(address.page_offset()..)?.get(..length as usize)?);
            contents.parts.extend(physical.map(|start| start.0..start.0 + length));
            rest.start += length;
        }
        Some(contents)
    }
}

/// A watchpoint sees the subject's own accesses by their addresses. It sees those of the kernel and of other processes
/// by where the bytes are in RAM. Whatever else changes them, such as a device or a new mapping, it notices at the next
/// interrupt or return from the kernel.
pub(crate) struct Detector<'a> {
    subject: &'a dyn Subject,
    traps: &'a Traps,
    motion: Motion,
    /// The instruction count at which the motion began.
    start: u64,
    /// Those of each watchpoint as last known, and the count then.
    known: Vec<(Option<Contents>, u64)>,
    /// Whether the instruction that is under way is at a breakpoint whose condition held before it.
    is_at_breakpoint: bool,
}

impl<'a> Detector<'a> {
    pub fn new(subject: &'a dyn Subject, traps: &'a Traps, motion: Motion, start: u64) -> Self {
        Self { subject, traps, motion, start, known: Vec::new(), is_at_breakpoint: false }
    }

    /// A single step looks at no breakpoint: gdb does that itself.
    pub fn breaks_at(&self, pc: u64, state: &State) -> bool {
        let operands = Live { subject: self.subject, state };
        let mut breakpoints = self.traps.breakpoints_at(pc).filter(|_| self.motion.step.is_none());
        breakpoints.any(|conditions| conditions.is_empty() || conditions.iter().any(|it| it.holds(&operands)))
    }

    /// Forward, a breakpoint stops before its instruction. Backward, only an instruction that completed counts, so
    /// that one that faulted and ran again is met once.
    fn breakpoint(&mut self, phase: Phase, step: &Step<'_>, state: &State) -> bool {
        if phase == Phase::Before {
            self.is_at_breakpoint = self.breaks_at(step.pc, state) && self.actor(step, state) != Actor::Other;
            return self.is_at_breakpoint
                && self.motion.direction == Direction::Forwards
                && step.counts.instructions > self.start;
        }
        let has_completed =
            matches!(step.event, Event::Instruction { .. }) && self.traps.breakpoints_at(step.pc).next().is_some();
        std::mem::take(&mut self.is_at_breakpoint) && has_completed && self.motion.direction == Direction::Backwards
    }

    fn actor(&self, step: &Step<'_>, state: &State) -> Actor {
        let is_unheard = |thread| self.motion.is_exclusive && self.subject.running_thread(state) != Some(thread);
        if self.motion.step.is_some_and(is_unheard) { Actor::Other } else { self.subject.actor(step, state) }
    }

    fn own_access(&self, step: &Step<'_>, state: &State) -> Option<Hit> {
        let sees = |point: &Watchpoint, it: &MemoryAccess| {
            !it.port && point.sees(it.address.0, it.bytes.len() as u64, it.write)
        };
        let point =
            self.traps.watchpoints.iter().find(|point| step.accesses.iter().any(|access| sees(point, access)))?;
        let chunk = match self.actor(step, state) {
            Actor::Other => return None,
            Actor::Kernel => None,
            Actor::Subject => self.subject.x86_bits().and_then(|bits| Chunk::of(step, state, bits)),
        };
        Some(Hit { reason: Reason::Watchpoint(point.clone()), refinement: chunk.map(Refinement::Within) })
    }

    /// Looks at the watched bytes again, and gives the first watchpoint whose bytes have changed.
    fn change(&mut self, step: &Step<'_>, state: &State) -> (Option<Hit>, Control) {
        let (mut hit, mut control) = (None, Control::Continue);
        for (point, (known, then)) in self.traps.watchpoints.iter().zip(&mut self.known) {
            let Some(now) = Contents::of(point, self.subject, state) else { continue };
            let is_written = |access: &MemoryAccess| {
                let touched = access.physical.0..access.physical.0.saturating_add(access.bytes.len() as u64);
                access.write && !access.port && now.parts.iter().any(|part| overlap(part, &touched))
            };
            if known.as_ref().is_some_and(|known| known.bytes != now.bytes) {
                let refinement = (!step.accesses.iter().any(is_written)).then_some(Refinement::ChangedSince(*then));
                hit.get_or_insert(Hit { reason: Reason::Watchpoint(point.clone()), refinement });
            }
            if known.as_ref().is_none_or(|known| known.parts != now.parts) {
                control = Control::Reconsider;
            }
            (*known, *then) = (Some(now), state.counts.instructions);
        }
        // gdb hears of nothing but the one thread while it steps that over a breakpoint, and compares values after.
        (hit.filter(|_| !self.motion.is_exclusive || self.motion.step.is_none()), control)
    }
}

impl Query for Detector<'_> {
    type Hit = Hit;

    fn start(&mut self, state: &State) {
        let contents = |point| (Contents::of(point, self.subject, state), state.counts.instructions);
        self.known = self.traps.watchpoints.iter().map(contents).collect();
    }

    fn interest(&self) -> Interest {
        let parts = self.known.iter().filter_map(|(contents, _)| contents.as_ref()).flat_map(|it| it.parts.clone());
        let physical = parts.map(|range| Watch { range, physical: true, reads: false, writes: true });
        let compares =
            self.subject.x86_bits().is_some() && self.traps.watchpoints.iter().any(|point| point.watch.writes);
        Interest {
            addresses: self
                .traps
                .breakpoints
                .keys()
                .map(|&(address, _)| address)
                .filter(|_| self.motion.step.is_none())
                .collect(),
            watches: self.traps.watchpoints.iter().map(|point| point.watch.clone()).chain(physical).collect(),
            kinds: Vec::from_iter(compares.then_some(Kind::SystemReturn)),
            interrupts: compares,
            ..Interest::default()
        }
    }

    fn test(&mut self, phase: Phase, step: &Step<'_>, state: &State) -> (Option<Hit>, Control) {
        let breakpoint = self.breakpoint(phase, step, state).then(|| Reason::Breakpoint.into());
        if phase == Phase::Before || self.traps.watchpoints.is_empty() {
            return (breakpoint, Control::Continue);
        }
        let (change, control) = self.change(step, state);
        (self.own_access(step, state).or(change).or(breakpoint), control)
    }
}

/// The subject as it runs.
struct Live<'a> {
    subject: &'a dyn Subject,
    state: &'a State,
}

impl Operands for Live<'_> {
    fn register(&self, number: usize) -> Option<u64> {
        self.subject.live_register(self.state, number)
    }

    fn memory(&self, address: u64, bytes: usize) -> Option<u64> {
        let first = VirtAddr(address).left_in_page().min(bytes);
        let part = |address, length| {
            self.state.memory.read(self.subject.physical(self.state, address)?, length).map(little_endian)
        };
        let high =
            if first < bytes { part(address.wrapping_add(first as u64), bytes - first)? << (8 * first) } else { 0 };
        Some(part(address, first)? | high)
    }
}
