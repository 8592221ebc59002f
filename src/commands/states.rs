//! `sysemu states`

use std::path::PathBuf;

use anyhow::Result;
use sysemu_replay::Recording;
use sysemu_session::{Activity, processor_of};
use sysemu_states::{Options, derive};
use sysemu_symbolic::Limits;

use crate::options::SolverOptions;
use crate::output::{Format, Kind, OutputFile, Outputs, Status};
use crate::progress::Progress;
use crate::render::{write_machine_dot, write_machine_page};

/// For each run of patience with a branch, an event as a whole has this many.
const GRACE: u64 = 64;

/// Derive a firmware's state machine, and find its dead ends
#[derive(clap::Args)]
#[command(after_help = "\
Exit status: 0 fine; 1 a dead end, or an edge of the recording that the machine lacks; 3 the machine is incomplete.

Examples:
  sysemu states app.elf --html states.html
  sysemu states app.elf --component radio.c --check run.rec")]
pub struct Args {
    /// An ELF file
    firmware: PathBuf,

    /// Only the functions, interrupts or source files that match; may be repeated [default: all]
    #[arg(long, value_name = "GLOB")]
    component: Vec<String>,

    /// Draw the machine for Graphviz
    #[arg(long, value_name = "FILE", value_parser = Kind::Graph.file())]
    dot: Option<OutputFile>,

    /// Draw it on a page that needs no network
    #[arg(long, value_name = "FILE", value_parser = Kind::Page.file())]
    html: Option<OutputFile>,

    /// Keep apart the states that one event enters on different conditions
    #[arg(long)]
    split_incoming: bool,

    /// With more states than this, let no waiting task and then no counter tell them apart
    #[arg(long, value_name = "N", default_value = "16")]
    fold_above: usize,

    /// Let idle sleep start a conversion when the ADC's interrupt is on, as the chip does
    #[arg(long)]
    idle_starts_adc: bool,

    /// Leave a branch alone once so many runs have found no new edge behind it; the machine is then incomplete
    #[arg(long, value_name = "N", default_value = "8", value_parser = clap::value_parser!(u32).range(1..))]
    patience: u32,

    /// Follow this recording through the machine, and report the edges that it lacks
    #[arg(long, value_name = "RECORDING")]
    check: Option<PathBuf>,

    /// The mote to follow there [default: the first]
    #[arg(long, value_name = "ID", requires = "check")]
    mote: Option<u32>,

    #[command(flatten)]
    format: Format,

    #[command(flatten)]
    solver: SolverOptions,
}

pub fn run(args: Args, outputs: &Outputs) -> Result<Status> {
    let recording = args.check.as_deref().map(Recording::open).transpose()?;
    let processor = recording.as_ref().map(|it| processor_of(it.description(), args.mote)).transpose()?;
    let (limits, jobs) = args.solver.begin()?;
    let Args { component, split_incoming, fold_above, idle_starts_adc, .. } = args;
    let limits = Limits { patience: Some(args.patience), grace: GRACE * u64::from(args.patience), ..limits };
    let options =
        Options { component, keeps_incoming_apart: split_incoming, fold_above, idle_starts_adc, limits, jobs };
    let derived = Progress::during(Activity::Searching, || derive(&args.firmware, &options))?;
    let check = |(recording, processor)| Progress::during(Activity::Replaying, || derived.check(&recording, processor));
    let check = recording.zip(processor).map(check).transpose()?;
    let machine = sysemu_states::StateMachine { check, ..derived.machine };
    args.dot.iter().try_for_each(|file| outputs.write(file, |out| write_machine_dot(out, &machine)))?;
    args.html
        .iter()
        .try_for_each(|file| outputs.write(file, |out| write_machine_page(out, &machine, &args.firmware)))?;
    args.format.print(&machine)?;
    let lacks_edges = machine.check.as_ref().is_some_and(|check| !check.missing_edges.is_empty());
    Ok(if !machine.is_complete() {
        Status::Inconclusive
    } else if lacks_edges || !machine.dead_ends.is_empty() {
        Status::Found
    } else {
        Status::Fine
    })
}
