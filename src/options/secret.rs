//! The options that give an audit its secrets.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use clap::{ArgMatches, Args, Command, FromArgMatches};
use sysemu_audit::{Secret, Via};

#[derive(Args)]
#[command(next_help_heading = "Secret")]
pub struct SecretOptions {
    #[command(flatten)]
    pub values: InOrder,

    /// A second valid secret for the twin runs, if the program refuses made-up ones
    #[arg(long, value_name = "FILE")]
    pub other_secret_file: Vec<PathBuf>,

    /// How it reaches the program: stdin, pipe, keyboard, network, argument, env:NAME, file:PATH or return:FUNCTION.
    /// Each further one brings another secret [default: where {secret} stands, or else stdin]
    #[arg(long, value_name = "WAY")]
    pub via: Vec<Via>,

    /// Give the program this file's contents, with the secret in place of {secret}
    #[arg(long, value_name = "FILE")]
    pub template: Option<PathBuf>,
}

#[derive(Args)]
struct Values {
    /// The secret [default: what is piped in, or else a generated password]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    secret: Vec<OsString>,

    /// Take the secret from this file
    #[arg(long, value_name = "FILE")]
    secret_file: Vec<PathBuf>,
}

/// The values of `--secret` and `--secret-file` in the order in which they were written, which `derive` loses.
pub struct InOrder(pub Vec<Secret>);

impl FromArgMatches for InOrder {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let Values { secret, secret_file } = Values::from_arg_matches(matches)?;
        let positions = |option| matches.indices_of(option).into_iter().flatten();
        let given = positions("secret").zip(secret.into_iter().map(|text| Secret::Given(text.into_vec())));
        let mut all: Vec<_> =
            given.chain(positions("secret_file").zip(secret_file.into_iter().map(Secret::File))).collect();
        all.sort_by_key(|(position, _)| *position);
        Ok(Self(all.into_iter().map(|(_, secret)| secret).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

impl Args for InOrder {
    fn augment_args(command: Command) -> Command {
        Values::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Values::augment_args_for_update(command)
    }
}
