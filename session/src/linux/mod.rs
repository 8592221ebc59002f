//! The ready Linux guest: booted once, then started from the cache and set up through its agent.

mod boot_cache;
mod folders;

use std::env;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use sysemu_host::Graft;
use sysemu_images::{GuestError, LinuxGuest};
use sysemu_pc::PcConfig;
use sysemu_taint::{Source, Sources};

use crate::agent::{Agent, Contents, GuestFile, Launch, Streams};
use crate::attendant::{Activity, Attendant};
use crate::cache;
use crate::config::{Conduct, Hardware, LinuxOptions};
use crate::console::Console;
use crate::host::Host;
use crate::live::Live;
use crate::parcel::Parcel;
use crate::peripherals::Peripherals;

pub use folders::shares;

/// Where the ready guest mounts a disk.
const DISK_FOLDER: &str = "/mnt";
/// What the guest needs, and where it has its own for when the host's folders do not.
const STAND_INS: [(&str, &str); 4] = [
    ("/bin/busybox", "/busybox/busybox"),
    ("/bin/sh", "/busybox/busybox"),
    ("/etc/passwd", "/.sysemu/passwd"),
    ("/etc/group", "/.sysemu/group"),
];

/// Finds the kernel and busybox in the cache, or fetches them.
pub fn obtain(options: &LinuxOptions, attendant: &mut dyn Attendant) -> Result<LinuxGuest> {
    let report = &mut |progress| attendant.activity(Activity::Fetching(progress));
    let guest = LinuxGuest::obtain(&cache::folder()?, options.mirror.as_deref(), report);
    attendant.activity(Activity::Idle);
    Ok(guest?)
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
pub fn parcel(hardware: &Hardware, options: &LinuxOptions, sources: &Sources) -> Result<Parcel> {
    let mut parcel = Parcel::new(Host::new(options.sysroot.as_deref())?, hardware.memory_bytes);
    parcel.put(working_folder(), Contents::Folder);
    options.include.iter().filter(|path| folders::needs_copy(path)).try_for_each(|path| parcel.include(path, None))?;
    for listed in sources.iter() {
        if let Source::File(path) = &listed.source {
            parcel.include(Path::new(path), Some(&listed.source))?;
        }
    }
    Ok(parcel)
}

/// The booted guest with its date, its seed and `files`. Its agent waits for the next request.
pub fn start<'a>(
    hardware: &Hardware,
    options: &LinuxOptions,
    files: &[GuestFile],
    conduct: &Conduct,
    attendant: &'a mut dyn Attendant,
) -> Result<Live<'a>> {
    let shares = shares(options)?;
    let grafts = shares.grafts();
    let peripherals = Peripherals::open(hardware, shares)?;
    let mut resume = || boot_cache::resume(&obtain(options, attendant)?, hardware, conduct, attendant);
    // Damage to a cached file shows only when it is read, which has the next attempt fetch it anew.
    let recorder = resume().or_else(|error| match error.downcast_ref() {
        Some(GuestError::Damaged(_)) => resume(),
        _ => Err(error),
    })?;
    let mut live = Live::new(recorder, attendant).with(peripherals);
    match live.uninterrupted(|live| prepare(live, hardware, &grafts, files, conduct)) {
        Ok(()) => Ok(live),
        Err(error) => {
            // A failure to close the recording would only hide the cause.
            let _ = live.recorder.finish();
            Err(error)
        }
    }
}

fn prepare(
    live: &mut Live,
    hardware: &Hardware,
    grafts: &[Graft],
    files: &[GuestFile],
    conduct: &Conduct,
) -> Result<()> {
    let today = SystemTime::UNIX_EPOCH.elapsed().ok().filter(|_| conduct.seed.is_none());
    let date = today.unwrap_or(Duration::from_secs(PcConfig::default().date));
    let mut agent = Agent(&mut *live);
    agent.personalise(date, conduct.seed.unwrap_or_default())?;
    agent.graft(grafts)?;
    let link = |(path, target): (&str, &str)| GuestFile { path: path.into(), contents: Contents::Link(target.into()) };
    agent.install(&STAND_INS.map(link))?;
    start_drives(live, hardware)?;
    live.attendant.activity(Activity::Copying);
    let installed = Agent(&mut *live).install(files);
    live.attendant.activity(Activity::Idle);
    installed
}

/// Mounts the disk and switches swap on.
fn start_drives(live: &mut Live, hardware: &Hardware) -> Result<()> {
    let has_disk = hardware.disk.is_some();
    if let Some(device) = hardware.root_device()?
        && Agent(&mut *live).mount_ext4(&device, DISK_FOLDER).is_err()
    {
        live.attendant.remark(&format!("{device} is not an ext4 file system, so {DISK_FOLDER} is empty"));
    }
    if hardware.swap_bytes != 0 {
        Agent(live).swap_on(if has_disk { "/dev/nvme0n2" } else { "/dev/nvme0n1" })?;
    }
    Ok(())
}

/// Starts a shell on each of `consoles`. Leaving one ends the run.
pub fn start_shells(live: &mut Live, consoles: &[Console]) -> Result<()> {
    let mut agent = Agent(live);
    for &console in consoles {
        agent.spawn(Launch {
            program: "/busybox/busybox".into(),
            arguments: ["sh", "-c", "/busybox/sh; /busybox/reboot -f"].map(Into::into).into(),
            environment: Vec::new(),
            search_path: Vec::new(),
            folder: working_folder(),
            streams: Streams::Terminal(console),
        })?;
    }
    agent.dismiss()
}
