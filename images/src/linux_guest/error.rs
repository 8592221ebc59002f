//! Why the Linux guest is not to be had.

use std::io;
use std::path::PathBuf;

use crate::boot::BootError;

/// Why the Linux guest cannot be fetched or read.
#[derive(Debug, thiserror::Error)]
pub enum GuestError {
    #[error(
        "cannot fetch the Linux guest through this host's package sources: {0}\n\
         Name a Debian mirror with --mirror URL (or SYSEMU_MIRROR), pass your own --kernel and --initrd, \
         or use --guest tiny"
    )]
    NoSource(String),
    #[error(
        "cannot fetch the Linux guest from {url}: {cause}\n\
         A mirror is the URL of the folder that holds `dists` and `pool`, optionally followed by a suite and a \
         kernel's package"
    )]
    Mirror { url: String, cause: String },
    #[error(
        "cannot trust the release file of {suite} at {url}: {cause}\n\
         Use another mirror, or name its keys with --mirror \"[signed-by=KEYRING] URL\"; [trusted=yes] skips the check"
    )]
    Signature { url: String, suite: String, cause: String },
    #[error("{0} does not match its checksum; try again, or use another mirror")]
    Checksum(String),
    #[error("cannot unpack {package}: {cause}")]
    Package { package: String, cause: io::Error },
    #[error("the packages of the Linux guest hold no {0}")]
    Missing(&'static str),
    #[error("cannot use the cache at {}: {cause}; set SYSEMU_CACHE to a folder that you can write", path.display())]
    Cache { path: PathBuf, cause: io::Error },
    #[error("the cached file {} is damaged; run the command again to fetch it anew", .0.display())]
    Damaged(PathBuf),
    #[error(transparent)]
    Kernel(#[from] BootError),
}
