//! FUSE messages, protocol 7.31, in the guest's byte order and with Linux's error numbers.

use std::io;

use super::shares::{Attributes, Kind};

const REQUEST_HEADER_SIZE: usize = 40;
const REPLY_HEADER_SIZE: usize = 16;
const BLOCK_SIZE: u32 = 4096;
/// How long the guest may cache an answer: for the whole run, so that it sees one version of each file.
const VALID_SECONDS: u64 = 1 << 31;

/// An error as Linux numbers it, whatever the host is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Errno {
    NoEntry = 2,
    Io = 5,
    Access = 13,
    NotAFolder = 20,
    Invalid = 22,
    ReadOnly = 30,
    NotImplemented = 38,
    Stale = 116,
}

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::InvalidFilename => Errno::NoEntry,
            io::ErrorKind::PermissionDenied => Errno::Access,
            io::ErrorKind::NotADirectory => Errno::NotAFolder,
            io::ErrorKind::InvalidInput => Errno::Invalid,
            _ => Errno::Io,
        }
    }
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Result<[u8; N], Errno> {
    bytes.get(offset..).and_then(<[u8]>::first_chunk).copied().ok_or(Errno::Invalid)
}

pub(super) struct Request<'a> {
    pub opcode: u32,
    pub node: u64,
    pub body: &'a [u8],
}

impl<'a> Request<'a> {
    pub fn parse(message: &'a [u8]) -> Result<Self, Errno> {
        Ok(Request {
            opcode: u32::from_le_bytes(field(message, 4)?),
            node: u64::from_le_bytes(field(message, 16)?),
            body: message.get(REQUEST_HEADER_SIZE..).ok_or(Errno::Invalid)?,
        })
    }

    /// The offset and size in a `fuse_read_in`.
    pub fn extent(&self) -> Result<(u64, u32), Errno> {
        Ok((u64::from_le_bytes(field(self.body, 8)?), u32::from_le_bytes(field(self.body, 16)?)))
    }
}

/// The whole reply to `request`.
pub(super) fn reply(request: &[u8], outcome: Result<Body, Errno>) -> Vec<u8> {
    let (error, body) = match outcome {
        Ok(body) => (0, body.0),
        Err(errno) => (-(errno as i32), Vec::new()),
    };
    let length = (REPLY_HEADER_SIZE + body.len()) as u32;
    let unique: [u8; 8] = field(request, 8).unwrap_or_default();
    [&length.to_le_bytes()[..], &error.to_le_bytes(), &unique, &body].concat()
}

/// What follows a reply's header.
#[derive(Default)]
pub(super) struct Body(pub Vec<u8>);

fn file_type(kind: Kind) -> u32 {
    match kind {
        Kind::Folder => 0o04,
        Kind::File => 0o10,
        Kind::Link => 0o12,
    }
}

impl Body {
    fn longs(mut self, values: &[u64]) -> Self {
        self.0.extend(values.iter().flat_map(|value| value.to_le_bytes()));
        self
    }

    fn words(mut self, values: &[u32]) -> Self {
        self.0.extend(values.iter().flat_map(|value| value.to_le_bytes()));
        self
    }

    fn padded_to(mut self, length: usize) -> Self {
        self.0.resize(length, 0);
        self
    }

    /// A `fuse_attr`. Root owns everything.
    fn with_attributes(self, node: u64, attributes: &Attributes) -> Self {
        let (size, time) = (attributes.size, attributes.modified_seconds);
        let mode = file_type(attributes.kind) << 12 | attributes.permissions;
        self.longs(&[node, size, size.div_ceil(512), time, time, time])
            .words(&[0, 0, 0, mode, 1, 0, 0, 0, BLOCK_SIZE, 0])
    }

    /// A `fuse_init_out`.
    pub fn init(max_readahead: u32) -> Self {
        const CACHE_SYMLINKS: u32 = 1 << 23;
        Body::default().words(&[7, 31, max_readahead, CACHE_SYMLINKS, 0, BLOCK_SIZE, 1]).padded_to(64)
    }

    /// A `fuse_entry_out`.
    pub fn entry(node: u64, attributes: &Attributes) -> Self {
        Body::default().longs(&[node, 0, VALID_SECONDS, VALID_SECONDS, 0]).with_attributes(node, attributes)
    }

    /// A `fuse_entry_out` that lets the guest remember that a name is absent.
    pub fn no_entry() -> Self {
        Body::default().longs(&[0, 0, VALID_SECONDS]).padded_to(128)
    }

    /// A `fuse_attr_out`.
    pub fn attributes(node: u64, attributes: &Attributes) -> Self {
        Body::default().longs(&[VALID_SECONDS, 0]).with_attributes(node, attributes)
    }

    /// A `fuse_statfs_out` with no free space.
    pub fn file_system() -> Self {
        Body::default().longs(&[0; 5]).words(&[BLOCK_SIZE, 255, BLOCK_SIZE]).padded_to(80)
    }

    /// A `fuse_dirent`.
    pub fn folder_entry(node: u64, next_offset: u64, name: &[u8], kind: Kind) -> Self {
        let mut entry = Body::default().longs(&[node, next_offset]).words(&[name.len() as u32, file_type(kind)]);
        entry.0.extend(name);
        let length = entry.0.len().next_multiple_of(8);
        entry.padded_to(length)
    }
}
