//! Finds the files that the program could not create only because the guest lacks a folder of the host's.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use sysemu_session::Host;
use sysemu_session::linux::working_folder;

const ENOENT: u32 = 2;

/// The paths that the program has tried to create in folders that do not exist.
#[derive(Default)]
pub struct FailedCreations {
    /// That which each thread is trying now.
    under_way: HashMap<u32, PathBuf>,
    failed: BTreeSet<PathBuf>,
}

impl FailedCreations {
    pub fn begin(&mut self, thread: u32, path: &str) {
        self.under_way.insert(thread, working_folder().join(path));
    }

    /// Is called at the end of every system call. A program may make the folder and try again.
    pub fn end(&mut self, thread: u32, result: Result<u64, u32>) {
        match (self.under_way.remove(&thread), result) {
            (Some(path), Err(ENOENT)) => _ = self.failed.insert(path),
            (Some(path), _) => _ = self.failed.remove(&path),
            (None, _) => {}
        }
    }

    /// The first of them whose folder `host` has, with that folder.
    pub fn first_on(&self, host: &Host) -> Option<(PathBuf, PathBuf)> {
        let with_folder = |path: &PathBuf| Some((path.clone(), path.parent()?.to_owned()));
        let is_kernels = |path: &&PathBuf| path.starts_with("/proc") || path.starts_with("/sys");
        let mut all = self.failed.iter().filter(|path| !is_kernels(path)).filter_map(with_folder);
        all.find(|(_, folder)| host.locate(folder).is_dir())
    }
}
