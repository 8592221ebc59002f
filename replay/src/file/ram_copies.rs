//! Finds the copy of RAM that belongs to a recording.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;

use sysemu_checkpoints::RamCopy;

use super::contents::Checkpoint;
use crate::moment::Position;

/// A folder of copies, as one recording sees it.
#[derive(Debug)]
pub(super) struct RamCopies {
    folder: PathBuf,
    found: OnceLock<Option<(Position, RamCopy)>>,
}

impl RamCopies {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, found: OnceLock::new() }
    }

    /// The first that was made at one of `checkpoints`, and when that was.
    pub fn find(&self, checkpoints: &[Checkpoint]) -> Option<&(Position, RamCopy)> {
        let open = || {
            let names: HashSet<_> = fs::read_dir(&self.folder).ok()?.flatten().map(|it| it.file_name()).collect();
            let checkpoint = checkpoints.iter().find(|it| names.contains(OsStr::new(&file_name(it))))?;
            Some((checkpoint.position.clone(), RamCopy::open(&self.folder.join(file_name(checkpoint))).ok()?))
        };
        self.found.get_or_init(open).as_ref()
    }
}

pub(super) fn file_name(checkpoint: &Checkpoint) -> String {
    format!("{}.ram", checkpoint.digest)
}
