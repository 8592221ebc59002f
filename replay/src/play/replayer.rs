//! A machine that follows a recording.

use std::path::Path;
use std::sync::Arc;

use sysemu_core::{Counts, Halt, Machine, Nanos, Output, Pass, Probe, Stop, Until};
use sysemu_taint::Tagger;
use sysemu_text::Count;

use super::plan::Replay;
use crate::driver::Driver;
use crate::error::{Divergence, ReplayError};
use crate::file::{Checkpoint, Entries, Recording};
use crate::moment::{Moment, Point, Position};
use crate::pages::{Layer, LayerTracker};
use crate::tags::Rules;

/// The most guest time between two looks at the output and two reports of progress.
const SLICE: u64 = 50_000_000;

/// A machine that can be moved to any point of a recording. It is nowhere until its first [`seek`](Self::seek).
pub struct Replayer {
    pub(super) replay: Replay,
    pub(super) driver: Driver,
    pub(super) log: Entries,
    pub(super) values: LayerTracker,
    pub(super) tags: LayerTracker,
    pub(super) location: Location,
    replayed: u64,
}

/// What is known about where a [`Replayer`] is, beyond its position.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Location {
    /// Not at any moment of the recording.
    Nowhere,
    /// It ran to this point, or was restored there.
    At(Point),
    /// Something else stopped it, such as a probe or the end of the recording.
    Stopped,
}

impl Replay {
    /// Builds a machine to replay on.
    pub fn replayer(&self) -> Result<Replayer, ReplayError> {
        let machine = self.recording.description().build(self.engine)?;
        Ok(Replayer {
            replay: self.clone(),
            driver: Driver::new(machine, &self.rules),
            log: self.recording.entries(),
            values: LayerTracker::new(Layer::Values),
            tags: LayerTracker::new(Layer::Tags),
            location: Location::Nowhere,
            replayed: 0,
        })
    }
}

impl Replayer {
    /// The recording, engine and rules.
    pub fn replay(&self) -> &Replay {
        &self.replay
    }

    /// What is replayed.
    pub fn recording(&self) -> &Recording {
        &self.replay.recording
    }

    /// The machine, to look at.
    pub fn machine(&self) -> &dyn Machine {
        &*self.driver.machine
    }

    /// How far the machine has come.
    pub fn position(&self) -> Position {
        Position::of(self.machine(), self.log.next)
    }

    /// Where one processor is.
    pub fn moment(&self, processor: usize) -> Moment {
        Moment::of(self.machine(), processor)
    }

    /// The labels named so far, and whether taint is on.
    pub fn tagger(&self) -> &Tagger {
        &self.driver.port.tagger
    }

    /// What the rules' editor would save now, if they have one.
    pub fn editor_state(&self) -> Option<sysemu_core::Section> {
        self.driver.save_tags().editor
    }

    /// How many tainted bytes have entered the machine so far.
    pub fn tainted_input_bytes(&self) -> u64 {
        self.driver.delivered()
    }

    /// How many instructions this replayer has run in all.
    pub fn replayed_instructions(&self) -> u64 {
        self.replayed
    }

    /// Changes the rules, as [`Replay::rules`] does. A seek must follow, and reloads only the pages that differ.
    pub fn set_rules(&mut self, rules: Rules, cache: Option<&Path>) {
        self.share_rules(&self.replay.clone().rules(rules, cache));
    }

    /// Like [`set_rules`](Self::set_rules), with the rules and the cached tags of another replay of this recording.
    pub fn share_rules(&mut self, other: &Replay) {
        assert_eq!(self.recording().identity(), other.recording.identity());
        self.driver.set_rules(&other.rules);
        self.replay = other.clone().engine(self.replay.engine);
        self.location = Location::Nowhere;
    }

    /// Says that `count` replays run at once, so that it leaves them the host's cores.
    pub fn run_among(&mut self, count: usize) {
        self.replay.engine.install_among(count, &mut *self.driver.machine);
    }

    /// Moves tags by `pass` from here on, in place of the rules' own. A seek needs [`share_rules`](Self::share_rules)
    /// first.
    pub fn set_pass(&mut self, pass: Arc<dyn Pass>) {
        self.driver.machine.processors_mut().into_iter().for_each(|it| it.set_pass(Some(Arc::clone(&pass))));
    }

    /// Moves to `point`, backwards or forwards, by way of the nearest checkpoint unless it is nearer already.
    pub fn seek(&mut self, point: Point) -> Result<(), ReplayError> {
        self.recording().require(point)?;
        if self.location == Location::At(point) {
            return Ok(());
        }
        let number = self.recording().checkpoint_before(point);
        let (here, checkpoint) = (self.position(), &self.recording().checkpoints()[number].position);
        let is_past_checkpoint = here.time > checkpoint.time;
        if !(is_past_checkpoint && self.can_run_to(&here, point)) {
            self.restore(number)?;
        }
        self.run_to(point, None).map(drop)
    }

    fn can_run_to(&self, here: &Position, point: Point) -> bool {
        // Stopped by a count or a probe, one processor of several may be ahead of the machine's time.
        let in_step = here.counts.len() == 1 || matches!(self.location, Location::At(Point::Time { .. }));
        self.location != Location::Nowhere
            && here.leads_to(point)
            && (in_step || matches!(point, Point::Instruction { .. }))
    }

