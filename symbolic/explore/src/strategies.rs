//! Runs the strategies in order, each on what those before it have left uncovered.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::Result;
use sysemu_symbolic::{InstructionCache, Limits, Model, Novelty, Summary, Worker, search};

use crate::detours::Detours;
use crate::feasibility::possible_paths;
use crate::image::Image;
use crate::paths::Trace;
use crate::report::{
    Case, Coverage, Crash, Exploration, FreedState, Goal, Limitation, Strategy, Verdict, line_coverage,
};
use crate::sandbox::Sandbox;
use crate::subject::{MachineSlot, Outcome, Subject};

/// The runs that one function or fragment gets. What they miss is left to the next strategy, or is listed as uncovered.
const FREED_RUNS: u64 = 300;
/// A freed state has many more values than are worth trying.
const FREED_PATIENCE: u32 = 12;

/// For each run of patience with a branch, the search as a whole has this many.
const GRACE: u64 = 64;
/// Runs of firmware never end early, and so cost more.
const FIRMWARE_GRACE: u64 = 8;

pub struct Options {
    /// The place that the subject was told to reach. With one, only whole-program inputs count.
    pub goal: Option<String>,
    pub last_strategy: Strategy,
    pub limits: Limits,
    /// See [`Limits::patience`]. It does not apply with a goal.
    pub patience: u32,
    pub jobs: usize,
}

struct Findings<'a> {
    image: &'a Image,
    covered: Trace,
    infeasible: BTreeSet<usize>,
    cases: Vec<Case>,
    reads_input: bool,
}

pub fn explore(subject: &impl Subject, options: &Options) -> Result<Exploration> {
    let image = subject.image();
    let mut findings = Findings {
        image,
        covered: Trace::new(&image.paths),
        infeasible: BTreeSet::new(),
        cases: Vec::new(),
        reads_input: false,
    };
    let whole = findings.search_inputs(subject, options)?;
    let (mut coverage, mut timed_out) = (vec![findings.coverage(Strategy::Input, whole.runs)], whole.has_timed_out);
    let mut workers: Vec<_> = (0..options.jobs).map(|_| Worker::new(InstructionCache::default())).collect();
    if options.goal.is_none() {
        let (deadline, solver_time) = (share_of_time(options.limits.deadline, 1, 4), options.limits.solver_time / 100);
        findings.prove_infeasible(&mut workers, Limits { deadline, solver_time, ..options.limits })?;
    }
    for strategy in
        Strategy::ALL[1..].iter().copied().filter(|&it| options.goal.is_none() && it <= options.last_strategy)
    {
        // Each leaves time for those after it.
        let (mut runs, left) = (0, 1 + options.last_strategy as u32 - strategy as u32);
        let limits = Limits { deadline: share_of_time(options.limits.deadline, 1, left), ..options.limits };
        for start in findings.starts(strategy) {
            if findings.starts(strategy).contains(&start) && !(timed_out && Instant::now() >= limits.deadline) {
                let summary = findings.search_freed(&mut workers, start, strategy, limits)?;
                (runs, timed_out) = (runs + summary.runs, timed_out || summary.has_timed_out);
            }
        }
        coverage.push(findings.coverage(strategy, runs));
    }

    let exhaustive = whole.is_exhaustive() && subject.is_closed();
    let verdict = match findings.cases.iter().any(|case| case.reaches_goal) {
        true => Verdict::Reached,
        false if exhaustive => Verdict::Unreachable,
        false => Verdict::Inconclusive,
    };
    let limitations =
        whole.gaps.iter().map(|(gap, at)| Limitation { what: gap.to_string(), location: image.locate(*at) });
    let uncovered = findings.open_markers().map(|block| image.locate(image.paths.blocks[block].addresses.start));
    Ok(Exploration {
        input: subject.input().clone(),
        reads_input: findings.reads_input,
        goal: options.goal.clone().map(|place| Goal { place, verdict }),
        paths: image.paths.paths().count(),
        infeasible_paths: findings.infeasible.len(),
        coverage,
        uncovered: uncovered.collect(),
        cases: findings.cases,
        exhaustive,
        timed_out: timed_out && verdict != Verdict::Reached,
        cut_short: whole.gaps.iter().any(|(gap, _)| gap.is_limit()),
        untried_branches: whole.untried,
        limitations: limitations.collect::<BTreeSet<_>>().into_iter().collect(),
    })
}

/// The moment at which so many parts of the time up to `deadline` are over.
fn share_of_time(deadline: Instant, parts: u32, whole: u32) -> Instant {
    let now = Instant::now();
    now + deadline.saturating_duration_since(now) * parts / whole
}

