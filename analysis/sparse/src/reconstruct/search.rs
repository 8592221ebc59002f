//! Finds the paths through one epoch that use up its counts and meet its times.
//!
//! All candidates advance a hook at a time. Two that reach the same position with the same counts left have the
//! same future, so they merge, and the trace is ambiguous there if that future turns out to be the true one.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::history::{History, Tip};
use super::walk::{Leg, Position, Walker};
use crate::log::Epoch;

/// Beyond these the search gives up, and says where the candidates parted.
const MAX_CANDIDATES: usize = 2048;
const MAX_LEGS: usize = 1 << 20;

#[derive(Clone)]
struct Candidate {
    at: Position,
    /// By tally.
    left: Vec<u16>,
    /// How many tallies are used up. They end in order.
    finished: usize,
    tip: Tip,
}

impl Candidate {
    /// How many of the trace's times it has met to the cycle.
    fn proofs(&self) -> usize {
        self.finished + self.at.events
    }
}

pub enum Outcome {
    /// The epoch can end at each of these positions.
    Fits(Vec<(Position, Tip)>),
    /// No path reaches its end. These met the most of its times.
    Stuck(Vec<Tip>),
    /// There were too many candidates to go on with.
    Undecided(Vec<Tip>),
}

struct PathSearch<'a> {
    epoch: &'a Epoch,
    tally_of: FxHashMap<u16, usize>,
    history: &'a mut History,
    /// The most times that any candidate has met, and the legs that met the last of them.
    furthest: (usize, Vec<Tip>),
}

pub fn solve(walker: &mut Walker<'_>, history: &mut History, epoch: &Epoch, starts: &[(Position, Tip)]) -> Outcome {
    let tally_of = epoch.tallies.iter().enumerate().map(|(index, tally)| (tally.block, index)).collect();
    let mut search =
        PathSearch { epoch, tally_of, history, furthest: (0, starts.iter().map(|start| start.1).collect()) };
    let left: Vec<u16> = epoch.tallies.iter().map(|tally| tally.count).collect();
    let start =
        |&(at, tip)| Candidate { at: Position { time: 0, events: 0, ..at }, left: left.clone(), finished: 0, tip };
    let mut candidates: Vec<Candidate> = starts.iter().map(start).collect();
    // Every path has as many hooks as the epoch, so all candidates end together.
    while let Some(first) = candidates.first() {
        if first.proofs() == epoch.tallies.len() + epoch.events.len() {
            return Outcome::Fits(candidates.iter().map(|it| (it.at, it.tip)).collect());
        } else if candidates.len() > MAX_CANDIDATES || search.history.size() > MAX_LEGS {
            return Outcome::Undecided(candidates.iter().map(|it| it.tip).collect());
        }
        candidates = search.advance(walker, &candidates);
    }
    Outcome::Stuck(search.furthest.1)
}

impl PathSearch<'_> {
    fn advance(&mut self, walker: &mut Walker<'_>, candidates: &[Candidate]) -> Vec<Candidate> {
        let (mut next, mut seen) = (Vec::new(), FxHashMap::<(Position, Vec<u16>), usize>::default());
        for candidate in candidates {
            for leg in walker.legs(self.epoch, candidate.at) {
                let Some(mut moved) = self.spend(candidate, &leg) else { continue };
                let leg = self.history.add(candidate.tip, leg);
                match seen.entry((moved.at, moved.left.clone())) {
                    Entry::Occupied(first) => self.history.merge(*first.get(), leg),
                    Entry::Vacant(slot) => {
                        moved.tip = Some(*slot.insert(leg));
                        self.note_progress(candidate, &moved);
                        next.push(moved);
                    }
                }
            }
        }
        // Where there is only one way on, it needs no proof.
        if let ([from], [to]) = (candidates, &next[..])
            && self.furthest.1 == [from.tip]
        {
            self.furthest.1[0] = to.tip;
        }
        next
    }

    fn note_progress(&mut self, from: &Candidate, to: &Candidate) {
        if to.proofs() > self.furthest.0 {
            self.furthest = (to.proofs(), vec![to.tip]);
        } else if to.proofs() == self.furthest.0 && to.proofs() > from.proofs() {
            self.furthest.1.push(to.tip);
        }
    }

    /// The candidate after `leg`, if the counts and their last times allow it.
    fn spend(&self, candidate: &Candidate, leg: &Leg) -> Option<Candidate> {
        let due = self.epoch.tallies.get(candidate.finished).map_or(u32::MAX, |tally| tally.last);
        let tally = match leg.block {
            Some(block) => Some(*self.tally_of.get(&block).filter(|&&tally| candidate.left[tally] > 0)?),
            None => None,
        };
        let is_last = tally.is_some_and(|tally| candidate.left[tally] == 1);
        let on_time =
            if is_last { tally == Some(candidate.finished) && leg.end.time == due } else { leg.end.time < due };
        on_time.then(|| {
            let mut moved =
                Candidate { at: leg.end, finished: candidate.finished + usize::from(is_last), ..candidate.clone() };
            tally.into_iter().for_each(|tally| moved.left[tally] -= 1);
            moved
        })
    }
}
