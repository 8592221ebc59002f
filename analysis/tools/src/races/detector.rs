//! Decides which accesses of one process race. It knows threads, locks and addresses, and no guest.
//!
//! The three modes differ only in which synchronisation orders accesses, and in whether common locks excuse them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::clock::{Clock, ThreadIndex};

/// What counts as a race.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RaceMode {
    /// Nothing orders the two accesses. It has no false alarms, but a lucky order of locks can hide a race.
    #[default]
    HappensBefore,
    /// No lock guards every access, as in Eraser. Only creating and joining a thread order anything.
    Lockset,
    /// The two accesses share no lock, and nothing other than locks orders them.
    Hybrid,
}

/// A way in which one thread can wait for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Edge {
    /// Creating or joining a thread, or `pthread_once`.
    Lifetime,
    Lock,
    /// A condition variable. Where locks order accesses, its mutex already does.
    Condition,
    /// A semaphore, a barrier, an atomic variable, a pipe or a socket.
    Signal,
}

impl RaceMode {
    fn is_ordered_by(self, edge: Edge) -> bool {
        match self {
            Self::HappensBefore => edge != Edge::Condition,
            Self::Hybrid => edge != Edge::Lock,
            Self::Lockset => edge == Edge::Lifetime,
        }
    }
}

/// A lock that a thread holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Held {
    pub address: u64,
    /// A lock that is held for reading guards only reads.
    pub shared: bool,
}

/// One access, to some bytes of a word. `T` says where it was made.
#[derive(Clone, Debug)]
pub(super) struct Access<T> {
    pub thread: ThreadIndex,
    pub write: bool,
    pub locks: Rc<[Held]>,
    pub origin: T,
    time: u32,
    bytes: u8,
}

impl<T> Access<T> {
    fn guards(&self) -> impl Iterator<Item = u64> {
        self.locks.iter().filter(|lock| !(lock.shared && self.write)).map(|lock| lock.address)
    }

    fn is_guarded_by(&self, lock: u64) -> bool {
        self.guards().any(|own| own == lock)
    }
}

pub(super) struct Conflict<T> {
    /// The first byte that both touch.
    pub address: u64,
    pub earlier: Access<T>,
    pub later: Access<T>,
}

#[derive(Default)]
struct Thread {
    clock: Clock,
    locks: Rc<[Held]>,
}

const WORD: u64 = 8;
/// The accesses that are remembered for each word. Beyond that the oldest is forgotten.
const HISTORY: usize = 16;

pub(super) struct Detector<T> {
    mode: RaceMode,
    threads: Vec<Thread>,
    /// What has been released through each lock or other object, by its address.
    objects: BTreeMap<u64, Clock>,
    history: FxHashMap<u64, Vec<Access<T>>>,
    /// Blocks that have been freed, by their starts, with their ends.
    freed: BTreeMap<u64, (u64, Access<T>)>,
}

impl<T: Clone> Detector<T> {
    pub fn new(mode: RaceMode) -> Self {
        Self {
            mode,
            threads: Vec::new(),
            objects: BTreeMap::new(),
            history: FxHashMap::default(),
            freed: BTreeMap::new(),
        }
    }

    /// Adds a thread, which knows everything that `parent` has done so far.
    pub fn spawn(&mut self, parent: Option<ThreadIndex>) -> ThreadIndex {
        let (index, mut thread) = (self.threads.len(), Thread::default());
        if let Some(parent) = parent {
            thread.clock = self.threads[parent].clock.clone();
            self.threads[parent].clock.tick(parent);
        }
        thread.clock.tick(index);
        self.threads.push(thread);
        index
    }

    pub fn join(&mut self, thread: ThreadIndex, ended: ThreadIndex) {
        let clock = self.threads[ended].clock.clone();
        self.threads[thread].clock.join(&clock);
    }

    /// Publishes what `thread` has done so far to whoever later acquires `object`.
    pub fn release(&mut self, thread: ThreadIndex, object: u64, edge: Edge) {
        let clock = &mut self.threads[thread].clock;
        if self.mode.is_ordered_by(edge) {
            self.objects.entry(object).or_default().join(clock);
        }
        clock.tick(thread);
    }

    pub fn acquire(&mut self, thread: ThreadIndex, object: u64) {
        if let Some(released) = self.objects.get(&object) {
            self.threads[thread].clock.join(released);
        }
    }

    pub fn locks(&self, thread: ThreadIndex) -> impl Iterator<Item = Held> {
        self.threads[thread].locks.iter().copied()
    }

    /// Readers release through the lock's second byte, which only writers acquire.
    pub fn lock(&mut self, thread: ThreadIndex, lock: Held) {
        self.acquire(thread, lock.address);
        if !lock.shared {
            self.acquire(thread, lock.address.wrapping_add(1));
        }
        let locks = &mut self.threads[thread].locks;
        *locks = locks.iter().copied().chain([lock]).collect();
    }

