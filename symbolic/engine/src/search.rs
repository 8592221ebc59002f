//! Runs inputs, flips their decisions, and runs what the solver finds, on all cores.

use std::collections::BTreeSet;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Error, Result};
use rustc_hash::FxHashSet;
use sysemu_solver::{Answer, Model, Solver, live_nodes};

use crate::path::{Decision, DecisionKind, Gap, MAX_NODES, Path};
use crate::queue::{Flip, Queue, RUN_EFFORT, Run};

/// Formulas are walked by recursion.
const STACK_BYTES: usize = 128 << 20;
/// Reaching either is reported as a gap.
const MAX_WAITING: usize = 1 << 20;
const MAX_PIN_VALUES: usize = 256;
const MAX_BLOCKED: usize = 16;
/// A query that takes longer waits until the easy ones have had their turn.
const QUICK_TRY: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub deadline: Instant,
    /// For one query.
    pub solver_time: Duration,
    /// Loop pruning: a branch is left alone after it has led to nothing new in so many runs.
    pub patience: Option<u32>,
    /// But nothing is pruned until the whole search has gone so many runs without anything new.
    pub grace: u64,
    pub runs: Option<u64>,
    /// Whether a flip in the program's own code that has no solution is tried again without the neutral branches before
    /// it. Each of those doubles the paths, of which only one may fit.
    pub relaxes: bool,
}

/// What a run has brought.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Novelty {
    Nothing,
    New,
    /// The search has what it was for.
    Goal,
}

/// One thread's share of a search. It outlives the search, and so does what its solver has learned.
pub struct Worker<S> {
    pub state: S,
    solver: Solver,
}

impl<S> Worker<S> {
    pub fn new(state: S) -> Self {
        Self { state, solver: Solver::default() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub runs: u64,
    /// How many alternatives were never tried.
    pub untried: usize,
    pub has_timed_out: bool,
    /// With the origin of each.
    pub gaps: BTreeSet<(Gap, u64)>,
}

impl Summary {
    /// Whether every input takes the path of one of the runs.
    pub fn is_exhaustive(&self) -> bool {
        self.untried == 0 && !self.has_timed_out && self.gaps.is_empty()
    }
}

struct Shared<J> {
    judge: J,
    seed: Option<Model>,
    queue: Queue,
    summary: Summary,
    /// The runs since the last that brought something new. A query that fails counts as many.
    fruitless: u64,
    /// The addresses of branches after which a run has come to the same last decision either way.
    neutral: FxHashSet<u64>,
    /// The last flips that have had no solution even without them. Each is tried again when another proves neutral.
    blocked: Vec<Flip>,
    /// The digests of the conditions that have had one. They are not solved that way again.
    relaxed: FxHashSet<u128>,
    busy: usize,
    is_over: bool,
    error: Option<Error>,
}

enum Job {
    Seed(Model),
    Flip(Flip),
}

struct Search<J> {
    limits: Limits,
    shared: Mutex<Shared<J>>,
    news: Condvar,
}

/// Searches from the input `seed`. `run` runs one input, and `judge` is shown one outcome at a time.
pub fn search<S: Send, O>(
    workers: &mut [Worker<S>],
    seed: Model,
    limits: Limits,
    run: impl Fn(&mut S, &Model) -> Result<(Path, O)> + Sync,
    judge: impl FnMut(&Model, &Path, O) -> Novelty + Send,
) -> Result<Summary> {
    let (queue, summary, neutral, blocked, relaxed) = Default::default();
    let shared = Shared {
        judge,
        seed: Some(seed),
        queue,
        summary,
        fruitless: 0,
        neutral,
        blocked,
        relaxed,
        busy: 0,
        is_over: false,
        error: None,
    };
    let search = Search { limits, shared: Mutex::new(shared), news: Condvar::new() };
    thread::scope(|scope| {
        workers.iter_mut().try_for_each(|worker| {
            let thread = thread::Builder::new().stack_size(STACK_BYTES);
            thread.spawn_scoped(scope, || search.work(worker, &run)).map(drop)
        })
    })?;
    let shared = search.shared.into_inner().unwrap_or_else(PoisonError::into_inner);
    shared.error.map_or(Ok(Summary { untried: shared.summary.untried + shared.queue.length, ..shared.summary }), Err)
}

/// Ends the search when a worker leaves it, even by a panic, so that the others do not wait for ever.
struct Leaving<'a, J>(&'a Search<J>);

impl<J> Drop for Leaving<'_, J> {
    fn drop(&mut self) {
        self.0.lock().is_over = true;
        self.0.news.notify_all();
    }
}

