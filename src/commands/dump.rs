//! `sysemu dump`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ArgGroup;
use serde::Serialize;
use sysemu_core::AddressSpace;
use sysemu_gdb::Start;
use sysemu_guest::{Guest, Instant};
use sysemu_micaz::Network;
use sysemu_motes::Waveform;
use sysemu_replay::{Board, Replay};
use sysemu_session::{Activity, replay_with_tags};
use sysemu_text::{Escaped, Size};

use crate::debugging::{self, ProcessOption};
use crate::options::{TaintOptions, Target};
use crate::output::{Format, Kind, OutputFile, Outputs, Report, Status, note, written_files};
use crate::progress::Progress;
use crate::render::At;

/// Write out the memory of a recording's machine, or its files, at one moment
#[derive(clap::Args)]
#[command(group = ArgGroup::new("outputs").required(true).multiple(true))]
#[command(after_help = "Example:\n  sysemu dump t=logged-in --ram ram.bin --shadow tags.bin")]
pub struct Args {
    #[command(flatten)]
    target: Target,

    /// Write raw physical RAM here
    #[arg(long, value_name = "FILE", group = "outputs", value_parser = Kind::Dump.file())]
    ram: Option<OutputFile>,

    /// Write one tag byte for each byte of RAM here: zero where it is clean
    #[arg(long, value_name = "FILE", group = "outputs", value_parser = Kind::Dump.file())]
    shadow: Option<OutputFile>,

    /// Write an ELF core here, for gdb: of the machine, or of one process
    #[arg(long, value_name = "FILE", group = "outputs", value_parser = Kind::Dump.file())]
    core: Option<OutputFile>,

    #[command(flatten)]
    process: ProcessOption,

    /// Put the files that the guest has written into this new folder, each under its whole path
    #[arg(long = "files", value_name = "DIR", group = "outputs")]
    folder: Option<PathBuf>,

    /// Write a mote's EEPROM here
    #[arg(long, value_name = "FILE", group = "outputs", value_parser = Kind::Dump.file())]
    eeprom: Option<OutputFile>,

    /// Write a mote's external flash here
    #[arg(long, value_name = "FILE", group = "outputs", value_parser = Kind::Dump.file())]
    flash: Option<OutputFile>,

    /// Write the motes' pins up to that moment here, as a value change dump
    #[arg(long, value_name = "FILE", group = "outputs", value_parser = Kind::Waveform.file())]
    vcd: Option<OutputFile>,

    #[command(flatten)]
    format: Format,

    #[command(flatten)]
    taint: TaintOptions,
}

#[derive(Serialize)]
struct Dumped {
    #[serde(flatten)]
    at: Instant,
    files: Vec<DumpedFile>,
}

#[derive(Serialize)]
struct DumpedFile {
    path: PathBuf,
    bytes: u64,
}

impl DumpedFile {
    fn write(
        file: OutputFile,
        outputs: &Outputs,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<Self> {
        let mut bytes = 0;
        Progress::during(Activity::Writing, || outputs.write(&file, |out| write(&mut Counting(out, &mut bytes))))?;
        Ok(Self { path: file.path, bytes })
    }
}

/// Adds up what passes through it, since a pipe has no size to ask for.
struct Counting<'a>(&'a mut dyn Write, &'a mut u64);

impl Write for Counting<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&count| *self.1 += count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub fn run(args: Args, outputs: &Outputs) -> Result<Status> {
    let is_process = args.process.is_given();
    ensure!(args.core.is_some() || !is_process, "--pid and --process choose what a core holds; add --core FILE");
    let (recording, mut point, chosen) = args.target.open()?;
    outputs.protect([recording.path()])?;
    let asks_for_motes = [&args.eeprom, &args.flash, &args.vcd].into_iter().any(Option::is_some);
    let has_motes = matches!(recording.description().board, Board::Micaz(_));
    ensure!(has_motes || !asks_for_motes, "--eeprom, --flash and --vcd need a recording of motes");
    let (plain, tagged) = (Replay::new(&recording), replay_with_tags(&recording, args.taint.choice()?)?);

    let mut files = Vec::new();
    if let Some(path) = args.core {
        let debugger = debugging::open(&plain, chosen.unwrap_or(0), Start::At(point), args.process)?;
        let mut missing = 0;
        files.push(DumpedFile::write(path, outputs, |out| debugger.write_core(out).map(|pages| missing = pages))?);
        if missing > 0 {
            note(format_args!(
                "warning: the core lacks {missing} pages in a swap file or zswap; swap to --swap instead"
            ));
        }
        // A process that does not run at that moment is taken where it does.
        if debugger.is_of_process() {
            point = debugger.point();
        }
    }
    // Tags that are not cached take a replay from the first tainted input, where values need only a seek.
    let mut replayer = if args.shadow.is_some() { &tagged } else { &plain }.replayer()?;
    Progress::during(Activity::Replaying, || replayer.seek(point))?;
    if args.shadow.is_some() && replayer.tainted_input_bytes() == 0 {
        note("warning: no tainted byte had entered by then, so every tag is zero; --taint names the sources");
    }

    let (machine, moment) = (replayer.machine(), replayer.moment(chosen.unwrap_or(0)));
    let (regions, memories) = (machine.regions(), machine.memories());
    let ram =
        || regions.iter().filter(|region| region.processor == moment.processor && region.space == AddressSpace::Ram);
    let values: Vec<_> = ram().map(|region| &memories[region.memory].bytes()[region.bytes.clone()]).collect();
    let tags: Vec<_> = ram().map(|region| &memories[region.memory].tags()[region.bytes.clone()]).collect();
    let mote = Network::of(machine).map(|network| &network.motes[moment.processor]);
    let (eeprom, flash) = mote.map(|mote| (mote.eeprom(), mote.external_flash())).unwrap_or_default();
    for (path, parts) in
        [(args.ram, values), (args.shadow, tags), (args.eeprom, vec![eeprom]), (args.flash, vec![flash])]
    {
        let Some(path) = path else { continue };
        files.push(DumpedFile::write(path, outputs, |out| parts.iter().try_for_each(|part| out.write_all(part)))?);
    }
    if let Some(folder) = args.folder {
        let written = written_files::extract(&Guest::of_recording(&recording, machine)?, machine, &folder)?;
        files.extend(written.into_iter().map(|(path, bytes)| DumpedFile { path, bytes }));
    }
    if let Some(path) = args.vcd {
        let waveform = Progress::during(Activity::Replaying, || Waveform::of(&plain, point, chosen))?;
        files.push(DumpedFile::write(path, outputs, |mut out| waveform.write_vcd(&mut out))?);
    }
    args.format.print(&Dumped { at: moment.into(), files })?;
    Ok(Status::Fine)
}

impl Report for Dumped {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "At {}:", At(self.at))?;
        self.files
            .iter()
            .try_for_each(|file| writeln!(out, "  {}, {}", Escaped(file.path.display().to_string()), Size(file.bytes)))
    }
}