    pub fn unlock(&mut self, thread: ThreadIndex, address: u64) {
        let mut locks = self.threads[thread].locks.to_vec();
        let shared = locks.iter().rposition(|lock| lock.address == address).is_some_and(|at| locks.remove(at).shared);
        self.threads[thread].locks = locks.into();
        self.release(thread, address.wrapping_add(shared.into()), Edge::Lock);
    }

    /// What `thread` does now, to a whole word.
    pub fn write_by(&self, thread: ThreadIndex, origin: T) -> Access<T> {
        let Thread { clock, locks } = &self.threads[thread];
        Access { thread, write: true, locks: locks.clone(), origin, time: clock.get(thread), bytes: u8::MAX }
    }

    /// Freeing a block is a write to all of it. A block is often freed with no lock once it is no longer shared, so
    /// only happens-before can judge that.
    pub fn free(&mut self, thread: ThreadIndex, block: Range<u64>, origin: T) -> Option<Conflict<T>> {
        if self.mode != RaceMode::HappensBefore {
            return None;
        }
        let (free, clock) = (self.write_by(thread, origin), &self.threads[thread].clock);
        let racing =
            |word: u64| Some((word, self.history.get(&word)?.iter().find(|it| it.time > clock.get(it.thread))?));
        let words = block.start / WORD..block.end.div_ceil(WORD);
        let found = match words.end - words.start {
            count if count > self.history.len() as u64 => self
                .history
                .keys()
                .copied()
                .filter(|word| words.contains(word))
                .filter_map(racing)
                .min_by_key(|it| it.0),
            _ => words.into_iter().find_map(racing),
        };
        let conflict = found.map(|(word, earlier)| Conflict {
            address: word * WORD + u64::from(earlier.bytes.trailing_zeros()),
            earlier: earlier.clone(),
            later: free.clone(),
        });
        self.freed.insert(block.start, (block.end, free));
        conflict
    }

    fn freed_at(&self, address: u64) -> Option<(u64, &Access<T>)> {
        let (&start, (end, free)) = self.freed.range(..=address).next_back()?;
        (address < *end).then_some((start, free))
    }

    /// Forgets memory that begins a new life.
    pub fn forget(&mut self, range: Range<u64>) {
        let first = self.freed_at(range.start).map_or(range.start, |(start, _)| start);
        self.freed.extract_if(first..range.end.max(first), |_, _| true).for_each(drop);
        let words = range.start / WORD..range.end.div_ceil(WORD);
        if words.end.saturating_sub(words.start) > self.history.len() as u64 {
            self.history.retain(|word, _| !words.contains(word));
        } else {
            words.for_each(|word| drop(self.history.remove(&word)));
        }
        self.objects.extract_if(range.start..range.end.max(range.start), |_, _| true).for_each(drop);
    }

    /// Records an access, and returns an earlier one that it races with.
    pub fn access(&mut self, thread: ThreadIndex, range: Range<u64>, write: bool, origin: &T) -> Option<Conflict<T>> {
        let free =
            self.freed_at(range.start).filter(|(_, free)| free.time > self.threads[thread].clock.get(free.thread));
        let later = || Access { write, ..self.write_by(thread, origin.clone()) };
        let mut found = free.map(|(_, free)| Conflict { address: range.start, earlier: free.clone(), later: later() });
        for word in range.start / WORD..range.end.div_ceil(WORD) {
            let touched = (0..WORD).filter(|byte| range.contains(&(word * WORD + byte)));
            let Thread { clock, locks } = &self.threads[thread];
            let (time, bytes) = (clock.get(thread), touched.map(|byte| 1 << byte).sum());
            let access = Access { thread, write, locks: locks.clone(), origin: origin.clone(), time, bytes };
            found = found.or(self.access_word(word, access));
        }
        found
    }

    fn access_word(&mut self, word: u64, new: Access<T>) -> Option<Conflict<T>> {
        let (mode, clock) = (self.mode, &self.threads[new.thread].clock);
        let history = self.history.entry(word).or_default();
        let is_ordered = |old: &Access<T>| old.time <= clock.get(old.thread);
        let concurrent = || history.iter().rev().filter(|old| old.bytes & new.bytes != 0 && !is_ordered(old));
        let is_excused = |old: &Access<T>| match mode {
            RaceMode::HappensBefore => false,
            RaceMode::Hybrid => new.guards().any(|lock| old.is_guarded_by(lock)),
            RaceMode::Lockset => new.guards().any(|lock| concurrent().all(|other| other.is_guarded_by(lock))),
        };
        let conflict = concurrent().find(|old| (old.write || new.write) && !is_excused(old)).map(|old| Conflict {
            address: word * WORD + u64::from((old.bytes & new.bytes).trailing_zeros()),
            earlier: old.clone(),
            later: new.clone(),
        });
        // Whatever would race with a superseded access also races with the new one.
        let is_superseded = |old: &Access<T>| {
            let no_safer = mode == RaceMode::HappensBefore || new.guards().all(|lock| old.is_guarded_by(lock));
            is_ordered(old) && old.bytes & !new.bytes == 0 && (new.write || !old.write) && no_safer
        };
        history.retain(|old| !is_superseded(old));
        if history.len() == HISTORY {
            history.remove(0);
        }
        history.push(new);
        conflict
    }
}
