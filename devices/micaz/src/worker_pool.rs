//! Shares turns among the host's cores. Within one no mote can affect another, so they may run in any order.

use std::num::NonZero;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;
use std::{hint, iter, thread};

use sysemu_core::WorkerThread;

use crate::exchange::{Exchange, SPIN};
use crate::group::{Group, Stops, TurnLimits};
use crate::mote::Mote;
use crate::topology::Topology;
use crate::turn::Turn;

/// A turn lasts microseconds. With fewer motes at work in a group, handing it over costs more than it saves.
const MIN_MOTES: usize = 4;
/// Each group compiles the firmware anew.
const MAX_GROUPS: usize = 4;

/// Splits a network into [`Group`]s.
pub struct WorkerPool {
    /// How many motes each has, but for the last.
    pub size: usize,
    /// One for each but the first, from the first time that it is needed.
    workers: Vec<Option<Worker>>,
}

/// A thread that runs a group, unless that is taken back first.
struct Worker {
    offer: Arc<Mutex<Option<Group>>>,
    thread: Option<WorkerThread>,
    done: Receiver<Group>,
}

impl WorkerPool {
    pub fn new(motes: usize) -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let size = motes.div_ceil((motes / MIN_MOTES).clamp(1, cores.min(MAX_GROUPS)));
        Self { size, workers: (1..motes.div_ceil(size)).map(|_| None).collect() }
    }

    /// Whether more than one has enough to do before `end`.
    pub fn are_busy(&self, turns: &[Turn], end: u64) -> bool {
        let is_busy = |group: &&[Turn]| group.iter().filter(|turn| turn.due <= end).count() >= MIN_MOTES;
        turns.chunks(self.size).filter(is_busy).nth(1).is_some()
    }

    /// Runs the turn of `limits`, and those after it for as long as the groups can do without the network. Returns the
    /// end of the last, in which no mote has heard another yet.
    pub fn take_turns(
        &mut self,
        (motes, turns): (&mut Vec<Box<Mote>>, &mut Vec<Turn>),
        topology: &Arc<Topology>,
        limits: TurnLimits,
    ) -> (u64, Stops) {
        let exchanges = Exchange::between(self.workers.len() + 1);
        let mut groups = exchanges.into_iter().enumerate().rev().map(|(number, exchange)| {
            let (first, topology) = (number * self.size, Arc::clone(topology));
            let (motes, turns) = (motes.split_off(first), turns.split_off(first));
            Group { motes, turns, first, limits, stops: Stops::new(), topology, exchange }
        });
        for (worker, group) in self.workers.iter_mut().rev().zip(&mut groups) {
            worker.get_or_insert_with(Worker::new).give(group);
        }
        let mut own = groups.next().expect("the first has no worker");
        own.take_turn();
        let unclaimed: Vec<_> = self.workers.iter().flatten().map(Worker::stand_in).collect();
        own.go_on();
        let others = self.workers.iter().flatten().zip(unclaimed);
        let (end, mut stops) = (own.limits.end, Stops::new());
        for mut group in iter::once(own).chain(others.map(|(worker, it)| it.unwrap_or_else(|| worker.take_back()))) {
            motes.append(&mut group.motes);
            turns.append(&mut group.turns);
            stops.append(&mut group.stops);
        }
        (end, stops)
    }
}

impl Worker {
    fn new() -> Self {
        let (offer, (back, done)) = (Arc::default(), mpsc::channel());
        let shared = Arc::clone(&offer);
        let thread = WorkerThread::new("motes", move || {
            if let Some(mut group) = claim(&shared) {
                group.take_turn();
                group.go_on();
                _ = back.send(group);
            }
        });
        Self { offer, thread, done }
    }

    fn give(&self, group: Group) {
        *self.offer.lock().unwrap_or_else(PoisonError::into_inner) = Some(group);
        self.thread.iter().for_each(WorkerThread::wake);
    }

    /// If its thread has yet to begin, runs the group here instead, for one turn.
    fn stand_in(&self) -> Option<Group> {
        let mut group = claim(&self.offer)?;
        group.take_turn();
        group.exchange.end();
        Some(group)
    }

    /// The group, after its last turn.
    fn take_back(&self) -> Group {
        let start = Instant::now();
        while start.elapsed() < SPIN {
            match self.done.try_recv() {
                Ok(group) => return group,
                Err(_) => hint::spin_loop(),
            }
        }
        self.done.recv().expect("a mote has failed on another thread")
    }
}

fn claim(offer: &Mutex<Option<Group>>) -> Option<Group> {
    offer.lock().unwrap_or_else(PoisonError::into_inner).take()
}
