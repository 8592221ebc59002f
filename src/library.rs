//! Commands as functions, for other languages.
//!
//! They take the words of a command line, so each option is declared once and every caller has it. They use no standard
//! stream, install no signal handler, and return typed results and errors.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use sysemu_audit::{Audit, AuditReport};
use sysemu_session::{Frontend, RunReport, Script};

use crate::commands::{self, Command};
pub use crate::output::OutputError;
use crate::output::Report;
use crate::render::{self, Answer};

/// What is wrong with the words, such as an unknown option.
pub type UsageError = clap::Error;

/// `sysemu audit WORDS`. `steps` is the text of a script.
pub fn audit(words: Vec<OsString>, steps: Option<&str>, frontend: &mut dyn Frontend) -> Result<Audit> {
    let (Command::Audit(args), outputs) = commands::parse(line("audit", words))? else { unreachable!("it is named") };
    let (mut config, reports) = args.config(&outputs)?;
    set_script(&mut config.script, steps)?;
    let audit = sysemu_audit::audit(&config, frontend)?;
    reports.write_files(&audit, &outputs, frontend)?;
    Ok(audit)
}

/// `sysemu record WORDS`. `steps` is the text of a script.
pub fn record(words: Vec<OsString>, steps: Option<&str>, frontend: &mut dyn Frontend) -> Result<RunReport> {
    let (Command::Record(args), outputs) = commands::parse(line("record", words))? else { unreachable!("it is named") };
    ensure!(
        args.until_failure.seeds.is_none(),
        "--until-failure is for the command line; call this once for each seed"
    );
    let mut config = args.config(&outputs)?;
    set_script(&mut config.script, steps)?;
    sysemu_session::run(&config, frontend)
}

/// An audit's report as the command prints it.
pub fn text_of(report: &AuditReport) -> String {
    render::text_of(|out| Answer { report, show_secret: report.secret.is_some(), verbose: false }.write_text(out))
}

fn line(command: &str, words: Vec<OsString>) -> impl Iterator<Item = OsString> {
    ["sysemu".into(), command.into()].into_iter().chain(words)
}

fn set_script(script: &mut Option<Script>, steps: Option<&str>) -> Result<()> {
    let Some(steps) = steps else { return Ok(()) };
    ensure!(script.is_none(), "give either steps or a script");
    *script = Some(Script::from_text("steps", &sysemu_text::with_newlines(steps))?);
    Ok(())
}
