//! The ready Linux guest: booted once, then started from the cache and set up through its agent.

mod boot_cache;
mod drives;
mod folders;
mod kernel_code;
mod rehearsal;
mod setup;

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sysemu_guest::Guest;
use sysemu_host::Shares;
use sysemu_images::{BootOptions, GuestError, Kernel, LinuxGuest};
use sysemu_pc::{Pc, PcConfig};
use sysemu_taint::{Cut, Source, Sources};

use crate::agent::{Agent, Contents, GuestFile, Launch, Streams};
use crate::cache;
use crate::config::{Hardware, LinuxOptions, RunOptions};
use crate::console::Console;
use crate::file_set::FileSet;
use crate::frontend::{Activity, Frontend};
use crate::host::Host;
use crate::live::Live;
use crate::peripherals::Peripherals;
use crate::piece::Piece;

pub use folders::{shares, shares_with_working_folder};

/// The guest's `/etc/passwd`, for when the host's folders have none.
pub(crate) const OWN_USERS: &str = "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n";

/// Finds the kernel and busybox in the cache, or fetches them.
pub fn obtain(options: &LinuxOptions, frontend: &mut dyn Frontend) -> Result<LinuxGuest> {
    let report = &mut |progress| frontend.activity(Activity::Fetching(progress));
    let guest = LinuxGuest::obtain_preferring(&is_readable, &cache::folder()?, options.mirror.as_deref(), report);
    frontend.activity(Activity::Idle);
    let Some(path) = &options.kernel else { return Ok(guest?) };
    let version = sysemu_linux::version(Kernel::read(path)?.elf());
    let version = version.with_context(|| format!("{} is no Linux, which a program needs", path.display()))?;
    Ok(guest?.with_kernel(path, &version)?)
}

/// Whether every answer can be given about a machine that runs `kernel`.
fn is_readable(kernel: &Kernel) -> bool {
    let config = PcConfig::default();
    let options = BootOptions { memory_size: config.memory_bytes, initrd: None, command_line: "", seed: 0 };
    let (Ok(mut pc), Ok(image)) = (Pc::new(&config), kernel.boot_image(&options)) else { return false };
    let guest = pc.boot(&image).map(|()| Guest::of_machine(&pc, Vec::new()));
    let Ok(guest @ Guest::Linux(kernel)) = &guest else { return false };
    let cuts = Cut::in_linux(|name| Some(kernel.symbols().get(name)?.range()));
    kernel.gaps().is_empty() && guest.gaps(&pc, &cuts).is_empty()
}

/// The ready guest's kernel as a file, if it has been fetched.
pub fn cached_kernel() -> Option<PathBuf> {
    LinuxGuest::cached_kernel(&cache::folder().ok()?)
}

/// The folder in which programs start: the host's working folder, so that relative paths mean the same.
pub fn working_folder() -> PathBuf {
    env::current_dir().unwrap_or_else(|_| "/".into())
}

/// The host files that must be copied: those that `sources` name, and the few that cannot be shared.
pub fn file_set(hardware: &Hardware, options: &LinuxOptions, sources: &Sources) -> Result<FileSet> {
    let mut file_set = FileSet::new(Host::new(options.sysroot.as_deref())?, hardware.memory_bytes);
    file_set.put(working_folder(), Contents::Folder);
    options
        .include
        .iter()
        .filter(|path| folders::needs_copy(path))
        .try_for_each(|path| file_set.include(path, None))?;
    for listed in sources.iter() {
        if let Source::File(path) = &listed.source {
            file_set.include(Path::new(path), Some(&listed.source))?;
        }
    }
    Ok(file_set)
}

/// The booted guest with its date, its seed and `files`. Its agent waits for the next request.
pub fn start<'a>(
    hardware: &Hardware,
    options: &LinuxOptions,
    shares: Shares,
    files: &[GuestFile],
    run_options: &RunOptions,
    frontend: &'a mut dyn Frontend,
) -> Result<Live<'a>> {
    let mounts = shares.mounts();
    let peripherals = Peripherals::open(hardware, shares)?;
    let mut resume =
        || boot_cache::resume(&obtain(options, frontend)?, hardware, options.append.as_deref(), run_options, frontend);
    // Damage to a cached file shows only when it is read, which has the next attempt fetch it anew.
    let recorder = resume().or_else(|error| match error.downcast_ref() {
        Some(GuestError::Damaged(_)) => resume(),
        _ => Err(error),
    })?;
    let mut live = Live::new(recorder, frontend).with(peripherals);
    match live.uninterrupted(|live| setup::prepare(live, hardware, &mounts, files, run_options)) {
        Ok(()) => Ok(live),
        Err(error) => {
            // A failure to close the recording would only hide the cause.
            let _ = live.recorder.finish();
            Err(error)
        }
    }
}

/// Starts a shell on each of `consoles`. Leaving one ends the run.
pub fn start_shells(live: &mut Live, consoles: &[Console]) -> Result<()> {
    let mut agent = Agent(live);
    agent.note_start()?;
    for &console in consoles {
        agent.spawn(Launch {
            arguments: ["sh", "-c", "/busybox/sh; /busybox/reboot -f"].map(|word| vec![Piece::clean(word)]).into(),
            streams: Streams { terminal: Some(console), ..Streams::default() },
            ..Launch::new("/busybox/busybox".into(), &[], working_folder())?
        })?;
    }
    agent.dismiss()
}
