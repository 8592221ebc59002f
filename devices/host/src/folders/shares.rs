//! The tree that the guest sees, and the only code that touches host files on its behalf.
//!
//! Every access walks down from a share one name at a time and follows no symbolic link. The guest gets a link's
//! text and resolves it in its own tree, so no link leads out.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags};

const SYSTEM_FOLDERS: [&str; 9] = ["bin", "etc", "lib", "lib32", "lib64", "libx32", "opt", "sbin", "usr"];

/// A folder or file that cannot be shared.
#[derive(Debug, thiserror::Error)]
pub enum ShareError {
    /// It cannot be opened.
    #[error("cannot share {} with the guest: {cause}", path.display())]
    Unreadable {
        /// As the user named it.
        path: PathBuf,
        /// What the host said.
        cause: io::Error,
    },
    /// A system root without any system folder.
    #[error("{} has no usr, bin, lib or etc; name the root of a Linux system, or use --include", .0.display())]
    NotASystem(PathBuf),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Folder,
    File,
    Link,
}

pub(super) struct Attributes {
    pub kind: Kind,
    pub permissions: u32,
    pub size: u64,
    pub modified_seconds: u64,
}

impl Attributes {
    fn of(parent: &OwnedFd, name: &OsStr, public_only: bool) -> io::Result<Self> {
        let stat = rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?;
        let kind = match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => Kind::Folder,
            FileType::RegularFile => Kind::File,
            FileType::Symlink => Kind::Link,
            _ => return Err(io::ErrorKind::NotFound.into()),
        };
        let public = if kind == Kind::Folder { Mode::ROTH | Mode::XOTH } else { Mode::ROTH };
        if public_only && !Mode::from_raw_mode(stat.st_mode).contains(public) {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(Self {
            kind,
            permissions: (u64::from(stat.st_mode) & 0o7777) as u32,
            size: stat.st_size.try_into().unwrap_or(0),
            modified_seconds: stat.st_mtime.try_into().unwrap_or(0),
        })
    }
}

struct Share {
    guest_path: PathBuf,
    host_parent: OwnedFd,
    host_name: OsString,
    hides: Hidden,
}

/// What a share leaves out.
#[derive(Clone, Default)]
struct Hidden {
    /// What other users of the host may not read, so that `/etc/shadow` never enters a recording.
    private: bool,
    /// Names that start with a dot, which is where credentials are kept.
    dot_files: bool,
    /// Paths in the guest, and with them what a recording is called until it is complete.
    outputs: Vec<PathBuf>,
}

impl Hidden {
    fn has_name(&self, path: &Path, name: &OsStr) -> bool {
        let name = name.as_bytes();
        let is_partial = !self.outputs.is_empty() && name.starts_with(b"sysemu-") && name.ends_with(b".partial");
        self.dot_files && name.starts_with(b".") || is_partial || self.outputs.iter().any(|output| output == path)
    }
}

/// A name in an open host folder.
struct Place {
    parent: OwnedFd,
    name: OsString,
    attributes: Attributes,
}

impl Place {
    fn new(parent: OwnedFd, name: &OsStr, public_only: bool) -> io::Result<Self> {
        Ok(Place { attributes: Attributes::of(&parent, name, public_only)?, parent, name: name.to_owned() })
    }

    fn open(&self, flags: OFlags) -> io::Result<OwnedFd> {
        let flags = flags | OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(&self.parent, &self.name, flags, Mode::empty())?)
    }
}

/// Something that the guest must put into its own tree to see the shares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GuestMount {
    /// The shared tree's folder of this path.
    Folder(PathBuf),
    /// A system folder that is a link, such as `/lib`.
    Link {
        /// Where the link is.
        path: PathBuf,
        /// Its text.
        target: PathBuf,
    },
}

impl GuestMount {
    /// Its place in the guest.
    pub fn path(&self) -> &Path {
        let (GuestMount::Folder(path) | GuestMount::Link { path, .. }) = self;
        path
    }
}

