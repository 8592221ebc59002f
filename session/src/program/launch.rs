//! How to start a program with its environment, as its user.

use std::env;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::Result;

use super::search_path::folders_in;
use super::user;
use crate::agent::Launch;
use crate::host::Host;
use crate::invocation::{ProgramOptions, Variable};
use crate::linux::working_folder;
use crate::piece::Piece;

impl ProgramOptions {
    /// How to start `program`, but for its arguments and streams. `search_path` comes first in its `PATH`.
    pub fn launch(&self, program: PathBuf, search_path: &[PathBuf], host: &Host) -> Result<Launch> {
        let mut launch = Launch::new(program, search_path, working_folder())?;
        let mut set = |name: &str, value: &[u8]| launch.environment.insert(name.into(), vec![Piece::clean(value)]);
        let libraries = env::join_paths(folders_in("LD_LIBRARY_PATH"))?;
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
