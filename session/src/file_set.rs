//! Collects host files for the guest.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use sysemu_taint::Source;
use sysemu_text::Size;

use crate::agent::{Contents, GuestFile};
use crate::host::Host;
use crate::piece::Piece;

/// Files that the guest gets under the absolute paths that they have on the host.
pub struct FileSet {
    pub host: Host,
    files: BTreeMap<PathBuf, Contents>,
    room: u64,
    memory_bytes: u64,
}

impl FileSet {
    /// An empty file set for a guest whose root file system may fill half of `memory_bytes`.
    pub fn new(host: Host, memory_bytes: u64) -> Self {
        Self { host, files: BTreeMap::new(), room: memory_bytes / 2, memory_bytes }
    }

    /// Adds a file, or a folder with all that it holds. Their bytes carry the tag of `source`.
    pub fn include(&mut self, path: &Path, source: Option<&Source>) -> Result<()> {
        let named = absolute(path)?;
        let real = self.host.follow_links(&named);
        self.add(&real, source).with_context(|| format!("cannot give the guest {}", path.display()))?;
        if named != real && !named.components().any(|part| part == std::path::Component::ParentDir) {
            self.put(named, Contents::Link(real));
        }
        Ok(())
    }

    /// Whether the file at `path` would still fit.
    pub fn has_room_for(&self, path: &Path) -> bool {
        self.host.locate(path).metadata().is_ok_and(|metadata| metadata.len() <= self.room)
    }

    /// Adds something that the host does not have, in place of anything at its absolute `path`.
    pub fn put(&mut self, path: PathBuf, contents: Contents) {
        self.files.insert(path, contents);
    }

    /// The files, each folder before what it holds.
    pub fn into_files(self) -> Vec<GuestFile> {
        self.files.into_iter().map(|(path, contents)| GuestFile { path, contents }).collect()
    }

    /// Links inside a folder stay links, so that they bring in nothing from outside it.
    fn add(&mut self, path: &Path, source: Option<&Source>) -> Result<()> {
        let on_host = self.host.entry(path);
        let metadata = on_host.symlink_metadata()?;
        if metadata.is_dir() {
            self.put(path.into(), Contents::Folder);
            for entry in self.host.list(path)? {
                let kind = self.host.entry(&entry).symlink_metadata()?.file_type();
                if kind.is_dir() || kind.is_file() || kind.is_symlink() {
                    self.add(&entry, source).with_context(|| entry.display().to_string())?;
                }
            }
        } else if metadata.is_symlink() {
            self.put(path.into(), Contents::Link(fs::read_link(on_host)?));
        } else if !metadata.is_file() {
            bail!("it is neither a file nor a folder");
        } else if source.is_some() || !self.files.contains_key(path) {
            ensure!(
                metadata.len() <= self.room,
                "the files fill more than half of {}; raise --memory",
                Size(self.memory_bytes)
            );
            self.room -= metadata.len();
            let data = Piece { bytes: fs::read(on_host)?, source: source.cloned() };
            self.put(path.into(), Contents::Regular { data, permissions: metadata.permissions().mode() & 0o777 });
        }
        Ok(())
    }
}

/// `path`, taken from the working folder, which is the same in the guest.
pub fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).with_context(|| format!("cannot tell where `{}` is", path.display()))
}
