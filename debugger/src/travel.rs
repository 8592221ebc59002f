//! The motions that gdb asks for.

use sysemu_core::{Control, Interest, State, Step};
use sysemu_guest::search::Direction::{self, Backwards, Forwards};
use sysemu_guest::search::{Phase, Query};
use sysemu_linux::Hook;
use sysemu_replay::ReplayError;
use sysemu_text::Escaped;

use crate::cursor::{Outcome, matching};
use crate::debugger::{Debugger, Inferior};
use crate::detector::{Contents, Detector, Hit, Refinement};
use crate::error::GdbError;
use crate::locate;
use crate::process_travel::with_hooks;
use crate::scratch::Console;
use crate::string_chunk::Partial;
use crate::subject::LinuxProcess;
use crate::traps::{Motion, Reason, Watchpoint};

impl Debugger {
    /// Moves the chosen inferior. Gives why it has stopped, and in which thread.
    pub(crate) fn travel(&mut self, motion: Motion, console: &mut Console) -> Result<(Reason, u32), GdbError> {
        let Inferior { subject, traps } = &self.inferior;
        if let Some(scratch) =
            self.scratch.as_mut().filter(|it| motion.direction == Forwards && it.pid == subject.pid())
            && let Some(diverted) = scratch.diverted_thread(&**subject)
        {
            // Before a call in one thread, gdb steps any other over the breakpoint that it stands at.
            let thread = motion.step.filter(|thread| scratch.registers.contains_key(thread)).unwrap_or(diverted);
            return Ok((scratch.run(&mut self.cursor, (&**subject, traps), (thread, motion), console)?, thread));
        }
        self.drop_scratch()?;
        let reason = match self.move_in_chunk(motion)? {
            Some(reason) => reason,
            None => self.move_in_recording(motion)?,
        };
        self.follow(&reason, console);
        Ok((reason, motion.step.filter(|_| motion.is_exclusive).unwrap_or_else(|| self.stopped_thread(motion.step))))
    }

    /// The thread that runs, or else `resumed`, or else the first.
    pub(crate) fn stopped_thread(&self, resumed: Option<u32>) -> u32 {
        let first = || self.subject().threads(self.state()).first().map(|thread| thread.id);
        self.subject().running_thread(self.state()).or(resumed).or_else(first).unwrap_or(self.subject().pid())
    }

    /// Goes back to the first instruction of the program, or to where the recorded run began.
    pub(crate) fn restart(&mut self) -> Result<(), GdbError> {
        self.drop_scratch()?;
        (self.partial, self.others, self.inferior.traps) = Default::default();
        match self.inferior.subject.as_process() {
            Some(it) => {
                self.inferior = Inferior::new(locate::start_of_program(&it.kernel, &mut self.cursor, it.process.pid)?)
            }
            None => self.cursor.seek_point(self.cursor.timeline.recording().live_from().point())?,
        }
        Ok(())
    }

    fn move_in_recording(&mut self, motion: Motion) -> Result<Reason, ReplayError> {
        let (start, points) = (self.cursor.now(), self.inferior.traps.watchpoints.clone());
        let at_start: Vec<_> = points.iter().map(|point| self.watched_bytes(point)).collect();
        let Inferior { subject, traps } = &self.inferior;
        let Hit { reason, refinement } = match subject.as_process() {
            Some(process) => process.travel(&mut self.cursor, traps, &self.events, motion)?,
            None => self.move_processor(motion)?,
        };
        // A search backwards goes stretch by stretch, and cannot notice what a device wrote at the very end of one.
        if motion.direction == Backwards
            && motion.step.is_none()
            && at_start.iter().any(Option::is_some)
            && self.cursor.now() < start
        {
            let stop = self.cursor.now();
            self.cursor.seek(stop + 1)?;
            let is_missed = |(point, then): &(&Watchpoint, Option<Vec<u8>>)| {
                then.is_some() && self.watched_bytes(point).is_some_and(|now| Some(now) != *then)
            };
            if let Some((point, _)) = points.iter().zip(at_start).find(is_missed) {
                return self.find_change(point, stop + 1..start, Backwards);
            }
            self.cursor.seek(stop)?;
        }
        match (refinement, &reason) {
            (Some(Refinement::Within(chunk)), _) => {
                self.partial =
                    Some(Partial { done: if motion.direction == Forwards { 0 } else { chunk.elements }, chunk });
                Ok(self.move_in_chunk(motion)?.unwrap_or(reason))
            }
            (Some(Refinement::ChangedSince(count)), Reason::Watchpoint(point)) => {
                let noticed = self.cursor.now() + u64::from(motion.direction == Backwards);
                self.find_change(point, count..noticed, motion.direction)
            }
            _ => Ok(reason),
        }
    }

