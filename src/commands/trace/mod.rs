//! `sysemu trace`

mod emissions;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use sysemu_core::Nanos;
use sysemu_images::{Firmware, Storage};
use sysemu_session::Activity;
use sysemu_sparse::{self as sparse, Ending, Graph, Method, Options, Profile, Program};
use sysemu_text::parse_duration;

use crate::output::{Format, Kind, OutputFile, Outputs, Status};
use crate::progress::Progress;
use crate::render::{Outline, write_sequence};

/// Find the instructions that a real mote ran, from a small trace in its flash or from its emissions
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sysemu trace instrument app.elf -o traced.elf
  sysemu record --board micaz --firmware traced.elf --for 10s
  sysemu dump --flash flash.bin
  sysemu trace reconstruct traced.elf flash.bin -o instructions.txt
  sysemu trace graph app.elf --from main --to send --dot app.dot
  sysemu trace train app.elf -o app.model
  sysemu trace predict app.model signal.npy -o instructions.txt")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make firmware that keeps a sparse trace of itself in the MicaZ's external flash
    #[command(after_help = "Example:\n  sysemu trace instrument app.elf -o traced.elf --log main+0x1c")]
    Instrument {
        #[command(flatten)]
        source: Source,
        /// The ELF file to write
        #[arg(short, long, value_name = "FILE", value_parser = Kind::Firmware.file())]
        output: OutputFile,
        /// What to keep: branches, or counts, which costs far more but shows just where a return went astray
        /// [default: branches, or counts with --log]
        #[arg(long, value_name = "NAME", value_parser = parse_method)]
        method: Option<Method>,
        /// With counts, also log every execution of these blocks, as `reconstruct` suggests
        #[arg(long, value_name = "PLACE", value_delimiter = ',')]
        log: Vec<String>,
        /// Save the trace at the first sleep after this many interrupts; what follows the last save is lost
        /// [default: a second's worth; with counts 1, or half a second's worth if the profile shows more than 10 a second]
        #[arg(long, value_name = "N")]
        interrupts: Option<u8>,
        /// The data address of the trace's tables [default: after the firmware's variables]
        #[arg(long, value_name = "ADDRESS")]
        ram: Option<String>,
    },
    /// Infer the instructions that ran, from the instrumented firmware and the flash alone
    #[command(after_help = "Example:\n  sysemu trace reconstruct traced.elf flash.bin -o instructions.txt")]
    Reconstruct {
        /// The instrumented firmware
        firmware: PathBuf,
        /// The contents of the mote's external flash, as `sysemu dump --flash` writes them
        flash: PathBuf,
        /// Write the instructions here, one a line: original address, instrumented address, place, and ? if uncertain
        #[arg(short, long, value_name = "FILE", value_parser = Kind::Instructions.file())]
        output: Option<OutputFile>,
        #[command(flatten)]
        format: Format,
    },
    /// List the firmware's basic blocks, or the paths and loops between two places
    #[command(after_help = "Example:\n  sysemu trace graph app.elf --from main --to send")]
    Graph {
        #[command(flatten)]
        source: Source,
        /// An address, a function, or FUNCTION+OFFSET
        #[arg(long, value_name = "PLACE", requires = "to")]
        from: Option<String>,
        /// Where the paths end
        #[arg(long, value_name = "PLACE", requires = "from")]
        to: Option<String>,
        /// Write the graph here, for Graphviz
        #[arg(long, value_name = "FILE", value_parser = Kind::Graph.file())]
        dot: Option<OutputFile>,
    },
    #[command(flatten)]
    Emissions(emissions::Action),
}

#[derive(clap::Args)]
struct Source {
    /// An ELF file, or example:NAME
    firmware: PathBuf,
    /// Emulate it for this long, to learn where its branches and computed jumps go and how often interrupts come
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = parse_duration)]
    profile: Duration,
    #[command(flatten)]
    format: Format,
}

impl Source {
    fn with_graph(&self, work: impl FnOnce(&Program<'_>, &Graph<'_>) -> Result<()>) -> Result<Status> {
        let firmware = Firmware::read(&self.firmware)?;
        let program = Program::new(&firmware)?;
        let span = Nanos::from(self.profile);
        let profile = Progress::during(Activity::Running, || Profile::of(&program, span))?;
        work(&program, &Graph::new(&program, profile)).map(|()| Status::Fine)
    }
}

fn parse_method(text: &str) -> Result<Method, &'static str> {
    match text {
        "branches" => Ok(Method::Branches),
        "counts" => Ok(Method::Counts),
        _ => Err("use branches or counts"),
    }
}

pub fn run(args: Args, outputs: &Outputs) -> Result<Status> {
    match args.action {
        Action::Emissions(action) => emissions::run(action, outputs),
        Action::Instrument { source, output, method, log, interrupts, ram } => source.with_graph(|program, graph| {
            let method = method.unwrap_or(if log.is_empty() { Method::Branches } else { Method::Counts });
            ensure!(
                method == Method::Counts || log.is_empty(),
                "--log needs --method counts; a log of branches leaves no choice open"
            );
            let logged = log.iter().map(|place| program.resolve(place)).collect::<Result<_, _>>()?;
            let ram_address = ram.map(|address| program.resolve(&address)).transpose()?;
            let made = sparse::instrument(
                graph,
                &Options { method, logged, interrupts_per_snapshot: interrupts, ram_address },
            )?;
            outputs.write(&output, |out| out.write_all(&made.elf))?;
            source.format.print(&made)
        }),
        Action::Graph { source, from, to, dot } => source.with_graph(|program, graph| {
            let ends = from.iter().chain(&to).map(|place| program.resolve(place)).collect::<Result<Vec<_>, _>>()?;
            let search =
                |&[from, to]: &[_; 2]| Progress::during(Activity::Searching, || sparse::routes(graph, from, to));
            let routes = ends.first_chunk().map(search).transpose()?;
            dot.map_or(Ok(()), |path| outputs.write(&path, |out| out.write_all(graph.to_dot().as_bytes())))?;
            source.format.print(&Outline { instructions: graph.instruction_count(), blocks: graph.blocks(), routes })
        }),
        Action::Reconstruct { firmware: elf, flash, output, format } => {
            let firmware = Firmware::read(&elf)?;
            let program = Program::new(&firmware)?;
            let log = Storage::ExternalFlash.read(&flash)?;
            let result = Progress::during(Activity::Searching, || sparse::reconstruct(&program, &log))?;
            if let Some(path) = output {
                outputs.write(&path, |out| write_sequence(out, &program, &result.sequence))?;
            }
            format.print(&result)?;
            Ok(match result.ending {
                Ending::Restarted | Ending::NoPath => Status::Found,
                _ if result.exact => Status::Fine,
                _ => Status::Inconclusive,
            })
        }
    }
}
