//! Looks for programs as the user's shell does, and gives the guest a `PATH` that finds the same ones.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use sysemu_host::Shares;

use crate::file_set::absolute;
use crate::host::Host;

/// The folders of the host's `PATH`.
pub struct SearchPath<'a> {
    host: Host,
    shares: &'a Shares,
    /// Each with whether the guest has anything in it.
    folders: Vec<(PathBuf, bool)>,
    /// What the user should know about the files that were found.
    pub remarks: Vec<String>,
}

impl<'a> SearchPath<'a> {
    pub fn new(host: Host, shares: &'a Shares) -> Self {
        let folders = folders_in("PATH").into_iter().map(|folder| {
            let is_shared = shares.holds(&host.follow_links(&folder));
            (folder, is_shared)
        });
        Self { folders: folders.collect(), host, shares, remarks: Vec::new() }
    }

    /// The guest's path of the program called `name`.
    pub fn find(&mut self, name: &OsStr) -> Result<PathBuf> {
        let (here, shown) = (absolute(Path::new(name))?, name.display());
        if !name.as_bytes().contains(&b'/') {
            return self.search(name)?.with_context(|| {
                let hint = format!("; to run the file here, write ./{shown}");
                format!("there is no program called {shown} on PATH{}", if here.is_file() { &hint } else { "" })
            });
        }
        let metadata = self.host.locate(&here).metadata().with_context(|| format!("cannot run {shown}"))?;
        ensure!(metadata.is_file(), "cannot run {shown}: it is not a file");
        ensure!(self.is_program(&here), "cannot run {shown}: it is not executable; try chmod +x");
        let has_dots = here.components().any(|part| part == Component::ParentDir);
        Ok(if has_dots { self.host.follow_links(&here) } else { here })
    }

    /// Whether the guest sees `path` without a copy.
    pub fn is_shared(&self, path: &Path) -> bool {
        self.shares.holds(&self.host.follow_links(path))
    }

    /// The folders that the guest sees, or in which a program was found.
    pub fn in_guest(&self) -> Vec<PathBuf> {
        self.folders.iter().filter(|(_, is_in_guest)| *is_in_guest).map(|(folder, _)| folder.clone()).collect()
    }

    fn search(&mut self, name: &OsStr) -> Result<Option<PathBuf>> {
        let holding: Vec<_> =
            (0..self.folders.len()).filter(|&at| self.is_program(&self.folders[at].0.join(name))).collect();
        let manager = |at: usize| self.unshared_manager(&self.folders[at].0);
        let usable = holding.iter().copied().find(|&at| manager(at).is_none());
        if let Some(manager) = holding.first().and_then(|&at| manager(at)) {
            let (name, manager) = (Path::new(name), manager.display());
            let news = format!("{} on PATH is a shim of {manager}, which the guest does not see", name.display());
            let Some(at) = usable else { bail!("{news}; add --include {manager}") };
            let other = self.folders[at].0.join(name);
            self.remarks.push(format!("{news}, so {} runs; to run the shim, add --include {manager}", other.display()));
        }
        Ok(usable.map(|at| {
            self.folders[at].1 = true;
            self.folders[at].0.join(name)
        }))
    }

    /// pyenv, rbenv, asdf and their kin put stubs into a folder `shims`, and these need all that lies beside it.
    fn unshared_manager<'f>(&self, folder: &'f Path) -> Option<&'f Path> {
        folder.parent().filter(|manager| folder.ends_with("shims") && !self.is_shared(manager))
    }

    fn is_program(&self, path: &Path) -> bool {
        self.host.locate(path).metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    }
}

/// The folders that an environment variable lists.
pub fn folders_in(variable: &str) -> Vec<PathBuf> {
    let folders = env::var_os(variable).unwrap_or_default();
    env::split_paths(&folders).filter_map(|folder| absolute(&folder).ok()).collect()
}
