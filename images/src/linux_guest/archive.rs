//! Chooses a kernel among an archive's packages, and fetches it.

use std::cmp::Reverse;

use super::error::GuestError;
use super::package::{KERNEL_FILE, guest_files};
use super::progress::Progress;
use super::store::Files;
use crate::boot::Kernel;

pub const KERNEL_PREFIX: &str = "linux-image-";
const BUSYBOX_PACKAGE: &str = "busybox-static";
/// The package that depends on the current kernel, and how the names of all such kernels end: Debian's, then Ubuntu's.
const FLAVOURS: [(&str, &str); 2] = [("linux-image-cloud-amd64", "-cloud-amd64"), ("linux-image-virtual", "-generic")];

/// Somewhere that Debian packages come from.
pub trait Archive {
    /// The names of its packages that start with [`KERNEL_PREFIX`].
    fn kernels(&self) -> Vec<String>;

    fn dependencies(&self, package: &str) -> Vec<String>;

    fn download(&self, packages: &[String], progress: &mut dyn FnMut(Progress)) -> Result<Files, GuestError>;

    /// The error for an archive that has `problem`.
    fn error(&self, problem: String) -> GuestError;
}

/// The guest's files, with the kernel of `package`.
pub fn fetch(archive: &dyn Archive, package: &str, progress: &mut dyn FnMut(Progress)) -> Result<Files, GuestError> {
    let mut names = kernel_packages(archive, package);
    names.push(BUSYBOX_PACKAGE.into());
    let packages = archive.download(&names, progress)?;
    progress(Progress::Unpacking);
    guest_files(&packages)
}

/// The guest's files, with the current kernel, or else the newest older one that `is_preferred`. If none is, the
/// current one is taken all the same: it still runs programs.
pub fn fetch_preferred(
    archive: &dyn Archive,
    is_preferred: &dyn Fn(&Kernel) -> bool,
    progress: &mut dyn FnMut(Progress),
) -> Result<Files, GuestError> {
    let (meta_package, suffix, current) = FLAVOURS
        .into_iter()
        .find_map(|(name, suffix)| {
            Some((name, suffix, kernel_packages(archive, name).iter().find_map(|it| version(it))?))
        })
        .ok_or_else(|| archive.error(format!("it has neither {} nor {}", FLAVOURS[0].0, FLAVOURS[1].0)))?;
    let has_preferred_kernel = |files: &Files| {
        let kernel = files.iter().find(|(name, _)| name == KERNEL_FILE);
        kernel.and_then(|(_, file)| Kernel::parse(file.clone()).ok()).is_some_and(|kernel| is_preferred(&kernel))
    };
    let current_files = fetch(archive, meta_package, progress)?;
    if has_preferred_kernel(&current_files) {
        return Ok(current_files);
    }
    for package in older_series(archive.kernels(), suffix, &current) {
        let files = fetch(archive, &package, progress)?;
        if has_preferred_kernel(&files) {
            return Ok(files);
        }
    }
    Ok(current_files)
}

/// `root`, and every package with a part of the kernel that it depends on, however indirectly.
fn kernel_packages(archive: &dyn Archive, root: &str) -> Vec<String> {
    let is_kernel_part =
        |name: &str| [KERNEL_PREFIX, "linux-binary-", "linux-modules-"].iter().any(|prefix| name.starts_with(prefix));
    let mut packages = vec![root.to_owned()];
    let mut visited = 0;
    while let Some(package) = packages.get(visited) {
        for name in archive.dependencies(package) {
            if is_kernel_part(&name) && !packages.contains(&name) {
                packages.push(name);
            }
        }
        visited += 1;
    }
    packages
}

/// The numbers in a name such as `linux-image-6.1.0-50-cloud-amd64`.
fn version(package: &str) -> Option<Vec<u32>> {
    let rest = package.strip_prefix(KERNEL_PREFIX).filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))?;
    Some(rest.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok()).collect())
}

/// The last package of each series, such as 6.12, that is older than that of `current`. The newest comes first.
fn older_series(packages: Vec<String>, suffix: &str, current: &[u32]) -> Vec<String> {
    let series = |version: &[u32]| (version.first().copied(), version.get(1).copied());
    let of_flavour = packages.into_iter().filter(|name| name.ends_with(suffix));
    let mut older: Vec<_> = of_flavour.filter_map(|name| Some((Reverse(version(&name)?), name))).collect();
    older.retain(|(version, _)| series(&version.0) < series(current));
    older.sort();
    older.dedup_by_key(|(version, _)| series(&version.0));
    older.into_iter().map(|(_, name)| name).collect()
}
