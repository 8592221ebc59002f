//! A position in a recording, and the nearest hit from it in either direction.

use std::ops::Range;

use sysemu_core::{Control, Interest, Processor, State, Step};
use sysemu_guest::search::{Direction, Phase, Query, Searched, search};
use sysemu_replay::{Point, ReplayError, Timeline};

/// How a search ended.
pub(crate) enum Outcome<T> {
    Found(T),
    /// It reached its limit, or that of the recording.
    Exhausted,
    Interrupted,
}

impl<T> Outcome<T> {
    pub fn found(self) -> Option<T> {
        if let Self::Found(found) = self { Some(found) } else { None }
    }
}

/// The query for the steps of an interest that a function picks.
pub(crate) struct Matching<F>(Interest, F);

pub(crate) fn matching<T, F: Fn(Phase, &Step<'_>, &State) -> Option<T>>(interest: Interest, pick: F) -> Matching<F> {
    Matching(interest, pick)
}

impl<T, F: Fn(Phase, &Step<'_>, &State) -> Option<T>> Query for Matching<F> {
    type Hit = T;

    fn interest(&self) -> Interest {
        self.0.clone()
    }

    fn test(&mut self, phase: Phase, step: &Step<'_>, state: &State) -> (Option<T>, Control) {
        (self.1(phase, step, state), Control::Continue)
    }
}

/// A query that the user can give up.
struct Interruptible<'a, Q> {
    query: Q,
    direction: Direction,
    interrupted: &'a dyn Fn() -> bool,
}

impl<Q: Query> Query for Interruptible<'_, Q> {
    type Hit = Q::Hit;

    fn start(&mut self, state: &State) {
        self.query.start(state);
    }

    fn interest(&self) -> Interest {
        self.query.interest()
    }

    fn test(&mut self, phase: Phase, step: &Step<'_>, state: &State) -> (Option<Q::Hit>, Control) {
        self.query.test(phase, step, state)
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
    pub fn forward<Q: Query>(&mut self, limit: u64, query: Q) -> Result<Outcome<Q::Hit>, ReplayError> {
        let counts = self.now()..limit.min(self.timeline.recording().end().instructions(self.processor));
        Ok(outcome(self.search(counts, Direction::Forwards, query)?))
    }

    /// Goes back to just before the last hit. Goes at most back to count `limit`.
    pub fn backward<Q: Query>(&mut self, limit: u64, query: Q) -> Result<Outcome<Q::Hit>, ReplayError> {
        let counts = limit.min(self.now())..self.now();
        if query.interest() == Interest::default() {
            return self.seek(counts.start).map(|()| Outcome::Exhausted);
        }
        let searched = self.search(counts, Direction::Backwards, query)?;
        self.seek(searched.hits.back().map_or(searched.counts.start, |&(count, _)| count))?;
        Ok(outcome(searched))
    }

    /// Either of those, over at most `distance` instructions.
    pub fn seek_hit<Q: Query>(
        &mut self,
        direction: Direction,
        distance: u64,
        query: Q,
    ) -> Result<Outcome<Q::Hit>, ReplayError> {
        match direction {
            Direction::Forwards => self.forward(self.now().saturating_add(distance), query),
            Direction::Backwards => self.backward(self.now().saturating_sub(distance), query),
        }
    }

    fn search<Q: Query>(
        &mut self,
        counts: Range<u64>,
        direction: Direction,
        query: Q,
    ) -> Result<Searched<Q::Hit>, ReplayError> {
        let mut query = Interruptible { query, direction, interrupted: &self.interrupted };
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
