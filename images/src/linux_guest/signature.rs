//! Checks the signature of a mirror's release file, with `gpgv`.

use std::path::{self, Path};
use std::process::{Command, Stdio};
use std::{fs, io};

/// The keys with which Debian signs its archive and its stable releases, from bullseye to trixie. Each release is also
/// signed with the keys of the one before. They are listed at <https://ftp-master.debian.org/keys.html>.
const DEBIAN_KEYS: [&str; 6] = [
    "A7236886F3CCCAAD148A27F80E98404D386FA1D9",
    "A4285295FC7B1A81600062A9605C66F00D6C9793",
    "4CB50190207B4758A3F73A796ED0E7B82643E131",
    "4D64FEC119C2029067D6E791F8D2585B8783D481",
    "B8E5F13176D2A7A75220028078DBA3BC47EF2265",
    "41587F7DB8C774BCCF131416762F67A0B2C39DE4",
];

/// Whose signature a mirror must have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust<'a> {
    /// The mirror supplies the keys, and their fingerprints must be Debian's. The host thus needs no keyring.
    Debian,
    /// Any key in this file.
    Keyring(&'a Path),
    Unchecked,
}

/// `InRelease`, which holds its signature, or `Release` with the `Release.gpg` beside it.
pub struct ReleaseFile {
    pub bytes: Vec<u8>,
    pub detached_signature: Option<Vec<u8>>,
}

impl ReleaseFile {
    /// The text that a key in `keyring` has signed, if `trust` accepts that key. Works in the folder `scratch`.
    pub fn signed_text(&self, keyring: &[u8], trust: Trust, scratch: &Path) -> Result<Vec<u8>, String> {
        let (status, text) = self
            .run_gpgv(keyring, scratch)
            .map_err(|cause| format!("gpgv, which comes with GnuPG, does not run here ({cause})"))?;
        // Its exit status fails a file with a signature by an unknown key, whatever other signatures that has.
        let lines =
            |keyword| status.lines().filter_map(move |line| line.strip_prefix("[GNUPG:] ")?.strip_prefix(keyword));
        let is_accepted = |key: &str| trust != Trust::Debian || DEBIAN_KEYS.contains(&key);
        if lines("BADSIG ").next().is_some() {
            Err("it was changed after it was signed".into())
        } else if lines("VALIDSIG ").filter_map(|line| line.split(' ').next()).any(is_accepted) {
            Ok(text)
        } else if let Trust::Keyring(path) = trust {
            Err(format!("no key in {}, which must be in binary form, has signed it", path.display()))
        } else {
            Err("none of Debian's keys that this sysemu knows has signed it".into())
        }
    }

    /// Returns the status lines, and the part of the file that they speak of.
    fn run_gpgv(&self, keyring: &[u8], scratch: &Path) -> io::Result<(String, Vec<u8>)> {
        let scratch = path::absolute(scratch)?;
        let write = |name: &str, bytes: &[u8]| fs::write(scratch.join(name), bytes).map(|()| scratch.join(name));
        let signed = scratch.join("signed");
        fs::remove_file(&signed).ok();
        let mut gpgv = Command::new("gpgv");
        gpgv.arg("--homedir").arg(&scratch).arg("--keyring").arg(write("keyring.gpg", keyring)?);
        match &self.detached_signature {
            Some(signature) => gpgv.args(["--status-fd", "1"]).arg(write("signature", signature)?),
            None => gpgv.args(["--status-fd", "1", "--output"]).arg(&signed),
        };
        let status = gpgv.arg(write("release", &self.bytes)?).stdin(Stdio::null()).output()?.stdout;
        let text =
            if self.detached_signature.is_some() { self.bytes.clone() } else { fs::read(signed).unwrap_or_default() };
        Ok((String::from_utf8_lossy(&status).into_owned(), text))
    }
}
