//! Uses of a pointer to a freed block, after the allocator has handed its memory out again.
//!
//! Tags cannot say that beside definedness, so this is a replay of its own, in which each pointer carries its block's
//! [key]. It takes no call stacks and remembers no freed block. If a dead key is used, another replay does both,
//! for those keys alone.

mod colours;
mod key;
mod keys;
mod pass;
mod places;
mod pointers;
mod watch;

use std::sync::Arc;

use sysemu_guest::tracker::{HeapTracking, Subscription, Tracker};
use sysemu_replay::Point;

use self::pass::KeyPass;
use self::watch::{KeyWatch, Suspects};
use super::report::MemoryFinding;
use super::suppressions::Suppressions;
use crate::scope::{Scope, ToolError, Unchecked};

/// The findings, how many more were suppressed, and the programs in which some may be missing.
pub(super) fn find(
    scope: &Scope,
    suppressions: &Suppressions,
) -> Result<(Vec<MemoryFinding>, u64, Vec<Unchecked>), ToolError> {
    // The main replay shows the progress.
    let replay = scope.replay.clone().progress(Arc::new(|_| {}));
    let scope = Scope { replay, process: scope.process.clone(), ..*scope };
    let KeyWatch { suspects, unchecked, .. } = run(&scope, scope.end, Suspects::default())?;
    let Some(last) = suspects.last_use else { return Ok((Vec::new(), 0, unchecked)) };
    let KeyWatch { tracker, mut findings, .. } =
        run(&scope, Point::Instruction { processor: 0, count: last + 1 }, suspects)?;
    let suppressed = findings.remove_suppressed(&tracker.threads, suppressions);
    Ok((findings.describe(&tracker.threads, scope.replay.recording(), Default::default()), suppressed, unchecked))
}

fn run(scope: &Scope, end: Point, suspects: Suspects) -> Result<KeyWatch, ToolError> {
    let mut pass = scope.begin()?;
    let kernel = Arc::clone(pass.guest.kernel().ok_or(ToolError::NoHeap)?);
    let subscription = Subscription {
        system_calls: true,
        heap: HeapTracking::Checked,
        skips_heap_stacks: suspects.last_use.is_none(),
        process: scope.process.clone(),
        ..Subscription::default()
    };
    let mut tracker = Tracker::new(&pass.guest, 0, subscription);
    tracker.start(&pass.replayer.machine().processors()[0].state);
    let mut watch = KeyWatch::new(tracker, kernel, suspects);
    pass.replayer.run_among(2);
    pass.replayer.set_pass(Arc::new(KeyPass));
    pass.replayer.run_to(end, Some(&mut watch))?;
    Ok(watch)
}