impl<J> Search<J> {
    fn lock(&self) -> MutexGuard<'_, Shared<J>> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work<S, O>(&self, worker: &mut Worker<S>, run: &impl Fn(&mut S, &Model) -> Result<(Path, O)>)
    where
        J: FnMut(&Model, &Path, O) -> Novelty,
    {
        let _leaving = Leaving(self);
        while let Some(job) = self.next_job() {
            let (model, flip) = match job {
                Job::Seed(model) => (Ok(Some(model)), None),
                Job::Flip(mut flip) => (self.solve(&mut worker.solver, &mut flip), Some(flip)),
            };
            let outcome = model.and_then(|model| model.map(|it| Ok((run(&mut worker.state, &it)?, it))).transpose());
            let mut shared = self.lock();
            match outcome {
                Ok(Some(((path, outcome), model))) => {
                    let novelty = (shared.judge)(&model, &path, outcome);
                    shared.accept(model, path, flip, novelty);
                }
                Ok(None) => {}
                Err(error) => (shared.error, shared.is_over) = (Some(error), true),
            }
            shared.busy -= 1;
            self.news.notify_all();
        }
    }

    fn next_job(&self) -> Option<Job> {
        let mut shared = self.lock();
        while !shared.is_over && self.limits.runs.is_none_or(|most| shared.summary.runs < most) {
            let patience = self.limits.patience.filter(|_| shared.fruitless >= self.limits.grace);
            let most = patience.map_or(u32::MAX, |runs| runs.saturating_mul(RUN_EFFORT));
            if let Some(job) = shared.seed.take().map(Job::Seed).or_else(|| shared.queue.pop(most).map(Job::Flip)) {
                if Instant::now() >= self.limits.deadline {
                    (shared.summary.has_timed_out, shared.summary.untried) = (true, shared.summary.untried + 1);
                    break;
                }
                shared.busy += 1;
                return Some(job);
            }
            if shared.busy == 0 {
                break;
            }
            shared = self.news.wait(shared).unwrap_or_else(PoisonError::into_inner);
        }
        None
    }

    fn solve(&self, solver: &mut Solver, flip: &mut Flip) -> Result<Option<Model>> {
        let decision = flip.decision();
        let left = self.limits.deadline.saturating_duration_since(Instant::now());
        let limit = if flip.is_hard { self.limits.solver_time } else { self.limits.solver_time.min(QUICK_TRY) };
        match solver.solve(flip.path().map(|it| &it.constraint), &flip.goal(), &flip.run.model, left.min(limit))? {
            Answer::Satisfiable(changes) => return Ok(Some(flip.input(changes))),
            Answer::Unsatisfiable
                if self.limits.relaxes
                    && decision.kind == DecisionKind::Branch
                    && decision.pc == decision.origin
                    && !decision.is_detour =>
            {
                return self.solve_relaxed(solver, flip, left.min(self.limits.solver_time).min(10 * QUICK_TRY));
            }
            Answer::Unsatisfiable => {}
            Answer::Unknown if decision.kind == DecisionKind::Hint => {
                self.lock().queue.charge(flip.class(), 4 * RUN_EFFORT)
            }
            Answer::Unknown if limit < self.limits.solver_time => {
                let mut shared = self.lock();
                shared.fruitless += 20;
                shared.queue.charge(flip.class(), 2 * RUN_EFFORT);
                shared.queue.push(Flip { is_hard: true, ..flip.clone() }, false);
            }
            Answer::Unknown => {
                let mut shared = self.lock();
                shared.fruitless += 200;
                shared.queue.charge(flip.class(), 16 * RUN_EFFORT);
                shared.summary.has_timed_out |= Instant::now() >= self.limits.deadline;
                shared.summary.gaps.insert((Gap::SolverLimit, decision.origin));
            }
        }
        Ok(None)
    }

    /// See [`Limits::relaxes`].
    fn solve_relaxed(&self, solver: &mut Solver, flip: &mut Flip, limit: Duration) -> Result<Option<Model>> {
        let (shared, goal) = (self.lock(), flip.goal());
        if shared.relaxed.contains(&goal.digest()) {
            return Ok(None);
        }
        let kept: Vec<_> = flip.path().filter(|it| !shared.neutral.contains(&it.pc)).map(|it| &it.constraint).collect();
        drop(shared);
        let answer = solver.solve(kept, &goal, &flip.run.model, limit)?;
        let mut shared = self.lock();
        if let Answer::Satisfiable(changes) = answer {
            flip.is_relaxed = shared.relaxed.insert(goal.digest());
            return Ok(flip.is_relaxed.then(|| flip.input(changes)));
        }
        shared.blocked.insert(0, flip.clone());
        shared.blocked.truncate(MAX_BLOCKED);
        Ok(None)
    }
}

