//! Keeps the ready guest's kernel code compiled. Translating it anew would take half of a short run.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use sysemu_images::LinuxGuest;
use sysemu_replay::{Digest, Engine, Recorder, Recording, build_identity};

use super::rehearsal::rehearse;
use crate::cache;
use crate::config::Hardware;
use crate::frontend::{Activity, Frontend};

/// That of older builds and kernels is deleted. Each takes some megabytes.
const FILES_KEPT: usize = 6;
const HASHED_AT_ONCE: usize = 128 << 10;

/// A file that begins with the hash of the rest, and has been read that far.
pub struct KernelCode {
    file: File,
    path: PathBuf,
}

/// Finds the code for the guest of `boot`, or makes it.
pub fn obtain(
    boot: &Recording,
    (guest, hardware, command_line): (&LinuxGuest, &Hardware, &str),
    engine: Engine,
    frontend: &mut dyn Frontend,
) -> Result<KernelCode> {
    ensure!(engine.compiles(), "nothing is compiled");
    // The code is right only for this build and these CPUs, and of little use for another kernel.
    let facts = (build_identity(), hardware.cpu, hardware.cpus > 1, guest.identity(), command_line);
    let (folder, name) = (private_folder()?, format!("{}.code", Digest::of(format!("{facts:?}").as_bytes())));
    KernelCode::open(&folder.join(&name)).or_else(|_| {
        frontend.activity(Activity::Booting);
        let added = cache::add(&folder, &name, FILES_KEPT, |file| {
            let mut code = Vec::new();
            rehearse(boot, hardware)?.processors_mut()[0].save_code(&mut code)?;
            Ok([&hash(&mut &code[..])?.0.to_le_bytes(), &code[..]].iter().try_for_each(|it| file.write_all(it))?)
        });
        frontend.activity(Activity::Idle);
        added.and_then(|()| KernelCode::open(&folder.join(&name)))
    })
}

/// The host runs what this holds, so nobody else may be able to write there.
fn private_folder() -> Result<PathBuf> {
    let folder = cache::folder()?.join("code");
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    ensure!(is_own(&folder.symlink_metadata()?), "{} is open to others", folder.display());
    Ok(folder)
}

fn is_own(metadata: &Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0
}

impl KernelCode {
    fn open(path: &Path) -> Result<Self> {
        let (mut file, mut stated) = (cache::open(path)?, [0; 8]);
        ensure!(is_own(&file.metadata()?), "{} is open to others", path.display());
        file.read_exact(&mut stated)?;
        ensure!(hash(&mut file)?.0.to_le_bytes() == stated, "{} is damaged", path.display());
        file.seek(io::SeekFrom::Start(stated.len() as u64))?;
        Ok(Self { file, path: path.into() })
    }

    /// Code that was made on another kind of host is deleted, for the next run to make anew.
    pub fn load_into(mut self, recorder: &mut Recorder) -> io::Result<()> {
        recorder.load_code(&mut self.file).or_else(|_| fs::remove_file(self.path))
    }
}

fn hash(from: &mut dyn Read) -> io::Result<Digest> {
    let (mut digest, mut bytes) = (Digest::default(), Vec::with_capacity(HASHED_AT_ONCE));
    while from.take(HASHED_AT_ONCE as u64).read_to_end(&mut bytes)? > 0 {
        digest = digest.then(&bytes);
        bytes.clear();
    }
    Ok(digest)
}
