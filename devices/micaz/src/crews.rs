//! Shares a turn among the host's cores. Within one no mote can affect another, so they may run in any order.

use std::num::NonZero;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{hint, thread};

use sysemu_core::{Doorbell, Stop};

use crate::mote::Mote;
use crate::turn::Turn;

/// A turn lasts microseconds. With fewer motes at work in a crew, handing it over costs more than it saves.
const MIN_MOTES: usize = 4;
/// Each crew compiles the firmware anew.
const MAX_CREWS: usize = 4;
/// A crew that is not back by then has lost its core, and is no longer worth spinning for.
const PATIENCE: Duration = Duration::from_micros(500);

/// Neighbours in a network's list of motes, which share their code and run on one thread.
pub struct Crews {
    /// How many motes each has, but for the last.
    pub size: usize,
    /// One for each but the first, from the first time that it is needed.
    hands: Vec<Option<Hand>>,
}

/// What a turn is to do.
#[derive(Clone, Copy)]
pub struct Shift {
    pub end: u64,
    /// When the whole run ends.
    pub goal: u64,
    pub is_observed: bool,
}

/// A crew, on its way through a turn.
struct Crew {
    motes: Vec<Box<Mote>>,
    turns: Vec<Turn>,
    /// The index of the first mote.
    first: usize,
    shift: Shift,
    news: News,
}

/// The motes that have stopped early or have something to tell, by their indexes.
type News = Vec<(usize, Stop)>;

/// A thread that runs a crew, unless that is taken back first.
struct Hand {
    offer: Arc<Mutex<Option<Crew>>>,
    bell: Option<Doorbell>,
    done: Receiver<Crew>,
}

impl Crews {
    pub fn new(motes: usize) -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let size = motes.div_ceil((motes / MIN_MOTES).clamp(1, cores.min(MAX_CREWS)));
        Self { size, hands: (1..motes.div_ceil(size)).map(|_| None).collect() }
    }

    /// Whether more than one has enough to do before `end`.
    pub fn are_busy(&self, turns: &[Turn], end: u64) -> bool {
        let is_busy = |crew: &&[Turn]| crew.iter().filter(|turn| turn.due <= end).count() >= MIN_MOTES;
        turns.chunks(self.size).filter(is_busy).nth(1).is_some()
    }

    /// Runs each mote that is due, and reviews its turn. None hears another yet.
    pub fn take_turn(&mut self, motes: &mut Vec<Box<Mote>>, turns: &mut Vec<Turn>, shift: Shift) -> News {
        for (number, hand) in self.hands.iter_mut().enumerate().rev() {
            let first = (number + 1) * self.size;
            let (motes, turns) = (motes.split_off(first), turns.split_off(first));
            hand.get_or_insert_with(Hand::new).give(Crew { motes, turns, first, shift, news: News::new() });
        }
        let mut news = shift.run(0, motes, turns);
        for hand in self.hands.iter().flatten() {
            let mut crew = hand.take_back();
            motes.append(&mut crew.motes);
            turns.append(&mut crew.turns);
            news.append(&mut crew.news);
        }
        news
    }
}

impl Shift {
    fn run(self, first: usize, motes: &mut [Box<Mote>], turns: &mut [Turn]) -> News {
        let due = (first..).zip(motes).zip(turns).filter(|(_, turn)| turn.is_due(self.end, self.goal));
        let run = |((index, mote), turn): ((usize, &mut Box<Mote>), &mut Turn)| {
            let stop = mote.run(self.end, u64::MAX, None);
            turn.review(mote);
            // A look at a mote from another core is slow, so that is spared those with nothing to tell.
            let outbox = &mut mote.board.outbox;
            outbox.happenings.retain(|_| self.is_observed);
            let is_silent = outbox.emissions.is_empty() && outbox.happenings.is_empty();
            (stop != Stop::Limit || !is_silent).then_some((index, stop))
        };
        due.filter_map(run).collect()
    }
}

impl Crew {
    fn work(mut self) -> Self {
        self.news = self.shift.run(self.first, &mut self.motes, &mut self.turns);
        self
    }
}

impl Hand {
    fn new() -> Self {
        let (offer, (back, done)) = (Arc::default(), mpsc::channel());
        let shared = Arc::clone(&offer);
        let bell = Doorbell::new("motes", move || _ = claim(&shared).map(|crew| back.send(crew.work())));
        Self { offer, bell, done }
    }

    fn give(&self, crew: Crew) {
        *self.offer.lock().unwrap_or_else(PoisonError::into_inner) = Some(crew);
        self.bell.iter().for_each(Doorbell::ring);
    }

    /// The crew, after its turn.
    fn take_back(&self) -> Crew {
        if let Some(crew) = claim(&self.offer) {
            return crew.work();
        }
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            match self.done.try_recv() {
                Ok(crew) => return crew,
                Err(_) => hint::spin_loop(),
            }
        }
        self.done.recv().expect("a mote has failed on another thread")
    }
}

fn claim(offer: &Mutex<Option<Crew>>) -> Option<Crew> {
    offer.lock().unwrap_or_else(PoisonError::into_inner).take()
}
