//! Shares a turn among the host's cores. Within one no mote can affect another, so they may run in any order.

use std::num::NonZero;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{hint, thread};

use sysemu_core::{Stop, WorkerThread};

use crate::mote::Mote;
use crate::turn::Turn;

/// A turn lasts microseconds. With fewer motes at work in a group, handing it over costs more than it saves.
const MIN_MOTES: usize = 4;
/// Each group compiles the firmware anew.
const MAX_GROUPS: usize = 4;
/// A group that is not back by then has lost its core, and is no longer worth spinning for.
const SPIN: Duration = Duration::from_micros(500);

/// Splits a network into groups of neighbours in its list of motes. A group shares its code and runs on one thread.
pub struct WorkerPool {
    /// How many motes each has, but for the last.
    pub size: usize,
    /// One for each but the first, from the first time that it is needed.
    workers: Vec<Option<Worker>>,
}

/// What a turn is to do.
#[derive(Clone, Copy)]
pub struct TurnLimits {
    pub end: u64,
    /// When the whole run ends.
    pub goal: u64,
    pub is_observed: bool,
}

/// A group, on its way through a turn.
struct Group {
    motes: Vec<Box<Mote>>,
    turns: Vec<Turn>,
    /// The index of the first mote.
    first: usize,
    limits: TurnLimits,
    stops: Stops,
}

/// The motes that have stopped early or have something to tell, by their indexes.
type Stops = Vec<(usize, Stop)>;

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

    /// Runs each mote that is due, and reviews its turn. None hears another yet.
    pub fn take_turn(&mut self, motes: &mut Vec<Box<Mote>>, turns: &mut Vec<Turn>, limits: TurnLimits) -> Stops {
        for (number, worker) in self.workers.iter_mut().enumerate().rev() {
            let first = (number + 1) * self.size;
            let (motes, turns) = (motes.split_off(first), turns.split_off(first));
            worker.get_or_insert_with(Worker::new).give(Group { motes, turns, first, limits, stops: Stops::new() });
        }
        let mut stops = limits.run(0, motes, turns);
        for worker in self.workers.iter().flatten() {
            let mut group = worker.take_back();
            motes.append(&mut group.motes);
            turns.append(&mut group.turns);
            stops.append(&mut group.stops);
        }
        stops
    }
}

impl TurnLimits {
    fn run(self, first: usize, motes: &mut [Box<Mote>], turns: &mut [Turn]) -> Stops {
        let due = (first..).zip(motes).zip(turns).filter(|(_, turn)| turn.is_due(self.end, self.goal));
        let run = |((index, mote), turn): ((usize, &mut Box<Mote>), &mut Turn)| {
            let stop = mote.run(self.end, u64::MAX, None);
            turn.review(mote);
            // A look at a mote from another core is slow, so that is spared those with nothing to tell.
            let outbox = &mut mote.board.outbox;
            outbox.events.retain(|_| self.is_observed);
            let is_silent = outbox.emissions.is_empty() && outbox.events.is_empty();
            (stop != Stop::Limit || !is_silent).then_some((index, stop))
        };
        due.filter_map(run).collect()
    }
}

impl Group {
    fn work(mut self) -> Self {
        self.stops = self.limits.run(self.first, &mut self.motes, &mut self.turns);
        self
    }
}

impl Worker {
    fn new() -> Self {
        let (offer, (back, done)) = (Arc::default(), mpsc::channel());
        let shared = Arc::clone(&offer);
        let thread = WorkerThread::new("motes", move || _ = claim(&shared).map(|group| back.send(group.work())));
        Self { offer, thread, done }
    }

    fn give(&self, group: Group) {
        *self.offer.lock().unwrap_or_else(PoisonError::into_inner) = Some(group);
        self.thread.iter().for_each(WorkerThread::wake);
    }

    /// The group, after its turn.
    fn take_back(&self) -> Group {
        if let Some(group) = claim(&self.offer) {
            return group.work();
        }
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
