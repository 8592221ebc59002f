//! Exact counts by process, function, line and call stack; coverage; and the paths through a function.

mod counter;
mod coverage;
mod paths;
mod report;
mod summary;

use sysemu_guest::Cpu;
use sysemu_guest::tracker::Subscription;

use self::counter::Counter;
pub use self::report::*;
use crate::scope::{Scope, ToolError};

/// What a profile holds beyond its counts.
#[derive(Clone, Debug, Default)]
pub struct ProfileOptions {
    /// Whether to list every source line, run or not.
    pub coverage: bool,
    /// The function whose acyclic paths are counted.
    pub paths: Option<String>,
}

/// Counts every instruction in `scope`.
pub fn profile(scope: &Scope, options: &ProfileOptions) -> Result<Profile, ToolError> {
    let make = |tracker, _: &_, _, _: Cpu| Counter::new(tracker, options.paths.clone());
    let (stretch, counters) = scope.begin()?.run(Subscription::default(), make)?;
    let mut profile = summary::summarise(stretch, &counters);
    if options.coverage {
        profile.coverage = coverage::measure(&counters);
    }
    if let Some(function) = &options.paths {
        let paths =
            paths::list(counters.iter().filter_map(|it| Some((it.paths.as_ref()?, &it.tracker.threads.modules))));
        if paths.is_empty() {
            return Err(ToolError::NoSuchFunction(function.clone()));
        }
        profile.paths = Some(PathProfile { function: function.clone(), paths });
    }
    Ok(profile)
}
