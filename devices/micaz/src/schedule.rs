//! Runs motes in turn, each ahead of the others by no more than the notice that a radio gives.
//!
//! Whatever one mote does reaches another with the time at which it takes effect, before that mote gets there. So
//! nothing depends on the order of the turns, or on where they end.

use sysemu_atmega128::NEVER;
use sysemu_core::{Halt, Nanos, Probe, Stop, Until};

use crate::air::NOTICE;
use crate::event::Event;
use crate::group::TurnLimits;
use crate::network::Network;
use crate::turn::{CpuState, TURN, Turn};

/// What a run is aiming for.
struct RunLimit {
    /// The time at which it ends.
    goal: u64,
    /// The earliest crash: when the network stops for it, and whose it is.
    crash: Option<((u64, usize), Halt)>,
}

impl Network {
    pub(crate) fn run_until(&mut self, until: Until, mut probe: Option<&mut (dyn Probe + '_)>) -> Stop {
        let mut run_limit = RunLimit { goal: until.time.0, crash: None };
        self.turns.fill(Turn::UNKNOWN);
        (0..self.motes.len()).for_each(|index| self.review(index));
        // Both would stop the network within a turn, at a place that depends on the order of the motes.
        let is_divisible = probe.is_none() && until.instructions.is_none();
        loop {
            let mut end = self.end_of_turn().min(run_limit.goal);
            if is_divisible && self.pool.are_busy(&self.turns, end) {
                end = self.share_turns(end, &mut run_limit);
            } else if let Some(stop) = self.take_turn(end, &mut run_limit, until.instructions, probe.as_deref_mut()) {
                return stop;
            }
            if let Some(stop) = self.close_turn(end, &mut run_limit) {
                return stop;
            }
        }
    }

    /// Runs one mote after another up to `end`, unless one stops the network. `counted` is a mote and its limit.
    fn take_turn(
        &mut self,
        end: u64,
        run_limit: &mut RunLimit,
        counted: Option<(usize, u64)>,
        mut probe: Option<&mut (dyn Probe + '_)>,
    ) -> Option<Stop> {
        let (motes, (counting, count)) = (self.motes.len(), counted.unwrap_or((0, u64::MAX)));
        // The mote that counts goes first, so that no other is ahead of it when it stops.
        for index in (counting..motes).chain(0..counting.min(motes)) {
            let is_counted =
                |it: &Self| index == counting && it.motes[index].chip.processor.state.counts.instructions >= count;
            if !(self.turns[index].is_due(end, run_limit.goal) || is_counted(self)) {
                continue;
            }
            let instructions = if index == counting { count } else { u64::MAX };
            let stop = self.motes[index].run(end, instructions, probe.as_deref_mut());
            self.review(index);
            self.follow_run(index, &stop, end, run_limit);
            if is_counted(self) || matches!(stop, Stop::Probe | Stop::Device) {
                return Some(stop);
            }
        }
        None
    }

    /// Runs the groups side by side up to `end`, or to the end of a later turn, which it returns.
    fn share_turns(&mut self, end: u64, run_limit: &mut RunLimit) -> u64 {
        let limits = TurnLimits { end, goal: run_limit.goal, is_observed: self.observer.get().is_some() };
        let (end, stops) = self.pool.take_turns((&mut self.motes, &mut self.turns), &self.topology, limits);
        stops.into_iter().for_each(|(index, stop)| self.follow_run(index, &stop, end, run_limit));
        end
    }

    /// Spreads what a mote did in its turn, and notes if it crashed.
    fn follow_run(&mut self, index: usize, stop: &Stop, end: u64, run_limit: &mut RunLimit) {
        let reached = self.motes[index].time();
        self.now = self.now.max(reached.min(end));
        self.spread(index);
        if let Stop::Halt(halt) = stop
            && *halt != Halt::Asleep
        {
            // Other motes may be further on already, but none is as far as this.
            let (key, halt) = ((reached.saturating_add(NOTICE), index), self.blame(index, halt.clone()));
            run_limit.crash = run_limit.crash.take().filter(|(first, _)| *first < key).or(Some((key, halt)));
            (self.turns[index], run_limit.goal) =
                (Turn { due: NEVER, state: CpuState::Crashed }, run_limit.goal.min(key.0));
        }
    }

    /// Moves the network's time on, and says why the run ends, if it does.
    fn close_turn(&mut self, end: u64, run_limit: &mut RunLimit) -> Option<Stop> {
        // A mote that is alone has one long turn, which a crash cuts short.
        let end = end.min(run_limit.goal);
        let halted_at = self.halted_at().filter(|&time| time <= run_limit.goal);
        self.now = self.now.max(halted_at.unwrap_or(end));
        self.let_halted_motes_wait(halted_at.unwrap_or(end));
        if halted_at.is_some() {
            return Some(Stop::Halt(Halt::Asleep));
        }
        let crash = run_limit.crash.take_if(|((time, _), _)| *time <= end);
        (end >= run_limit.goal).then(|| crash.map_or(Stop::Limit, |(_, halt)| Stop::Halt(halt)))
    }

    fn review(&mut self, index: usize) {
        self.turns[index].review(&self.motes[index]);
    }

    fn blame(&self, index: usize, halt: Halt) -> Halt {
        match halt {
            Halt::Unsupported { pc, what } if self.motes.len() > 1 => {
                Halt::Unsupported { pc, what: format!("on mote {}, {what}", self.motes[index].id) }
            }
            halt => halt,
        }
    }

    /// The time up to which no mote can be surprised by another.
    fn end_of_turn(&self) -> u64 {
        let first = self.turns.iter().map(|turn| turn.due).fold(NEVER, u64::min);
        if self.motes.len() > 1 { first.saturating_add(TURN) } else { NEVER }
    }

    /// When the last mote halted for good, if all have that are on. With none on, the network waits for a reboot.
    fn halted_at(&self) -> Option<u64> {
        let have_all_halted = self.turns.iter().all(Turn::only_waits)
            && self.turns.iter().any(|turn| turn.state == CpuState::HaltedForGood);
        self.motes
            .iter()
            .take_while(|_| have_all_halted)
            .filter(|mote| !mote.chip.is_off())
            .map(|mote| mote.time())
            .max()
    }

    fn let_halted_motes_wait(&mut self, time: u64) {
        for index in 0..self.motes.len() {
            if self.turns[index].only_waits() {
                self.motes[index].wait(time);
                self.spread(index);
                self.review(index);
            }
        }
    }

    /// Hands what a mote has announced to those in range, and what it has reported to the observer.
    pub(crate) fn spread(&mut self, index: usize) {
        let outbox = &mut self.motes[index].board.outbox;
        for (time, what) in outbox.events.drain(..) {
            if let Some(observer) = self.observer.get() {
                // An observer that has gone is no concern of the machine's.
                let _ = observer.send(Event { time: Nanos(time), mote: index, what });
            }
        }
        if outbox.emissions.is_empty() {
            return;
        }
        let emissions = std::mem::take(&mut outbox.emissions);
        for path in &self.topology.paths[index] {
            if self.motes[path.to].hear(path, emissions.iter().copied()) {
                self.turns[path.to].review(&self.motes[path.to]);
            }
        }
    }
}
