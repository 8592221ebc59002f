//! Where things that can be made again are kept.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, io};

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

/// Opens a file of the cache, and marks it as the last that was used.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    let file = File::open(path)?;
    // A cache that cannot be written is still of use.
    _ = file.set_modified(SystemTime::now());
    Ok(file)
}

/// Adds a read-only file to a `folder` of which so many are `kept`. Commands that use an earlier one see no change.
pub(crate) fn add(folder: &Path, name: &str, kept: usize, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    fs::create_dir_all(folder)?;
    let mut file =
        tempfile::Builder::new().suffix(".partial").permissions(Permissions::from_mode(0o400)).tempfile_in(folder)?;
    write(file.as_file_mut())?;
    file.persist(folder.join(name))?;
    Ok(delete_oldest(folder, kept)?)
}

pub(crate) fn delete_oldest(folder: &Path, kept: usize) -> io::Result<()> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some() {
            files.push((path.metadata()?.modified()?, path));
        }
    }
    files.sort();
    files.iter().rev().skip(kept).try_for_each(|(_, path)| fs::remove_file(path))
}
