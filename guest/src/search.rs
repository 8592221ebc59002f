//! The one search through time.
//!
//! Going forwards is a replay under a probe. Going backwards replays stretch after stretch, each earlier than the one
//! before, until one holds a hit.

use std::collections::VecDeque;
use std::ops::Range;

use sysemu_core::{Control, Interest, Probe, State, Step, Stop};
use sysemu_replay::{Point, ReplayError, Timeline};

/// How many instructions a search runs between two pauses.
const SLICE: u64 = 8_000_000;

/// Which way time goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forwards,
    Backwards,
}

/// When a query is shown a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Before,
    After,
}

/// What a search is for.
pub trait Query {
    type Hit;

    /// Is called before each stretch, with the machine at its start.
    fn start(&mut self, _state: &State) {}

    fn interest(&self) -> Interest;

    /// Says whether `step` is a hit, and what else the engine must do.
    fn test(&mut self, phase: Phase, step: &Step<'_>, state: &State) -> (Option<Self::Hit>, Control);

    /// Is called now and then on a long search. Returning false gives it up.
    fn pause(&mut self, _timeline: &mut Timeline) -> bool {
        true
    }
}

/// What a search has covered.
#[derive(Clone, Debug)]
pub struct Searched<T> {
    /// The instruction counts, from the end at which it began.
    pub counts: Range<u64>,
    /// Every hit there, with the count before it, in order of time.
    pub hits: VecDeque<(u64, T)>,
    pub was_given_up: bool,
}

/// Searches the `counts` of one processor from one end, for at most `most` hits.
///
/// Forwards, `timeline` must be at the start, and stops at the last hit. Backwards, it may be anywhere, before and after.
pub fn search<Q: Query>(
    timeline: &mut Timeline,
    processor: usize,
    (counts, direction): (Range<u64>, Direction),
    most: usize,
    query: &mut Q,
) -> Result<Searched<Q::Hit>, ReplayError> {
    let mut probe = Collector { processor, query, direction, most, hits: VecDeque::new(), dropped: None };
    if direction == Direction::Forwards {
        let was_given_up = !probe.run(timeline, counts.end)?;
        let end = match probe.hits.back().filter(|_| probe.hits.len() == most) {
            Some(&(last, _)) => last + 1,
            None if was_given_up => timeline.now(),
            None => counts.end,
        };
        return Ok(Searched { counts: counts.start..end, hits: probe.hits, was_given_up });
    }
    // The steps from `end` on have been searched.
    let (limit, mut end, mut was_given_up) = (counts.start, counts.end, false);
    while end > limit && probe.hits.is_empty() && !was_given_up {
        // A checkpoint leads only to counts after its own, so a stretch starts one instruction past it.
        let start = if end - limit > 1 { (timeline.stop_before(end - 1) + 1).clamp(limit, end - 1) } else { limit };
        timeline.seek_instruction(start)?;
        if probe.run(timeline, end)? {
            end = probe.dropped.map_or(start, |dropped| dropped + 1);
            was_given_up = end > limit && probe.hits.is_empty() && !probe.query.pause(timeline);
        } else {
            probe.hits.clear();
            was_given_up = true;
        }
    }
    Ok(Searched { counts: end..counts.end, hits: probe.hits, was_given_up })
}

/// Keeps the hits that are nearest to where the search began.
struct Collector<'a, Q: Query> {
    processor: usize,
    query: &'a mut Q,
    direction: Direction,
    most: usize,
    hits: VecDeque<(u64, Q::Hit)>,
    /// The count of the last hit that has made room for a later one.
    dropped: Option<u64>,
}

impl<Q: Query> Collector<'_, Q> {
    /// Runs to count `limit`, or until there are enough hits. False if the query gives up.
    fn run(&mut self, timeline: &mut Timeline, limit: u64) -> Result<bool, ReplayError> {
        let processors = timeline.machine().processors();
        self.query.start(&processors[self.processor].state);
        // The other motes of a network run too, so a slice is sized by the work that the last one took.
        let mut slice = SLICE / (processors.len() as u64).pow(2);
        while timeline.now() < limit {
            let (count, before) = (limit.min(timeline.now() + slice.max(1)), timeline.replayed_instructions());
            let stop = timeline.run_to(Point::Instruction { processor: self.processor, count }, Some(self))?;
            if stop == Stop::Probe || timeline.now() >= limit {
                break;
            }
            if !self.query.pause(timeline) {
                return Ok(false);
            }
            slice = slice.max(1) * SLICE / (timeline.replayed_instructions() - before).max(SLICE / 2);
        }
        Ok(true)
    }

    fn consider(&mut self, phase: Phase, step: &Step<'_>, state: &State) -> Control {
        let (hit, control) = self.query.test(phase, step, state);
        let Some(hit) = hit else { return control };
        self.hits.push_back((step.counts.instructions, hit));
        if self.hits.len() > self.most {
            self.dropped = self.hits.pop_front().map(|(count, _)| count);
        }
        if self.direction == Direction::Forwards && self.hits.len() == self.most { Control::Stop } else { control }
    }
}

impl<Q: Query> Probe for Collector<'_, Q> {
    fn interest(&self, index: usize) -> Interest {
        if index == self.processor { self.query.interest() } else { Interest::default() }
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        self.consider(Phase::Before, step, state)
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        self.consider(Phase::After, step, state)
    }
}
