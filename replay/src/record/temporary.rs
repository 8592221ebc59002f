//! A recording that nobody has asked to keep.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use sysemu_checkpoints::StoreError;

use super::destination::{Destination, Unfinished};
use crate::error::ReplayError;
use crate::file::Recording;
use crate::tags::TagCache;

/// Its file has no name in any folder, so it goes with this process however that ends.
#[derive(Debug)]
pub struct TemporaryRecording {
    file: File,
    tag_folder: Option<PathBuf>,
}

impl TemporaryRecording {
    /// Makes one in the folder for temporary files. Its tags leave the cache in `tag_folder` when it is dropped.
    pub fn new(tag_folder: Option<PathBuf>) -> Result<Self, StoreError> {
        let file = tempfile::tempfile().map_err(StoreError::io("make a temporary file in", &std::env::temp_dir()))?;
        Ok(Self { file, tag_folder })
    }

    /// Its path opens it in this process, for as long as this value lives.
    pub fn destination(&self) -> Destination {
        Destination { path: format!("/dev/fd/{}", self.file.as_raw_fd()).into(), replace: true }
    }

    /// Copies it to where it lasts.
    pub fn keep_as(&self, destination: &Destination) -> Result<(), ReplayError> {
        let (mut copy, unfinished) = destination.create()?;
        let copied = File::open(self.destination().path).and_then(|mut own| std::io::copy(&mut own, &mut copy));
        copied.map_err(StoreError::io("write", &destination.path))?;
        Ok(unfinished.map_or(Ok(()), Unfinished::commit)?)
    }
}

impl Drop for TemporaryRecording {
    fn drop(&mut self) {
        if let (Some(folder), Ok(recording)) = (&self.tag_folder, Recording::open(&self.destination().path)) {
            TagCache::remove(folder, recording.identity());
        }
    }
}
