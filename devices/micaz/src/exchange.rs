//! What groups of motes tell each other between two turns, while each runs on a thread of its own.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{hint, thread};

use crate::air::Emission;

/// A thread that has not answered by then has lost its core, and is no longer worth spinning for.
pub const SPIN: Duration = Duration::from_micros(500);
const NAP: Duration = Duration::from_micros(50);

/// In place of a time: the group has had its last turn.
const ENDED: u64 = 0;

/// Each with the index of the mote that has announced it.
pub type Emissions = Vec<(usize, Emission)>;

/// What one group says of a turn. It has its cache lines to itself.
#[derive(Default)]
#[repr(align(128))]
struct Report {
    /// Twice the number of the turn, plus one if there are emissions. It is written last.
    stamp: AtomicU64,
    due: AtomicU64,
    emissions: Mutex<Emissions>,
}

/// One group's end of the exchange.
pub struct Exchange {
    /// By group, and for even and odd turns: no group gets two ahead of another.
    reports: Arc<[[Report; 2]]>,
    group: usize,
    turn: u64,
    /// Whether it has had to wait for longer than [`SPIN`].
    pub has_stalled: bool,
}

impl Exchange {
    pub fn between(groups: usize) -> Vec<Self> {
        let reports: Arc<[_]> = (0..groups).map(|_| Default::default()).collect();
        (0..groups).map(|group| Self { reports: Arc::clone(&reports), group, turn: 0, has_stalled: false }).collect()
    }

    /// Tells the others that no turn follows this one.
    pub fn end(&mut self) {
        self.post(ENDED, &[]);
    }

    /// Tells the others when this group is next `due` and what it has announced, and waits for the same from them.
    /// Returns the earliest time, and leaves all `emissions` in order. Returns `None` if no turn follows.
    pub fn swap(&mut self, due: u64, emissions: &mut Emissions) -> Option<u64> {
        self.post(due.max(ENDED + 1), emissions);
        emissions.clear();
        let mut earliest = due;
        for reports in self.reports.iter() {
            let report = &reports[self.turn as usize % 2];
            let (stamp, has_stalled) = self.wait_for(report)?;
            self.has_stalled |= has_stalled;
            earliest = earliest.min(Some(report.due.load(Relaxed)).filter(|&due| due != ENDED)?);
            if stamp % 2 == 1 {
                emissions.extend_from_slice(&report.emissions());
            }
        }
        Some(earliest)
    }

    fn post(&mut self, due: u64, emissions: &[(usize, Emission)]) {
        self.turn += 1;
        let report = &self.reports[self.group][self.turn as usize % 2];
        if !emissions.is_empty() {
            emissions.clone_into(&mut report.emissions());
        }
        report.due.store(due, Relaxed);
        report.stamp.store(2 * self.turn + u64::from(!emissions.is_empty()), Release);
    }

    /// Returns its stamp and whether that was late, unless a group is gone.
    fn wait_for(&self, report: &Report) -> Option<(u64, bool)> {
        let (mut start, mut is_late) = (None, false);
        loop {
            let stamp = report.stamp.load(Acquire);
            if stamp / 2 == self.turn {
                return Some((stamp, is_late));
            }
            is_late = start.get_or_insert_with(Instant::now).elapsed() > SPIN;
            match is_late {
                false => hint::spin_loop(),
                true if Arc::strong_count(&self.reports) < self.reports.len() => return None,
                true => thread::sleep(NAP),
            }
        }
    }
}

impl Report {
    fn emissions(&self) -> MutexGuard<'_, Emissions> {
        self.emissions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use sysemu_core::Nanos;

    use super::*;
    use crate::event::FrameId;

    const TURNS: u64 = 200;

    /// What a group is told in each turn. It announces something in some, and the last group ends the exchange.
    fn told(mut exchange: Exchange) -> Vec<(u64, Vec<(usize, u64)>)> {
        let (group, mut told) = (exchange.group, Vec::new());
        let frame = FrameId { start: Nanos(0), mote: group, injected: false };
        for turn in (1..).take_while(|&turn| group < 2 || turn <= TURNS) {
            let mut emissions = vec![(group, Emission::End(frame, turn)); usize::from(announces(group, turn))];
            let Some(due) = exchange.swap(10 * turn + (turn + group as u64) % 3, &mut emissions) else { return told };
            told.push((due, emissions.into_iter().map(|(from, it)| (from, it.deadline())).collect()));
        }
        exchange.end();
        told
    }

    fn announces(group: usize, turn: u64) -> bool {
        turn.is_multiple_of(group as u64 + 2)
    }

    #[test]
    fn every_group_learns_the_same_of_each_turn_and_all_end_together() {
        let threads: Vec<_> = Exchange::between(3).into_iter().map(|it| thread::spawn(|| told(it))).collect();
        let announced = |turn| (0..3).filter(|&group| announces(group, turn)).map(|group| (group, turn)).collect();
        let expected: Vec<_> = (1..=TURNS).map(|turn| (10 * turn, announced(turn))).collect();
        threads.into_iter().for_each(|thread| assert_eq!(thread.join().unwrap(), expected));
    }

    #[test]
    fn nobody_waits_for_a_group_that_has_failed() {
        let mut exchanges = Exchange::between(2);
        exchanges.pop();
        assert_eq!(exchanges[0].swap(1, &mut Emissions::new()), None);
    }
}
