//! Decides which accesses of one process race. It knows threads, locks and addresses, and no guest.
//!
//! The three modes differ only in which synchronisation orders accesses, and in whether common locks excuse them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashSet;
use serde::Serialize;

use super::clock::{Clock, ThreadIndex};
use super::history::{History, Summary};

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

/// Not a slice, whose pointer would make each remembered access a word larger.
type Locks = Rc<Vec<Held>>;

/// Where and when an access was made.
pub(super) trait Place: Clone {
    /// Whether both are of one instruction in one call stack.
    fn is_beside(&self, other: &Self) -> bool;
}

/// One access, to some bytes of a word. `T` says where it was made.
#[derive(Clone, Debug)]
pub(super) struct Access<T> {
    pub write: bool,
    pub locks: Locks,
    pub origin: T,
    thread: u32,
    time: u32,
    bytes: u8,
}

impl<T> Access<T> {
    pub fn thread(&self) -> ThreadIndex {
        self.thread as ThreadIndex
    }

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
    locks: Locks,
    /// A number for what it does between two synchronisations. No other has it.
    segment: u64,
}

const WORD: u64 = 8;
/// The accesses that are remembered for each word. Beyond that the oldest is forgotten, which is reported.
const HISTORY: usize = 4096;

pub(super) struct Detector<T> {
    mode: RaceMode,
    threads: Vec<Thread>,
    segments: u64,
    /// What has been released through each lock or other object, by its address.
    objects: BTreeMap<u64, Clock>,
    history: History<Access<T>>,
    /// Blocks that have been freed, by their starts, with their ends.
    freed: BTreeMap<u64, (u64, Access<T>)>,
    /// Addresses that are known to be in none of those.
    not_freed: Range<u64>,
    /// The addresses that race unless an atomic operation of unknown order orders their accesses.
    pub doubtful: FxHashSet<u64>,
    pub has_forgotten: bool,
}

impl<T: Place> Detector<T> {
    pub fn new(mode: RaceMode) -> Self {
        Self {
            mode,
            threads: Vec::new(),
            segments: 0,
            objects: BTreeMap::new(),
            history: History::new(),
            freed: BTreeMap::new(),
            not_freed: 0..0,
            doubtful: FxHashSet::default(),
            has_forgotten: false,
        }
    }

    /// Adds a thread, which knows everything that `parent` has done so far.
    pub fn spawn(&mut self, parent: Option<ThreadIndex>) -> ThreadIndex {
        let (index, mut thread) = (self.threads.len(), Thread::default());
        if let Some(parent) = parent {
            thread.clock = self.threads[parent].clock.clone();
            self.threads[parent].clock.tick(parent);
            self.begin_segment(parent);
        }
        thread.clock.tick(index);
        self.threads.push(thread);
        self.begin_segment(index);
        index
    }

    pub fn join(&mut self, thread: ThreadIndex, ended: ThreadIndex) {
        let clock = self.threads[ended].clock.clone();
        self.threads[thread].clock.join(&clock, true);
    }

    /// Publishes what `thread` has done so far to whoever later acquires `object`.
    pub fn release(&mut self, thread: ThreadIndex, object: u64, edge: Edge) {
        self.release_if(thread, object, edge, true);
    }

    /// Unless it `is_certain`, it may not have happened.
    pub fn release_if(&mut self, thread: ThreadIndex, object: u64, edge: Edge, is_certain: bool) {
        let clock = &mut self.threads[thread].clock;
        if self.mode.is_ordered_by(edge) {
            self.objects.entry(object).or_default().join(clock, is_certain);
        }
        clock.tick(thread);
        self.begin_segment(thread);
    }

    pub fn acquire(&mut self, thread: ThreadIndex, object: u64) {
        self.acquire_if(thread, object, true);
    }

