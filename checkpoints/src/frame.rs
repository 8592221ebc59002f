//! The layout of a store: a preamble, then frames whose header and body each have a CRC-32.

use serde::{Deserialize, Serialize};

/// The most that one frame's body holds, packed or unpacked.
pub const MAX_FRAME_BYTES: usize = 512 << 20;

/// Magic, version, and the CRC of both.
pub(crate) const PREAMBLE_BYTES: usize = 16;

/// Kind, body length, body CRC, and the CRC of those three.
pub(crate) const HEADER_BYTES: usize = 13;

/// What a file must start with.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// What messages call such a file.
    pub name: &'static str,
    /// The first eight bytes.
    pub magic: [u8; 8],
    /// The version that this build writes. It reads that one and each before it, down to 1.
    pub version: u32,
}

impl Format {
    pub(crate) fn preamble(&self) -> [u8; PREAMBLE_BYTES] {
        let mut bytes = [0; PREAMBLE_BYTES];
        bytes[..8].copy_from_slice(&self.magic);
        bytes[8..12].copy_from_slice(&self.version.to_le_bytes());
        seal(&mut bytes);
        bytes
    }
}

/// A byte position in a store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Offset(pub u64);

impl Offset {
    /// Where the first frame starts.
    pub const FIRST: Self = Self(PREAMBLE_BYTES as u64);
}

/// What a frame holds. Callers choose their own, by custom a letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind(pub u8);

impl Kind {
    /// Compressed pages.
    pub const PAGES: Self = Self(b'p');
    /// Where the pages of one image are.
    pub const PAGE_TABLE: Self = Self(b'u');
    /// The same, as it was written before pages had deltas.
    pub const WHOLE_PAGE_TABLE: Self = Self(b't');
}

/// A frame's header, and where it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameHeader {
    /// Where the header starts.
    pub at: Offset,
    /// What the body holds.
    pub kind: Kind,
    pub(crate) length: u32,
    pub(crate) crc: u32,
}

impl FrameHeader {
    /// The size of a whole frame around `body_bytes` of content.
    pub const fn size_with(body_bytes: usize) -> u64 {
        (HEADER_BYTES + body_bytes) as u64
    }

    /// The size of this frame, header included.
    pub fn size(&self) -> u64 {
        Self::size_with(self.length as usize)
    }

    /// Where the next frame starts.
    pub fn end(&self) -> Offset {
        Offset(self.at.0 + self.size())
    }

    pub(crate) fn header(&self) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        bytes[0] = self.kind.0;
        bytes[1..5].copy_from_slice(&self.length.to_le_bytes());
        bytes[5..9].copy_from_slice(&self.crc.to_le_bytes());
        seal(&mut bytes);
        bytes
    }

    /// Returns `None` if the header fails its checksum.
    pub(crate) fn parse(at: Offset, bytes: &[u8; HEADER_BYTES]) -> Option<Self> {
        is_sealed(bytes).then(|| Self { at, kind: Kind(bytes[0]), length: word(bytes, 1), crc: word(bytes, 5) })
    }
}

/// The little-endian word at `at`.
pub(crate) fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}

/// Whether the last four bytes are the CRC of the rest.
pub(crate) fn is_sealed(bytes: &[u8]) -> bool {
    let content = bytes.len() - 4;
    crc32fast::hash(&bytes[..content]) == word(bytes, content)
}

fn seal(bytes: &mut [u8]) {
    let (content, crc) = bytes.split_at_mut(bytes.len() - 4);
    crc.copy_from_slice(&crc32fast::hash(content).to_le_bytes());
}
