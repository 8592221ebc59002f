//! A program's environment and user.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::user;
use crate::agent::Launch;
use crate::file_set::absolute;
use crate::host::Host;
use crate::linux::working_folder;
use crate::piece::Piece;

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

impl ProgramOptions {
    /// How to start `program`, but for its arguments and streams. `search_path` comes first in its `PATH`.
    pub fn launch(&self, program: PathBuf, search_path: &[PathBuf], host: &Host) -> Result<Launch> {
        let mut launch = Launch::new(program, search_path, working_folder())?;
        let mut set = |name: &str, value: &[u8]| launch.environment.insert(name.into(), vec![Piece::clean(value)]);
        let libraries = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let libraries = env::join_paths(env::split_paths(&libraries).filter_map(|folder| absolute(&folder).ok()))?;
        if !libraries.is_empty() {
            set("LD_LIBRARY_PATH", libraries.as_bytes());
        }
        let user = self.user.as_deref().map(|name| user::find(name, host)).transpose()?;
        if let Some(user) = &user {
            set("HOME", user.home.as_os_str().as_bytes());
            user.name.iter().flat_map(|name| [("USER", name), ("LOGNAME", name)]).for_each(|(variable, name)| {
                set(variable, name.as_bytes());
            });
        }
        for Variable { name, value } in &self.environment {
            set(name, value.as_bytes());
        }
        Ok(Launch { user, ..launch })
    }
}
