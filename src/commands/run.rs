//! `sysemu run`

use std::io::{self, Write};

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGPIPE};
use sysemu_session::program::{ProgramReport, Termination};
use sysemu_session::{Console, RunConfig, RunReport, Workload};
use sysemu_text::{Count, Escaped};

use super::until_failure::{self, UntilFailure};
use crate::options::MachineOptions;
use crate::output::{Format, Report, Status, note};
use crate::terminal::{ProgramStreams, StreamSetup, Terminal};

/// Run a program or a machine without recording it
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sysemu run -- python3 app.py\n  sysemu run\n  sysemu run --kernel bzImage --initrd initrd.img --for 10s"
)]
pub struct Args {
    #[command(flatten)]
    format: Format,

    #[command(flatten)]
    machine: MachineOptions,

    #[command(flatten)]
    until_failure: UntilFailure,
}

pub fn run(args: Args) -> Result<Status> {
    let config = args.machine.config(None)?;
    match args.until_failure.seeds {
        Some(count) => until_failure::run(&config, count, args.format),
        None => run_on_terminal(&config, args.format, false),
    }
}

/// Runs a machine on this terminal, and says how it ended. `is_named` if the user knows the recording's name.
pub fn run_on_terminal(config: &RunConfig, format: Format, is_named: bool) -> Result<Status> {
    if matches!(config.guest, Workload::Program(..)) {
        return run_program(config, format, is_named);
    }
    // The tiny guest prints the same text on both consoles.
    let shows_serial = !matches!(config.guest, Workload::Tiny(_))
        && config.script.as_ref().is_some_and(|script| script.writes_to(Console::Serial));
    let stream_setup = StreamSetup {
        console: Some(config.console),
        takes_input: config.script.is_none(),
        keeps_stdout: format.json,
        shows_serial,
        passes_signals_on: false,
    };
    let report = sysemu_session::run(config, &mut Terminal::new(stream_setup))?;
    format.print_beside_guest(&report)?;
    warn_of_idle_sources(config, &report);
    Ok(Status::Fine)
}

/// The streams are the program's, so only what the user would miss is said.
fn run_program(config: &RunConfig, format: Format, is_named: bool) -> Result<Status> {
    let mut frontend = Terminal::new(StreamSetup { passes_signals_on: true, ..StreamSetup::default() });
    let mut streams = ProgramStreams::new(format.json, frontend.signal());
    let report = sysemu_session::run_with_stdio(config, &mut frontend, &mut streams)?;
    drop((frontend, streams));
    if format.json {
        format.print(&report)?;
    }
    let ProgramReport { exit, written_files, left_running } = report.program.clone().unwrap_or_default();
    let recording = report.recording.as_ref().map(|path| path.display());
    match (exit, &recording) {
        (None, _) => note(format_args!("sysemu: {} before the program ended.", report.ending)),
        // A reader that has had enough is no crash.
        (Some(exit @ Termination::Signal(signal)), Some(path)) if ![SIGINT, SIGPIPE].contains(&signal.into()) => {
            note(format_args!("sysemu: the program died of {exit}. `sysemu debug {path}` opens gdb there."));
        }
        (_, Some(path)) if !is_named => note(format_args!("sysemu: recorded in {path}.")),
        _ => {}
    }
    if let [first, others @ ..] = &written_files[..] {
        let more = if others.is_empty() { String::new() } else { format!(" and {} more", Count(others.len() as u64)) };
        let remedy = recording
            .map_or("To keep such files, use `sysemu record`, then `sysemu dump --files DIR`".into(), |path| {
                format!("`sysemu dump {path} --files DIR` takes them out")
            });
        note(format_args!("sysemu: the program wrote {}{more} in the guest only. {remedy}.", Escaped(first)));
    }
    if exit.is_some() && left_running > 0 {
        note(format_args!("sysemu: the run ended with the program, and {left_running} of its processes had not."));
    }
    warn_of_idle_sources(config, &report);
    Ok(exit.map_or(Status::PROGRAM_CUT_SHORT, |exit| Status::Program(exit.code())))
}

fn warn_of_idle_sources(config: &RunConfig, report: &RunReport) {
    let sources = &config.run_options.taint.sources;
    if !sources.is_empty() && report.tainted_input_bytes == 0 {
        note(format_args!("warning: no tainted byte came from {sources}"));
    }
}

impl Report for RunReport {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        // The first of each was remarked on as it happened.
        self.restarts.iter().filter(|it| it.count > 1).try_for_each(|it| writeln!(out, "In all, {it}."))?;
        writeln!(out, "Ended at {:.6} s (instruction {}): {}.", self.seconds, Count(self.instructions), self.ending)?;
        self.recording.iter().try_for_each(|path| writeln!(out, "Recorded in {}.", path.display()))
    }
}