    pub fn acquire_if(&mut self, thread: ThreadIndex, object: u64, is_certain: bool) {
        if let Some(released) = self.objects.get(&object) {
            self.threads[thread].clock.join(released, is_certain);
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
        *locks = Rc::new(locks.iter().copied().chain([lock]).collect());
        self.begin_segment(thread);
    }

    pub fn unlock(&mut self, thread: ThreadIndex, address: u64) {
        let mut locks = self.threads[thread].locks.to_vec();
        let shared = locks.iter().rposition(|lock| lock.address == address).is_some_and(|at| locks.remove(at).shared);
        self.threads[thread].locks = locks.into();
        self.release(thread, address.wrapping_add(shared.into()), Edge::Lock);
    }

    /// What `thread` does now, to a whole word.
    pub fn write_by(&self, thread: ThreadIndex, origin: T) -> Access<T> {
        let Thread { clock, locks, .. } = &self.threads[thread];
        let (time, thread) = (clock.get(thread), thread as u32);
        Access { thread, write: true, locks: locks.clone(), origin, time, bytes: u8::MAX }
    }

    /// Freeing a block is a write to all of it. A block is often freed with no lock once it is no longer shared, so
    /// only happens-before can judge that.
    pub fn free(&mut self, thread: ThreadIndex, block: Range<u64>, origin: T) -> Option<Conflict<T>> {
        if self.mode != RaceMode::HappensBefore {
            return None;
        }
        let (free, clock) = (self.write_by(thread, origin), &self.threads[thread].clock);
        let words = block.start / WORD..block.end.div_ceil(WORD);
        let unsure = self.history.find(words.clone(), |it| it.time > clock.certain(it.thread()));
        let found = unsure.and_then(|_| self.history.find(words, |it| it.time > clock.get(it.thread())));
        self.doubtful.extend(unsure.filter(|_| found.is_none()).map(|(word, _)| word * WORD));
        let conflict = found.map(|(word, earlier)| Conflict {
            address: word * WORD + u64::from(earlier.bytes.trailing_zeros()),
            earlier: earlier.clone(),
            later: free.clone(),
        });
        self.freed.insert(block.start, (block.end, free));
        self.not_freed = 0..0;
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
        self.history.forget(range.start / WORD..range.end.div_ceil(WORD));
        self.objects.extract_if(range.start..range.end.max(range.start), |_, _| true).for_each(drop);
    }

    pub fn segment(&self, thread: ThreadIndex) -> u64 {
        self.threads[thread].segment
    }

    /// Whether `segment` is known to have made such an access, within one word.
    #[inline(always)]
    pub fn repeats(&self, segment: u64, address: u64, bytes: u64, write: bool) -> bool {
        let covers = |summary: Summary| summary.covers(segment, byte_mask(address, bytes), write);
        address % WORD + bytes <= WORD && self.history.recent_summary(address / WORD).is_some_and(covers)
    }

    /// Records an access, and returns an earlier one that it races with.
    #[inline(always)]
    pub fn access(
        &mut self,
        thread: ThreadIndex,
        range: Range<u64>,
        write: bool,
        origin: &T,
    ) -> Option<Box<Conflict<T>>> {
        let (mut found, mut start) = (None, range.start);
        while start < range.end {
            let (word, end) = (start / WORD, range.end.min((start | (WORD - 1)).saturating_add(1)));
            let bytes = byte_mask(start, end - start);
            let (segment, summary) = (self.threads[thread].segment, self.history.summary(word));
            if !summary.covers(segment, bytes, write) {
                summary.add(segment, bytes, write);
                found = found.or(self.add_access(thread, start, bytes, write, origin));
            }
            start = end;
        }
        found
    }

    /// Follows a change of the thread's own time or of its locks.
    fn begin_segment(&mut self, thread: ThreadIndex) {
        self.segments += 1;
        self.threads[thread].segment = self.segments;
    }

    #[inline(never)]
    fn add_access(
        &mut self,
        thread: ThreadIndex,
        start: u64,
        bytes: u8,
        write: bool,
        origin: &T,
    ) -> Option<Box<Conflict<T>>> {
        let new = Access { write, bytes, ..self.write_by(thread, origin.clone()) };
        self.access_freed(start, &new).or(self.access_word(start / WORD, new))
    }

    fn access_freed(&mut self, address: u64, new: &Access<T>) -> Option<Box<Conflict<T>>> {
        if self.not_freed.contains(&address) {
            return None;
        }
        let Some((_, free)) = self.freed_at(address) else {
            let before = self.freed.range(..=address).next_back().map_or(0, |(_, &(end, _))| end);
            self.not_freed = before..self.freed.range(address..).next().map_or(u64::MAX, |(&start, _)| start);
            return None;
        };
        let clock = &self.threads[new.thread()].clock;
        if free.time > clock.get(free.thread()) {
            return Some(Box::new(Conflict { address, earlier: free.clone(), later: new.clone() }));
        } else if free.time > clock.certain(free.thread()) {
            self.doubtful.insert(address);
        }
        None
    }

    fn access_word(&mut self, word: u64, new: Access<T>) -> Option<Box<Conflict<T>>> {
        let (mode, clock) = (self.mode, &self.threads[new.thread()].clock);
        let history = self.history.cell(word);
        let is_ordered = |old: &Access<T>| old.time <= clock.get(old.thread());
        let concurrent = || history.iter().rev().filter(|old| old.bytes & new.bytes != 0 && !is_ordered(old));
        let is_excused = |old: &Access<T>| match mode {
            RaceMode::HappensBefore => false,
            RaceMode::Hybrid => new.guards().any(|lock| old.is_guarded_by(lock)),
            RaceMode::Lockset => new.guards().any(|lock| concurrent().all(|other| other.is_guarded_by(lock))),
        };
        let conflict = concurrent().find(|old| (old.write || new.write) && !is_excused(old)).map(|old| {
            let address = word * WORD + u64::from((old.bytes & new.bytes).trailing_zeros());
            Box::new(Conflict { address, earlier: old.clone(), later: new.clone() })
        });
        let is_certain = |old: &Access<T>| old.time <= clock.certain(old.thread());
        let doubtful = history.iter().find(|old| {
            !is_certain(old)
                && is_ordered(old)
                && old.bytes & new.bytes != 0
                && (old.write || new.write)
                && !is_excused(old)
        });
        if let Some(old) = doubtful {
            self.doubtful.insert(word * WORD + u64::from((old.bytes & new.bytes).trailing_zeros()));
        }
        // Whatever would race with a superseded access also races with the new one.
        let is_superseded = |old: &Access<T>| {
            let no_safer = mode == RaceMode::HappensBefore || new.guards().all(|lock| old.is_guarded_by(lock));
            let is_covered = if new.write { is_ordered(old) } else { !old.write && is_certain(old) };
            is_covered && old.bytes & !new.bytes == 0 && no_safer
        };
        history.retain(|old| !is_superseded(old));
        // A loop over a word's bytes is one access, at the moment of the first.
        if let Some(last) = history.last_mut()
            && (last.thread, last.time, last.write) == (new.thread, new.time, new.write)
            && Rc::ptr_eq(&last.locks, &new.locks)
            && last.origin.is_beside(&new.origin)
        {
            last.bytes |= new.bytes;
            return conflict;
        } else if history.len() == HISTORY {
            history.remove(0);
            self.has_forgotten = true;
        }
        history.push(new);
        conflict
    }
}

/// The bits of a word's bytes from `start` on.
#[inline(always)]
fn byte_mask(start: u64, bytes: u64) -> u8 {
    (((1_u16 << bytes) - 1) << (start % WORD)) as u8
}
