//! `sysemu run`

use std::io::{self, Write};

use anyhow::Result;
use sysemu_session::{Console, RunConfig, RunReport, Workload};
use sysemu_text::Count;

use crate::options::MachineOptions;
use crate::output::{Format, Report, Status, note};
use crate::terminal::{StreamSetup, Terminal};

/// Run a machine without recording it
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  sysemu run\n  sysemu run --kernel bzImage --initrd initrd.img --for 10s")]
pub struct Args {
    #[command(flatten)]
    format: Format,

    #[command(flatten)]
    machine: MachineOptions,
}

pub fn run(args: Args) -> Result<Status> {
    run_attended(&args.machine.config(None)?, args.format)
}

/// Runs a machine on this terminal, and says how it ended.
pub fn run_attended(config: &RunConfig, format: Format) -> Result<Status> {
    // The tiny guest prints the same text on both consoles.
    let shows_serial = !matches!(config.guest, Workload::Tiny(_))
        && config.script.as_ref().is_some_and(|script| script.writes_to(Console::Serial));
    let stream_setup = StreamSetup {
        console: Some(config.console),
        takes_input: config.script.is_none(),
        keeps_stdout: format.json,
        shows_serial,
    };
    let report = sysemu_session::run(config, &mut Terminal::new(stream_setup))?;
    format.print_beside_guest(&report)?;
    let sources = &config.run_options.taint.sources;
    if !sources.is_empty() && report.tainted_input_bytes == 0 {
        note(format_args!("warning: no tainted byte came from {sources}"));
    }
    Ok(Status::Fine)
}

impl Report for RunReport {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "Ended at {:.6} s (instruction {}): {}.", self.seconds, Count(self.instructions), self.ending)?;
        self.recording.iter().try_for_each(|path| writeln!(out, "Recorded in {}.", path.display()))
    }
}
