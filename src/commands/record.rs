//! `sysemu record`

use std::path::PathBuf;

use anyhow::Result;
use sysemu_replay::{Destination, ReplayError};
use sysemu_session::next_recording;

use super::run::run_attended;
use crate::options::MachineOptions;
use crate::output::{Format, Status};

/// Run a machine, and record it
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sysemu record --taint keyboard
  sysemu record --guest tiny --script login.txt -o login.rec")]
pub struct Args {
    /// The recording to write [default: sysemu-N.rec]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Replace that file if it exists
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    format: Format,

    #[command(flatten)]
    machine: MachineOptions,
}

pub fn run(args: Args) -> Result<Status> {
    let is_unnamed = args.output.is_none();
    let replace = args.force && !is_unnamed;
    let destination = Destination { path: args.output.unwrap_or_else(next_recording), replace };
    let mut config = args.machine.config(Some(destination))?;
    loop {
        match run_attended(&config, args.format) {
            // Another command has taken the number while this one was getting ready.
            Err(error) if is_unnamed && matches!(error.downcast_ref(), Some(ReplayError::Exists(_))) => {
                config.run_options.destination = Some(Destination { path: next_recording(), replace: false });
            }
            outcome => return outcome,
        }
    }
}
