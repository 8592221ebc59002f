//! Creating the file.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use sysemu_checkpoints::StoreError;
use tempfile::{NamedTempFile, TempPath};

use crate::error::ReplayError;

/// A recording holds whatever the guest knew.
const OWNER_ONLY: u32 = 0o600;

/// Where a recording goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    /// The file's name.
    pub path: PathBuf,
    /// Whether a file of that name may be replaced. It stays as it is until the new one is complete.
    pub replace: bool,
}

/// A file that takes another's place when it is complete, and is deleted if it never is.
pub(super) struct Replacement {
    partial: TempPath,
    old: PathBuf,
}

impl Destination {
    pub(super) fn create(&self) -> Result<(File, Option<Replacement>), ReplayError> {
        let failed = || StoreError::io("create", &self.path);
        match self.path.metadata() {
            Ok(old) if self.replace && old.is_file() && old.nlink() > 0 => {
                let old = self.path.canonicalize().map_err(failed())?;
                let (file, partial) = partial_file(&old, OWNER_ONLY).map_err(failed())?.into_parts();
                Ok((file, Some(Replacement { partial, old })))
            }
            // A device, a pipe or a temporary recording, which has no name.
            Ok(_) if self.replace => Ok((File::options().write(true).open(&self.path).map_err(failed())?, None)),
            _ => match File::options().write(true).create_new(true).mode(OWNER_ONLY).open(&self.path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(ReplayError::Exists(self.path.clone())),
                created => Ok((created.map_err(failed())?, None)),
            },
        }
    }
}

impl Replacement {
    pub fn commit(self) -> Result<(), StoreError> {
        // Some file systems report a full disk only when they are synced.
        let synced = File::open(&self.partial).and_then(|file| file.sync_data());
        synced.and_then(|()| Ok(self.partial.persist(&self.old)?)).map_err(StoreError::io("replace", &self.old))
    }
}

/// A new file beside `path`, to be renamed to it. Its name says what it is, should a kill leave it behind.
pub fn partial_file(path: &Path, mode: u32) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("sysemu-").suffix(".partial").permissions(Permissions::from_mode(mode));
    builder.tempfile_in(path.parent().ok_or(ErrorKind::IsADirectory)?)
}
