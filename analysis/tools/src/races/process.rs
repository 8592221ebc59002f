//! The threads of one process: turns their calls and accesses into events for the detector.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::FxHashMap;
use sysemu_core::{MemoryAccess, State};
use sysemu_guest::Site;

use super::clock::ThreadIndex;
use super::detector::{Conflict, Detector, Edge, Held, RaceMode};
use super::instructions::Meaning;
use super::library::{Hook, Role};
use super::source::Atomicity;
use crate::follow::{Code, Cpu, Layout, Node};

/// Where an access was made.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub site: Site,
    pub code: Code,
    pub node: Node,
}

/// A call to a hooked function that has not returned.
struct Call {
    hook: Hook,
    arguments: [u64; 3],
    stack_top: u64,
    origin: Origin,
}

#[derive(Default)]
pub(super) struct Thread {
    pub id: u32,
    /// Its `pthread_t`, which is its thread pointer.
    pub handle: u64,
    /// `None` until it has run.
    pub stack: Option<Range<u64>>,
    /// The role of its last instruction, and whether that may have entered a function.
    pub came_from: (Role, bool),
    /// Whether it is in a library function whose accesses count.
    pub is_transparent: bool,
    calls: Vec<Call>,
    last_unlocked: Option<u64>,
}

pub(super) struct Process {
    pub detector: Detector<Origin>,
    pub threads: Vec<Thread>,
    by_id: FxHashMap<u32, ThreadIndex>,
    /// By address. One holds for as long as the layout stays.
    pub meanings: FxHashMap<u64, (Layout, Meaning)>,
    /// The addresses of atomic variables. On x86 their loads and some of their stores are ordinary moves.
    pub atomics: BTreeSet<u64>,
    /// The size and maker of each block of the heap, by its start.
    pub blocks: BTreeMap<u64, (u64, Origin)>,
}

impl Process {
    pub fn new(mode: RaceMode) -> Self {
        let (threads, by_id, meanings, atomics, blocks) = Default::default();
        Self { detector: Detector::new(mode), threads, by_id, meanings, atomics, blocks }
    }

    /// A thread that began before the analysis did has no parent.
    pub fn thread(&mut self, id: u32) -> ThreadIndex {
        self.by_id.get(&id).copied().unwrap_or_else(|| self.spawn(id, None))
    }

    pub fn spawn(&mut self, id: u32, parent: Option<ThreadIndex>) -> ThreadIndex {
        let index = self.detector.spawn(parent);
        self.threads.push(Thread { id, ..Thread::default() });
        self.by_id.insert(id, index);
        index
    }

    /// Whether a thread is inside a hooked function, other than one that calls back.
    pub fn is_in_hook(&self, thread: ThreadIndex) -> bool {
        self.threads[thread].calls.last().is_some_and(|call| call.hook != Hook::Once)
    }

    /// Memory begins a new life.
    pub fn renew(&mut self, range: Range<u64>) {
        self.atomics.extract_if(range.clone(), |_| true).for_each(drop);
        self.blocks.extract_if(range.clone(), |_, _| true).for_each(drop);
        self.detector.forget(range);
    }

    pub fn enter(&mut self, thread: ThreadIndex, hook: Hook, origin: Origin, cpu: &Cpu, state: &State) {
        let (arguments, stack_top) = ([0, 1, 2].map(|index| cpu.argument(state, index)), cpu.stack_top(state));
        if self.is_in_hook(thread) || self.threads[thread].calls.last().is_some_and(|it| it.stack_top == stack_top) {
            return;
        }
        let [object, mutex, _] = arguments;
        match hook {
            Hook::Unlock => {
                self.detector.unlock(thread, object);
                self.threads[thread].last_unlocked = Some(object);
            }
            Hook::Wait => self.detector.unlock(thread, mutex),
            Hook::Notify => {
                // A waiter that finds its condition already true never waits, and learns of it through the mutex.
                let mut mutexes: Vec<u64> = self.detector.locks(thread).map(|lock| lock.address).collect();
                mutexes.extend(self.threads[thread].last_unlocked.filter(|_| mutexes.is_empty()));
                mutexes.into_iter().chain([object]).for_each(|it| self.detector.release(thread, it, Edge::Condition));
            }
            Hook::Post | Hook::Barrier => self.detector.release(thread, object, Edge::Signal),
            _ => {}
        }
        self.threads[thread].calls.push(Call { hook, arguments, stack_top, origin });
    }

