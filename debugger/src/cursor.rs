//! A position in a recording, and searches from it in both directions.

use sysemu_core::{Control, Interest, Probe, Processor, State, Step, Stop};
use sysemu_replay::{Point, ReplayError, Timeline};

/// How many instructions a search runs between two looks at Ctrl-C, and going forward between two snapshots.
const SLICE: u64 = 8_000_000;

/// When a judge is asked about a step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Before,
    After,
}

/// Says whether a step is what a search is for.
pub(crate) type Judge<'a, T> = dyn Fn(Phase, &Step<'_>, &State) -> Option<T> + 'a;

/// How a search ended.
pub(crate) enum Outcome<T> {
    Found(T),
    /// It reached its limit, or that of the recording.
    Exhausted,
    Interrupted,
}

struct Search<'a, T> {
    processor: usize,
    interest: &'a Interest,
    judge: &'a Judge<'a, T>,
    /// What to do at a hit.
    then: Control,
    /// The last hit, and the instruction count before it.
    hit: Option<(u64, T)>,
}

impl<T> Search<'_, T> {
    fn consider(&mut self, phase: Phase, step: &Step<'_>, state: &State) -> Control {
        let Some(found) = (self.judge)(phase, step, state) else { return Control::Continue };
        self.hit = Some((step.counts.instructions, found));
        self.then
    }
}

impl<T> Probe for Search<'_, T> {
    fn interest(&self, index: usize) -> Interest {
        if index == self.processor { self.interest.clone() } else { Interest::default() }
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        self.consider(Phase::Before, step, state)
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        self.consider(Phase::After, step, state)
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

    /// Runs on to the first hit, and stops before or after it as it was judged. Runs at most up to count `limit`.
    pub fn forward<T>(&mut self, limit: u64, interest: &Interest, judge: &Judge<T>) -> Result<Outcome<T>, ReplayError> {
        let limit = limit.min(self.timeline.recording().end().instructions(self.processor));
        let mut search = Search { processor: self.processor, interest, judge, then: Control::Stop, hit: None };
        if !self.run(limit, &mut search, Timeline::remember)? {
            return Ok(Outcome::Interrupted);
        }
        Ok(search.hit.map_or(Outcome::Exhausted, |(_, found)| Outcome::Found(found)))
    }

    /// Goes back to just before the last hit. Goes at most back to count `limit`.
    pub fn backward<T>(
        &mut self,
        limit: u64,
        interest: &Interest,
        judge: &Judge<T>,
    ) -> Result<Outcome<T>, ReplayError> {
        let mut search = Search { processor: self.processor, interest, judge, then: Control::Continue, hit: None };
        // The steps from `end` on have been searched.
        let mut end = self.now();
        while end > limit && *interest != Interest::default() {
            // A checkpoint leads only to counts after its own, so a stretch starts one instruction past it.
            let start =
                if end - limit > 1 { (self.timeline.stop_before(end - 1) + 1).clamp(limit, end - 1) } else { limit };
            self.seek(start)?;
            if !self.run(end, &mut search, |_| {})? {
                return self.seek(end).map(|()| Outcome::Interrupted);
            }
            if let Some((count, found)) = search.hit.take() {
                return self.seek(count).map(|()| Outcome::Found(found));
            }
            end = start;
            if end > limit && (self.interrupted)() {
                return self.seek(end).map(|()| Outcome::Interrupted);
            }
        }
        self.seek(limit.min(end)).map(|()| Outcome::Exhausted)
    }

    /// Runs to count `limit`, or until `search` stops, with a `pause` after each slice. False if it is interrupted.
    fn run<T>(&mut self, limit: u64, search: &mut Search<T>, pause: fn(&mut Timeline)) -> Result<bool, ReplayError> {
        // The other motes of a network run too, so a slice is sized by the work that the last one took.
        let mut slice = SLICE / (self.timeline.machine().processors().len() as u64).pow(2);
        while self.now() < limit {
            let (goal, before) =
                (self.point(limit.min(self.now() + slice.max(1))), self.timeline.replayed_instructions());
            if self.timeline.run_to(goal, Some(search))? == Stop::Probe || self.now() >= limit {
                break;
            }
            pause(&mut self.timeline);
            if (self.interrupted)() {
                return Ok(false);
            }
            slice = slice.max(1) * SLICE / (self.timeline.replayed_instructions() - before).max(SLICE / 2);
        }
        Ok(true)
    }
}
