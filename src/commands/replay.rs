//! `sysemu replay`

use std::io::{self, Write};

use anyhow::{Result, bail};
use serde::Serialize;
use sysemu_gdb::{Address, Listener, Start};
use sysemu_replay::{Point, Replay, ReplayError, TimeExpr};
use sysemu_session::{processor_of, replay_with_tags};
use sysemu_text::Count;

use crate::debugging::{self, ProcessOption};
use crate::options::{EngineOption, FileOption, TaintOptions};
use crate::output::{Format, Report, Status, note, until_pipe_closes};
use crate::playback::Playback;
use crate::progress::Progress;

/// Run a recording again
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sysemu replay login.rec --verify --engine interpreter\n  sysemu replay --gdb :1234"
)]
pub struct Args {
    #[command(flatten)]
    file: FileOption,

    /// Check every checkpoint, and exit 1 at the first difference
    #[arg(long)]
    verify: bool,

    /// Verify only from this moment on; t=start leaves out the cached boot
    #[arg(long, value_name = "t=T", requires = "verify")]
    from: Option<TimeExpr>,

    /// Start each line of output with its moment, which `sysemu debug t=T` opens
    #[arg(long, conflicts_with_all = ["verify", "gdb"])]
    moments: bool,

    /// Serve gdb, from the beginning: on a loopback port, a socket's path, or - for a pipe
    #[arg(long, value_name = "ADDRESS", conflicts_with_all = ["verify", "json"])]
    gdb: Option<Address>,

    #[command(flatten)]
    process: ProcessOption,

    /// In a network, the one mote to show or to debug
    #[arg(long, value_name = "ID")]
    mote: Option<u32>,

    #[command(flatten)]
    engine: EngineOption,

    #[command(flatten)]
    format: Format,

    #[command(flatten)]
    taint: TaintOptions,
}

#[derive(Serialize)]
struct Replayed {
    instructions: u64,
    seconds: f64,
}

#[derive(Serialize)]
struct Verification {
    verified: bool,
    /// How many agree, if all do.
    checkpoints: Option<usize>,
    instructions: Option<u64>,
    difference: Option<String>,
}

pub fn run(args: Args) -> Result<Status> {
    let replay = Replay::new(&args.file.open()?).engine(args.engine.engine());
    let processor = processor_of(replay.recording().description(), args.mote)?;
    match args.gdb {
        Some(address) => serve_gdb(&replay, processor, &address, args.process, args.taint),
        None if args.process.is_given() => bail!("--pid and --process choose what gdb sees; add --gdb ADDRESS"),
        None if args.taint.is_given() => bail!("taint shows in `sysemu query`, or in gdb; add --gdb ADDRESS"),
        None if args.verify => {
            let from = args.from.map(|time| replay.recording().resolve(&time, processor)).transpose()?;
            verify(&replay, from, args.format)
        }
        None => {
            let options = Playback {
                mote: args.mote.map(|_| processor),
                shows_moments: args.moments,
                keeps_stdout: args.format.json,
            };
            until_pipe_closes(options.play(&replay).and_then(|instructions| {
                args.format
                    .print_beside_guest(&Replayed { instructions, seconds: replay.recording().end().time.seconds() })
            }))?;
            Ok(Status::Fine)
        }
    }
}

fn serve_gdb(
    replay: &Replay,
    processor: usize,
    address: &Address,
    process: ProcessOption,
    taint: TaintOptions,
) -> Result<Status> {
    let (tagged, debugger) = address.prepare(|| {
        let tagged = replay_with_tags(replay.recording(), taint.choice()?)?;
        anyhow::Ok((tagged, debugging::open(replay, processor, Start::Beginning, process)?))
    })?;
    let listener = Listener::bind(address)?;
    if *address != Address::Pipe {
        note(format_args!("At {}. In gdb: target extended-remote {}", debugger.moment(), listener.address()));
    }
    debugging::serve(debugger, listener, tagged, false)?;
    Ok(Status::Fine)
}

fn verify(replay: &Replay, from: Option<Point>, format: Format) -> Result<Status> {
    let (verified, difference) = match Progress::through(replay, |replay| replay.verify_from(from)) {
        Ok(verified) => (Some(verified), None),
        Err(ReplayError::Diverged(divergence)) => (None, Some(divergence.to_string())),
        Err(error) => return Err(error.into()),
    };
    let (checkpoints, instructions) = verified.map(|it| (it.checkpoints, it.instructions)).unzip();
    format.print(&Verification { verified: verified.is_some(), checkpoints, instructions, difference })?;
    Ok(if verified.is_some() { Status::Fine } else { Status::Found })
}

impl Report for Replayed {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "Replayed {:.6} s ({} instructions).", self.seconds, Count(self.instructions))
    }
}

impl Report for Verification {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        if let Some((checkpoints, instructions)) = self.checkpoints.zip(self.instructions) {
            writeln!(
                out,
                "Verified: {} instructions run again, and all {checkpoints} checkpoints agree.",
                Count(instructions)
            )?;
        }
        self.difference.iter().try_for_each(|difference| writeln!(out, "Not verified: {difference}."))
    }
}
