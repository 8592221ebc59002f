//! Single instructions of a run, and what can be learnt by going back to them.

use std::collections::BTreeMap;

use sysemu_core::{Counts, Nanos, PAGE_BYTES, Step};
use sysemu_micaz::Clock;
use sysemu_replay::{Board, Point, Position, Recording, ReplayError, Replayer};

use crate::guest::{Guest, Holder};
use crate::report::{Finding, Frame, Instant};

/// A processor's index, and a physical address in its memory.
pub(crate) type Place = (usize, u64);

/// An instruction, by the counters before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Site {
    pub processor: usize,
    pub counts: Counts,
    pub pc: u64,
}

impl Site {
    pub fn of(step: &Step<'_>) -> Self {
        Self { processor: step.processor, counts: step.counts, pc: step.pc }
    }

    /// Where to seek to be just before it.
    pub fn point(&self) -> Point {
        Point::Instruction { processor: self.processor, count: self.counts.instructions }
    }

    /// Its guest time. Between two checkpoints, a PC's clock is taken to run evenly.
    pub fn time(&self, recording: &Recording) -> Nanos {
        if let Board::Micaz(network) = &recording.description().board {
            return Nanos(Clock::new(network, self.processor).time_of(self.counts.ticks));
        }
        let ticks = |position: &Position| position.counts.get(self.processor).map_or(0, |counts| counts.ticks);
        let checkpoints = recording.checkpoints();
        let next = checkpoints.partition_point(|it| ticks(&it.position) <= self.counts.ticks).max(1);
        let (from, to) =
            (&checkpoints[next - 1].position, checkpoints.get(next).map_or(recording.end(), |it| &it.position));
        let elapsed = u128::from(self.counts.ticks.saturating_sub(ticks(from)))
            * u128::from(to.time.0.saturating_sub(from.time.0));
        Nanos(
            from.time
                .0
                .saturating_add(elapsed.checked_div(ticks(to).saturating_sub(ticks(from)).into()).unwrap_or(0) as u64),
        )
    }

    pub fn instant(&self, recording: &Recording) -> Instant {
        Instant { instructions: self.counts.instructions, seconds: self.time(recording).seconds() }
    }

    /// Makes this the moment of `finding`'s birth.
    pub fn bear(&self, recording: &Recording, finding: &mut Finding) {
        (finding.born, finding.born_ns) = (Some(self.counts.instructions), Some(self.time(recording).0));
    }

    fn key(&self) -> (usize, u64) {
        (self.processor, self.counts.instructions)
    }
}

/// The instruction that gave a byte its content.
#[derive(Clone, Copy)]
pub(crate) struct Write {
    pub site: Site,
    /// The physical address of the page that it read, if it copied a whole page to another.
    pub copied_page: Option<u64>,
}

impl Write {
    pub fn of(step: &Step<'_>) -> Self {
        let copied_page = match step.accesses {
            [from, to] if from.bytes.len() == PAGE_BYTES && to.bytes.len() == PAGE_BYTES => Some(from.physical.0),
            _ => None,
        };
        Self { site: Site::of(step), copied_page }
    }
}

/// What was so just before one instruction.
#[derive(Default)]
struct Scene {
    stack: Vec<Frame>,
    pid: Option<u32>,
    holders: BTreeMap<u64, Holder>,
}

/// Collects questions about instructions, so that one pass over the run answers all of them.
#[derive(Default)]
pub(crate) struct Witness(BTreeMap<(usize, u64), Scene>);

impl Witness {
    /// Asks for the call stack at `site`, and for who then held the physical address `held`.
    pub fn ask(&mut self, site: Site, held: Option<u64>) {
        self.0.entry(site.key()).or_default().holders.extend(held.map(|address| (address, Holder::default())));
    }

    /// Visits each site that was asked about.
    pub fn visit(&mut self, replayer: &mut Replayer, guest: &Guest) -> Result<(), ReplayError> {
        for (&(processor, count), scene) in &mut self.0 {
            replayer.seek(Point::Instruction { processor, count })?;
            let state = &replayer.machine().processors()[processor].state;
            (scene.stack, scene.pid) = (guest.call_stack(processor, state), guest.running(processor, state).pid);
            let addresses: Vec<_> = scene.holders.keys().copied().collect();
            if !addresses.is_empty() {
                scene.holders = addresses.iter().copied().zip(guest.holders(processor, state, &addresses)).collect();
            }
        }
        Ok(())
    }

    pub fn stack(&self, site: Site) -> Vec<Frame> {
        self.0.get(&site.key()).map(|scene| scene.stack.clone()).unwrap_or_default()
    }

    pub fn holder(&self, site: Site, address: u64) -> Holder {
        self.0.get(&site.key()).and_then(|scene| scene.holders.get(&address)).cloned().unwrap_or_default()
    }

    /// Makes the instruction at `site` the writer of `finding`.
    pub fn blame(&self, site: Site, finding: &mut Finding) {
        (finding.written_by, finding.writer_pid) =
            (self.stack(site), self.0.get(&site.key()).and_then(|scene| scene.pid));
    }
}
