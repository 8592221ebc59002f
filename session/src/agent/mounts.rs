//! Mounting the host's folders and the drives in the guest.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use sysemu_host::GuestMount;
use sysemu_linux::PRIVATE_FOLDER as PRIVATE;
use sysemu_pc::MOUNT_TAG;

use super::{Agent, Call, Contents, GuestFile, Syscall};
use crate::live::Runner;

/// `path` as a value among overlayfs's options.
fn escaped(path: &[u8]) -> Vec<u8> {
    path.iter().flat_map(|byte| b",:\\".contains(byte).then_some(b'\\').into_iter().chain([*byte])).collect()
}

impl<'a, S: Runner<'a>> Agent<'_, S> {
    /// Makes each of `mounts` appear under its own path.
    pub fn mount_shares(&mut self, mounts: &[GuestMount]) -> Result<()> {
        const MS_RDONLY: u64 = 1;
        const MNT_DETACH: u64 = 2;
        let host = format!("{PRIVATE}/host");
        self.make_folder(host.as_ref())?;
        self.mount(MOUNT_TAG, host.as_bytes(), "virtiofs", MS_RDONLY, b"").context(
            "cannot mount the host's folders; a --kernel needs virtiofs and overlayfs, built in or in ../lib/modules",
        )?;
        for (index, mount) in mounts.iter().enumerate() {
            match mount {
                GuestMount::Folder(path) => self.overlay(&host, path, &format!("{PRIVATE}/work{index}")),
                GuestMount::Link { path, target } => self.replace_with_link(path, target),
            }
            .with_context(|| format!("cannot show the guest {}", mount.path().display()))?;
        }
        self.call(Call::new(Syscall::Umount).text(host.as_bytes()).value(MNT_DETACH)).map(drop)
    }

    /// The folder that the overlay covers is its upper layer, so a file that the guest writes has the same path in
    /// the page cache as it has for programs.
    fn overlay(&mut self, host: &str, folder: &Path, work: &str) -> Result<()> {
        self.make_folder(folder)?;
        self.make_folder(work.as_ref())?;
        let folder = folder.as_os_str().as_bytes();
        // Without `redirect_dir`, a folder of the host's cannot be renamed.
        let (start, name) = (format!("redirect_dir=on,workdir={work},lowerdir={host}"), escaped(folder));
        self.mount("overlay", folder, "overlay", 0, &[start.as_bytes(), &name, b",upperdir=", &name].concat())
    }

    fn replace_with_link(&mut self, path: &Path, target: &Path) -> Result<()> {
        let name = path.as_os_str().as_bytes();
        let aside = [PRIVATE.as_bytes(), name].concat();
        // The guest may have no such folder of its own.
        self.attempt(Call::new(Syscall::Rename).text(name).text(&aside))?;
        self.call(Call::new(Syscall::Symlink).text(target.as_os_str().as_bytes()).text(name)).map(drop)
    }

    /// Whether anything is at `path`.
    pub fn has_file(&mut self, path: &str) -> Result<bool> {
        Ok(self.attempt(Call::new(Syscall::Access).text(path.as_bytes()).value(0))?.value().is_ok())
    }

    /// Lets the kernel's own threads run. An agent that only waits for its next request keeps the CPU.
    pub fn sleep(&mut self, time: Duration) -> Result<()> {
        self.call(Call::new(Syscall::Nanosleep).words(&[time.as_secs(), time.subsec_nanos().into()]).value(0)).map(drop)
    }

    /// Mounts the ext4 file system on `device`.
    pub fn mount_ext4(&mut self, device: &str, folder: &str) -> Result<()> {
        self.make_folder(folder.as_ref())?;
        self.mount(device, folder.as_bytes(), "ext4", 0, b"")
    }

    pub fn swap_on(&mut self, device: &str) -> Result<()> {
        self.call(Call::new(Syscall::Swapon).text(device.as_bytes()).value(0)).map(drop)
    }

    fn make_folder(&mut self, path: &Path) -> Result<()> {
        self.install(&[GuestFile { path: path.into(), contents: Contents::Folder }])
    }

    fn mount(&mut self, source: &str, folder: &[u8], kind: &str, flags: u64, options: &[u8]) -> Result<()> {
        let call = Call::new(Syscall::Mount).text(source.as_bytes()).text(folder).text(kind.as_bytes());
        self.call(call.value(flags).text(options)).map(drop)
    }
}
