//! `sysemu explore`

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use sysemu_explore::{
    Exploration, Firmware, FreedState, InputSpec, Options, Program, ProgramSetup, Strategy, Verdict, explore,
    record_freed_firmware, record_freed_program, record_program,
};
use sysemu_replay::Destination;
use sysemu_session::program::Invocation;
use sysemu_session::{Activity, RunOptions};
use sysemu_text::{Count, parse_duration, read_at_most};

use crate::options::{PcOptions, ProgramArguments, SolverOptions};
use crate::output::{Format, Kind, OutputFile, OutputFolder, Outputs, Status, note};
use crate::progress::Progress;
use crate::render::write_explored_lcov;
use crate::terminal::{StreamSetup, Terminal};

const INDEX: &str = "cases.json";
const FREED_EXTENSION: &str = "state";
/// A replay searches nothing, so only the guest's time limits it.
const NO_LIMIT: Duration = Duration::from_secs(86_400);
const MAX_CASE_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, ValueEnum)]
enum StrategyName {
    Input,
    Function,
    Stubs,
    Fragment,
}

/// Generate inputs that cover a program's paths, or that reach a place in it
#[derive(clap::Args)]
#[command(after_help = "\
Exit status: 0 done, or reached; 1 an input crashes it, or the place is unreachable; 3 cut short, or undecided.

Examples:
  sysemu explore --input stdin:16 --cases cases -- ./parser
  sysemu explore --input file:key.bin:12 --reach unlock -- ./check key.bin
  sysemu explore --firmware app.elf --input radio --cases cases
  sysemu explore --input stdin:16 --replay cases/crash-0007.input -o crash.rec -- ./parser")]
pub struct Args {
    /// What to vary: stdin:N or file:PATH:N; for firmware, serial:N, radio[:N] or adc[:N] [default: what it reads]
    #[arg(long, value_name = "KIND", required_unless_present = "firmware")]
    input: Option<InputSpec>,

    /// Look for one input that gets to this function or FILE:LINE
    #[arg(long, value_name = "PLACE")]
    reach: Option<String>,

    /// Write each whole-program case to DIR/*.input, each freed one to DIR/*.state, and the report to DIR/cases.json
    #[arg(long, value_name = "DIR", value_parser = Kind::Dump.file())]
    cases: Option<OutputFile>,

    /// Write the lines that are covered after each strategy, for genhtml
    #[arg(long, value_name = "FILE", value_parser = Kind::Coverage.file())]
    lcov: Option<OutputFile>,

    /// The last strategy to use
    #[arg(long, value_name = "NAME", default_value = "fragment", ignore_case = true, conflicts_with = "reach")]
    strategy: StrategyName,

    /// Leave a branch alone once this many runs have found nothing new behind it
    #[arg(long, value_name = "N", default_value = "4", value_parser = clap::value_parser!(u32).range(1..))]
    patience: u32,

    /// End each run after this much guest time [default: 10s, and 3s for firmware]
    #[arg(long = "for", value_name = "TIME", value_parser = parse_duration)]
    limit: Option<Duration>,

    /// End a program's run this many instructions after it first reads its input
    #[arg(long, value_name = "N", default_value = "20000000", conflicts_with = "firmware")]
    max_instructions: u64,

    /// Explore nothing, but record the run on this case
    #[arg(long, value_name = "CASE", requires = "output", conflicts_with_all = ["reach", "cases", "lcov", "json"])]
    replay: Option<PathBuf>,

    /// The recording of that run
    #[arg(short, long, value_name = "FILE", requires = "replay", value_parser = Kind::Recording.file())]
    output: Option<OutputFile>,

    #[command(flatten)]
    format: Format,

    /// A mote's firmware, as an ELF file, in place of a program
    #[arg(long, value_name = "FILE", conflicts_with_all = ["command", "env", "user", "memory", "cpu", "include", "sysroot"])]
    firmware: Option<PathBuf>,

    #[command(flatten)]
    solver: SolverOptions,

    #[command(flatten, next_help_heading = "Machine")]
    pc: PcOptions,

    #[command(flatten)]
    program: ProgramArguments,

    /// A program of this host, and its arguments
    #[arg(last = true, value_name = "PROGRAM", required_unless_present = "firmware")]
    command: Vec<OsString>,
}

enum Target {
    Program(Box<ProgramSetup>),
    Firmware(PathBuf, Option<InputSpec>),
}

