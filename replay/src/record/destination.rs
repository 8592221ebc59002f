//! Creating the file.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use sysemu_checkpoints::StoreError;
use tempfile::{NamedTempFile, TempPath};

use crate::error::ReplayError;

/// A recording holds whatever the guest knew.
const OWNER_ONLY: u32 = 0o600;

/// The first syncs come sooner: a short run's file is mostly the boot, which is copied at once.
const SYNC_DELAYS: [Duration; 3] = [Duration::from_millis(30), Duration::from_millis(60), Duration::from_millis(250)];

/// Where a recording goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    /// The file's name.
    pub path: PathBuf,
    /// Whether a file of that name may be replaced. It stays as it is until the new one is complete.
    pub replace: bool,
}

/// A file that is being written, and is synced as it grows.
pub(super) struct Unfinished {
    /// Open from the start, so that it hears of a failure that another sync has met.
    file: File,
    path: PathBuf,
    /// Where it lies until it is complete, if it replaces another. It is deleted if it never is.
    partial: Option<TempPath>,
    /// Dropping it ends the thread that syncs the file.
    _syncing: Sender<()>,
}

impl Destination {
    pub(super) fn create(&self) -> Result<(File, Option<Unfinished>), ReplayError> {
        let failed = || StoreError::io("create", &self.path);
        let (file, path, partial) = match self.path.metadata() {
            Ok(old) if self.replace && old.is_file() && old.nlink() > 0 => {
                let old = self.path.canonicalize().map_err(failed())?;
                let (file, partial) = partial_file(&old, OWNER_ONLY).map_err(failed())?.into_parts();
                (file, old, Some(partial))
            }
            // A device, a pipe or a temporary recording, which has no name.
            Ok(_) if self.replace => {
                return Ok((File::options().write(true).open(&self.path).map_err(failed())?, None));
            }
            _ => match File::options().write(true).create_new(true).mode(OWNER_ONLY).open(&self.path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    return Err(ReplayError::Exists(self.path.clone()));
                }
                created => (created.map_err(failed())?, self.path.clone(), None),
            },
        };
        let _syncing = keep_syncing(File::open(partial.as_deref().unwrap_or(&path)).map_err(failed())?);
        Ok((file.try_clone().map_err(failed())?, Some(Unfinished { file, path, partial, _syncing })))
    }
}

impl Unfinished {
    pub fn commit(self) -> Result<(), StoreError> {
        // Some file systems report a full disk only when they are synced.
        self.file.sync_data().map_err(StoreError::io("write", &self.path))?;
        let persist = |partial: TempPath| Ok(partial.persist(&self.path)?);
        self.partial.map_or(Ok(()), persist).map_err(StoreError::io("replace", &self.path))
    }
}

/// Leaves little for the last sync to wait for.
fn keep_syncing(file: File) -> Sender<()> {
    let (sender, end) = mpsc::channel();
    let delays = (0..).map(|index: usize| SYNC_DELAYS[index.min(SYNC_DELAYS.len() - 1)]);
    let sync = move || {
        delays
            .take_while(|&it| end.recv_timeout(it) == Err(RecvTimeoutError::Timeout))
            .all(|_| file.sync_data().is_ok())
    };
    _ = thread::Builder::new().name("syncing".into()).spawn(sync);
    sender
}

/// A new file beside `path`, to be renamed to it. Its name says what it is, should a kill leave it behind.
pub fn partial_file(path: &Path, mode: u32) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("sysemu-").suffix(".partial").permissions(Permissions::from_mode(mode));
    builder.tempfile_in(path.parent().ok_or(ErrorKind::IsADirectory)?)
}
