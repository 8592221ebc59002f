//! Input that is tagged in parts.

use sysemu_taint::Source;

/// Bytes for the guest, and the source whose tag they carry.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Piece {
    pub bytes: Vec<u8>,
    pub source: Option<Source>,
}

impl Piece {
    /// Bytes that carry no tag.
    pub fn clean(bytes: impl Into<Vec<u8>>) -> Self {
        Self { bytes: bytes.into(), source: None }
    }
}
