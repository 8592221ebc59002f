//! `sysemu analyze`

mod profile;

use anyhow::Result;
use clap::{Subcommand, ValueEnum};
use sysemu_replay::{Recording, Replay, TimeExpr};
use sysemu_session::program::RecordedProgram;
use sysemu_session::{Activity, replay_with_tags};
use sysemu_tools::{ProcessChoice, RaceMode, Scope, check_stacks, find_races};

use crate::options::{TaintOptions, Target};
use crate::output::{Format, Outputs, Status};
use crate::progress::Progress;

/// Find smashed stacks and data races in a recording, profile it, or measure the energy of its motes
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sysemu analyze stack --taint serial
  sysemu analyze races --mode hybrid --process server
  sysemu analyze profile --flame-graph flames.svg
  sysemu analyze energy --mote 2")]
pub struct Args {
    #[command(subcommand)]
    analysis: Analysis,
}

#[derive(Subcommand)]
enum Analysis {
    /// Find overwritten return addresses, jumps to tainted targets, and a mote's stack growing into its data
    #[command(after_help = "Example:\n  sysemu analyze stack crash.rec --process server")]
    Stack {
        #[command(flatten)]
        scope: ScopeOptions,
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        taint: TaintOptions,
    },
    /// Find data races among the threads of a Linux process, or with a mote's interrupt handlers
    #[command(after_help = "Example:\n  sysemu analyze races threads.rec --process server")]
    Races {
        #[command(flatten)]
        scope: ScopeOptions,
        /// What counts as a race among threads
        #[arg(long, value_enum, ignore_case = true, default_value = "happens-before")]
        mode: ModeName,
        #[command(flatten)]
        format: Format,
    },
    #[command(after_help = "Example:\n  sysemu analyze profile run.rec")]
    Profile(profile::Args),
    /// Add up the joules that each part of each mote has drawn
    #[command(after_help = "Example:\n  sysemu analyze energy network.rec --mote 1")]
    Energy {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum ModeName {
    /// Nothing orders the two accesses
    #[value(alias = "hb")]
    HappensBefore,
    /// No lock guards every access, as in Eraser
    #[value(alias = "eraser")]
    Lockset,
    /// They share no lock, and nothing other than locks orders them
    Hybrid,
}

/// Which stretch of which recording to analyse, and whose part in it.
#[derive(clap::Args)]
struct ScopeOptions {
    #[command(flatten)]
    target: Target,

    /// Start at this moment [default: after the cached boot]
    #[arg(long, value_name = "t=T")]
    from: Option<TimeExpr>,

    /// Look only at Linux processes of this name
    #[arg(long, value_name = "NAME", conflicts_with = "pid")]
    process: Option<String>,

    /// Look only at this Linux process
    #[arg(long, value_name = "N")]
    pid: Option<u32>,

    /// Look at every process, even in the recording of a program [default there: the program and what it starts]
    #[arg(long, conflicts_with_all = ["pid", "process"])]
    machine: bool,
}

impl ScopeOptions {
    fn open(self, replay: impl FnOnce(&Recording) -> Result<Replay>) -> Result<Scope> {
        let (recording, end, processor) = self.target.open_mote()?;
        let program = RecordedProgram::of(&recording)?.filter(|_| !self.machine);
        let start = match (&self.from, program) {
            (Some(time), _) => recording.resolve(time, processor.unwrap_or(0))?,
            (None, Some(program)) => program.start(),
            _ if recording.live_from().leads_to(end) => recording.live_from().point(),
            _ => recording.checkpoints()[0].position.point(),
        };
        let process = self.process.map(ProcessChoice::Name).or(self.pid.map(ProcessChoice::Pid));
        let process = process.or(program.map(|program| ProcessChoice::Since(program.pid)));
        Ok(Scope { replay: replay(&recording)?, start, end, processor, process })
    }

    fn open_without_tags(self) -> Result<Scope> {
        self.open(|recording| Ok(Replay::new(recording)))
    }
}

pub fn run(args: Args, outputs: &Outputs) -> Result<Status> {
    match args.analysis {
        Analysis::Stack { scope, format, taint } => {
            let scope = scope.open(|recording| replay_with_tags(recording, taint.choice()?))?;
            let report = Progress::during(Activity::Replaying, || check_stacks(&scope))?;
            format.print(&report)?;
            Ok(verdict(!report.findings.is_empty(), report.returns_checked > 0 && report.complete))
        }
        Analysis::Races { scope, mode, format } => {
            let mode = match mode {
                ModeName::HappensBefore => RaceMode::HappensBefore,
                ModeName::Lockset => RaceMode::Lockset,
                ModeName::Hybrid => RaceMode::Hybrid,
            };
            let scope = scope.open_without_tags()?;
            let report = Progress::during(Activity::Replaying, || find_races(&scope, mode))?;
            format.print(&report)?;
            Ok(verdict(!report.races.is_empty(), report.contexts > 0 && report.complete))
        }
        Analysis::Profile(args) => profile::run(args, outputs),
        Analysis::Energy { target, format } => {
            let (recording, point, only) = target.open_mote()?;
            let replay = Replay::new(&recording);
            format.print(&Progress::during(Activity::Replaying, || sysemu_motes::energy(&replay, point, only))?)?;
            Ok(Status::Fine)
        }
    }
}

fn verdict(found: bool, checked: bool) -> Status {
    match (found, checked) {
        (true, _) => Status::Found,
        (false, true) => Status::Fine,
        (false, false) => Status::Inconclusive,
    }
}
