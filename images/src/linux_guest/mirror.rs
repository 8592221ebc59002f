//! A Debian mirror: a signature vouches for the release file, that for the index, and the index for each package.

use std::fs;
use std::path::Path;

use super::archive::{Archive, KERNEL_PREFIX};
use super::error::GuestError;
use super::mirror_line::MirrorLine;
use super::package::files_in;
use super::progress::Progress;
use super::signature::{ReleaseFile, Trust};
use super::store::Files;
use super::transport::Transport;
use crate::compression::Compression;

/// The release that we test with, then whichever is current.
const DEFAULT_SUITES: [&str; 2] = ["bookworm", "stable"];
/// The endings of suites that hold only some packages, and leave the rest to the suite that they are named after.
const PARTIAL_SUITES: [&str; 3] = ["-backports", "-proposed-updates", "-updates"];
const INDICES: [&str; 3] =
    ["main/binary-amd64/Packages.xz", "main/binary-amd64/Packages.gz", "main/binary-amd64/Packages"];
const KEYRING_PACKAGE: &str = "debian-archive-keyring";

pub struct Mirror<'a> {
    transport: Transport<'a>,
    /// The indices of its suites, joined. Of several paragraphs on one package, the last counts.
    index: String,
}

/// A suite whose index has been read.
struct Suite {
    name: String,
    release: ReleaseFile,
    index_path: &'static str,
    index_checksum: String,
}

impl<'a> Mirror<'a> {
    /// Reads the lists of packages, and checks who has signed them. Works in the folder `scratch`.
    pub fn open(line: &MirrorLine<'a>, scratch: &Path) -> Result<Self, GuestError> {
        let mut mirror = Self { transport: Transport::new(line.url), index: String::new() };
        let base = line.suite.and_then(|suite| PARTIAL_SUITES.iter().find_map(|ending| suite.strip_suffix(ending)));
        let mut suites = Vec::from_iter(base.map(|base| mirror.add_first_of(&[base])).transpose()?);
        suites.push(mirror.add_first_of(&line.suite.map_or(DEFAULT_SUITES.to_vec(), |suite| vec![suite]))?);

        let refuse =
            |suite: &Suite, cause| GuestError::Signature { url: line.url.into(), suite: suite.name.clone(), cause };
        let keyring = match line.trust {
            Trust::Unchecked => return Ok(mirror),
            Trust::Keyring(path) => fs::read(path).map_err(|cause| format!("cannot read {}: {cause}", path.display())),
            Trust::Debian => mirror.own_keyring()?.ok_or_else(|| format!("the mirror has no {KEYRING_PACKAGE}")),
        };
        let keyring = keyring.map_err(|cause| refuse(&suites[0], cause))?;
        for suite in &suites {
            let signed =
                suite.release.signed_text(&keyring, line.trust, scratch).map_err(|cause| refuse(suite, cause))?;
            if listed_checksum(&String::from_utf8_lossy(&signed), suite.index_path) != Some(&suite.index_checksum) {
                return Err(refuse(suite, "its signature does not cover the list of packages".into()));
            }
        }
        Ok(mirror)
    }

    /// Adds the index of the first of these suites that the mirror has.
    fn add_first_of(&mut self, names: &[&str]) -> Result<Suite, GuestError> {
        for name in names {
            let Some(release) = self.release_file(name)? else { continue };
            let text = String::from_utf8_lossy(&release.bytes).into_owned();
            for (path, checksum) in INDICES.into_iter().filter_map(|path| Some((path, listed_checksum(&text, path)?))) {
                let found = self.transport.get_checked(&format!("dists/{name}/{path}"), checksum, &mut |_| {})?;
                let Some(mut index) = found else { continue };
                if let Some(format) = Compression::detect(&index) {
                    index = format.unpack(&index).map_err(|cause| self.error(format!("{path}: {cause}")))?;
                }
                self.index += String::from_utf8_lossy(&index).trim();
                self.index += "\n\n";
                return Ok(Suite { name: (*name).into(), release, index_path: path, index_checksum: checksum.into() });
            }
        }
        Err(self.error(format!("it has no list of amd64 packages for {}", names.join(" or "))))
    }

    fn release_file(&self, suite: &str) -> Result<Option<ReleaseFile>, GuestError> {
        let get = |name| self.transport.get(&format!("dists/{suite}/{name}"), &mut |_| {});
        if let Some(bytes) = get("InRelease")? {
            return Ok(Some(ReleaseFile { bytes, detached_signature: None }));
        }
        let Some(bytes) = get("Release")? else { return Ok(None) };
        Ok(Some(ReleaseFile { bytes, detached_signature: Some(get("Release.gpg")?.unwrap_or_default()) }))
    }

    /// The keys that the mirror claims to be Debian's.
    fn own_keyring(&self) -> Result<Option<Vec<u8>>, GuestError> {
        if self.field(KEYRING_PACKAGE, "Filename").is_none() {
            return Ok(None);
        }
        let is_keyring = |path: &str| Path::new(path).file_stem().is_some_and(|stem| stem == KEYRING_PACKAGE);
        let packages = self.download(&[KEYRING_PACKAGE.into()], &mut |_| {})?;
        Ok(files_in(&packages, |path| is_keyring(path).then(String::new))?.into_values().next())
    }

    /// A field of a package's paragraph in the index. Of several versions, archives list the newest last.
    fn field(&self, package: &str, key: &str) -> Option<&str> {
        let heading = format!("Package: {package}\n");
        let paragraph = self.index.rsplit("\n\n").find(|paragraph| paragraph.starts_with(&heading))?;
        paragraph.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(": "))
    }
}

impl Archive for Mirror<'_> {
    fn kernels(&self) -> Vec<String> {
        let names = self.index.lines().filter_map(|line| line.strip_prefix("Package: "));
        names.filter(|name| name.starts_with(KERNEL_PREFIX)).map(String::from).collect()
    }

    fn dependencies(&self, package: &str) -> Vec<String> {
        let list = self.field(package, "Depends").unwrap_or_default();
        list.split(',').filter_map(|choice| choice.split_whitespace().next()).map(String::from).collect()
    }

    fn download(&self, packages: &[String], progress: &mut dyn FnMut(Progress)) -> Result<Files, GuestError> {
        let locate = |name: &String| {
            let [path, size, checksum] = ["Filename", "Size", "SHA256"].map(|key| self.field(name, key));
            let found = || Some((path?, size?.parse::<u32>().ok()?, checksum?));
            found().ok_or_else(|| self.error(format!("it has no package {name}")))
        };
        let wanted = packages.iter().map(locate).collect::<Result<Vec<_>, _>>()?;

        let (mut done, total) = (0, wanted.iter().map(|&(_, size, _)| u64::from(size)).sum());
        let mut count = |bytes: u64| {
            done += bytes;
            progress(Progress::Downloading { done, total });
        };
        let download = |&(path, _, checksum): &(&str, u32, &str)| {
            let package = self.transport.get_checked(path, checksum, &mut count)?;
            Ok((path.to_owned(), package.ok_or_else(|| self.error(format!("it lacks {path}")))?))
        };
        wanted.iter().map(download).collect()
    }

    fn error(&self, problem: String) -> GuestError {
        self.transport.error(problem)
    }
}

/// The SHA-256 checksum that a release file gives for `path`.
fn listed_checksum<'a>(release: &'a str, path: &str) -> Option<&'a str> {
    let list = release.lines().skip_while(|line| line.trim_end() != "SHA256:").skip(1);
    list.take_while(|line| line.starts_with(' ')).find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..]
    {
        [checksum, _size, name] if name == path => Some(checksum),
        _ => None,
    })
}
