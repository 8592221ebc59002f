//! Overwritten return addresses, jumps to tainted targets, and a mote's stack growing into its data.

mod callers;
mod culprit;
mod depth;
mod jumps;
mod monitor;
mod report;

use sysemu_guest::Cpu;

use self::monitor::Monitor;
pub use self::report::{Overwrite, StackFinding, StackProblem, StackReport};
use crate::scope::{Obstacle, Scope, ToolError, Unchecked};

/// Checks every call and return in `scope` against a shadow call stack.
pub fn check_stacks(scope: &Scope) -> Result<StackReport, ToolError> {
    let mut pass = scope.begin()?;
    let (stretch, mut monitors) = pass.run(Monitor::subscription(), Monitor::new)?;
    let processors = pass.replayer.machine().processors().into_iter().enumerate();
    let chosen = processors.filter(|&(index, _)| scope.processor.is_none_or(|chosen| chosen == index));
    for (monitor, (index, processor)) in monitors.iter_mut().zip(chosen) {
        monitor.check_callers_here(index, Cpu::of(processor), true);
    }
    let returns_checked = monitors.iter().map(|monitor| monitor.returns_checked).sum();
    let (mut findings, complete) = (Vec::new(), monitors.iter().all(|monitor| monitor.is_complete));
    let mut unchecked = monitors.iter().flat_map(|monitor| monitor.opaque.unchecked.clone()).collect();
    for mote in monitors.iter().filter_map(Monitor::unmeasured_mote) {
        Unchecked::add(&mut unchecked, mote, Obstacle::UnknownDataEnd);
    }
    for pending in monitors.into_iter().flat_map(|monitor| monitor.pending) {
        findings.extend(culprit::investigate(&mut pass, pending)?);
    }
    findings.sort_by(|a, b| a.at.seconds.total_cmp(&b.at.seconds));
    Ok(StackReport { stretch, returns_checked, findings, complete, unchecked })
}
