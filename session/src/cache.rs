//! Where things that can be made again are kept.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};

/// `$SYSEMU_CACHE`, or else `sysemu` in the user's cache folder.
pub fn folder() -> Result<PathBuf> {
    let set = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let users = || set("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    set("SYSEMU_CACHE").or_else(|| Some(users()?.join("sysemu"))).context("there is no home folder; set SYSEMU_CACHE")
}

/// The folder for tags. Without one they are derived again for each question.
pub fn tags() -> Option<PathBuf> {
    folder().ok().map(|folder| folder.join("tags"))
}

/// The folder for copies of booted guests' RAM. Without one, that is unpacked from the recording.
pub fn ram_copies() -> Option<PathBuf> {
    folder().ok().map(|folder| folder.join("ram"))
}
