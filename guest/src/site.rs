//! Moments of a run, as reports state them.

use serde::Serialize;
use sysemu_core::{Counts, Nanos, Step};
use sysemu_micaz::Clock;
use sysemu_replay::{Board, Moment, Point, Position, Recording};

/// A moment of a run, in both of the units that answers state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Instant {
    /// Instructions retired.
    pub instructions: u64,
    /// Guest time.
    pub seconds: f64,
}

impl From<Moment> for Instant {
    fn from(moment: Moment) -> Self {
        Self { instructions: moment.instructions, seconds: moment.time.seconds() }
    }
}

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
}
