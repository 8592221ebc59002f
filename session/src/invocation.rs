//! A program's command, environment and user.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use anyhow::{Context, Result, ensure};

/// A program to run as if it were native.
#[derive(Clone, Debug)]
pub struct Invocation {
    /// From `argv[0]` on.
    pub command: Vec<OsString>,
    pub options: ProgramOptions,
}

/// `--env` and `--user`.
#[derive(Clone, Debug, Default)]
pub struct ProgramOptions {
    /// Beside the usual variables, or in their place.
    pub environment: Vec<Variable>,
    /// A name or an ID. Without one, the program runs as root.
    pub user: Option<String>,
}

/// An environment variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    pub name: String,
    pub value: OsString,
}

impl Variable {
    /// Reads `NAME=VALUE`, or `NAME` for the value that it has on the host.
    pub fn parse(text: OsString) -> Result<Self> {
        let mut parts = text.as_bytes().splitn(2, |&byte| byte == b'=');
        let name = String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned();
        ensure!(!name.is_empty(), "--env takes NAME=VALUE, or NAME");
        let value = parts.next().map(|value| OsString::from_vec(value.into())).or_else(|| env::var_os(&name));
        let value = value.with_context(|| format!("{name} is not set here; write --env {name}=VALUE"))?;
        Ok(Self { name, value })
    }
}
