//! The limits of a command that needs the solver.

use std::num::NonZeroU16;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use sysemu_symbolic::{Limits, Z3};
use sysemu_text::parse_duration;

/// Each has a machine of its own.
const MAX_JOBS: usize = 256;
const NO_LIMIT: Duration = Duration::from_secs(10 * 365 * 86_400);

#[derive(clap::Args)]
#[command(next_help_heading = "Search")]
pub struct SolverOptions {
    /// Stop after this long on the wall clock, with what has been found and exit status 3
    #[arg(long, value_name = "TIME", default_value = "120s", value_parser = parse_duration)]
    time_limit: Duration,

    /// Give up on a branch after the solver has spent this long on it; covering paths takes a quarter of it
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = parse_duration)]
    solver_time: Duration,

    /// Search on this many threads; with one, a search repeats itself exactly [default: all cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroU16>,
}

impl SolverOptions {
    /// For a command that searches only on the way to something else.
    pub fn lasting(time_limit: Duration) -> Self {
        Self { time_limit, solver_time: time_limit, jobs: None }
    }

    /// Starts the clock, and checks that there is a solver. Also returns the number of threads.
    pub fn begin(&self) -> Result<(Limits, usize)> {
        ensure!(!self.time_limit.is_zero() && !self.solver_time.is_zero(), "a time limit must be more than zero");
        let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_JOBS));
        let jobs = self.jobs.map_or_else(cores, |jobs| jobs.get().into());
        ensure!(jobs <= MAX_JOBS, "--jobs can be at most {MAX_JOBS}");
        Z3::require()?;
        let deadline = Instant::now() + self.time_limit.min(NO_LIMIT);
        Ok((
            Limits {
                deadline,
                solver_time: self.solver_time.min(NO_LIMIT),
                patience: None,
                grace: 0,
                runs: None,
                relaxes: false,
            },
            jobs,
        ))
    }
}
