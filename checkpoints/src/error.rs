//! What can go wrong with a store.

use std::io;
use std::path::{Path, PathBuf};

use crate::Offset;

/// A store could not be read or written. Each message names the file.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The host refused an operation.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    /// The file does not start with the format's magic.
    #[error("{} is not a {name}: it lacks the signature at byte 0", path.display())]
    Foreign { path: PathBuf, name: &'static str },
    /// The file ends before anything usable.
    #[error("{} is cut short: it ends after {length} bytes, and holds nothing yet", path.display())]
    Truncated { path: PathBuf, length: u64 },
    /// The file has a version that this build does not read.
    #[error(
        "{} has format version {found}, and this build reads up to version {supported}: {}",
        path.display(),
        if *intact { "use the sysemu that wrote it, or a newer one" }
        else { "use a newer sysemu, unless the file is damaged at byte 8 (its header fails its checksum)" }
    )]
    Version { path: PathBuf, found: u32, supported: u32, intact: bool },
    /// A checksum failed, or a frame holds something impossible.
    #[error(
        "{} is damaged at byte {}: {problem}; use another copy, or keep what comes before with `head -c {1}`",
        path.display(), at.0
    )]
    Damaged { path: PathBuf, at: Offset, problem: String },
}

impl StoreError {
    /// An adapter for `map_err` that says what was being done to which file.
    pub fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.to_owned(), cause }
    }
}
