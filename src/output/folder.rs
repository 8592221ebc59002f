//! A folder that a command fills with files of its own naming.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::files::Outputs;
use super::kind::OutputFile;

pub struct OutputFolder {
    folder: OutputFile,
    /// What an earlier command has left there.
    earlier: Vec<PathBuf>,
}

impl OutputFolder {
    /// Checks, before any work is done, that no file whose name `is_own` would be lost.
    pub fn claim(folder: &OutputFile, outputs: &Outputs, is_own: impl Fn(&str) -> bool) -> Result<Self> {
        let name = folder.path.display();
        fs::create_dir_all(&folder.path).with_context(|| format!("cannot make the folder {name}"))?;
        let entries = fs::read_dir(&folder.path).with_context(|| format!("cannot read {name}"))?.flatten();
        let own = entries.filter(|entry| entry.file_name().to_str().is_some_and(&is_own));
        let earlier: Vec<_> = own.map(|entry| entry.path()).collect();
        ensure!(
            earlier.is_empty() || outputs.may_replace(),
            "{name} holds the files of an earlier run: choose another folder, or pass --force to replace them"
        );
        Ok(Self { folder: folder.clone(), earlier })
    }

    /// Removes the earlier files, so that none is taken for a new one.
    pub fn clear(&self) -> Result<()> {
        let remove =
            |path: &PathBuf| fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()));
        self.earlier.iter().try_for_each(remove)
    }

    pub fn file(&self, name: &str) -> OutputFile {
        OutputFile { path: self.folder.path.join(name), kind: self.folder.kind }
    }
}
