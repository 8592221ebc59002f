//! A position in a recording, and the nearest hit from it in either direction.

use std::ops::Range;

use sysemu_core::{Control, Interest, Processor, State, Step};
use sysemu_guest::search::{Direction, Phase, Query, Searched, search};
use sysemu_replay::{Point, ReplayError, Timeline};

/// Says whether a step is what a search is for.
pub(crate) type Predicate<'a, T> = dyn Fn(Phase, &Step<'_>, &State) -> Option<T> + 'a;

/// How a search ended.
pub(crate) enum Outcome<T> {
    Found(T),
    /// It reached its limit, or that of the recording.
    Exhausted,
    Interrupted,
}

struct PredicateQuery<'a, T> {
    interest: &'a Interest,
    predicate: &'a Predicate<'a, T>,
    direction: Direction,
    interrupted: &'a dyn Fn() -> bool,
}

impl<T> Query for PredicateQuery<'_, T> {
    type Hit = T;

    fn interest(&self) -> Interest {
        self.interest.clone()
    }

    fn test(&mut self, phase: Phase, step: &Step<'_>, state: &State) -> (Option<T>, Control) {
        ((self.predicate)(phase, step, state), Control::Continue)
    }

    fn pause(&mut self, timeline: &mut Timeline) -> bool {
        if self.direction == Direction::Forwards {
            timeline.remember();
        }
        !(self.interrupted)()
    }
}

/// One processor of a replay, at some instruction count.
pub(crate) struct Cursor {
    pub timeline: Timeline,
    pub processor: usize,
    /// Whether the user wants a search to stop.
    pub interrupted: Box<dyn Fn() -> bool>,
}

impl Cursor {
    pub fn cpu(&self) -> &Processor {
        self.timeline.machine().processors()[self.processor]
    }

    pub fn state(&self) -> &State {
        &self.cpu().state
    }

    pub fn now(&self) -> u64 {
        self.timeline.now()
    }

    pub fn point(&self, count: u64) -> Point {
        Point::Instruction { processor: self.processor, count }
    }

    pub fn seek(&mut self, count: u64) -> Result<(), ReplayError> {
        self.timeline.seek_instruction(count)
    }

    /// Moves to the instruction count that the processor has at `point`.
    pub fn seek_point(&mut self, point: Point) -> Result<(), ReplayError> {
        if let Point::Instruction { count, .. } = point {
            return self.seek(count);
        }
        self.timeline.seek(point)?;
        // Coming up to it once more leaves snapshots just before it.
        self.seek(self.now())
    }

    /// Runs on to the first hit, and stops before or after it, where it matched. Runs at most up to count `limit`.
    pub fn forward<T>(
        &mut self,
        limit: u64,
        interest: &Interest,
        predicate: &Predicate<T>,
    ) -> Result<Outcome<T>, ReplayError> {
        let counts = self.now()..limit.min(self.timeline.recording().end().instructions(self.processor));
        Ok(outcome(self.search(counts, Direction::Forwards, interest, predicate)?))
    }

    /// Goes back to just before the last hit. Goes at most back to count `limit`.
    pub fn backward<T>(
        &mut self,
        limit: u64,
        interest: &Interest,
        predicate: &Predicate<T>,
    ) -> Result<Outcome<T>, ReplayError> {
        let counts = limit.min(self.now())..self.now();
        if *interest == Interest::default() {
            return self.seek(counts.start).map(|()| Outcome::Exhausted);
        }
        let searched = self.search(counts, Direction::Backwards, interest, predicate)?;
        self.seek(searched.hits.back().map_or(searched.counts.start, |&(count, _)| count))?;
        Ok(outcome(searched))
    }

    fn search<T>(
        &mut self,
        counts: Range<u64>,
        direction: Direction,
        interest: &Interest,
        predicate: &Predicate<T>,
    ) -> Result<Searched<T>, ReplayError> {
        let mut query = PredicateQuery { interest, predicate, direction, interrupted: &self.interrupted };
        search(&mut self.timeline, self.processor, (counts, direction), 1, &mut query)
    }
}

fn outcome<T>(mut searched: Searched<T>) -> Outcome<T> {
    match searched.hits.pop_back() {
        Some((_, found)) => Outcome::Found(found),
        None if searched.was_given_up => Outcome::Interrupted,
        None => Outcome::Exhausted,
    }
}