impl Findings<'_> {
    fn coverage(&self, strategy: Strategy, runs: u64) -> Coverage {
        let files = line_coverage(self.image, &self.covered);
        Coverage { strategy, runs, covered_paths: self.covered.path_count(), files }
    }

    /// The first block of each path that is not covered.
    fn open_markers(&self) -> impl Iterator<Item = usize> {
        self.image
            .paths
            .paths()
            .filter(|&(id, _)| !self.covered.paths[id] && !self.infeasible.contains(&id))
            .map(|(_, block)| block)
    }

    /// Where a strategy can start, to cover one of those.
    fn starts(&self, strategy: Strategy) -> BTreeSet<u64> {
        let map = &self.image.paths;
        let start = |block: usize| match strategy {
            Strategy::Fragment => map.blocks[block].addresses.start,
            _ => map.functions[map.blocks[block].function].addresses.start,
        };
        self.open_markers().map(start).collect()
    }

    fn prove_infeasible(&mut self, workers: &mut [Worker<InstructionCache>], limits: Limits) -> Result<()> {
        let map = &self.image.paths;
        for marker in
            self.open_markers().collect::<BTreeSet<_>>().into_iter().take_while(|_| Instant::now() < limits.deadline)
        {
            if let Some(possible) = possible_paths(self.image, workers, map.blocks[marker].addresses.start, limits)? {
                let missed = map.paths().filter(|&(id, first)| first == marker && !possible.paths[id]);
                self.infeasible.extend(missed.map(|(id, _)| id));
            }
        }
        Ok(())
    }

    fn search_inputs(&mut self, subject: &impl Subject, options: &Options) -> Result<Summary> {
        let is_alone = options.goal.is_some() || options.last_strategy == Strategy::Input;
        let deadline = share_of_time(options.limits.deadline, if is_alone { 4 } else { 3 }, 4);
        let patience = options.goal.is_none().then_some(options.patience);
        let grace = if subject.is_closed() { GRACE } else { FIRMWARE_GRACE };
        // One path is not worth as much as a goal.
        let solver_time = options.limits.solver_time / if options.goal.is_some() { 1 } else { 4 };
        let limits = Limits {
            deadline,
            patience,
            solver_time,
            grace: grace * u64::from(options.patience),
            runs: None,
            relaxes: options.goal.is_some(),
        };
        let mut workers: Vec<_> = (0..options.jobs).map(|_| Worker::new(MachineSlot::default())).collect();
        let (mut crashes, detours) = (BTreeSet::new(), Detours::new(&self.image.paths.functions, &self.image.goal));
        let judge = |model: &Model, _: &_, outcome: Outcome| {
            let new_paths = self.covered.add(&outcome.trace);
            let crash = outcome.crash.map(|(cause, at)| Crash { cause, location: self.image.locate(at) });
            let is_new_crash = crash.as_ref().is_some_and(|it| crashes.insert((it.cause.clone(), it.location.clone())));
            let reaches_goal = outcome.has_reached_goal && !self.cases.iter().any(|case| case.reaches_goal);
            self.reads_input |= outcome.has_read_input;
            if reaches_goal || is_new_crash || options.goal.is_none() && (new_paths > 0 || self.cases.is_empty()) {
                let (bytes, number) = (subject.input().encode(model), self.cases.len() + 1);
                let kind = if reaches_goal {
                    "reach"
                } else if crash.is_some() {
                    "crash"
                } else {
                    "case"
                };
                self.cases.push(Case {
                    strategy: Strategy::Input,
                    freed: false,
                    file: Some(format!("{kind}-{number:04}.input")),
                    hex: Some(bytes.iter().map(|byte| format!("{byte:02x}")).collect()),
                    bytes,
                    start: None,
                    state: None,
                    state_file: None,
                    freed_state: None,
                    new_paths,
                    reaches_goal,
                    crash,
                });
            }
            match outcome.has_reached_goal {
                true => Novelty::Goal,
                false if new_paths > 0 || is_new_crash => Novelty::New,
                false => Novelty::Nothing,
            }
        };
        let run = |slot: &mut MachineSlot, model: &Model| {
            let (mut path, outcome) = subject.run(slot, model, deadline)?;
            path.decisions.iter_mut().for_each(|decision| decision.is_detour = detours.contains(decision));
            path.sequence = subject.input().count() as u64;
            Ok((path, outcome))
        };
        search(&mut workers, subject.input().seed(), limits, run, judge)
            .map(|summary| Summary { has_timed_out: summary.has_timed_out || Instant::now() >= deadline, ..summary })
    }

    fn search_freed(
        &mut self,
        workers: &mut [Worker<InstructionCache>],
        start: u64,
        strategy: Strategy,
        limits: Limits,
    ) -> Result<Summary> {
        let (image, deadline, solver_time) = (self.image, limits.deadline, limits.solver_time / 100);
        let limits = Limits {
            deadline,
            solver_time,
            patience: Some(FREED_PATIENCE),
            grace: 0,
            runs: Some(FREED_RUNS),
            ..limits
        };
        let run = |cache: &mut InstructionCache, model: &Model| {
            let mut sandbox = Sandbox::new(image, model);
            sandbox.run(start, strategy, cache);
            let state = sandbox.state();
            Ok((sandbox.path, (sandbox.trace, state)))
        };
        // What is new to this search leads on, even if an earlier one has covered it.
        let mut seen = Trace::new(&image.paths);
        let judge = |model: &Model, _: &_, (trace, state)| {
            let (new_paths, number) = (self.covered.add(&trace), self.cases.len() + 1);
            self.cases.extend((new_paths > 0).then(|| Case {
                strategy,
                freed: true,
                file: None,
                bytes: Vec::new(),
                hex: None,
                start: Some(image.locate(start)),
                state: Some(state),
                state_file: Some(format!("freed-{number:04}.state")),
                freed_state: Some(FreedState {
                    strategy,
                    start,
                    fingerprint: image.fingerprint(),
                    model: model.clone(),
                }),
                new_paths,
                reaches_goal: false,
                crash: None,
            }));
            match seen.add(&trace) {
                _ if new_paths > 0 && !self.starts(strategy).contains(&start) => Novelty::Goal,
                0 => Novelty::Nothing,
                _ => Novelty::New,
            }
        };
        search(workers, Model::new(), limits, run, judge)
    }
}
