//! Fetches packages from a Debian mirror: the release file vouches for the index, and the index for each package.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use super::error::GuestError;
use super::package::{BUSYBOX_PACKAGE, KERNEL_META_PACKAGES, kernel_packages};
use super::progress::Progress;
use super::store::{Files, sha256};
use crate::compression::Compression;

/// The release that we test with, then whichever is current.
const DEFAULT_SUITES: [&str; 2] = ["bookworm", "stable"];
const RELEASE_FILES: [&str; 2] = ["InRelease", "Release"];
const INDICES: [&str; 3] =
    ["main/binary-amd64/Packages.xz", "main/binary-amd64/Packages.gz", "main/binary-amd64/Packages"];
const MAX_FILE_SIZE: u64 = 1 << 30;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const BODY_TIMEOUT: Duration = Duration::from_secs(3600);

/// `source` is a URL or a folder, optionally followed by a suite, as in a line of `sources.list`.
pub fn fetch(source: &str, progress: &mut dyn FnMut(Progress)) -> Result<Files, GuestError> {
    let (url, suites) = match source.trim().rsplit_once(' ') {
        Some((url, suite)) if !suite.contains('/') && !Path::new(source).is_dir() => (url.trim(), vec![suite]),
        _ => (source.trim(), DEFAULT_SUITES.to_vec()),
    };
    let mirror = Mirror::new(url);
    progress(Progress::Searching);
    let index = mirror.index(&suites)?;

    let dependencies = |package: &str| {
        let list = field(&index, package, "Depends").unwrap_or_default();
        list.split(',').filter_map(|choice| choice.split_whitespace().next()).map(String::from).collect()
    };
    let mut names = kernel_packages(KERNEL_META_PACKAGES[0], dependencies).split_off(1);
    if names.is_empty() {
        return Err(mirror.error(format!("it has no package {}", KERNEL_META_PACKAGES[0])));
    }
    names.push(BUSYBOX_PACKAGE.into());
    let locate = |name: &String| {
        let [path, size, checksum] = ["Filename", "Size", "SHA256"].map(|key| field(&index, name, key));
        let found = || Some((path?, size?.parse::<u32>().ok()?, checksum?));
        found().ok_or_else(|| mirror.error(format!("it has no package {name}")))
    };
    let wanted = names.iter().map(locate).collect::<Result<Vec<_>, _>>()?;

    let (mut done, total) = (0, wanted.iter().map(|&(_, size, _)| u64::from(size)).sum());
    let mut count = |bytes: u64| {
        done += bytes;
        progress(Progress::Downloading { done, total });
    };
    let download = |&(path, _, checksum): &(&str, u32, &str)| {
        let package = mirror.get_checked(path, checksum, &mut count)?;
        Ok((path.to_owned(), package.ok_or_else(|| mirror.error(format!("it lacks {path}")))?))
    };
    wanted.iter().map(download).collect()
}

/// A field of a package's paragraph in the index. Of several versions, archives list the newest last.
fn field<'a>(index: &'a str, package: &str, key: &str) -> Option<&'a str> {
    let heading = format!("Package: {package}\n");
    let paragraph = index.split("\n\n").filter(|paragraph| paragraph.starts_with(&heading)).last()?;
    paragraph.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(": "))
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

struct Mirror<'a> {
    url: &'a str,
    agent: ureq::Agent,
}

impl<'a> Mirror<'a> {
    fn new(url: &'a str) -> Self {
        #[expect(deprecated, reason = "it lacks post-quantum secrecy, and these downloads are public")]
        let ciphers = rustls::crypto::ring::default_provider().into();
        let settings = ureq::Agent::config_builder()
            .tls_config(ureq::tls::TlsConfig::builder().unversioned_rustls_crypto_provider(ciphers).build())
            .timeout_connect(Some(ANSWER_TIMEOUT))
            .timeout_recv_response(Some(ANSWER_TIMEOUT))
            .timeout_recv_body(Some(BODY_TIMEOUT));
        Self { url: url.trim_end_matches('/'), agent: settings.build().into() }
    }

    fn error(&self, cause: String) -> GuestError {
        GuestError::Mirror { url: self.url.into(), cause }
    }

    /// The list of packages of the first suite that the mirror has.
    fn index(&self, suites: &[&str]) -> Result<String, GuestError> {
        for (suite, name) in suites.iter().flat_map(|suite| RELEASE_FILES.map(|name| (suite, name))) {
            let Some(release) = self.get(&format!("dists/{suite}/{name}"), &mut |_| {})? else { continue };
            let release = String::from_utf8_lossy(&release);
            for (path, checksum) in INDICES.iter().filter_map(|path| Some((path, listed_checksum(&release, path)?))) {
                let Some(mut index) = self.get_checked(&format!("dists/{suite}/{path}"), checksum, &mut |_| {})? else {
                    continue;
                };
                if let Some(format) = Compression::detect(&index) {
                    index = format.unpack(&index).map_err(|cause| self.error(format!("{path}: {cause}")))?;
                }
                return Ok(String::from_utf8_lossy(&index).into_owned());
            }
        }
        Err(self.error(format!("it has no list of amd64 packages for {}", suites.join(" or "))))
    }

    fn get_checked(
        &self,
        path: &str,
        checksum: &str,
        count: &mut dyn FnMut(u64),
    ) -> Result<Option<Vec<u8>>, GuestError> {
        match self.get(path, count)? {
            Some(bytes) if sha256(&bytes) != checksum => Err(GuestError::Checksum(format!("{}/{path}", self.url))),
            found => Ok(found),
        }
    }

    /// `None` if the mirror has no such file.
    fn get(&self, path: &str, count: &mut dyn FnMut(u64)) -> Result<Option<Vec<u8>>, GuestError> {
        let mut read = || {
            let (mut body, mut bytes) = (self.open(path)?.take(MAX_FILE_SIZE), Vec::new());
            loop {
                match body.by_ref().take(1 << 16).read_to_end(&mut bytes)? {
                    0 => return io::Result::Ok(bytes),
                    length => count(length as u64),
                }
            }
        };
        match read() {
            Ok(bytes) => Ok(Some(bytes)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(self.error(format!("{path}: {cause}"))),
        }
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn Read>> {
        let url = format!("{}/{path}", self.url);
        if let Some(file) = url.strip_prefix("file:").or((!url.contains("://")).then_some(&url)) {
            return Ok(Box::new(File::open(file)?));
        }
        match self.agent.get(&url).call() {
            Ok(response) => Ok(Box::new(response.into_body().into_reader())),
            Err(ureq::Error::StatusCode(404 | 410)) => Err(io::ErrorKind::NotFound.into()),
            Err(cause) => Err(io::Error::other(cause)),
        }
    }
}
