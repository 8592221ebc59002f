//! The options that describe a machine and its run.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use sysemu_host::{DiskImage, Forward};
use sysemu_replay::{Board, Destination, Engine, Recording, TimeExpr};
use sysemu_session::program::{Invocation, USUAL_MEMORY_BYTES};
use sysemu_session::{Console, Hardware, LinuxOptions, Motes, OwnKernel, RunConfig, RunOptions, Script, Workload};
use sysemu_taint::Settings;
use sysemu_text::{parse_duration, parse_size};
use sysemu_x86::CpuLevel;

use super::motes::MoteArgs;
use super::program::ProgramArguments;
use super::taint::TaintOptions;
use super::target::is_time;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum BoardName {
    Pc,
    Micaz,
}

/// The values of `--guest`.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum GuestName {
    Linux,
    Tiny,
}

#[derive(Clone, Copy, ValueEnum)]
enum ConsoleName {
    Screen,
    Serial,
}

#[derive(Clone, Copy, ValueEnum)]
enum EngineName {
    Jit,
    Interpreter,
}

/// `--engine`
#[derive(clap::Args)]
pub struct EngineOption {
    /// How guest code is run; the guest cannot tell
    #[arg(long, default_value = "jit", ignore_case = true)]
    engine: EngineName,
}

impl EngineOption {
    pub fn engine(&self) -> Engine {
        match self.engine {
            EngineName::Jit => Engine::Jit,
            EngineName::Interpreter => Engine::Interpreter,
        }
    }
}

/// What `run`, `record` and `audit` all take about a PC.
#[derive(clap::Args)]
pub struct PcOptions {
    /// The size of RAM [default: 256M, and 2G to run or record a program]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,

    /// x86-64, x86-64-v2 or x86-64-v3 [default: x86-64-v3]
    #[arg(long, value_name = "LEVEL")]
    cpu: Option<CpuLevel>,

    /// How many CPUs there are, from 1 to 16 [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=16))]
    cpus: Option<u8>,

    /// A raw disk image; the guest's writes never reach it
    #[arg(long, value_name = "FILE")]
    disk: Option<PathBuf>,

    /// Add a swap drive of this size
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    swap: Option<u64>,

    /// Let this host connect to a TCP port of the guest, through 127.0.0.1
    #[arg(long, value_name = "HOST_PORT:GUEST_PORT")]
    forward: Vec<Forward>,

    /// Let the Linux guest read this host file or folder, at the same path
    #[arg(long, value_name = "PATH")]
    include: Vec<PathBuf>,

    /// Take the Linux guest's system files from this folder
    #[arg(long, value_name = "DIR")]
    sysroot: Option<PathBuf>,

    /// Fetch the Linux guest from this Debian mirror, not through the host's package sources
    #[arg(long, value_name = "URL", env = "SYSEMU_MIRROR")]
    mirror: Option<String>,
}

impl PcOptions {
    pub fn split(self) -> (Hardware, LinuxOptions) {
        let usual = Hardware::default();
        let hardware = Hardware {
            memory_bytes: self.memory.unwrap_or(usual.memory_bytes),
            cpu: self.cpu.unwrap_or(usual.cpu),
            cpus: self.cpus.unwrap_or(usual.cpus),
            disk: self.disk,
            swap_bytes: self.swap.unwrap_or(usual.swap_bytes),
            forwards: self.forward,
        };
        (
            hardware,
            LinuxOptions {
                include: self.include,
                sysroot: self.sysroot,
                mirror: self.mirror,
                ..LinuxOptions::default()
            },
        )
    }
}

/// How any machine is run.
#[derive(clap::Args)]
pub struct RunArguments {
    /// Take input from this script
    #[arg(long, value_name = "FILE")]
    script: Option<PathBuf>,

    /// Stop after this much guest time
    #[arg(long = "for", value_name = "TIME", value_parser = parse_duration)]
    limit: Option<Duration>,

    /// The seed of all jitter and entropy; it also fixes the guest's date, and the order of its CPUs [default: on a PC, the host's entropy and today's date; on motes, 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// Space checkpoints by guest time, not by the cost of replay
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    checkpoint_every: Option<Duration>,

    #[command(flatten)]
    engine: EngineOption,
}

impl RunArguments {
    pub fn split(self, taint: Settings, destination: Option<Destination>) -> Result<(RunOptions, Option<Script>)> {
        let Self { script, limit, seed, checkpoint_every, engine } = self;
        ensure!(checkpoint_every != Some(Duration::ZERO), "--checkpoint-every must be more than zero");
        let run_options = RunOptions {
            engine: engine.engine(),
            taint,
            seed,
            limit,
            checkpoint_every,
            destination,
            ..RunOptions::default()
        };
        Ok((run_options, script.as_deref().map(Script::load).transpose()?))
    }
}

/// Everything that `run` and `record` take.
#[derive(clap::Args)]
#[command(next_help_heading = "Machine")]
pub struct MachineOptions {
    /// The kind of machine [default: pc]
    #[arg(long, ignore_case = true)]
    board: Option<BoardName>,

    /// A ready guest [default: linux]
    #[arg(long, ignore_case = true, conflicts_with = "kernel")]
    guest: Option<GuestName>,

    /// Your own kernel: bzImage, ELF or Multiboot
    #[arg(long, value_name = "FILE")]
    kernel: Option<PathBuf>,

    /// Its initial RAM disk
    #[arg(long, value_name = "FILE", requires = "kernel")]
    initrd: Option<PathBuf>,

