//! Neighbours in a network's list of motes, which share their code and run on one thread.

use std::sync::Arc;

use sysemu_atmega128::NEVER;
use sysemu_core::Stop;

use crate::exchange::{Emissions, Exchange};
use crate::mote::Mote;
use crate::topology::Topology;
use crate::turn::{CpuState, TURN, Turn};

/// What the turns are to do.
#[derive(Clone, Copy)]
pub struct TurnLimits {
    /// That of the present one.
    pub end: u64,
    /// When the whole run ends.
    pub goal: u64,
    pub is_observed: bool,
}

/// The motes that have stopped early or have something to tell, by their indexes.
pub type Stops = Vec<(usize, Stop)>;

pub struct Group {
    pub motes: Vec<Box<Mote>>,
    pub turns: Vec<Turn>,
    /// The index of the first mote.
    pub first: usize,
    pub limits: TurnLimits,
    /// Those of the last turn.
    pub stops: Stops,
    pub topology: Arc<Topology>,
    pub exchange: Exchange,
}

impl Group {
    /// Runs each mote that is due, and reviews its turn. None hears another yet.
    pub fn take_turn(&mut self) {
        let TurnLimits { end, goal, is_observed } = self.limits;
        let due = (self.first..).zip(&mut self.motes).zip(&mut self.turns).filter(|(_, turn)| turn.is_due(end, goal));
        self.stops.clear();
        self.stops.extend(due.filter_map(|((index, mote), turn)| {
            let stop = mote.run(end, u64::MAX, None);
            turn.review(mote);
            // A look at a mote from another core is slow, so that is spared those with nothing to tell.
            let outbox = &mut mote.board.outbox;
            outbox.events.retain(|_| is_observed);
            let is_silent = outbox.emissions.is_empty() && outbox.events.is_empty();
            (stop != Stop::Limit || !is_silent).then_some((index, stop))
        }));
    }

    /// After a turn, takes more in step with the other groups, until one of them needs the network.
    pub fn go_on(&mut self) {
        let mut emissions = Emissions::new();
        while !self.needs_network() {
            emissions.clear();
            for &(index, _) in &self.stops {
                emissions.extend(self.motes[index - self.first].board.outbox.emissions.iter().map(|&it| (index, it)));
            }
            let times = self.turns.iter().map(|turn| turn.due).chain(emissions.iter().map(|(_, it)| it.deadline()));
            let Some(due) = self.exchange.swap(times.fold(NEVER, u64::min), &mut emissions) else { return };
            self.stops.iter().for_each(|&(index, _)| self.motes[index - self.first].board.outbox.emissions.clear());
            self.hear(&emissions);
            self.limits.end = due.saturating_add(TURN).min(self.limits.goal);
            self.take_turn();
        }
        self.exchange.end();
    }

    fn needs_network(&self) -> bool {
        self.limits.is_observed
            || self.limits.end >= self.limits.goal
            || self.exchange.has_stalled
            || self.stops.iter().any(|(_, stop)| *stop != Stop::Limit)
            || self.turns.iter().any(|turn| turn.state != CpuState::Working)
    }

    fn hear(&mut self, emissions: &Emissions) {
        for announced in emissions.chunk_by(|a, b| a.0 == b.0) {
            for path in &self.topology.paths[announced[0].0] {
                let index = path.to.wrapping_sub(self.first);
                if let Some(mote) = self.motes.get_mut(index)
                    && mote.hear(path, announced.iter().map(|&(_, emission)| emission))
                {
                    self.turns[index].review(mote);
                }
            }
        }
    }
}