/// The host files that a guest may read.
#[derive(Default)]
pub struct Shares(Vec<Share>);

impl Shares {
    /// Shares `/usr`, `/etc` and the other system folders of `root`. Of the host's own, only what every user may
    /// read is shared.
    pub fn add_system(&mut self, root: &Path) -> Result<(), ShareError> {
        let unreadable = |cause| ShareError::Unreadable { path: root.to_owned(), cause };
        let real = root.canonicalize().map_err(unreadable)?;
        let present: Vec<_> = SYSTEM_FOLDERS.iter().filter(|name| real.join(name).symlink_metadata().is_ok()).collect();
        if present.is_empty() {
            return Err(ShareError::NotASystem(root.to_owned()));
        }
        let hides = Hidden { private: real.parent().is_none(), ..Hidden::default() };
        let mut add = |name: &&str| self.add(&real.join(name), Path::new("/").join(name), hides.clone());
        present.into_iter().try_for_each(&mut add).map_err(unreadable)
    }

    /// Shares a file or folder under the path that it has on the host.
    pub fn include(&mut self, path: &Path) -> Result<(), ShareError> {
        let mut add_under_both_names = || {
            let (real, named) = (path.canonicalize()?, std::path::absolute(path)?);
            if named != real && named.components().all(|part| part != Component::ParentDir) {
                self.add(&real, named, Hidden::default())?;
            }
            self.add(&real, real.clone(), Hidden::default())
        };
        add_under_both_names().map_err(|cause| ShareError::Unreadable { path: path.to_owned(), cause })
    }

    /// Shares `folder`, which passes through no link, without its hidden files and without `outputs`.
    pub fn add_working_folder(&mut self, folder: &Path, outputs: Vec<PathBuf>) -> Result<(), ShareError> {
        let hides = Hidden { private: folder.starts_with("/etc"), dot_files: true, outputs };
        self.add(folder, folder.into(), hides).map_err(|cause| ShareError::Unreadable { path: folder.into(), cause })
    }

    /// Whether the guest can read what is at `path`, which passes through no link.
    pub fn holds(&self, path: &Path) -> bool {
        self.locate(path).is_ok()
    }

    /// The fewest mounts that show every share. A file is shown by its folder, which holds nothing unshared.
    pub fn mounts(&self) -> Vec<GuestMount> {
        let mount = |share: &Share| {
            let path = share.guest_path.clone();
            Some(match self.attributes(&path).ok()?.kind {
                Kind::Folder => GuestMount::Folder(path),
                Kind::File => GuestMount::Folder(path.parent()?.to_owned()),
                Kind::Link => GuestMount::Link { target: OsStr::from_bytes(&self.read_link(&path).ok()?).into(), path },
            })
        };
        let mut mounts: Vec<_> = self.0.iter().filter_map(mount).collect();
        mounts.sort_by(|a, b| a.path().cmp(b.path()));
        mounts.dedup_by(|inner, outer| inner.path().starts_with(outer.path()));
        mounts
    }

    fn add(&mut self, host_path: &Path, guest_path: PathBuf, hides: Hidden) -> io::Result<()> {
        // `PATH`, because the parent need not be readable: home folders often are not.
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let host_parent = rustix::fs::open(host_path.parent().unwrap_or(host_path), flags, Mode::empty())?;
        let host_name = host_path.file_name().unwrap_or(".".as_ref()).to_owned();
        self.0.push(Share { guest_path, host_parent, host_name, hides });
        Ok(())
    }

