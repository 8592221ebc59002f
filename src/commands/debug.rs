//! `sysemu debug`

use std::ffi::OsString;
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::channel;

use anyhow::{Context, Result};
use sysemu_flows::Investigation;
use sysemu_gdb::{Address, Listener, Start};
use sysemu_guest::{Isa, Place};
use sysemu_replay::{Point, Replay};
use sysemu_session::{Activity, replay_with_tags};
use sysemu_text::Escaped;

use crate::debugging::{self, ProcessOption};
use crate::options::{TaintOptions, Target};
use crate::output::{Status, note};
use crate::progress::Progress;

/// What gdb does before the user's own commands. `monitor goto` moves the machine behind gdb's back, and going
/// backwards can pass the loading of a library unnoticed.
const SETUP: &str = "\
set confirm off
set remotetimeout 600
set print thread-events off
set breakpoint pending on
define hookpost-monitor
  maintenance flush register-cache
  maintenance flush dcache
  sharedlibrary
end
define hook-stop
  sharedlibrary
end
define goto
  monitor goto $arg0
  frame
end
document goto
Go to a time, an instruction count or a mark: goto 2.5s
end
";

/// Open gdb on a recording, to run it forwards and backwards
#[derive(clap::Args)]
#[command(after_help = "\
In gdb: reverse-stepi, reverse-continue, reverse-finish, watch, goto T, monitor help.

Examples:
  sysemu debug crash.rec
  sysemu debug crash.rec --process server
  sysemu debug t=2.5s
  sysemu debug login.rec --born 0x29eef32
  sysemu debug --pid 87 -- -batch -ex backtrace")]
pub struct Args {
    #[command(flatten)]
    target: Target,

    #[command(flatten)]
    process: ProcessOption,

    /// Open where the tainted byte that is at this place at t=T was written
    #[arg(long, value_name = "PLACE")]
    born: Option<Place>,

    /// The debugger to start [default: gdb, or avr-gdb for a mote]
    #[arg(long, value_name = "PROGRAM", env = "SYSEMU_GDB")]
    debugger: Option<OsString>,

    #[command(flatten)]
    taint: TaintOptions,

    /// More arguments for gdb
    #[arg(last = true, value_name = "GDB_ARGUMENTS")]
    arguments: Vec<OsString>,
}

pub fn run(args: Args) -> Result<Status> {
    let (recording, point, chosen) = args.target.open()?;
    let processor = chosen.unwrap_or(0);
    let tagged = replay_with_tags(&recording, args.taint.choice()?)?;
    let start = match &args.born {
        Some(place) => Start::Write(Progress::during(Activity::Replaying, || birth(&tagged, point, processor, place))?),
        None => Start::At(point),
    };
    let debugger = debugging::open(&Replay::new(&recording), processor, start, args.process)?;
    note(format_args!("At {}. `monitor help` lists more commands.", debugger.moment()));
    if let Some(process) = debugger.unseen_process() {
        note(format_args!(
            "This is the code of {}; for its symbols, add --pid {}.",
            Escaped(&process.name),
            process.pid
        ));
    }

    let folder = tempfile::tempdir()?;
    let (script, socket) = (folder.path().join("setup.gdb"), Address::Socket(folder.path().join("socket")));
    std::fs::write(&script, format!("{SETUP}target extended-remote {socket}\n"))?;
    let printers = debugger.is_of_process().then(|| folder.path().join("printers.py"));
    printers.iter().try_for_each(|path| std::fs::write(path, include_str!("printers.py")))?;
    let listener = Listener::bind(&socket)?;
    let (default, package) = if debugger.isa() == Isa::Avr { ("avr-gdb", "gdb-avr") } else { ("gdb", "gdb") };
    let program = args.debugger.unwrap_or(default.into());
    // Ctrl-C is meant for gdb, which passes it on through the socket.
    signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::default())?;
    let scripts = printers.into_iter().chain([script]).flat_map(|path| ["-x".into(), path]);
    let gdb = Command::new(&program).arg("-q").args(scripts).args(args.arguments).spawn();
    let mut gdb = gdb.with_context(|| {
        format!("cannot start {}; install the package {package}, or name another with --debugger", program.display())
    })?;
    let (sender, exit) = channel();
    std::thread::spawn(move || {
        let status = gdb.wait();
        // A gdb that never connected must not leave the server waiting.
        socket.wake_listener();
        sender.send(status)
    });
    debugging::serve(debugger, listener, tagged, true)?;
    Ok(if exit.recv()??.success() { Status::Fine } else { Status::Error })
}

/// The moment at which the tainted copy at `place` was made.
fn birth(tagged: &Replay, point: Point, processor: usize, place: &Place) -> Result<Point> {
    let mut investigation = Investigation::new(tagged, point, processor)?;
    let (replayer, guest) = investigation.machine_and_guest()?;
    let parts = guest.locate(replayer.machine(), processor, place, None, 1)?;
    let born = investigation.why(processor, &parts)?.links.last().and_then(|link| link.copy.born);
    let count = born.context("no tainted byte is there at that moment; `sysemu query --where-tainted` lists them")?;
    Ok(Point::Instruction { processor, count })
}
