//! Boots the ready guest once, and keeps that as a recording from which later runs go on.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use sysemu_core::Memory;
use sysemu_host::Shares;
use sysemu_images::{Initramfs, Initrd, LinuxGuest};
use sysemu_replay::{Destination, Digest, RamCopy, Recorder, Recording, ReplayError, build_identity};
use sysemu_text::{Escaped, Size};

use super::{drives, kernel_code};
use crate::agent::{self, Agent};
use crate::cache;
use crate::config::{Hardware, RunOptions};
use crate::frontend::{Activity, Frontend};
use crate::live::Live;
use crate::peripherals::Peripherals;
use crate::recordings::open_recording;
use crate::start::{self, Boot, linux_command_line};

/// Older boots are deleted. Each takes some tens of megabytes.
const BOOTS_KEPT: usize = 12;
/// So many of those that were used last keep a copy of their RAM, which is about four times as large.
const RAM_COPIES_KEPT: usize = 6;

/// The guest at the moment when its agent first asks for work. A cold run goes through the cache too, so it is the
/// same as a warm one.
pub fn resume(
    guest: &LinuxGuest,
    hardware: &Hardware,
    append: Option<&str>,
    run_options: &RunOptions,
    frontend: &mut dyn Frontend,
) -> Result<Recorder> {
    let folder = cache::folder()?.join("boots");
    let command_line = linux_command_line(hardware) + &append.map_or(String::new(), |text| format!(" {text}"));
    let path = folder.join(key(guest, hardware, &command_line)?);
    let recording = match open(&path) {
        Ok(recording) => recording,
        Err(_) => {
            frontend.activity(Activity::Booting);
            let unusable = || format!("cannot use the cache {}; set SYSEMU_CACHE to another folder", folder.display());
            let _lock = lock(&folder).with_context(unusable)?;
            // Whoever held the lock may have made it.
            if open(&path).is_err() {
                let partial = folder.join("partial");
                boot(guest, hardware, command_line.clone(), run_options, &partial, frontend)?;
                fs::rename(partial, &path)
                    .and_then(|()| cache::delete_oldest(&folder, BOOTS_KEPT))
                    .with_context(unusable)?;
            }
            frontend.activity(Activity::Idle);
            open(&path)?
        }
    };
    let code = kernel_code::obtain(&recording, (guest, hardware, &command_line), run_options.engine, frontend);
    frontend.defer_signals()?;
    let mut recorder = start::resume(&recording, recording.end().point(), run_options)?;
    // Without either of these, runs only start more slowly.
    _ = code.map(|code| code.load_into(&mut recorder));
    _ = cache::ram_copies().map(|folder| keep_ram_copy(recorder.machine().memories()[0], &folder, &recording));
    Ok(recorder)
}

/// Makes the copy if it is missing.
fn keep_ram_copy(ram: &Memory, folder: &Path, boot: &Recording) -> Result<()> {
    let (name, write) =
        (boot.ram_copy_name(), |to: &mut File| Ok(RamCopy::write(to, ram.bytes(), ram.written_pages())?));
    cache::open(&folder.join(&name)).map(drop).or_else(|_| cache::add(folder, &name, RAM_COPIES_KEPT, write))
}

/// Names everything that shapes the boot. The build stands for changes that have no revision yet.
fn key(guest: &LinuxGuest, hardware: &Hardware, command_line: &str) -> Result<String> {
    // The kernel reads the partition table as it boots.
    let disk = hardware
        .disk
        .as_ref()
        .map(|path| (path.canonicalize().ok(), fs::metadata(path).and_then(|it| it.modified()).ok()));
    let hardware = (hardware.pc()?, disk);
    let facts = (build_identity(), guest.identity(), hardware, command_line);
    let Digest(digest) = Digest::of(&[format!("{facts:?}").into_bytes(), own_files().pack()].concat());
    Ok(format!("{digest:016x}.rec"))
}

/// Opens a cached boot, unless any of it is missing or damaged.
fn open(path: &Path) -> Result<Recording> {
    let recording = open_recording(path)?;
    recording.prefetch_ram_copy(recording.end());
    recording.check().map_err(ReplayError::from)?;
    anyhow::ensure!(recording.is_complete(), "{} is incomplete", path.display());
    Ok(recording)
}

fn lock(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    let file = File::create(folder.join("lock"))?;
    file.lock()?;
    Ok(file)
}

/// The root file system, but for what the distribution provides.
fn own_files() -> Initramfs {
    let mut files = Initramfs::default();
    for folder in ["/.sysemu", "/busybox", "/proc", "/sys", "/run", "/root", "/home", "/var", "/usr/bin"] {
        files.directory(folder, 0o755);
    }
    files
        .directory("/tmp", 0o1777)
        .directory("/var/tmp", 0o1777)
        .character_device("/dev/console", 5, 1)
        .file("/.sysemu/passwd", 0o644, super::OWN_USERS)
        .file("/.sysemu/group", 0o644, "root:x:0:\nnogroup:x:65534:\n")
        .file("/etc/hosts", 0o644, "127.0.0.1 localhost sysemu\n")
        .file("/init", 0o755, include_str!("init.sh"))
        .file("/sbin/sysemu-agent", 0o755, agent::executable());
    files
}

fn boot(
    guest: &LinuxGuest,
    hardware: &Hardware,
    command_line: String,
    run_options: &RunOptions,
    path: &Path,
    frontend: &mut dyn Frontend,
) -> Result<()> {
    let mut files = own_files();
    files.file("/bin/busybox", 0o755, guest.busybox()?);
    let drive_modules = if drives::devices(hardware)?.is_empty() { Vec::new() } else { guest.drive_modules()? };
    for (index, module) in guest.modules()?.into_iter().chain(drive_modules).enumerate() {
        files.file(&format!("/modules/{index:02}-{}.ko", module.name), 0o644, module.bytes);
    }
    let boot = Boot { kernel: guest.kernel()?, initrd: Some(Initrd::from(&files)), command_line, makes_keys: false };
    let destination = Some(Destination { path: path.into(), replace: true });
    let recorder = start::power_on(
        hardware,
        &boot,
        &RunOptions { engine: run_options.engine, seed: Some(0), destination, ..RunOptions::default() },
    )?;
    // The unpacked kernel would add a fifth to the peak memory of a first run.
    drop((boot, files));

    let disk_only = Hardware { forwards: Vec::new(), ..hardware.clone() };
    let mut live = Live::new(recorder, frontend).with(Peripherals::open(&disk_only, Shares::default())?);
    Agent(&mut live).await_start().with_context(|| {
        let (memory, last_words) = (Size(hardware.memory_bytes), Escaped(live.transcript.excerpt()));
        format!("Linux did not boot with {memory} of --memory; its last words were \"{last_words}\"")
    })?;
    drives::wait_for(&mut live, hardware)?;
    Ok(live.recorder.finish()?)
}
