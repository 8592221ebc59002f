//! Finds the copy of RAM that belongs to a recording.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use sysemu_checkpoints::RamCopy;
use sysemu_core::Nanos;

use super::contents::Checkpoint;

/// The copy that was made at one of a recording's checkpoints.
#[derive(Debug)]
pub(super) struct CachedRam {
    pub made_at: Nanos,
    path: PathBuf,
    opened: OnceLock<Option<RamCopy>>,
}

impl CachedRam {
    /// The first in `folder` that was made at one of `checkpoints`.
    pub fn find(folder: &Path, checkpoints: &[Checkpoint]) -> Option<Self> {
        let names: HashSet<_> = fs::read_dir(folder).ok()?.flatten().map(|it| it.file_name()).collect();
        let checkpoint = checkpoints.iter().find(|it| names.contains(OsStr::new(&file_name(it))))?;
        let (made_at, path) = (checkpoint.position.time, folder.join(file_name(checkpoint)));
        Some(Self { made_at, path, opened: OnceLock::new() })
    }

    /// The first call reads all of it.
    pub fn open(&self) -> Option<&RamCopy> {
        self.opened.get_or_init(|| RamCopy::open(&self.path).ok()).as_ref()
    }
}

pub(super) fn file_name(checkpoint: &Checkpoint) -> String {
    format!("{}.ram", checkpoint.digest)
}
