//! The options of a host program that runs in the ready guest.

use std::ffi::OsString;

use anyhow::Result;
use sysemu_session::program::{ProgramOptions, Variable};

/// `--env` and `--user`
#[derive(clap::Args)]
#[command(next_help_heading = "Program")]
pub struct ProgramArguments {
    /// Give the program this environment variable; without a value, it gets the host's
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,

    /// Run the program as this user [default: root]
    #[arg(long, value_name = "NAME|UID")]
    user: Option<String>,
}

impl ProgramArguments {
    pub fn options(self) -> Result<ProgramOptions> {
        let environment = self.env.into_iter().map(Variable::parse).collect::<Result<_>>()?;
        Ok(ProgramOptions { environment, user: self.user })
    }
}
