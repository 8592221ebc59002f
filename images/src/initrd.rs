//! The initial RAM disk, checked on the host: given a bad one, Linux only says that it cannot mount its root.

use std::io::{self, Read};
use std::path::Path;

use crate::compression::Compression;
use crate::initramfs::{Initramfs, MAGIC, TRAILER};

const CPIO_HEADER: usize = 110;
const CPIO_FILE_SIZE: usize = 54;
const CPIO_NAME_SIZE: usize = 94;
const CPIO_MAGIC_WITH_CHECKSUM: &[u8] = b"070702";
/// Linux also mounts these from a RAM disk: ext2, SquashFS, romfs, cramfs and the two kinds of Minix.
const FILE_SYSTEM_MAGICS: [(usize, &[u8]); 6] = [
    (0x438, b"\x53\xef"),
    (0, b"hsqs"),
    (0, b"-rom1fs-"),
    (0, b"\x45\x3d\xcd\x28"),
    (0x410, b"\x7f\x13"),
    (0x410, b"\x8f\x13"),
];
/// Every magic number lies within this many bytes of the start.
const START_BYTES: u64 = 0x800;
/// No guest has the memory for more.
const MAX_FILE_BYTES: u64 = 3 << 30;
/// More than fits in any guest's memory.
const MAX_CHECKED: u64 = 4 << 30;

/// Why an initial RAM disk cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum InitrdError {
    #[error("cannot read the initrd {path}: {cause}")]
    Unreadable { path: String, cause: io::Error },
    #[error("the initrd {0} is empty")]
    Empty(String),
    #[error("the initrd {0} is truncated or damaged; pack or copy it again")]
    Damaged(String),
    #[error("the initrd {0} is not a cpio archive; pack one with `find . | cpio -o -H newc`")]
    WrongKind(String),
}

/// A file that the boot loader places in RAM for the kernel.
#[derive(Clone, Debug)]
pub struct Initrd {
    name: String,
    bytes: Vec<u8>,
}

impl Initrd {
    /// Reads a file. Its format is the kernel's business, and is checked once the kernel is known to be Linux.
    pub fn read(path: &Path) -> Result<Self, InitrdError> {
        let name = path.display().to_string();
        match sysemu_text::read_at_most(path, MAX_FILE_BYTES) {
            Ok(bytes) if bytes.is_empty() => Err(InitrdError::Empty(name)),
            Ok(bytes) => Ok(Self { name, bytes }),
            Err(cause) => Err(InitrdError::Unreadable { path: name, cause }),
        }
    }

    /// Adds files, which replace those of the same path: Linux unpacks one archive after the other.
    pub fn append(&mut self, files: &Initramfs) {
        self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
        self.bytes.extend(files.pack());
    }

    /// The contents.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Checks that Linux could unpack or mount it.
    pub(crate) fn check_for_linux(&self) -> Result<(), InitrdError> {
        let damaged = || InitrdError::Damaged(self.name.clone());
        let mut rest = self.bytes.as_slice();
        while is_archive(rest) {
            rest = skip_archive(rest).ok_or_else(damaged)?;
            rest = &rest[rest.iter().take_while(|&&byte| byte == 0).count()..];
        }
        let unpacked = match Compression::detect(rest).map(|format| unpacked_start(format, rest)).transpose() {
            Ok(unpacked) => unpacked,
            Err(cause) if cause.kind() == io::ErrorKind::Unsupported => return Ok(()),
            Err(_) => return Err(damaged()),
        };
        let start = unpacked.as_deref().unwrap_or(rest);
        if is_archive(&self.bytes) || is_archive(start) || is_file_system(start) {
            return Ok(());
        }
        Err(InitrdError::WrongKind(self.name.clone()))
    }
}

impl From<&Initramfs> for Initrd {
    fn from(files: &Initramfs) -> Self {
        Self { name: "of the guest".into(), bytes: files.pack() }
    }
}

fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC.as_bytes()) || bytes.starts_with(CPIO_MAGIC_WITH_CHECKSUM)
}

fn is_file_system(bytes: &[u8]) -> bool {
    FILE_SYSTEM_MAGICS.iter().any(|&(offset, magic)| bytes.get(offset..).is_some_and(|at| at.starts_with(magic)))
}

/// The first bytes that `packed` unpacks to, if the rest unpacks too.
fn unpacked_start(format: Compression, packed: &[u8]) -> io::Result<Vec<u8>> {
    let (mut reader, mut start) = (format.reader(packed)?, Vec::new());
    reader.by_ref().take(START_BYTES).read_to_end(&mut start)?;
    io::copy(&mut reader.take(MAX_CHECKED), &mut io::sink())?;
    Ok(start)
}

/// What follows the cpio archive at the start of `rest`, or `None` if it breaks off.
fn skip_archive(mut rest: &[u8]) -> Option<&[u8]> {
    // Linux does not insist on the trailer.
    while !rest.is_empty() {
        let field = |offset: usize| usize::from_str_radix(str::from_utf8(rest.get(offset..offset + 8)?).ok()?, 16).ok();
        let name_end = CPIO_HEADER + field(CPIO_NAME_SIZE)?;
        let is_last = rest.get(CPIO_HEADER..name_end - 1)? == TRAILER.as_bytes();
        rest = rest.get((name_end.next_multiple_of(4) + field(CPIO_FILE_SIZE)?).next_multiple_of(4)..)?;
        if is_last {
            break;
        }
    }
    Some(rest)
}
