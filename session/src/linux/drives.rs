//! The ready guest's disk and swap. A drive that was asked for and cannot be used is an error.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use sysemu_text::Escaped;

use crate::agent::Agent;
use crate::config::Hardware;
use crate::live::Live;

/// Where the ready guest mounts a disk.
const DISK_FOLDER: &str = "/mnt";
/// A driver that is a module finds its drives in the background.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_INTERVAL: Duration = Duration::from_millis(5);
const REMEDY: &str = "Delete linux-guest in the cache folder to fetch the kernel's modules anew, or choose another kernel \
                      with --mirror";

/// Linux's names for the volume on the disk and for the swap drive, as far as `hardware` has them.
pub fn devices(hardware: &Hardware) -> Result<Vec<String>> {
    Ok(hardware.root_device()?.into_iter().chain(swap_device(hardware).map(String::from)).collect())
}

fn swap_device(hardware: &Hardware) -> Option<&'static str> {
    (hardware.swap_bytes != 0).then_some(if hardware.disk.is_some() { "/dev/nvme0n2" } else { "/dev/nvme0n1" })
}

/// Runs a guest that has just booted until it sees its drives.
pub fn wait_for(live: &mut Live, hardware: &Hardware) -> Result<()> {
    let deadline = live.after(PROBE_TIMEOUT);
    for device in devices(hardware)? {
        while !Agent(&mut *live).has_file(&device)? {
            if live.now() >= deadline {
                bail!("{} has no driver for {device}, which --disk and --swap need. {REMEDY}", linux(live));
            }
            Agent(&mut *live).sleep(PROBE_INTERVAL)?;
        }
    }
    Ok(())
}

/// Mounts the disk and switches swap on.
pub fn start(live: &mut Live, hardware: &Hardware) -> Result<()> {
    if let Some((disk, device)) = hardware.open_disk()?.zip(hardware.root_device()?) {
        if disk.has_ext_file_system() {
            Agent(&mut *live).mount_ext4(&device, DISK_FOLDER).with_context(|| {
                format!("{} cannot mount the ext4 file system of --disk; check it with e2fsck. {REMEDY}", linux(live))
            })?;
        } else {
            live.frontend.remark(&format!("{device} is not an ext4 file system, so {DISK_FOLDER} is empty"));
        }
    }
    let Some(device) = swap_device(hardware) else { return Ok(()) };
    Agent(&mut *live).swap_on(device).with_context(|| format!("{} cannot use --swap", linux(live)))
}

fn linux(live: &Live) -> String {
    format!("Linux {}", Escaped(sysemu_linux::version(live.machine().memories()[0].bytes()).unwrap_or_default()))
}
