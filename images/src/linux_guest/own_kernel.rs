//! A kernel of the user's own, with the modules that are installed beside it.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::error::GuestError;
use super::package::{module_files, stored_name};
use super::store::Files;

/// As seen from the kernel's folder, which is `/boot` once it is installed.
const MODULE_FOLDERS: [&str; 2] = ["../lib/modules", "../usr/lib/modules"];

/// The modules that the guest needs of the kernel in the file `kernel`, whose release is `version`.
pub fn modules(kernel: &Path, version: &str) -> Result<Files, GuestError> {
    let folder = kernel.canonicalize().ok().and_then(|path| Some(path.parent()?.to_owned())).unwrap_or_default();
    let mut waiting: Vec<_> = MODULE_FOLDERS.iter().map(|modules| folder.join(modules).join(version)).collect();
    let mut found: HashMap<String, PathBuf> = HashMap::new();
    while let Some(folder) = waiting.pop() {
        // Links lead to the kernel's source tree.
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                waiting.push(entry.path());
            } else if let Some(name) = stored_name(&entry.path().to_string_lossy()) {
                found.insert(name, entry.path());
            }
        }
    }
    module_files(&mut |file| found.remove(file).map(fs::read).transpose())
}
