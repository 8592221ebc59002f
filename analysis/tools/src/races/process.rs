//! The threads of one process: turns their calls and accesses into events for the detector.

use std::ops::Range;

use rustc_hash::FxHashMap;
use sysemu_guest::Cpu;
use sysemu_ir::Kind;

use super::atomics::Atomics;
use super::clock::ThreadIndex;
use super::detector::{Conflict, Detector, Edge, Held, RaceMode};
use super::instructions::InstructionInfo;
use super::library::{Hook, Role};
use super::lock_orders::LockOrders;
use super::origins::{CodeIndex, Origin};
use super::source::{Atomicity, Effect, Order};
use super::wakeups::Wakeups;
use crate::scope::Obstacle;
use sysemu_guest::tracker::{Call, CodeGeneration};

/// A call to a hooked function that has not returned.
struct HookCall {
    hook: Hook,
    arguments: [u64; 2],
    call: Call,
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
    calls: Vec<HookCall>,
    last_unlocked: Option<u64>,
}

impl Thread {
    /// Whether its last instruction was the program's own, outside any hooked call.
    #[inline]
    pub fn is_in_program(&self) -> bool {
        self.came_from.0 == Role::Program && self.calls.is_empty()
    }

    /// Follows an instruction. Of those that neither jump nor access memory, any may be left out. Returns whether its
    /// accesses can race.
    #[inline(always)]
    pub fn reach(&mut self, info: &InstructionInfo, kind: Kind) -> bool {
        let (last_role, may_have_entered) = self.came_from;
        if info.role != last_role {
            self.is_transparent = info.role == Role::Library && may_have_entered && info.is_transparent;
        }
        self.is_transparent &= kind != Kind::Call;
        // The loader's calls into the library are its own business, and its last jump is the program's call.
        let enters = if info.role == Role::Loader { kind == Kind::IndirectJump } else { kind != Kind::Return };
        self.came_from = (info.role, enters);
        info.role == Role::Program || self.is_transparent
    }
}

pub(super) struct Process {
    pub detector: Detector<Origin>,
    lock_orders: LockOrders<Origin>,
    pub threads: Vec<Thread>,
    by_id: FxHashMap<u32, ThreadIndex>,
    /// By address. One holds for as long as the layout stays.
    pub classified: FxHashMap<u64, (CodeGeneration, InstructionInfo, CodeIndex)>,
    /// The addresses of atomic variables. On x86 their loads and some of their stores are ordinary moves.
    pub atomics: Atomics,
    pub wakeups: Wakeups,
}

impl Process {
    pub fn new(mode: RaceMode) -> Self {
        let (threads, by_id, classified, atomics, wakeups) = Default::default();
        Self {
            detector: Detector::new(mode),
            lock_orders: LockOrders::new(),
            threads,
            by_id,
            classified,
            atomics,
            wakeups,
        }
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
    #[inline]
    pub fn is_in_hook(&self, thread: ThreadIndex) -> bool {
        self.threads[thread].calls.last().is_some_and(|call| call.hook != Hook::Once)
    }

    /// Memory begins a new life.
    pub fn renew(&mut self, range: Range<u64>) {
        self.atomics.forget(range.clone());
        self.lock_orders.forget(range.clone());
        self.detector.forget(range);
    }

    /// Returns two waits for locks that can deadlock, if this is the second.
    pub fn enter(
        &mut self,
        thread: ThreadIndex,
        hook: Hook,
        call: Call,
        cpu: Cpu,
        origin: Origin,
    ) -> Option<Conflict<Origin>> {
        // One function may have several of the names.
        if self.is_in_hook(thread)
            || self.threads[thread].calls.last().is_some_and(|it| it.call.entered == call.entered)
        {
            return None;
        }
        let arguments @ [object, mutex] = [0, 1].map(|index| cpu.convention().argument_value(cpu, index));
        let mut inversion = None;
        match hook {
            Hook::Lock { shared, waits: true } => {
                let later = self.detector.write_by(thread, origin);
                let earlier = self.lock_orders.add(Held { address: object, shared }, &later);
                inversion = earlier.map(|earlier| Conflict { address: object, earlier, later });
            }
            Hook::Renew => self.lock_orders.forget(object..object.saturating_add(1)),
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
        self.threads[thread].calls.push(HookCall { hook, arguments, call });
        inversion.filter(|_| self.threads.len() > 1)
    }

    /// Forgets the calls that an exception or a cancellation has left behind.
    pub fn unwind(&mut self, thread: ThreadIndex, stack_top: u64) {
        while self.threads[thread].calls.pop_if(|it| it.call.stack_top < stack_top).is_some() {}
    }

    /// Follows any return. Others may learn that a routine has run once before its caller returns.
    pub fn note_return(&mut self, thread: ThreadIndex) {
        if let Some(&HookCall { hook: Hook::Once, arguments: [control, _], .. }) = self.threads[thread].calls.last() {
            self.detector.release(thread, control, Edge::Lifetime);
        }
    }

    pub fn leave(&mut self, thread: ThreadIndex, call: Call, cpu: Cpu) {
        let Some(HookCall { hook, arguments, .. }) = self.threads[thread].calls.pop_if(|it| it.call == call) else {
            return;
        };
        let ([object, mutex], result) = (arguments, cpu.convention().result(cpu));
        let succeeded = result as u32 == 0;
        match hook {
            Hook::Lock { shared, .. } if succeeded => self.detector.lock(thread, Held { address: object, shared }),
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
            Hook::Map => result.checked_add(arguments[1]).into_iter().for_each(|end| self.renew(result..end)),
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

    /// Whether an ordinary access is sure to change nothing.
    #[inline(always)]
    pub fn repeats(&self, segment: u64, address: u64, bytes: u64, write: bool) -> bool {
        self.detector.repeats(segment, address, bytes, write) && !self.atomics.contains(address)
    }

    /// An access without an `origin` can order others, but cannot race. `order` is asked only about an atomic one.
    #[inline(always)]
    pub fn access(
        &mut self,
        thread: ThreadIndex,
        (range, write): (Range<u64>, bool),
        atomicity: Atomicity,
        origin: Option<Origin>,
        order: impl FnOnce() -> Order,
    ) -> Option<Box<Conflict<Origin>>> {
        let start = range.start;
        let is_atomic = if write { atomicity.writes } else { atomicity.reads };
        if is_atomic {
            self.atomics.insert(start);
        } else if !self.atomics.contains(start) {
            return self.detector.access(thread, range, write, &origin?);
        }
        self.synchronise(thread, start, write, order());
        None
    }

    fn synchronise(&mut self, thread: ThreadIndex, address: u64, write: bool, order: Order) {
        match if write { order.release } else { order.acquire } {
            Effect::None => {}
            effect if write => self.detector.release_if(thread, address, Edge::Signal, effect == Effect::Certain),
            effect => self.detector.acquire_if(thread, address, effect == Effect::Certain),
        }
    }

    /// Why a race may have been missed.
    pub fn obstacles(&self) -> impl Iterator<Item = Obstacle> {
        let has_doubt = self.detector.doubtful.iter().any(|&address| !self.atomics.contains(address));
        let crowded = self.detector.has_forgotten.then_some(Obstacle::CrowdedVariable);
        has_doubt.then_some(Obstacle::UnknownMemoryOrder).into_iter().chain(crowded)
    }
}