    /// Follows a return, or a jump that may have left some calls behind.
    pub fn leave(&mut self, thread: ThreadIndex, cpu: &Cpu, state: &State) {
        while let Some(call) = self.threads[thread].calls.pop_if(|call| call.stack_top < cpu.stack_top(state)) {
            self.complete(thread, call, cpu, state);
        }
        // Others may learn that the routine has run before its caller returns.
        if let Some(&Call { hook: Hook::Once, arguments: [control, ..], .. }) = self.threads[thread].calls.last() {
            self.detector.release(thread, control, Edge::Lifetime);
        }
    }

    fn complete(&mut self, thread: ThreadIndex, call: Call, cpu: &Cpu, state: &State) {
        let (Call { hook, arguments, origin, .. }, result) = (call, cpu.result(state));
        let ([object, mutex, size], succeeded) = (arguments, result as u32 == 0);
        match hook {
            Hook::Lock { shared } if succeeded => self.detector.lock(thread, Held { address: object, shared }),
            Hook::Wait => {
                self.detector.lock(thread, Held { address: mutex, shared: false });
                self.detector.acquire(thread, object);
            }
            Hook::Take if succeeded => self.detector.acquire(thread, object),
            Hook::Once => self.detector.acquire(thread, object),
            Hook::Barrier => self.open_barrier(thread, object),
            Hook::Join if succeeded => {
                let ended = self.threads.iter().rposition(|other| other.handle == object);
                ended.into_iter().for_each(|ended| self.detector.join(thread, ended));
            }
            Hook::Allocate(factors) => {
                let size = factors.iter().fold(1, |size, &factor| arguments[factor].saturating_mul(size));
                self.allocate(result, size, origin);
            }
            Hook::AllocateInto if succeeded => self.allocate(cpu.read(state, object, 8).unwrap_or(0), size, origin),
            _ => {}
        }
    }

    /// All who wait pass now, or the first one's next round would count as part of this one.
    fn open_barrier(&mut self, first: ThreadIndex, barrier: u64) {
        self.detector.acquire(first, barrier);
        for (index, thread) in self.threads.iter_mut().enumerate() {
            if thread.calls.pop_if(|call| call.hook == Hook::Barrier && call.arguments[0] == barrier).is_some() {
                self.detector.acquire(index, barrier);
            }
        }
    }

    fn allocate(&mut self, start: u64, size: u64, origin: Origin) {
        if let Some(end) = start.checked_add(size).filter(|_| start != 0) {
            self.renew(start..end);
            self.blocks.insert(start, (size, origin));
        }
    }

    /// An access without an `origin` can order others, but cannot race.
    pub fn access(
        &mut self,
        thread: ThreadIndex,
        access: &MemoryAccess,
        atomicity: Atomicity,
        origin: Option<Origin>,
    ) -> Option<Conflict<Origin>> {
        let start = access.address.0;
        let is_atomic = if access.write { atomicity.writes } else { atomicity.reads };
        if is_atomic {
            self.atomics.insert(start);
        } else if !self.atomics.contains(&start) {
            let range = start..start.saturating_add(access.bytes.len() as u64);
            // What a lone thread does comes before all that its children will.
            return (self.threads.len() > 1).then(|| self.detector.access(thread, range, access.write, &origin?))?;
        }
        if access.write {
            self.detector.release(thread, start, Edge::Signal);
        } else {
            self.detector.acquire(thread, start);
        }
        None
    }
}
