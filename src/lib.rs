//! The `sysemu` command: it parses arguments, calls the libraries and renders what they return.

mod commands;
mod debugging;
mod options;
mod output;
mod progress;
mod render;
pub mod tasks;
mod terminal;

use std::ffi::OsString;

use clap::Parser;

use crate::output::Status;

/// Runs a command line, whose first word is the program's name, and returns its exit status. The Python package has
/// the command through this.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let command = commands::Cli::parse_from(arguments);
    let status = match terminal::survive_file_size_limit().map_err(Into::into).and_then(|()| command.run()) {
        Ok(status) => status,
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            Status::Error
        }
    };
    status as u8
}
