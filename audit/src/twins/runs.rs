//! Runs the program again, beside the audited run.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sysemu_session::script::DEFAULT_TIMEOUT;
use sysemu_session::{Frontend, RunOptions};

use crate::config::inputs::Inputs;
use crate::config::options::AuditConfig;
use crate::config::twin::Twin;
use crate::launch;
use crate::observe::auditor::TwinOf;
use crate::observe::evidence::Evidence;
use crate::observe::snapshot::{PagePool, Snapshot, TakenAt};

/// Each machine takes some hundreds of megabytes.
const MAX_PARALLEL: usize = 4;
/// A twin that needs this many times as long as the audited run, and a second more, has gone another way.
const PATIENCE: u32 = 4;
const INTERRUPT_POLL: Duration = Duration::from_millis(50);

/// How closely a twin followed the audited run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Divergence {
    /// It ran as many instructions to the same end.
    Identical,
    /// It took other branches, and came through the same checks to the same end.
    Alike,
    Parted,
}

/// What is kept of a twin run.
pub struct TwinRun {
    pub twin: Twin,
    pub divergence: Divergence,
    /// By how much guest time it was shorter or longer.
    pub lag: Duration,
    /// The tainted bytes that it freed, and all that it sent out.
    pub let_go: Vec<Vec<u8>>,
    /// Whether it left a copy of its secret in a stack frame that had no tags.
    pub has_untagged_discard: bool,
    snapshots: Vec<Snapshot>,
}

impl TwinRun {
    /// Its counterpart of `snapshot`, or else the last that it has of the same process.
    pub fn beside(&self, snapshot: &Snapshot) -> Option<&Snapshot> {
        let first = snapshot.pages.keys().next().map(|&(container, _)| container);
        let has_first = |other: &&Snapshot| first.is_some_and(|first| other.pages_of(first).next().is_some());
        self.at(snapshot.taken_at).or_else(|| self.snapshots.iter().rfind(has_first)).or(self.snapshots.last())
    }

    pub fn at(&self, taken_at: TakenAt) -> Option<&Snapshot> {
        // Checks are in order, among the exits.
        let skipped = if let TakenAt::Check(index) = taken_at { index } else { 0 };
        self.snapshots.iter().skip(skipped).find(|snapshot| snapshot.taken_at == taken_at)
    }
}

/// The twin runs of one audit.
pub struct TwinRuns<'a> {
    pub done: Vec<TwinRun>,
    pub inputs: &'a Inputs,
    config: AuditConfig,
    pool: &'a PagePool,
    frontend: &'a mut dyn Frontend,
}

impl<'a> TwinRuns<'a> {
    /// `config` has the date of the audited run, which gave `evidence`.
    pub fn new(
        config: &AuditConfig,
        inputs: &'a Inputs,
        evidence: &Evidence,
        pool: &'a PagePool,
        frontend: &'a mut dyn Frontend,
    ) -> Self {
        let mut config = config.clone();
        let patience = evidence.duration * PATIENCE + Duration::from_secs(1);
        let limit = Some(config.run_options.limit.unwrap_or(DEFAULT_TIMEOUT).min(patience));
        config.run_options = RunOptions { destination: None, limit, ..config.run_options };
        // A client on the host comes only once.
        config.hardware.forwards.clear();
        Self { done: Vec::new(), inputs, config, pool, frontend }
    }

    /// Runs those of `twins` that have not run yet, side by side.
    pub fn ensure(&mut self, twins: impl IntoIterator<Item = Twin>, audited: &Evidence) -> Result<()> {
        let twins: Vec<_> = twins.into_iter().filter(|twin| self.done.iter().all(|run| run.twin != *twin)).collect();
        let (next, interrupted, config, pool) = (AtomicUsize::new(0), AtomicBool::new(false), &self.config, self.pool);
        let inputs = self.inputs;
        let workers = thread::available_parallelism().map_or(1, usize::from).min(MAX_PARALLEL).min(twins.len());
        let mut results = Vec::new();
        thread::scope(|scope| {
            let (sender, receiver) = mpsc::channel();
            for sender in vec![sender; workers] {
                let (twins, next, interrupted) = (&twins, &next, &interrupted);
                scope.spawn(move || {
                    let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                    for (index, twin) in indexes.map_while(|index| Some((index, twins.get(index)?))) {
                        let _ =
                            sender.send((index, run(config, inputs, twin, pool, audited, &mut Silent(interrupted))));
                    }
                });
            }
            loop {
                match receiver.recv_timeout(INTERRUPT_POLL) {
                    Ok(result) => results.push(result),
                    Err(RecvTimeoutError::Timeout) => {
                        interrupted.store(self.frontend.is_interrupted(), Ordering::Relaxed)
                    }
                    Err(RecvTimeoutError::Disconnected) => break,
                }
            }
        });
        ensure!(!self.frontend.is_interrupted(), "the audit was interrupted during its twin runs");
        results.sort_by_key(|(index, _)| *index);
        for (_, result) in results {
            self.done.push(result.context("a twin run failed")?);
        }
        Ok(())
    }

    /// The runs of the twins that are `wanted`.
    pub fn of(&self, wanted: impl Fn(&Twin) -> bool) -> Vec<&TwinRun> {
        self.done.iter().filter(|run| wanted(&run.twin)).collect()
    }
}

fn run(
    config: &AuditConfig,
    inputs: &Inputs,
    twin: &Twin,
    pool: &PagePool,
    audited: &Evidence,
    frontend: &mut Silent,
) -> Result<TwinRun> {
    let mut run_options = config.run_options.clone();
    if *twin == Twin::Reseeded {
        run_options.seed = Some(!run_options.seed.unwrap_or_default());
    }
    let evidence = launch::run::run(
        config,
        &inputs.of_twin(twin),
        Some(TwinOf { twin, freed: &audited.freed }),
        pool,
        &mut run_options,
        frontend,
    )?
    .evidence;
    let names = |evidence: &Evidence| evidence.checks.iter().map(|check| check.name.clone()).collect::<Vec<_>>();
    let instructions = |evidence: &Evidence| evidence.snapshots.last().map(|last| last.instructions);
    let divergence = if evidence.was_cut_short != audited.was_cut_short
        || evidence.exit != audited.exit
        || names(&evidence) != names(audited)
    {
        Divergence::Parted
    } else if instructions(&evidence) == instructions(audited) {
        Divergence::Identical
    } else {
        Divergence::Alike
    };
    let lag = evidence.duration.abs_diff(audited.duration);
    let has_untagged_discard = evidence.discards.iter().any(|discard| discard.excerpt.is_untagged);
    let freed = evidence.discards.into_iter().map(|discard| discard.excerpt.bytes);
    let let_go = freed.chain(evidence.published.into_values().map(|stream| stream.contents.bytes)).collect();
    Ok(TwinRun { twin: twin.clone(), divergence, lag, let_go, has_untagged_discard, snapshots: evidence.snapshots })
}

/// Shows nothing, and passes an interrupt on.
struct Silent<'a>(&'a AtomicBool);

impl Frontend for Silent<'_> {
    fn is_interrupted(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}