pub fn run(args: Args, outputs: &Outputs) -> Result<Status> {
    let Args { reach, limit, input, .. } = args;
    let destination = args.output.as_ref().map(|file| outputs.destination(file));
    let target = if let Some(file) = args.firmware {
        ensure!(input.as_ref().is_none_or(InputSpec::is_for_firmware), "firmware takes --input serial:N, radio or adc");
        Target::Firmware(file, input)
    } else {
        let input = input.filter(|it| !it.is_for_firmware());
        let input = input.context("a program takes --input stdin:N or file:PATH:N; the others need --firmware")?;
        let (hardware, linux) = args.pc.split();
        ensure!(
            hardware.disk.is_none() && hardware.forwards.is_empty(),
            "explored runs have no disk and no network; leave out --disk and --forward"
        );
        ensure!(hardware.cpus == 1, "explored runs have one CPU; leave out --cpus");
        let invocation = Invocation { command: args.command, options: args.program.options()? };
        let run_options =
            RunOptions { seed: Some(0), limit, destination: destination.clone(), ..RunOptions::default() };
        Target::Program(Box::new(ProgramSetup { hardware, linux, invocation, run_options, input }))
    };
    if let Some((case, destination)) = args.replay.zip(destination) {
        return replay(target, &case, destination, limit);
    }

    let (limits, jobs) = args.solver.begin()?;
    let folder = args.cases.map(|folder| OutputFolder::claim(&folder, outputs, is_case)).transpose()?;
    let last_strategy = Strategy::ALL[args.strategy as usize];
    let options = Options { goal: reach.clone(), last_strategy, limits, patience: args.patience, jobs };
    let found = match target {
        Target::Firmware(file, input) => Progress::during(Activity::Searching, || {
            explore(&Firmware::load(&file, input, reach.as_deref(), limit)?, &options)
        }),
        Target::Program(setup) => {
            let (bounds, mut terminal) =
                ((args.max_instructions, limits.deadline), Terminal::new(StreamSetup::default()));
            let program = Program::start(&setup, reach.as_deref(), bounds, &mut terminal)?;
            drop(terminal);
            Progress::during(Activity::Searching, || explore(&program, &options))
        }
    }?;
    folder.iter().try_for_each(|folder| write_cases(folder, &found, outputs))?;
    args.lcov.iter().try_for_each(|file| outputs.write(file, |out| write_explored_lcov(out, &found)))?;
    args.format.print(&found)?;
    Ok(match found.goal.as_ref().map(|goal| goal.verdict) {
        Some(Verdict::Reached) => Status::Fine,
        Some(Verdict::Unreachable) => Status::Found,
        Some(Verdict::Inconclusive) => Status::Inconclusive,
        None if found.timed_out => Status::Inconclusive,
        None if found.cases.iter().any(|case| case.crash.is_some()) => Status::Found,
        None if found.cut_short || !found.reads_input => Status::Inconclusive,
        None => Status::Fine,
    })
}

fn is_case(name: &str) -> bool {
    name == INDEX
        || name.starts_with("freed-") && name.ends_with(FREED_EXTENSION)
        || name.ends_with(".input") && ["case-", "crash-", "reach-"].iter().any(|kind| name.starts_with(kind))
}

fn write_cases(folder: &OutputFolder, found: &Exploration, outputs: &Outputs) -> Result<()> {
    folder.clear()?;
    for (name, bytes) in found.cases.iter().filter_map(|case| Some((case.file.as_ref()?, &case.bytes))) {
        outputs.write(&folder.file(name), |out| out.write_all(bytes))?;
    }
    for (name, state) in found.cases.iter().filter_map(|case| case.state_file.as_ref().zip(case.freed_state.as_ref())) {
        outputs.write(&folder.file(name), |out| Ok(serde_json::to_writer(out, state)?))?;
    }
    outputs.write(&folder.file(INDEX), |out| Ok(serde_json::to_writer_pretty(out, found)?))
}

fn replay(target: Target, case: &Path, destination: Destination, limit: Option<Duration>) -> Result<Status> {
    let bytes = read_at_most(case, MAX_CASE_BYTES).with_context(|| format!("cannot read {}", case.display()))?;
    let recording = destination.path.display().to_string();
    match target {
        _ if case.extension().is_some_and(|it| it == FREED_EXTENSION) => {
            let state: FreedState = serde_json::from_slice(&bytes)
                .with_context(|| format!("{} is not a freed case; `explore --cases` writes them", case.display()))?;
            let count = match target {
                Target::Firmware(file, input) => {
                    record_freed_firmware(&Firmware::load(&file, input, None, limit)?, &state, destination)
                }
                Target::Program(setup) => record_freed_program(
                    &setup,
                    &state,
                    (0, Instant::now() + NO_LIMIT),
                    &mut Terminal::new(StreamSetup::default()),
                ),
            }?;
            note(format_args!(
                "Ran {} instructions from a freed state, which no input may lead to.",
                Count(count as u64)
            ));
        }
        Target::Firmware(file, input) => Firmware::load(&file, input, None, limit)?.record(&bytes, destination)?,
        Target::Program(setup) => {
            let exit = record_program(&setup, &bytes, &mut Terminal::new(StreamSetup::default()))?;
            note(exit.map_or("The program has not ended.".into(), |exit| format!("The program ended with {exit}.")));
        }
    }
    note(format_args!("Recorded in {recording}."));
    Ok(Status::Fine)
}
