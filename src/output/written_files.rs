//! Takes the files that a guest has written out into a folder of the host.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sysemu_core::Machine;
use sysemu_guest::Guest;
use sysemu_linux::WrittenContents;
use sysemu_text::Escaped;

/// Returns each file's path and size. `folder` is new or empty, so nothing is replaced and no link leads out of it.
pub fn extract(guest: &Guest, machine: &dyn Machine, folder: &Path) -> Result<Vec<(PathBuf, u64)>> {
    let is_free =
        fs::read_dir(folder).map_or(folder.symlink_metadata().is_err(), |mut entries| entries.next().is_none());
    ensure!(is_free, "{} is in use; name a new or empty folder for --files", folder.display());
    let written = guest.kernel().and_then(|kernel| kernel.guest(&machine.processors()[0].state).written_files());
    let written = written.context("--files needs a recording of a program or of the Linux shell, after its start")?;
    let make_folder = |path: &Path| DirBuilder::new().recursive(true).mode(0o700).create(path);
    let paths: Vec<_> = written.iter().map(|file| folder.join(file.path.trim_start_matches('/'))).collect();
    // All folders come first, so that none is made through one of the guest's links.
    let mut folders = [folder].into_iter().chain(paths.iter().filter_map(|path| path.parent()));
    folders.try_for_each(make_folder).with_context(|| format!("cannot make the folders in {}", folder.display()))?;
    let mut sizes = Vec::new();
    for (file, path) in written.iter().zip(paths.iter().cloned()) {
        let name = Escaped(&file.path);
        let contents =
            file.contents().with_context(|| format!("a part of {name} is in swap; record with more --memory"))?;
        let size = write(&path, contents, file.is_executable).with_context(|| format!("cannot take out {name}"))?;
        sizes.push((path, size));
    }
    Ok(sizes)
}

fn write(path: &Path, contents: WrittenContents, is_executable: bool) -> io::Result<u64> {
    match contents {
        WrittenContents::Link(target) => symlink(&target, path).map(|()| target.len() as u64),
        WrittenContents::Regular { size, pages } => {
            let file = File::options()
                .write(true)
                .create_new(true)
                .mode(if is_executable { 0o700 } else { 0o600 })
                .open(path)?;
            pages.into_iter().try_for_each(|(offset, bytes)| file.write_all_at(bytes, offset))?;
            file.set_len(size).map(|()| size)
        }
    }
}