    /// For a bare processor, entering a handler is a step.
    fn move_processor(&mut self, motion: Motion) -> Result<Hit, ReplayError> {
        let (start, Inferior { subject, traps }) = (self.cursor.now(), &self.inferior);
        let kernel = self.kernel.as_ref().filter(|_| self.events.modules && motion.direction == Forwards);
        let hooks = kernel.map(|kernel| kernel.hook_addresses(&[Hook::StartModule])).unwrap_or_default();
        let search = WithModules { detector: Detector::new(&**subject, traps, motion, start), hooks, start };
        let stepped = motion.step.and_then(|thread| subject.cpu_of(self.cursor.state(), thread));
        let is_away = |state: &State| stepped.is_some_and(|cpu| cpu != state.cpu());
        let was_away = is_away(self.cursor.state());
        let mut outcome = self.cursor.seek_hit(motion.direction, motion.step.map_or(u64::MAX, |_| 1), search)?;
        // A step of one CPU waits for that CPU's turn.
        if matches!(outcome, Outcome::Exhausted) && (was_away || is_away(self.cursor.state())) {
            let interest = Interest { every_instruction: true, interrupts: true, ..Interest::default() };
            let own = |phase, _: &Step<'_>, state: &State| {
                (phase == Phase::After && !is_away(state)).then(|| Reason::Stepped.into())
            };
            outcome = self.cursor.seek_hit(motion.direction, u64::MAX, matching(interest, own))?;
        }
        Ok(match outcome {
            Outcome::Found(hit) => hit,
            Outcome::Exhausted if motion.step.is_some() && self.cursor.now() != start => Reason::Stepped.into(),
            Outcome::Exhausted => Reason::Edge(motion.direction).into(),
            Outcome::Interrupted => Reason::Interrupted.into(),
        })
    }

    /// Moves to the next element that is watched, or else out of the chunk. `None` if the motion goes on from there.
    fn move_in_chunk(&mut self, motion: Motion) -> Result<Option<Reason>, ReplayError> {
        let Some(Partial { chunk, done }) = self.partial.take() else { return Ok(None) };
        let (traps, is_forwards) = (&self.inferior.traps, motion.direction == Forwards);
        let hit =
            |element| Some((element + u64::from(is_forwards), Reason::Watchpoint(chunk.watchpoint(element, traps)?)));
        let hit = if is_forwards { (done..chunk.elements).find_map(hit) } else { (0..done).rev().find_map(hit) };
        let (done, reason) = hit.map_or(
            (if is_forwards { chunk.elements } else { 0 }, motion.step.map(|_| Reason::Stepped)),
            |(done, it)| (done, Some(it)),
        );
        if done == 0 || done == chunk.elements {
            self.cursor.seek(chunk.count + u64::from(done != 0))?;
        } else {
            self.partial = Some(Partial { chunk, done });
        }
        let breaks = || {
            Detector::new(self.subject(), &self.inferior.traps, motion, 0)
                .breaks_at(self.cursor.cpu().pc(), self.state())
        };
        Ok(reason.or_else(|| breaks().then_some(Reason::Breakpoint)))
    }

    /// Stops where the watched bytes change between the two ends of `counts`.
    fn find_change(
        &mut self,
        point: &Watchpoint,
        mut counts: std::ops::Range<u64>,
        direction: Direction,
    ) -> Result<Reason, ReplayError> {
        self.cursor.seek(counts.start)?;
        let old = self.watched_bytes(point);
        while counts.end - counts.start > 1 {
            let middle = counts.start.midpoint(counts.end);
            self.cursor.seek(middle)?;
            *if self.watched_bytes(point).is_none_or(|now| Some(now) == old) {
                &mut counts.start
            } else {
                &mut counts.end
            } = middle;
        }
        self.cursor.seek(if direction == Forwards { counts.end } else { counts.start })?;
        Ok(Reason::Watchpoint(point.clone()))
    }

    fn watched_bytes(&self, point: &Watchpoint) -> Option<Vec<u8>> {
        Contents::of(point, self.subject(), self.state()).map(|contents| contents.bytes)
    }

    /// Keeps the inferiors as gdb will take them to be after such a stop, and says what gdb cannot see.
    fn follow(&mut self, reason: &Reason, console: &mut Console) -> Option<()> {
        let (state, process) = (self.cursor.state(), self.inferior.subject.as_process()?);
        let open = |pid| LinuxProcess::new(process.kernel.clone(), pid, state).map(Inferior::new);
        match *reason {
            Reason::Fork { child, .. } => drop(self.others.insert(child, open(child)?)),
            Reason::Exec => {
                let mut next = open(process.process.pid)?;
                next.traps.system_calls = self.inferior.traps.system_calls.take();
                self.inferior = next;
            }
            Reason::Watchpoint(_) if process.current(state).is_none() => {
                let other = process.kernel.guest(state).current()?.process;
                console(&format!(
                    "The processor is with {} (pid {}); `monitor backtrace` shows where.\n",
                    Escaped(other.name),
                    other.pid
                ));
            }
            _ => {}
        }
        Some(())
    }
}

/// Also stops where the kernel has loaded a module, for gdb to set the breakpoints that wait for it.
struct WithModules<'a> {
    detector: Detector<'a>,
    hooks: Vec<(u64, Hook)>,
    start: u64,
}

impl Query for WithModules<'_> {
    type Hit = Hit;

    fn start(&mut self, state: &State) {
        self.detector.start(state);
    }

    fn interest(&self) -> Interest {
        with_hooks(self.detector.interest(), &self.hooks)
    }

    fn test(&mut self, phase: Phase, step: &Step<'_>, state: &State) -> (Option<Hit>, Control) {
        let (hit, control) = self.detector.test(phase, step, state);
        let is_new = phase == Phase::Before && step.counts.instructions > self.start;
        (hit.or((is_new && self.hooks.iter().any(|it| it.0 == step.pc)).then(|| Reason::Module.into())), control)
    }
}
