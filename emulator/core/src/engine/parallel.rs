//! Runs the user code of several CPUs at once, on host threads.
//!
//! A parallel run ends as soon as one CPU needs the kernel, a device, the clock or a page that another holds. No two
//! have then touched what the other wrote, so the run equals one in which they took turns, and its log is their counts.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};

use super::Processor;
use crate::bus::NoDevices;
use crate::clock::Counts;
use crate::rights::{Claims, Rights};
use crate::state::State;
use crate::worker::WorkerThread;

/// A thread is waited for so many times without giving up the core. It is about to stop unless it has lost its own.
const SPINS: u32 = 2000;
/// Each is a search of the TLB. Filling that again is cheaper than more of them.
const MAX_WITHDRAWALS: usize = 16;

/// What one CPU has done in a parallel run.
#[derive(Clone, Copy, Debug)]
pub struct Stint {
    pub cpu: usize,
    pub counts: Counts,
    /// Whether its next step needs the machine to itself.
    pub is_blocked: bool,
    /// Whether its thread woke before the run was over.
    pub has_begun: bool,
}

/// The threads besides a processor's own. Each has its own TLB and blocks.
pub struct CpuThreads {
    rights: Arc<Rights>,
    threads: Vec<(Arc<Mutex<Worker>>, WorkerThread)>,
    is_over: Arc<AtomicBool>,
    /// That of the processor's memory when the workers last heard of it.
    cleanings: u64,
}

struct Worker {
    processor: Processor,
    /// How many ticks it may run. A thread that wakes too late finds none.
    offer: Option<u64>,
    is_blocked: bool,
    /// So many of its dirty pages are known to the processor.
    reported_pages: usize,
}

impl CpuThreads {
    /// Starts `count` threads for `processor`. Returns `None` if the host refuses.
    pub fn new(processor: &mut Processor, count: usize) -> Option<Self> {
        let (rights, is_over) = (Rights::new(processor.state.memory.page_count()), Arc::<AtomicBool>::default());
        let start = |thread| {
            let worker = Arc::new(Mutex::new(Worker::new(processor, Claims::new(&rights, thread))));
            let (shared, is_over) = (Arc::clone(&worker), Arc::clone(&is_over));
            let work = move || shared.lock().into_iter().for_each(|mut worker| worker.run(&is_over));
            Some((worker, WorkerThread::new("cpu", work)?))
        };
        let threads = (1..=count).map(start).collect::<Option<_>>()?;
        let (state, mut claims) = (&mut processor.state, Claims::new(&rights, 0));
        let watched = (0..state.memory.page_count()).filter(|&page| state.mmu.is_watched(page));
        watched.for_each(|page| _ = claims.claim(page, false));
        state.mmu.claims = Some(claims);
        state.flush_tlb();
        Some(Self { rights, threads, is_over, cleanings: state.memory.cleanings })
    }

    pub fn count(&self) -> usize {
        self.threads.len()
    }

    /// Runs the processor's own CPU, and each of `others` on the thread of the same index, for at most `ticks`. All must
    /// be in user code. The processor's counters get only its own CPU's stint, which is the first.
    pub fn run(&mut self, processor: &mut Processor, others: &[usize], ticks: u64) -> Vec<Stint> {
        let mut workers: Vec<_> = self.threads.iter().map(|(worker, _)| wait_for(worker)).collect();
        let is_cleaned = std::mem::replace(&mut self.cleanings, processor.state.memory.cleanings) != self.cleanings;
        let outdated = std::mem::take(&mut processor.state.memory.outdated_elsewhere);
        for (index, worker) in workers.iter_mut().enumerate() {
            worker.catch_up(&processor.state, &outdated, is_cleaned);
            others.get(index).into_iter().for_each(|&cpu| worker.take_over(&processor.state, cpu, ticks));
        }
        give_back_borrowed(&mut processor.state);
        let states = workers.iter_mut().map(|worker| &mut worker.processor.state);
        self.grant_wanted(&mut [&mut processor.state].into_iter().chain(states).collect::<Vec<_>>());
        self.is_over.store(false, Ordering::Relaxed);
        drop(workers);
        self.threads[..others.len()].iter().for_each(|(_, thread)| thread.wake());

        let before = processor.state.counts;
        let is_blocked = processor.run_in_parallel(ticks, &self.is_over);
        let counts = processor.state.counts.since(before);
        let own = Stint { cpu: processor.state.cpu, counts, is_blocked, has_begun: true };
        let mut workers: Vec<_> = self.threads.iter().map(|(worker, _)| wait_for(worker)).collect();
        let stints = workers.iter_mut().zip(others).map(|(worker, &cpu)| worker.hand_back(&mut processor.state, cpu));
        [own].into_iter().chain(stints).collect()
    }