impl<J> Shared<J> {
    /// Queues the alternatives of a run that no earlier run has.
    fn accept(&mut self, model: Model, path: Path, parent: Option<Flip>, novelty: Novelty) {
        self.summary.runs += 1;
        self.fruitless = if novelty == Novelty::Nothing { self.fruitless + 1 } else { 0 };
        self.is_over |= novelty == Novelty::Goal;
        self.summary.gaps.extend(path.gaps);
        let (run, mut is_novel) =
            (Arc::new(Run { model, decisions: path.decisions, sequence: path.sequence }), novelty != Novelty::Nothing);
        let mut first = 0;
        if let Some(mut parent) = parent {
            let (class, kind, origin) = (parent.class(), parent.decision().kind, parent.decision().origin);
            let (index, is_as_solved) = counterpart(&parent, &run.decisions);
            let flipped = run.decisions.get(index).filter(|_| is_as_solved && kind == DecisionKind::Branch);
            let round = |id| run.decisions[..=index].iter().filter(|it| it.class == id).count();
            let goes_deeper = flipped.is_some_and(|it| self.queue.goes_deeper(it.class, round(it.class)));
            if is_novel {
                self.queue.reward(class);
            } else if !goes_deeper {
                self.queue.charge(class, RUN_EFFORT - 1);
            }
            if kind == DecisionKind::Hint || parent.is_relaxed && !is_novel {
                return;
            }
            if flipped.is_some()
                && rejoins(&parent, &run.decisions[index + 1..])
                && self.neutral.insert(parent.decision().pc)
            {
                let is_affected = |flip: &mut Flip| flip.path().any(|it| it.pc == parent.decision().pc);
                self.blocked.extract_if(.., is_affected).for_each(|flip| self.queue.push_first(flip));
            }
            is_novel |= goes_deeper;
            first = index + usize::from(is_as_solved);
            if !is_as_solved {
                self.summary.gaps.extend((!parent.is_relaxed).then_some((Gap::Diverged, origin)));
                // Its alternatives could lead back to its parent, round and round.
                if !is_novel {
                    return;
                }
            } else if kind == DecisionKind::Pin && parent.tried.len() >= MAX_PIN_VALUES {
                self.summary.gaps.insert((Gap::TooManyValues, origin));
            } else if kind == DecisionKind::Pin {
                parent.tried.push(run.decisions[index].constraint.condition().clone());
                self.queue.push(parent, is_novel);
                // What follows from this value goes before the next.
                self.queue.charge(class, 1);
            }
        }
        let has_room = self.queue.length < MAX_WAITING && (is_novel || live_nodes() < MAX_NODES / 2);
        let is_open = |it: &Decision| it.kind != DecisionKind::Assumption && it.constraint.condition().is_free();
        let mut open: Vec<_> = (first..run.decisions.len()).filter(|&index| is_open(&run.decisions[index])).collect();
        if is_novel {
            open.reverse();
        }
        for index in open {
            if has_room {
                self.queue.push(
                    Flip { run: run.clone(), index, tried: Vec::new(), is_hard: false, is_relaxed: false },
                    is_novel,
                );
            } else {
                self.summary.untried += 1;
                self.summary.gaps.insert((Gap::TooLarge, run.decisions[index].origin));
            }
        }
    }
}

/// Whether the decisions `after` a flipped one end as those of the run that it came from.
fn rejoins(flip: &Flip, after: &[Decision]) -> bool {
    let lasts = flip.run.decisions[flip.index + 1..].last().zip(after.last());
    lasts.is_some_and(|(a, b)| a.constraint.condition() == b.constraint.condition())
}

/// Where `decisions` first differ from those that `flip` came from, and whether that is the flipped one.
fn counterpart(flip: &Flip, decisions: &[Decision]) -> (usize, bool) {
    let binds = |(_, decision): &(usize, &Decision)| decision.kind != DecisionKind::Hint;
    let mut own = decisions.iter().enumerate().filter(binds);
    for (index, expected) in flip.run.decisions[..=flip.index].iter().enumerate().filter(binds) {
        let Some((place, actual)) = own.next() else { break };
        if actual.constraint.condition() != expected.constraint.condition() {
            return (place, index == flip.index && (actual.pc, actual.kind) == (expected.pc, expected.kind));
        }
    }
    (flip.index.min(decisions.len()), false)
}
