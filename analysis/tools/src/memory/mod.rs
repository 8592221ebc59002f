//! Memory errors of Linux programs: bad accesses and frees, uses of undefined values, and lost blocks.
//!
//! The run is replayed with each tag as the definedness of its byte's eight bits. The kernel runs under the same pass,
//! so definedness follows data through pipes, files and shared memory with no description of any system call.

mod calls;
mod checker;
mod copiers;
mod definedness;
mod error;
mod findings;
mod frames;
mod guarded_strings;
mod instructions;
mod kernel_heap;
mod leaks;
mod origins;
mod pass;
mod report;
mod returns;
mod rules;
mod shadow;
mod stale;
mod string_instructions;
pub(crate) mod strings;
mod suppressions;
mod tags;

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use sysemu_guest::tracker::{Subscription, Tracker};
use sysemu_replay::Point;

use self::checker::Checker;
use self::findings::Seen;
use self::origins::Origins;
use self::pass::MemoryPass;
pub use self::report::{Cause, HeapBlock, MemoryFinding, MemoryKind, MemoryReport, ValueOrigin};
pub use self::suppressions::{SuppressionError, Suppressions};
use self::tags::Encoder;
use crate::scope::{Obstacle, Scope, Stretch, ToolError};

#[derive(Debug, Default)]
pub struct MemoryOptions {
    /// Whether to replay a second time, if an undefined value is used, to find where it came from.
    pub origins: bool,
    pub suppressions: Suppressions,
}

/// Checks the programs that start within `scope`, whose replay must have no tags.
pub fn check_memory(scope: &Scope, options: &MemoryOptions) -> Result<MemoryReport, ToolError> {
    let (report, stale) = std::thread::scope(|threads| {
        let stale = threads.spawn(|| stale::find(scope, &options.suppressions));
        (check_tags(scope, options), stale.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let (mut report, (findings, suppressed, unchecked)) = (report?, stale?);
    report.suppressed += suppressed;
    report.unchecked.extend(unchecked);
    // A loop that runs on into the next block has crossed the gap between them first.
    add_new(&mut report.findings, findings);
    report.findings.sort_by_key(|it| match it.kind {
        MemoryKind::LostBlock => (Some((it.cause == Cause::Indirect, Reverse(it.bytes))), 0),
        _ => (None, it.at.instructions),
    });
    Ok(report)
}

fn add_new(findings: &mut Vec<MemoryFinding>, mut more: Vec<MemoryFinding>) {
    more.retain(|new| {
        !findings.iter().any(|old| (old.kind, old.cause, &old.stack) == (new.kind, new.cause, &new.stack))
    });
    findings.extend(more);
}

/// Finds all but the uses of stale pointers.
fn check_tags(scope: &Scope, options: &MemoryOptions) -> Result<MemoryReport, ToolError> {
    let check = |encoder| run(scope, scope.end, None, encoder, true);
    let (stretch, checker) = check(Encoder::ADDING)?;
    if !(checker.encoder.has_flipped && checker.findings.seen.iter().any(Seen::uses_undefined_bits)) {
        return conclude(scope, options, (stretch, checker));
    }
    drop(checker);
    let [first, second] = Encoder::DROPPING;
    let mut report = conclude(scope, options, check(first)?)?;
    add_new(&mut report.findings, conclude(scope, options, check(second)?)?.findings);
    Ok(report)
}

/// Names what a replay has found, and traces its undefined values.
fn conclude(
    scope: &Scope,
    options: &MemoryOptions,
    (stretch, mut checker): (Stretch, Checker),
) -> Result<MemoryReport, ToolError> {
    if let Some(choice) = scope.process.clone().filter(|_| !checker.tracker.threads.has_run_chosen_process()) {
        return Err(ToolError::NeverRan(choice));
    }
    let mut unfinished: Vec<_> = checker.processes.keys().copied().collect();
    unfinished.sort_unstable();
    for id in unfinished {
        let threads = &checker.tracker.threads;
        if let Some(process) = checker.processes.get_mut(&id).filter(|_| threads.heap_of(id).in_use().next().is_some())
        {
            process.obstacle.get_or_insert(Obstacle::StillRunning);
        }
        checker.note_unchecked(id);
    }
    let Checker { tracker, mut findings, unchecked, programs, allocations, possibly_lost_bytes, encoder, .. } = checker;
    let suppressed = findings.remove_suppressed(&tracker.threads, &options.suppressions);

    let uses = findings.seen.iter().filter(|seen| options.origins && seen.uses_undefined_bits());
    let origins = match uses.map(|seen| seen.site.counts.instructions).max() {
        Some(last) => {
            let follows_kernel = findings.seen.iter().any(|seen| seen.error.cause == Cause::Kernel);
            let end = Point::Instruction { processor: 0, count: last + 1 };
            let (_, traced) = run(scope, end, Some(Origins::default()), encoder, follows_kernel)?;
            findings.origins_in(&traced.findings, &traced.tracker.threads)
        }
        None => Default::default(),
    };
    let findings = findings.describe(&tracker.threads, scope.replay.recording(), origins);
    Ok(MemoryReport { stretch, programs, allocations, findings, suppressed, possibly_lost_bytes, unchecked })
}

fn run(
    scope: &Scope,
    end: Point,
    origins: Option<Origins>,
    encoder: Encoder,
    follows_kernel: bool,
) -> Result<(Stretch, Checker), ToolError> {
    let mut pass = scope.begin()?;
    let kernel = Arc::clone(pass.guest.kernel().ok_or(ToolError::NoHeap)?);
    let state = &pass.replayer.machine().processors()[0].state;
    let subscription = Checker::subscription(follows_kernel && !kernel.guest(state).zeroes_allocations());
    let mut tracker = Tracker::new(&pass.guest, 0, Subscription { process: scope.process.clone(), ..subscription });
    let user_accesses = kernel.guest(state).user_accesses().ok_or(ToolError::KernelLacks("its table of exceptions"))?;
    tracker.missing_hook().map_or(Ok(()), |name| Err(ToolError::KernelLacks(name)))?;
    tracker.start(state);

    let (user_accesses, from) = (Arc::new(FxHashSet::from_iter(user_accesses)), pass.replayer.moment(0).into());
    let mut checker = Checker::new(tracker, kernel, user_accesses, origins, encoder);
    pass.replayer.run_among(if checker.origins.is_some() { 1 } else { 2 });
    pass.replayer.set_pass(Arc::new(MemoryPass {
        strings: Arc::clone(&checker.strings),
        user_accesses: Arc::clone(&checker.user_accesses),
        copiers: Arc::clone(&checker.copiers),
        traces_origins: checker.origins.is_some(),
        follows_kernel,
    }));
    let ended = pass.replayer.run_to(end, Some(&mut checker));
    // The last frames would be left for this thread's next replay.
    frames::take_logged();
    ended?;
    Ok((Stretch { from, to: pass.replayer.moment(0).into() }, checker))
}
