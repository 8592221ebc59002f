//! `sysemu compile`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Serialize;
use sysemu_micaz::NetworkConfig;
use sysemu_pleiades::{Application, Explanation, Footprint, Mote, Network, Omissions, Preprocessing, RAM_BYTES};
use sysemu_session::MoteOptions;
use sysemu_text::Count;

use crate::output::{Format, Kind, OutputFile, Outputs, Report, Status};

/// Compile one Pleiades program into the firmware for a whole network of motes
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sysemu compile parking.c --topology street.toml -o parking.elf
  sysemu record --topology street.toml --firmware parking.elf
  sysemu compile parking.c --topology street.toml --explain")]
#[command(group = clap::ArgGroup::new("network").required(true))]
pub struct Args {
    /// A C file with the additions of Pleiades
    program: PathBuf,
    /// The network that it will run on, as for `record`; `main` starts on its first mote
    #[arg(long, value_name = "FILE", group = "network")]
    topology: Option<PathBuf>,
    /// This many motes at one place, with IDs from 0
    #[arg(long, value_name = "N", group = "network")]
    motes: Option<usize>,
    /// The ELF file to write
    #[arg(short, long, value_name = "FILE", value_parser = Kind::Firmware.file())]
    #[arg(required_unless_present_any = ["explain", "emit_c"])]
    output: Option<OutputFile>,
    /// List the nodecuts, with the variables and locks that each needs
    #[arg(long)]
    explain: bool,
    /// Write the generated C here
    #[arg(long, value_name = "FILE", value_parser = Kind::GeneratedSource.file())]
    emit_c: Option<OutputFile>,
    /// Define a macro
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    definitions: Vec<String>,
    /// Look for headers in this folder too
    #[arg(short = 'I', value_name = "FOLDER")]
    include_folders: Vec<PathBuf>,
    /// To compare costs: fetch each remote variable, and never move a thread to it
    #[arg(long)]
    no_migration: bool,
    /// To see what locks prevent: grant each at once, so that a cfor is not serializable
    #[arg(long)]
    no_locks: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Compiled {
    motes: usize,
    #[serde(flatten)]
    footprint: Footprint,
    nodecuts: Vec<Explanation>,
    #[serde(skip)]
    explains: bool,
}

impl Report for Compiled {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        self.nodecuts.iter().filter(|_| self.explains).try_for_each(|it| write!(out, "{it}"))?;
        let Footprint { flash_bytes, data_bytes, stack_bytes } = self.footprint;
        let [flash, ram, all_ram, stack] =
            [flash_bytes, data_bytes + stack_bytes, RAM_BYTES, stack_bytes].map(|it| Count(it as u64));
        let (motes, nodecuts) = (self.motes, self.nodecuts.len());
        writeln!(
            out,
            "Motes: {motes}; nodecuts: {nodecuts}; flash: {flash} bytes; RAM: {ram} of {all_ram} bytes, {stack} for the stack."
        )
    }
}

fn network(layout: &NetworkConfig) -> Result<Network> {
    let motes = layout.motes.iter().zip(layout.neighbors()).map(|(mote, neighbors)| Mote {
        id: mote.id,
        position: [0, 1].map(|axis| (f64::from(mote.position[axis]) / 1000.0).round() as i32),
        neighbors,
        boot_milliseconds: mote.latest_boot_ns().div_ceil(1_000_000).try_into().unwrap_or(u32::MAX),
    });
    Ok(Network::new(motes.collect())?)
}

pub fn run(args: Args, outputs: &Outputs) -> Result<Status> {
    let layout =
        MoteOptions { topology: args.topology.clone(), count: args.motes, ..MoteOptions::default() }.layout()?;
    let network =
        network(&layout).with_context(|| args.topology.map_or("--motes".into(), |it| it.display().to_string()))?;
    let preprocessing = Preprocessing { definitions: args.definitions, include_folders: args.include_folders };
    let application = Application::read(&args.program, &preprocessing, network)?;
    outputs.protect(application.files())?;
    let firmware = application.build(Omissions { locks: args.no_locks, migration: args.no_migration })?;
    for (file, bytes) in [(args.output, &firmware.elf[..]), (args.emit_c, firmware.source.as_bytes())] {
        file.map_or(Ok(()), |file| outputs.write(&file, |out| out.write_all(bytes)))?;
    }
    let (motes, nodecuts) = (layout.motes.len(), application.explain()?);
    args.format.print(&Compiled { motes, footprint: firmware.footprint, nodecuts, explains: args.explain })?;
    Ok(Status::Fine)
}
