//! `sysemu manipulate`

use std::time::Duration;

use anyhow::{Result, ensure};
use sysemu_manipulate::{Fields, Metric, Options, Verdict, manipulate};
use sysemu_session::Activity;
use sysemu_text::parse_duration;

use crate::options::{MachineOptions, SolverOptions};
use crate::output::{Format, Kind, OutputFile, OutputFolder, Outputs, Status};
use crate::progress::Progress;

/// Test whether a mote or a process gains by lying in its frames
#[derive(clap::Args)]
#[command(after_help = "\
Each run lasts for --for, or else 10s.
Exit status: 0 resisted or unreachable, 1 manipulable, 3 inconclusive.

Examples:
  sysemu manipulate --target 0 --adversary 1 --statement send --metric frames --topology net.toml
  sysemu manipulate --target 0 --adversary 3 --statement mac.c:88 --metric energy --topology a.toml
  sysemu manipulate --target 0 --adversary 1 --statement grow --metric frames --memory 256M -- ./pair")]
pub struct Args {
    /// The mote whose statement is to run, or the process: 0 is the program, and 1 the first that it starts
    #[arg(long, value_name = "ID")]
    target: u32,

    /// The mote or the process whose frames are rewritten
    #[arg(long, value_name = "ID")]
    adversary: u32,

    /// A function or FILE:LINE in the target's firmware or program
    #[arg(long, value_name = "PLACE")]
    statement: String,

    /// What to compare on the target: symbol:NAME, frames or energy
    #[arg(long, value_name = "METRIC")]
    metric: Metric,

    /// Compare over this many seeds, from --seed on
    #[arg(long, value_name = "N", default_value = "3", value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,

    /// The change of the metric that counts, in percent
    #[arg(long, value_name = "PERCENT", default_value = "10")]
    threshold: f64,

    /// The bytes of a frame that may change, such as 10,12-15 [default: all but a MAC header]
    #[arg(long, value_name = "OFFSETS")]
    fields: Option<Fields>,

    /// A variable of the target that the adversary does not know
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    hidden: Vec<String>,

    /// How long after a frame the statement still counts as its effect
    #[arg(long, value_name = "TIME", default_value = "20ms", value_parser = parse_duration)]
    window: Duration,

    /// Keep the runs as DIR/honest-SEED.rec and DIR/manipulated-SEED.rec
    #[arg(long, value_name = "DIR", value_parser = Kind::Recording.file())]
    recordings: Option<OutputFile>,

    #[command(flatten)]
    format: Format,

    #[command(flatten)]
    solver: SolverOptions,

    #[command(flatten)]
    machine: MachineOptions,
}

pub fn run(args: Args, outputs: &Outputs) -> Result<Status> {
    let Args { target, adversary, statement, metric, seeds, threshold, fields, hidden, window, .. } = args;
    ensure!(threshold.is_finite() && threshold >= 0.0, "--threshold is a percentage, such as 10");
    ensure!(
        window <= Duration::from_secs(60),
        "--window can be at most 60s; each variant of a frame runs for that long"
    );
    let config = args.machine.config(None)?;
    let ((limits, jobs), threshold) = (args.solver.begin()?, threshold / 100.0);
    let is_run =
        |name: &str| name.ends_with(".rec") && (name.starts_with("honest-") || name.starts_with("manipulated-"));
    let folder = args.recordings.map(|folder| OutputFolder::claim(&folder, outputs, is_run)).transpose()?;
    let keep = |name: &str| folder.as_ref().map(|folder| outputs.destination(&folder.file(name)));
    let options =
        Options { target, adversary, statement, metric, seeds, threshold, fields, hidden, window, limits, jobs };
    let found = Progress::during(Activity::Searching, || manipulate(&config, &options, &keep))?;
    args.format.print(&found)?;
    Ok(match found.verdict {
        Verdict::Manipulable => Status::Found,
        Verdict::Resisted | Verdict::Unreachable => Status::Fine,
        Verdict::Inconclusive => Status::Inconclusive,
    })
}
