//! `sysemu record`

use anyhow::Result;
use sysemu_replay::{Destination, ReplayError};
use sysemu_session::{RunConfig, Workload, next_recording};

use super::run::run_on_terminal;
use super::until_failure::{self, UntilFailure};
use crate::options::MachineOptions;
use crate::output::{Format, Kind, OutputFile, Outputs, Status};

/// Run a program or a machine, and record it
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sysemu record -- ./server --port 8080
  sysemu record --cpus 2 --chaos --until-failure 200 -- ./flaky-test
  sysemu record --taint keyboard
  sysemu record --guest tiny --script login.txt -o login.rec")]
pub struct Args {
    /// The recording to write [default: sysemu-N.rec]
    #[arg(short, long, value_name = "FILE", value_parser = Kind::Recording.file())]
    output: Option<OutputFile>,

    #[command(flatten)]
    format: Format,

    #[command(flatten)]
    machine: MachineOptions,

    #[command(flatten)]
    pub until_failure: UntilFailure,
}

impl Args {
    pub fn config(self, outputs: &Outputs) -> Result<RunConfig> {
        let destination = self.output.map_or_else(unnamed, |file| outputs.destination(&file));
        let config = self.machine.config(Some(destination))?;
        if let Workload::Motes(motes) = &config.guest {
            outputs.protect(motes.files())?;
        }
        Ok(config)
    }
}

fn unnamed() -> Destination {
    Destination { path: next_recording(), replace: false }
}

pub fn run(args: Args, outputs: &Outputs) -> Result<Status> {
    let (is_unnamed, format, seeds) = (args.output.is_none(), args.format, args.until_failure.seeds);
    let mut config = args.config(outputs)?;
    if let Some(count) = seeds {
        return until_failure::run(&config, count, format);
    }
    loop {
        match run_on_terminal(&config, format, !is_unnamed) {
            // Another command has taken the number while this one was getting ready.
            Err(error) if is_unnamed && matches!(error.downcast_ref(), Some(ReplayError::Exists(_))) => {
                config.run_options.destination = Some(unnamed());
            }
            outcome => return outcome,
        }
    }
}