    /// The innermost share that holds `path`, and the way from there.
    fn share_of<'a>(&self, path: &'a Path) -> io::Result<(&Share, &'a Path)> {
        let holding = self.0.iter().filter_map(|share| Some((share, path.strip_prefix(&share.guest_path).ok()?)));
        Ok(holding.rev().min_by_key(|(_, rest)| rest.iter().count()).ok_or(io::ErrorKind::NotFound)?)
    }

    fn locate(&self, path: &Path) -> io::Result<Place> {
        let (share, rest) = self.share_of(path)?;
        let mut place = Place::new(share.host_parent.try_clone()?, &share.host_name, share.hides.private)?;
        for part in rest.components() {
            let name = match part {
                Component::Normal(name) if !share.hides.has_name(path, name) => name,
                _ => return Err(io::ErrorKind::NotFound.into()),
            };
            place = Place::new(place.open(OFlags::DIRECTORY)?, name, share.hides.private)?;
        }
        Ok(place)
    }

    /// The names in `folder` that lead to shares.
    fn steps_to_shares(&self, folder: &Path) -> impl Iterator<Item = &OsStr> {
        self.0.iter().filter_map(move |share| share.guest_path.strip_prefix(folder).ok()?.iter().next())
    }

    pub(super) fn attributes(&self, path: &Path) -> io::Result<Attributes> {
        match self.locate(path) {
            Err(_) if path.parent().is_none() || self.steps_to_shares(path).next().is_some() => {
                Ok(Attributes { kind: Kind::Folder, permissions: 0o755, size: 0, modified_seconds: 0 })
            }
            place => Ok(place?.attributes),
        }
    }

    /// The entries of a folder, sorted by name.
    pub(super) fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Kind)>> {
        let with_kind = |name: &OsStr| Some((name.to_owned(), self.attributes(&folder.join(name)).ok()?.kind));
        let steps: Vec<_> = self.steps_to_shares(folder).collect();
        let mut entries: BTreeMap<_, _> = steps.iter().copied().filter_map(with_kind).collect();
        let open = match self.locate(folder).and_then(|place| place.open(OFlags::DIRECTORY)) {
            Ok(open) => open,
            Err(error) if steps.is_empty() && folder.parent().is_some() => return Err(error),
            Err(_) => return Ok(entries.into_iter().collect()),
        };
        let hides = &self.share_of(folder)?.0.hides;
        for entry in Dir::new(open.try_clone()?)? {
            let name = OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned();
            let is_new = name != "." && name != ".." && !steps.contains(&&*name);
            if is_new
                && !hides.has_name(&folder.join(&name), &name)
                && let Ok(attributes) = Attributes::of(&open, &name, hides.private)
            {
                entries.insert(name, attributes.kind);
            }
        }
        Ok(entries.into_iter().collect())
    }

    pub(super) fn read_link(&self, path: &Path) -> io::Result<Vec<u8>> {
        let place = self.locate(path)?;
        Ok(rustix::fs::readlinkat(&place.parent, &place.name, Vec::new())?.into_bytes())
    }

    pub(super) fn read(&self, path: &Path, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let place = self.locate(path)?;
        let mut file = File::from(place.open(OFlags::empty())?);
        file.seek(SeekFrom::Start(offset))?;
        let mut bytes = Vec::with_capacity(place.attributes.size.saturating_sub(offset).min(length) as usize);
        file.take(length).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_public_share_hides_what_other_users_cannot_read() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("file");
        fs::write(&file, "").unwrap();
        let mut shares = Shares::default();
        shares.add(folder.path(), "/etc".into(), Hidden { private: true, ..Hidden::default() }).unwrap();
        for (folder_mode, file_mode, is_public) in
            [(0o755, 0o644, true), (0o755, 0o640, false), (0o750, 0o644, false), (0o744, 0o644, false)]
        {
            fs::set_permissions(&folder, Permissions::from_mode(folder_mode)).unwrap();
            fs::set_permissions(&file, Permissions::from_mode(file_mode)).unwrap();
            assert_eq!(shares.holds(Path::new("/etc/file")), is_public, "{folder_mode:o} {file_mode:o}");
        }
    }
}
