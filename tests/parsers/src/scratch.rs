//! Files for parsers that take a path, and samples that other programs make.

use std::fs;
use std::path::Path;
use std::process::Command;

/// Calls `read` with a file called `name` that holds `bytes`, alone in its folder.
pub fn with_file<T>(name: &str, bytes: &[u8], read: impl FnOnce(&Path) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, bytes).unwrap();
    read(&path)
}

/// The file `out` that a shell command makes, in a folder where the file `in` holds `input`.
pub fn made_by(command: &str, input: &[u8]) -> Vec<u8> {
    with_file("in", input, |path| {
        let output = Command::new("sh").args(["-ec", command]).current_dir(path.with_file_name("")).output().unwrap();
        assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
        fs::read(path.with_file_name("out")).unwrap()
    })
}