    /// Gives each thread the pages that it has asked for. Where two want one page, the later thread gets it.
    fn grant_wanted(&self, states: &mut [&mut State]) {
        for thread in 0..states.len() {
            let wanted = states[thread].mmu.claims.as_mut().map(|claims| std::mem::take(&mut claims.wanted));
            for (page, write) in wanted.into_iter().flatten() {
                let losers = self.rights.transfer(page, thread, write);
                for (_, state) in states.iter_mut().enumerate().filter(|(other, _)| losers >> other & 1 != 0) {
                    let mut mapping = state.mapping();
                    mapping.write_protect(page);
                    if write {
                        mapping.outdate(page);
                        mapping.withdraw(page);
                    }
                }
            }
        }
    }
}

/// Takes the pages that it has no right to out of the TLB.
fn give_back_borrowed(state: &mut State) {
    let borrowed = state.mmu.claims.as_mut().map(|claims| std::mem::take(&mut claims.borrowed)).unwrap_or_default();
    if borrowed.len() > MAX_WITHDRAWALS {
        state.flush_tlb();
    } else {
        borrowed.into_iter().for_each(|page| state.mapping().withdraw(page));
    }
}

fn wait_for(worker: &Mutex<Worker>) -> MutexGuard<'_, Worker> {
    for _ in 0..SPINS {
        match worker.try_lock() {
            Ok(guard) => return guard,
            Err(TryLockError::WouldBlock) => std::hint::spin_loop(),
            Err(TryLockError::Poisoned(_)) => break,
        }
    }
    worker.lock().expect("a CPU has failed on another thread")
}

impl Worker {
    fn new(owner: &Processor, claims: Claims) -> Self {
        let mut processor = Processor::over(owner.index, Arc::clone(&owner.architecture), owner.state.memory.alias());
        (processor.state.mmu.claims, processor.own.cache.lacks_clock) = (Some(claims), true);
        let compiler = owner.own.cache.compiler.as_ref().and_then(|it| it.sibling(owner.architecture.layout()));
        compiler.into_iter().for_each(|compiler| processor.set_compiler(compiler, Processor::COMPILE_IN_PLACE_AFTER));
        Self { processor, offer: None, is_blocked: false, reported_pages: 0 }
    }

    /// Follows what the owner has done since the last run.
    fn catch_up(&mut self, owner: &State, outdated: &[usize], is_cleaned: bool) {
        if self.processor.state.interest != owner.interest {
            self.processor.state.interest = owner.interest.clone();
            self.processor.discard_code();
            self.processor.state.flush_tlb();
        }
        let state = &mut self.processor.state;
        outdated.iter().for_each(|&page| state.mapping().outdate(page));
        if is_cleaned {
            state.memory.take_dirty();
            state.follow_memory();
            self.reported_pages = 0;
        }
    }

    fn take_over(&mut self, owner: &State, cpu: usize, ticks: u64) {
        let Processor { state, architecture, .. } = &mut self.processor;
        let old = architecture.paging(state.registers());
        state.registers_mut().copy_first(architecture.layout().used_bytes(), owner.registers_of(cpu));
        state.follow_paging(old, architecture.paging(state.registers()));
        (state.counts, self.offer, self.is_blocked) = (Counts::default(), Some(ticks), false);
    }

    fn run(&mut self, is_over: &AtomicBool) {
        if let Some(ticks) = self.offer.take() {
            self.is_blocked = self.processor.run_in_parallel(ticks, is_over);
        }
    }

    fn hand_back(&mut self, owner: &mut State, cpu: usize) -> Stint {
        self.offer = None;
        let has_begun = self.is_blocked || self.processor.state.counts.ticks > 0;
        let Processor { state, architecture, .. } = &mut self.processor;
        owner.registers_of_mut(cpu).copy_first(architecture.layout().used_bytes(), state.registers());
        let dirty = &state.memory.dirty_pages()[self.reported_pages..];
        dirty.iter().for_each(|&page| owner.memory.mark_dirty(page));
        self.reported_pages += dirty.len();
        let watched = state.mmu.claims.as_mut().and_then(|claims| claims.newly_watched.as_mut());
        for page in watched.into_iter().flat_map(|pages| pages.drain(..)) {
            owner.memory.set_watched_elsewhere(page);
            owner.mapping().write_protect(page);
        }
        Stint { cpu, counts: state.counts, is_blocked: self.is_blocked, has_begun }
    }
}

impl Processor {
    /// The runs of a block after which it pays to compile it on the guest's own thread.
    pub const COMPILE_IN_PLACE_AFTER: u32 = 12;

    /// Whether [`CpuThreads`] can run its CPUs. They move no tags.
    pub fn may_run_in_parallel(&self) -> bool {
        self.state.cpu_count() > 1 && self.own.cache.translator.pass.is_none()
    }

    fn run_in_parallel(&mut self, ticks: u64, is_over: &AtomicBool) -> bool {
        let Self { state, index, architecture, own, tracking, .. } = self;
        state.is_parallel = true;
        let is_blocked =
            own.run(*index, &**architecture, state, &mut NoDevices, tracking, None).in_parallel(ticks, is_over);
        is_over.store(true, Ordering::Relaxed);
        state.is_parallel = false;
        is_blocked
    }
}