    /// Its command line [default for Linux: that of the ready guest]; with a program, more for that line
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    append: Option<String>,

    #[command(flatten)]
    pc: PcOptions,

    /// Resume the machine of a recording, from its end or from t=T
    #[arg(long, num_args = 1..=2, value_names = ["FILE", "t=T"])]
    #[arg(conflicts_with_all = ["board", "guest", "kernel", "memory", "cpu", "cpus", "swap", "chaos"])]
    from: Vec<PathBuf>,

    /// Where the terminal is attached [default: serial with --kernel or a mote, else screen]
    #[arg(long, ignore_case = true)]
    console: Option<ConsoleName>,

    #[command(flatten)]
    run_options: RunArguments,

    /// Schedule the guest's threads in a hostile way, which --seed decides
    #[arg(long)]
    chaos: bool,

    #[command(flatten)]
    taint: TaintOptions,

    #[command(flatten)]
    motes: MoteArgs,

    /// The mote whose serial line is the console [default: all are shown, and input goes to the first]
    #[arg(long, value_name = "ID")]
    mote: Option<u32>,

    #[command(flatten)]
    program: ProgramArguments,

    /// A program of this host to run in the Linux guest, and its arguments
    #[arg(last = true, value_name = "PROGRAM", help_heading = "Program")]
    #[arg(conflicts_with_all = ["initrd", "from", "console", "script", "mote"])]
    command: Vec<OsString>,
}

impl MachineOptions {
    pub fn config(self, destination: Option<Destination>) -> Result<RunConfig> {
        let memory = self.pc.memory;
        let (hardware, linux) = self.pc.split();
        let (is_program, options) = (!self.command.is_empty(), self.program.options()?);
        ensure!(
            is_program || options.environment.is_empty() && options.user.is_none(),
            "--env and --user need a program, after --"
        );
        ensure!(
            is_program || self.kernel.is_some() || self.append.is_none(),
            "--append needs --kernel, or a program after --"
        );
        let has_host_files = !linux.include.is_empty() || linux.sysroot.is_some();
        let guest = match (self.from.split_first(), self.kernel, self.guest) {
            (_, kernel, guest) if is_program => {
                let is_linux = guest != Some(GuestName::Tiny) && self.board != Some(BoardName::Micaz);
                ensure!(is_linux && !self.motes.is_used(), "a program runs in the Linux guest, on the PC");
                let hardware = Hardware { memory_bytes: memory.unwrap_or(USUAL_MEMORY_BYTES), ..hardware };
                let linux = LinuxOptions { kernel, append: self.append, ..linux };
                Workload::Program(hardware, linux, Invocation { command: self.command, options })
            }
            _ if self.board == Some(BoardName::Micaz) || self.motes.is_used() => {
                ensure!(self.board != Some(BoardName::Pc), "firmware and the options of motes need --board micaz");
                ensure!(hardware.cpus == 1, "a mote has one CPU; for several motes, use --motes N");
                Workload::Motes(Motes::load(&self.motes.options(self.mote))?)
            }
            (Some((recording, time)), ..) => {
                Workload::Resumed { recording: recording.clone(), at: moment(time.first())?, hardware, folders: linux }
            }
            (_, Some(kernel), _) => {
                Workload::Kernel(hardware, OwnKernel { kernel, initrd: self.initrd, command_line: self.append })
            }
            (_, _, Some(GuestName::Tiny)) => Workload::Tiny(hardware),
            (_, _, Some(GuestName::Linux)) => Workload::Linux(hardware, linux),
            (_, _, None) => {
                hardware.disk.as_deref().map_or(Ok(()), refuse_disk_alone)?;
                Workload::Linux(hardware, linux)
            }
        };
        let takes_host_files = is_program || matches!(guest, Workload::Linux(..) | Workload::Resumed { .. });
        ensure!(!has_host_files || takes_host_files, "--include and --sysroot need --guest linux");
        let earlier =
            if let Workload::Resumed { recording, .. } = &guest { Some(Recording::open(recording)?) } else { None };
        let earlier_taint = earlier.as_ref().map(|recording| recording.taint().settings.clone()).unwrap_or_default();
        let console = match self.console {
            Some(ConsoleName::Screen) => Console::Screen,
            Some(ConsoleName::Serial) => Console::Serial,
            None if earlier.is_some_and(|it| matches!(it.description().board, Board::Micaz(_))) => Console::Serial,
            None => guest.usual_console(),
        };
        let (run_options, script) = self.run_options.split(self.taint.choice()?.over(earlier_taint), destination)?;
        let run_options = RunOptions { has_chaos: self.chaos, ..run_options };
        Ok(RunConfig { guest, console, mote: self.mote, script, run_options })
    }
}

fn moment(time: Option<&PathBuf>) -> Result<TimeExpr> {
    match time.map(|time| time.to_string_lossy()) {
        Some(time) if is_time(&time) => Ok(time.parse()?),
        Some(other) => bail!("`{other}` follows --from FILE; for a moment, write t={other}"),
        None => Ok(TimeExpr::default()),
    }
}

fn refuse_disk_alone(image: &Path) -> Result<()> {
    DiskImage::open(image)?;
    let kernel = sysemu_session::cached_kernel().unwrap_or_else(|| "vmlinuz".into());
    let (image, kernel) = (image.display(), kernel.display());
    bail!(
        "the PC has no BIOS, so --disk needs --kernel; name one that has NVMe and ext4 built in, or comes with --initrd:\n  \
         sysemu run --disk {image} --kernel {kernel}\n\
         To mount the disk in the ready guest instead, add --guest linux"
    )
}
