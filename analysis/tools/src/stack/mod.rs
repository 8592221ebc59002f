//! Overwritten return addresses, jumps to tainted targets, and a mote's stack growing into its data.

mod culprit;
mod depth;
mod jumps;
mod monitor;
mod report;

use sysemu_guest::tracker::Subscription;

use self::monitor::Monitor;
pub use self::report::{Overwrite, StackFinding, StackProblem, StackReport};
use crate::scope::{Scope, ToolError};

/// Checks every call and return in `scope` against a shadow call stack.
pub fn check_stacks(scope: &Scope) -> Result<StackReport, ToolError> {
    let mut pass = scope.begin()?;
    let (stretch, monitors) = pass.run(Subscription::default(), Monitor::new)?;
    let returns_checked = monitors.iter().map(|monitor| monitor.returns_checked).sum();
    let (mut findings, complete) = (Vec::new(), monitors.iter().all(|monitor| monitor.is_complete));
    let unchecked = monitors.iter().flat_map(|monitor| monitor.opaque.unchecked.clone()).collect();
    for pending in monitors.into_iter().flat_map(|monitor| monitor.pending) {
        findings.extend(culprit::investigate(&mut pass, pending)?);
    }
    findings.sort_by(|a, b| a.at.seconds.total_cmp(&b.at.seconds));
    Ok(StackReport { stretch, returns_checked, findings, complete, unchecked })
}
