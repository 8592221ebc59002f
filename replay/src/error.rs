//! What can go wrong while recording or replaying.

use std::path::PathBuf;

use sysemu_checkpoints::StoreError;
use sysemu_core::RestoreError;
use sysemu_taint::TaintError;

use crate::description::{BuildError, Description};
use crate::moment::Moment;
use crate::time::TimeError;

/// A failure of a [`Recorder`](crate::Recorder) or a [`Replayer`](crate::Replayer).
#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    /// A file is unreadable, unwritable, damaged or of another format.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The file ends before its first checkpoint.
    #[error(transparent)]
    Unstarted(#[from] Box<Unstarted>),
    /// A recording would replace a file.
    #[error("{} exists: choose another name, or pass --force to replace it", .0.display())]
    Exists(PathBuf),
    /// The recording is of a machine that this build cannot make.
    #[error("{} needs machine revision {found}, and this build has revisions up to {known}: use a newer sysemu", path.display())]
    Revision { path: PathBuf, found: u32, known: u32 },
    /// The host could not provide the machine.
    #[error(transparent)]
    Build(#[from] BuildError),
    /// A checkpoint does not fit the machine.
    #[error("cannot restore a checkpoint")]
    Restore(#[from] RestoreError),
    /// A moment lies outside the recording.
    #[error(transparent)]
    Time(#[from] TimeError),
    /// The run names more labels than a tag has bits.
    #[error(transparent)]
    Taint(#[from] TaintError),
    /// The replay is not the run that was recorded.
    #[error(transparent)]
    Diverged(#[from] Divergence),
}

/// A recording that names its machine, and ends before it holds any state.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "{} is cut short: it ends after {file_bytes} bytes, before its first checkpoint, so there is nothing to replay",
    path.display()
)]
pub struct Unstarted {
    /// The file's name.
    pub path: PathBuf,
    /// Its size.
    pub file_bytes: u64,
    /// The version of its format.
    pub format_version: u32,
    /// The machine.
    pub description: Description,
}

/// The first difference that was noticed between a replay and its recording.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the replay differs from the recording at {at}: {difference}")]
pub struct Divergence {
    /// Where the replay was.
    pub at: Moment,
    /// What differs.
    pub difference: String,
}
