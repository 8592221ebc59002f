//! The `sysemu` command: it parses arguments, calls the libraries and renders what they return.

mod commands;
mod debugging;
pub mod library;
mod options;
mod output;
mod playback;
mod process_list;
mod progress;
mod render;
pub mod tasks;
mod terminal;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use anyhow::Result;

use crate::output::{Status, note};

/// Runs this process's command line, whose first word is the program's name, and returns its exit status. The Python
/// package has the command through this.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments: Vec<_> = arguments.into_iter().collect();
    let failure = if commands::runs_program(&arguments) { Status::PROGRAM_NOT_RUN } else { Status::Error };
    let status = try_run(arguments).unwrap_or_else(|error| {
        match error.downcast_ref::<clap::Error>() {
            Some(help) if !help.use_stderr() => help.exit(),
            Some(usage) => drop(usage.print()),
            None => note(format_args!("error: {error:#}")),
        }
        failure
    });
    status.code()
}

fn try_run(arguments: Vec<OsString>) -> Result<Status> {
    if arguments.iter().any(|word| process_list::is_secret_option(word.as_bytes()))
        && let Err(error) = process_list::hide_secrets()
    {
        note(format_args!("warning: the secret stays in the host's process list ({error}); use --secret-file"));
    }
    let (command, outputs) = commands::parse(arguments)?;
    terminal::survive_file_size_limit()?;
    command.run(&outputs)
}
