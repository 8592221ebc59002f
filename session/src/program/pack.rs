//! Finds a program, and packs all that it needs to start.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sysemu_host::Shares;

use super::libraries;
use super::search_path::{SearchPath, folders_in};
use crate::file_set::FileSet;
use crate::frontend::Frontend;

/// Linux follows as many `#!` lines, and reads this much of each.
const MAX_INTERPRETERS: usize = 4;
const FIRST_LINE_BYTES: u64 = 256;
const LOADER_CACHE: &str = "/etc/ld.so.cache";

/// A program that the guest can start.
pub struct Program {
    pub path: PathBuf,
    /// Where the guest should look for other programs first.
    pub search_path: Vec<PathBuf>,
}

/// Puts the program called `name` into `file_set` with its interpreter, loader and libraries.
pub fn pack(name: &OsStr, shares: &Shares, file_set: &mut FileSet, frontend: &mut dyn Frontend) -> Result<Program> {
    let mut search = SearchPath::new(file_set.host.clone(), shares);
    let path = search.find(name)?;
    add(&path, &mut search, file_set, 0)?;
    search.remarks.iter().for_each(|remark| frontend.remark(remark));
    // It tells the loader about folders that are not its defaults.
    if file_set.host.locate(Path::new(LOADER_CACHE)).is_file() {
        file_set.include(Path::new(LOADER_CACHE), None)?;
    }
    Ok(Program { path, search_path: search.in_guest() })
}

fn add(path: &Path, search: &mut SearchPath, file_set: &mut FileSet, depth: usize) -> Result<()> {
    ensure!(depth <= MAX_INTERPRETERS, "the interpreter {} is itself a script, too many times over", path.display());
    let host = file_set.host.clone();
    let mut start = Vec::new();
    File::open(host.locate(path))
        .and_then(|file| file.take(FIRST_LINE_BYTES).read_to_end(&mut start))
        .with_context(|| format!("cannot read {}", path.display()))?;
    copy(path, search, file_set)?;

    let Some(line) = start.strip_prefix(b"#!").and_then(|rest| rest.split(|&byte| byte == b'\n').next()) else {
        let needed = libraries::needed_by(path, &host, &folders_in("LD_LIBRARY_PATH"))?;
        return needed.iter().try_for_each(|library| copy(library, search, file_set));
    };
    ensure!(
        !line.ends_with(b"\r"),
        "{} has Windows line ends, which Linux cannot run; save it with LF",
        path.display()
    );
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).map(OsStr::from_bytes);
    let interpreter = words.next().with_context(|| format!("{} names no interpreter after #!", path.display()))?;
    // Only the system's `env` is known to run its argument. To any other program that is a mere word.
    let is_env = Path::new(interpreter).ends_with("env") && search.is_shared(Path::new(interpreter));
    let through_env =
        words.find(|word| !word.as_bytes().starts_with(b"-") && !word.as_bytes().contains(&b'=')).filter(|_| is_env);
    for name in through_env.into_iter().chain([interpreter]) {
        let found = search.find(name).with_context(|| format!("cannot find the interpreter of {}", path.display()))?;
        add(&found, search, file_set, depth + 1)?;
    }
    Ok(())
}

/// A copy brings the file's symbols into the recording. The program can do without one of a file that is shared.
fn copy(path: &Path, search: &mut SearchPath, file_set: &mut FileSet) -> Result<()> {
    if file_set.has_room_for(path) || !search.is_shared(path) {
        return file_set.include(path, None);
    }
    search.remarks.push(format!("{} is too large to bring its symbols along; raise --memory for them", path.display()));
    Ok(())
}
