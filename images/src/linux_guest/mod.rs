//! The Linux guest: a distribution's kernel and busybox, fetched once and kept in a cache.

mod apt;
mod archive;
mod error;
mod mirror;
mod mirror_line;
mod own_kernel;
mod package;
mod progress;
mod signature;
mod store;
mod transport;

use std::fs;
use std::path::{Path, PathBuf};

pub use error::GuestError;
pub use progress::Progress;

use crate::boot::{BootError, Kernel};
use mirror::Mirror;
use mirror_line::MirrorLine;
use package::{BUSYBOX_FILE, DRIVE_MODULE_PREFIX, KERNEL_FILE, MODULE_SUFFIX};
use store::{Files, Store, sha256};

/// Holds the guest from the host's package sources, and a folder for that from each mirror.
const FOLDER: &str = "linux-guest";

/// A kernel module, unpacked.
#[derive(Clone, Debug)]
pub struct Module {
    /// Without `.ko`.
    pub name: String,
    pub bytes: Vec<u8>,
}

/// The files of `--guest linux`.
#[derive(Clone, Debug)]
pub struct LinuxGuest {
    store: Store,
    /// A kernel and modules in place of the store's.
    own: Files,
}

impl LinuxGuest {
    /// Boots on the board's legacy devices, skips the self-tests, and ends the run on a panic or a reboot.
    pub const COMMAND_LINE: &str =
        "nokaslr acpi=off noapic nolapic quiet tsc=reliable cryptomgr.notests reboot=t panic=-1";

    /// Finds the guest below the folder `cache`, or else fetches it: from `mirror`, which is written as for `--mirror`,
    /// or without one through the host's apt sources.
    pub fn obtain(cache: &Path, mirror: Option<&str>, progress: &mut dyn FnMut(Progress)) -> Result<Self, GuestError> {
        Self::obtain_preferring(&|_| true, cache, mirror, progress)
    }

    /// As [`obtain`](Self::obtain), but passes over the current kernel for an older one if only that `is_preferred`.
    pub fn obtain_preferring(
        is_preferred: &dyn Fn(&Kernel) -> bool,
        cache: &Path,
        mirror: Option<&str>,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Self, GuestError> {
        let mirror = mirror.map(str::trim).filter(|line| !line.is_empty());
        let folder = mirror.map_or(cache.join(FOLDER), |line| {
            cache.join(FOLDER).join(format!("mirror-{}", &sha256(line.as_bytes())[..16]))
        });
        let store = Store::open_or_fill(folder, progress, |scratch, progress| {
            progress(Progress::Searching);
            let Some(line) = mirror.map(MirrorLine::parse).transpose()? else {
                return apt::fetch(scratch, is_preferred, progress);
            };
            let mirror = Mirror::open(&line, scratch)?;
            match line.package {
                Some(package) => archive::fetch(&mirror, package, progress),
                None => archive::fetch_preferred(&mirror, is_preferred, progress),
            }
        });
        // A host without package sources need name its mirror only once.
        let store = store.or_else(|error| match error {
            GuestError::NoSource(_) => last_from_a_mirror(cache).ok_or(error),
            _ => Err(error),
        })?;
        Ok(Self { store, own: Files::new() })
    }

    /// The same guest with the kernel in the file `path`, whose release is `version`, and that kernel's modules.
    pub fn with_kernel(self, path: &Path, version: &str) -> Result<Self, GuestError> {
        let unreadable = |cause| GuestError::Package { package: path.display().to_string(), cause };
        let mut own = own_kernel::modules(path, version)?;
        own.push((KERNEL_FILE.into(), fs::read(path).map_err(unreadable)?));
        Ok(Self { own, ..self })
    }

    /// Where the kernel is below the folder `cache`, if it has been fetched.
    pub fn cached_kernel(cache: &Path) -> Option<PathBuf> {
        Store::open(&cache.join(FOLDER)).or_else(|| last_from_a_mirror(cache)).map(|store| store.path(KERNEL_FILE))
    }

    /// A checksum of all the files.
    pub fn identity(&self) -> String {
        self.own.iter().fold(self.store.identity(), |sums, (_, file)| sums + &sha256(file))
    }

    /// The kernel, unpacked.
    pub fn kernel(&self) -> Result<Kernel, GuestError> {
        let kernel = Kernel::parse(self.read(KERNEL_FILE)?);
        Ok(kernel.map_err(|problem| BootError::Kernel { name: "of the Linux guest".into(), problem })?)
    }

    /// A statically linked busybox.
    pub fn busybox(&self) -> Result<Vec<u8>, GuestError> {
        self.store.read(BUSYBOX_FILE)
    }

    /// The drivers for virtio's network card and file system, and overlayfs, each after those that it needs.
    /// What the kernel has built in is absent.
    pub fn modules(&self) -> Result<Vec<Module>, GuestError> {
        self.modules_among(|file| Some(file).filter(|file| !file.starts_with(DRIVE_MODULE_PREFIX)))
    }

    /// Likewise the drivers for NVMe and ext4, which load after those.
    pub fn drive_modules(&self) -> Result<Vec<Module>, GuestError> {
        self.modules_among(|file| file.strip_prefix(DRIVE_MODULE_PREFIX))
    }

    fn modules_among(&self, select: fn(&str) -> Option<&str>) -> Result<Vec<Module>, GuestError> {
        let module = |file: &str| {
            let name = select(file)?.strip_suffix(MODULE_SUFFIX)?.to_owned();
            Some(self.read(file).map(|bytes| Module { name, bytes }))
        };
        let stored = self.store.names().filter(|_| self.own.is_empty());
        stored.chain(self.own.iter().map(|(name, _)| &**name)).filter_map(module).collect()
    }

    fn read(&self, name: &str) -> Result<Vec<u8>, GuestError> {
        let own = self.own.iter().find(|(own, _)| own == name);
        own.map_or_else(|| self.store.read(name), |(_, file)| Ok(file.clone()))
    }
}

fn last_from_a_mirror(cache: &Path) -> Option<Store> {
    let stores = fs::read_dir(cache.join(FOLDER)).ok()?.filter_map(|entry| Store::open(&entry.ok()?.path()));
    stores.max_by_key(|store| store.path(KERNEL_FILE).metadata().and_then(|file| file.modified()).ok())
}
