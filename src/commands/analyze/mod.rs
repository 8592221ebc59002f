//! `sysemu analyze`

mod check;
mod profile;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Subcommand, ValueEnum};
use sysemu_replay::{Board, Recording, Replay, TimeExpr};
use sysemu_session::program::RecordedProgram;
use sysemu_session::{Activity, StandIn, TaintChoice, replay_with_tags};
use sysemu_taint::Policy;
use sysemu_tools::{
    MemoryOptions, ProcessChoice, RaceMode, RaceReport, Scope, ToolError, check_memory, check_stacks, check_timing,
    confirm_race, find_races,
};

use self::check::CheckOptions;
use crate::options::{TaintOptions, Target};
use crate::output::{Format, Outputs, Status};
use crate::progress::Progress;

/// Find memory errors, timing leaks, smashed stacks and data races in a recording, profile it, or measure its energy
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sysemu analyze memory
  sysemu analyze timing --taint stdin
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
    /// Find bad accesses and frees, uses of undefined values, and lost blocks in Linux programs
    #[command(after_help = "Example:\n  sysemu record -- ./server --once\n  sysemu analyze memory")]
    Memory {
        #[command(flatten)]
        scope: ScopeOptions,
        /// Leave out what the entries in this Valgrind suppression file match
        #[arg(long, value_name = "FILE")]
        suppressions: Vec<PathBuf>,
        /// Skip the second, slower replay that finds where each undefined value came from
        #[arg(long)]
        no_origins: bool,
        #[command(flatten)]
        check: CheckOptions,
    },
    /// Find branches, addresses and divisions that depend on a tainted value
    #[command(after_help = "Example:\n  sysemu record --taint stdin -- ./sign < key\n  sysemu analyze timing")]
    Timing {
        #[command(flatten)]
        scope: ScopeOptions,
        /// Check what Linux does for the program too
        #[arg(long)]
        kernel: bool,
        #[command(flatten)]
        check: CheckOptions,
        #[command(flatten)]
        taint: TaintOptions,
    },
    /// Find overwritten return addresses, jumps to tainted targets, and a mote's stack growing into its data
    #[command(after_help = "Example:\n  sysemu analyze stack crash.rec --process server")]
    Stack {
        #[command(flatten)]
        scope: ScopeOptions,
        #[command(flatten)]
        check: CheckOptions,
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
        /// Rerun each race among threads with its accesses in the other order, and say whether the outcome changes
        #[arg(long)]
        confirm: bool,
        #[command(flatten)]
        check: CheckOptions,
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
        let (recording, end, processor) = self.target.open()?;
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
        Analysis::Memory { scope, suppressions, no_origins, check } => {
            let mut options = MemoryOptions { origins: !no_origins, ..MemoryOptions::default() };
            suppressions.iter().try_for_each(|path| options.suppressions.read(path))?;
            outputs.protect(suppressions.iter().map(PathBuf::as_path))?;
            check.run(&scope.open_without_tags()?, outputs, |scope| check_memory(scope, &options))
        }
        Analysis::Timing { scope, kernel, check, taint } => {
            let choice = taint.choice()?;
            let choice = TaintChoice { policy: choice.policy.or(Some(Policy::TIMING)), ..choice };
            check.run(&scope.open(|recording| replay_with_tags(recording, choice))?, outputs, |scope| {
                check_timing(scope, kernel)
            })
        }
        Analysis::Stack { scope, check, taint } => {
            check.run(&scope.open(|recording| replay_with_tags(recording, taint.choice()?))?, outputs, check_stacks)
        }
        Analysis::Races { scope, mode, confirm, check } => {
            let mode = match mode {
                ModeName::HappensBefore => RaceMode::HappensBefore,
                ModeName::Lockset => RaceMode::Lockset,
                ModeName::Hybrid => RaceMode::Hybrid,
            };
            let scope = scope.open_without_tags()?;
            let is_pc = matches!(scope.replay.recording().description().board, Board::Pc(_));
            ensure!(
                is_pc || !confirm,
                "--confirm reorders the threads of a Linux process, and this recording is of motes"
            );
            let host = confirm.then(StandIn::new).transpose()?;
            check.run(&scope, outputs, |scope| races(scope, mode, host))
        }
        Analysis::Profile(args) => profile::run(args, outputs),
        Analysis::Energy { target, format } => {
            let (recording, point, only) = target.open()?;
            let replay = Replay::new(&recording);
            format.print(&Progress::during(Activity::Replaying, || sysemu_motes::energy(&replay, point, only))?)?;
            Ok(Status::Fine)
        }
    }
}

/// With a `host` for the reruns, each is confirmed.
fn races(scope: &Scope, mode: RaceMode, host: Option<StandIn>) -> Result<RaceReport, ToolError> {
    let mut report = find_races(scope, mode)?;
    let Some(mut host) = host else { return Ok(report) };
    for race in &mut report.races {
        race.other_order = Some(confirm_race(scope, race, &mut host.for_one_machine())?);
    }
    Ok(report)
}
