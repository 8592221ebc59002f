//! `sysemu completions`

use anyhow::Result;
use clap_complete::Shell;

use crate::output::{Status, print_with};

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  mkdir -p ~/.local/share/bash-completion/completions
  sysemu completions bash > ~/.local/share/bash-completion/completions/sysemu")]
pub struct Args {
    /// The shell that will read the script
    shell: Shell,
}

pub fn run(args: Args, mut definition: clap::Command) -> Result<Status> {
    // The generator panics if its writer fails, so it gets one that cannot.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut definition, "sysemu", &mut script);
    print_with(|out| out.write_all(&script))?;
    Ok(Status::Fine)
}