    /// Runs on to `point`, or to the end of the recording if that comes first. Returns [`Stop::Probe`] if the probe
    /// stopped it, and else [`Stop::Limit`]. If the point has been passed, nothing happens.
    pub fn run_to(&mut self, point: Point, probe: Option<&mut (dyn Probe + '_)>) -> Result<Stop, ReplayError> {
        self.run_with_output(point, probe, &mut drop)
    }

    /// Like [`run_to`](Self::run_to), but goes no further than guest time `latest`.
    pub fn run_to_first_of(
        &mut self,
        point: Point,
        latest: Nanos,
        probe: Option<&mut (dyn Probe + '_)>,
    ) -> Result<Stop, ReplayError> {
        self.run_within(point, latest, probe, &mut drop)
    }

    /// Like [`run_to`](Self::run_to), and hands on what the machine says.
    pub fn run_with_output(
        &mut self,
        point: Point,
        probe: Option<&mut (dyn Probe + '_)>,
        output: &mut dyn FnMut(Output),
    ) -> Result<Stop, ReplayError> {
        self.run_within(point, Nanos::NEVER, probe, output)
    }

    fn run_within(
        &mut self,
        point: Point,
        latest: Nanos,
        mut probe: Option<&mut (dyn Probe + '_)>,
        output: &mut dyn FnMut(Output),
    ) -> Result<Stop, ReplayError> {
        if self.location == Location::Nowhere {
            self.restore(0)?;
        }
        let end = self.recording().end().time.min(latest);
        let (time, entries, instructions) = match point {
            Point::Time { time, entries } => (time.min(end), entries, None),
            Point::Instruction { processor, count } => (end, u64::MAX, Some((processor, count))),
        };
        if !self.position().leads_to(point) {
            return Ok(Stop::Limit);
        }
        self.location = Location::Nowhere;
        loop {
            let entry = self.log.peek()?.map(|entry| entry.moment).filter(|moment| moment.time <= time);
            let goal = entry.map_or(time, |moment| moment.time);
            let slice = Nanos(self.machine().now().0.saturating_add(SLICE));
            let stop = self.advance(Until { time: goal.min(slice), instructions }, probe.as_deref_mut(), output);
            let counted = instructions.is_some_and(|(processor, count)| self.moment(processor).instructions >= count);
            match stop {
                Stop::Probe => {
                    self.location = Location::Stopped;
                    return Ok(Stop::Probe);
                }
                Stop::Device => continue,
                _ if counted => break,
                Stop::Halt(halt) if self.machine().now() < goal => return Err(self.diverged(halt.to_string()).into()),
                Stop::Limit if slice < goal => continue,
                Stop::Limit | Stop::Halt(_) => {}
            }
            match entry {
                Some(moment) if self.log.next < entries => self.apply_next(moment)?,
                _ => break,
            }
        }
        let has_arrived = self.recording().require(point).is_ok() && self.machine().now() < latest;
        self.location = if has_arrived { Location::At(point) } else { Location::Stopped };
        Ok(Stop::Limit)
    }

    /// Runs on to where `checkpoint` was taken, and checks that the counters agree.
    pub(super) fn run_to_checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<(), ReplayError> {
        self.run_to(checkpoint.position.point(), None)?;
        if let Some(halt) = &checkpoint.halt {
            // An instruction that halts the machine takes no time, yet may have had effects.
            let until = Until::time(Nanos(checkpoint.position.time.0.saturating_add(1)));
            let stop =
                std::iter::repeat_with(|| self.advance(until, None, &mut drop)).find(|stop| *stop != Stop::Device);
            if !matches!(&stop, Some(Stop::Halt(found)) if is_same_halt(found, halt)) {
                return Err(self.diverged(format!("it goes on, where {halt} in the recording")).into());
            }
        }
        let (here, recorded) = (self.position(), &checkpoint.position);
        if here != *recorded {
            let [here, recorded] = [&here, recorded].map(|position| {
                let Counts { instructions, branches, .. } = position.total();
                format!("{} instructions and {} branches", Count(instructions), Count(branches))
            });
            return Err(self.diverged(format!("it has run {here}, not {recorded}")).into());
        }
        Ok(())
    }

    fn advance(&mut self, until: Until, probe: Option<&mut (dyn Probe + '_)>, output: &mut dyn FnMut(Output)) -> Stop {
        let before = self.position();
        let stop = self.driver.run(until, probe);
        let after = self.position();
        self.replayed += after.total().instructions - before.total().instructions;
        self.driver.machine.take_output().into_iter().for_each(output);
        if let Some(progress) = &self.replay.progress {
            progress(Nanos(after.time.0.saturating_sub(before.time.0)));
        }
        stop
    }

    /// Applies the next entry, which was recorded at `recorded`.
    fn apply_next(&mut self, recorded: Moment) -> Result<(), ReplayError> {
        let here = self.moment(recorded.processor);
        if here != recorded || recorded.processor >= self.machine().processors().len() {
            let key = |moment: Moment| format!("branch {}, pc {:#x}", moment.branches, moment.pc);
            let difference =
                format!("input is due at {}, {recorded}, and the replay is at {}", key(recorded), key(here));
            return Err(self.diverged(difference).into());
        }
        if let Some(entry) = self.log.peek()? {
            self.driver.apply(recorded.processor, &entry.action)?;
        }
        self.log.next += 1;
        Ok(())
    }

    pub(super) fn diverged(&self, difference: String) -> Divergence {
        Divergence { at: self.moment(0), difference }
    }

    /// Gives up the machine, with every processor at the same time, and says how many entries it has taken.
    pub(crate) fn into_driver(mut self) -> Result<(Driver, u64), ReplayError> {
        self.run_to(self.position().point(), None)?;
        Ok((self.driver, self.log.next))
    }
}

/// Another build may word what it does not support differently.
fn is_same_halt(one: &Halt, other: &Halt) -> bool {
    match (one, other) {
        (Halt::Unsupported { pc: one, .. }, Halt::Unsupported { pc: other, .. }) => one == other,
        _ => one == other,
    }
}
