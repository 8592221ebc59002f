//! The cached files. A manifest lists them, and is written last: without it they do not count.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::error::GuestError;
use super::progress::Progress;

const MANIFEST: &str = "manifest";
const LOCK: &str = "lock";
const SCRATCH: &str = "partial";

/// Files by name.
pub type Files = Vec<(String, Vec<u8>)>;

#[derive(Clone, Debug)]
struct Entry {
    checksum: String,
    name: String,
}

#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
    entries: Vec<Entry>,
}

impl Store {
    /// Opens the store. If it is incomplete, `fetch` supplies the files, with a scratch folder to work in.
    /// Of several processes that try at once, one fetches and the others wait for it.
    pub fn open_or_fill(
        folder: PathBuf,
        progress: &mut dyn FnMut(Progress),
        fetch: impl FnOnce(&Path, &mut dyn FnMut(Progress)) -> Result<Files, GuestError>,
    ) -> Result<Self, GuestError> {
        let unusable = |cause| GuestError::Cache { path: folder.clone(), cause };
        if let Some(store) = Self::open(&folder) {
            return Ok(store);
        }
        let _lock = lock(&folder, progress).map_err(unusable)?;
        if let Some(store) = Self::open(&folder) {
            return Ok(store);
        }
        let scratch = std::path::absolute(folder.join(SCRATCH)).map_err(unusable)?;
        // An interrupted download may have left one.
        fs::remove_dir_all(&scratch).ok();
        fs::create_dir(&scratch).map_err(unusable)?;
        let result =
            fetch(&scratch, progress).and_then(|files| Self::fill(&folder, &scratch, &files).map_err(unusable));
        fs::remove_dir_all(&scratch).ok();
        result
    }

    /// Checks sizes only. Checksums wait until a file is read, which a start from the boot cache never does.
    pub fn open(folder: &Path) -> Option<Self> {
        let entry = |line: &str| {
            let [checksum, size, name] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
            let is_whole = fs::metadata(folder.join(name)).ok()?.len() == size.parse::<u64>().ok()?;
            is_whole.then(|| Entry { checksum: checksum.into(), name: name.into() })
        };
        let manifest = fs::read_to_string(folder.join(MANIFEST)).ok()?;
        let entries = manifest.strip_suffix("\n\n")?.lines().map(entry).collect::<Option<_>>()?;
        Some(Self { folder: folder.into(), entries })
    }

    fn fill(folder: &Path, scratch: &Path, files: &Files) -> io::Result<Self> {
        let install = |name: &str, contents: &[u8]| {
            fs::write(scratch.join(name), contents)?;
            fs::rename(scratch.join(name), folder.join(name))
        };
        let (mut entries, mut manifest) = (Vec::new(), String::new());
        for (name, contents) in files {
            install(name, contents)?;
            let checksum = sha256(contents);
            manifest += &format!("{checksum} {} {name}\n", contents.len());
            entries.push(Entry { checksum, name: name.clone() });
        }
        // The empty line shows that the list is whole.
        install(MANIFEST, (manifest + "\n").as_bytes())?;
        Ok(Self { folder: folder.into(), entries })
    }

    pub fn identity(&self) -> String {
        sha256(self.entries.iter().map(|entry| entry.checksum.as_str()).collect::<String>().as_bytes())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| entry.name.as_str())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>, GuestError> {
        let path = self.path(name);
        let contents = fs::read(&path).map_err(|cause| GuestError::Cache { path: path.clone(), cause })?;
        let checksum = sha256(&contents);
        if !self.entries.iter().any(|entry| entry.name == name && entry.checksum == checksum) {
            fs::remove_file(self.folder.join(MANIFEST)).ok();
            return Err(GuestError::Damaged(path));
        }
        Ok(contents)
    }
}

/// The lock lasts as long as the file is open, so a process that is killed leaves none behind.
fn lock(folder: &Path, progress: &mut dyn FnMut(Progress)) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    let file = File::create(folder.join(LOCK))?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            progress(Progress::Waiting);
            file.lock()?;
        }
        Err(TryLockError::Error(cause)) => return Err(cause),
    }
    Ok(file)
}

/// In lower-case hexadecimal, as Debian's indices have it.
pub fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}
