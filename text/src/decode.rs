//! The one decoder for text files that users write.

use std::io;
use std::path::{Path, PathBuf};

use crate::file::read_at_most;

/// The largest text file that [`read_file`] accepts.
pub const MAX_FILE_BYTES: u64 = 64 << 20;

/// Why some bytes are not text.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// A legacy code page cannot be told from another, so none is guessed.
    #[error("line {line} is not valid {encoding}; save the file as UTF-8")]
    Encoding { line: usize, encoding: &'static str },
    /// The bytes hold NUL characters.
    #[error("it is a binary file, not text")]
    Binary,
}

/// Why a text file could not be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("cannot read {}: {cause}", path.display())]
    Decode { path: PathBuf, cause: DecodeError },
}

/// Reads a text file and [`decode`]s it.
pub fn read_file(path: &Path) -> Result<String, ReadError> {
    let bytes = read_at_most(path, MAX_FILE_BYTES).map_err(|cause| ReadError::Io { path: path.into(), cause })?;
    decode(&bytes).map_err(|cause| ReadError::Decode { path: path.into(), cause })
}

/// Decodes UTF-8 or UTF-16, with or without a byte order mark. Every line ends in `\n` afterwards.
pub fn decode(bytes: &[u8]) -> Result<String, DecodeError> {
    let text = match bytes {
        [0xff, 0xfe, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] => utf16(bytes, u16::from_be_bytes)?,
        // Without a mark, UTF-16 shows in the zero halves of its first ASCII characters.
        [1..=255, 0] | [1..=255, 0, 1..=255, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0, 1..=255] | [0, 1..=255, 0, 1..=255, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ if bytes.contains(&0) => return Err(DecodeError::Binary),
        _ => utf8(bytes)?,
    };
    if text.contains('\0') {
        return Err(DecodeError::Binary);
    }
    // DOS editors end a file with Ctrl-Z.
    let body = text.trim_start_matches('\u{feff}').trim_end_matches('\x1a');
    Ok(with_newlines(body))
}

fn with_newlines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// The error for a fault that comes right after the text `read`.
fn invalid_after(read: &str, encoding: &'static str) -> DecodeError {
    DecodeError::Encoding { line: 1 + with_newlines(read).matches('\n').count(), encoding }
}

fn utf8(bytes: &[u8]) -> Result<String, DecodeError> {
    match bytes.utf8_chunks().next() {
        Some(chunk) if !chunk.invalid().is_empty() => Err(invalid_after(chunk.valid(), "UTF-8")),
        whole => Ok(whole.map_or("", |chunk| chunk.valid()).to_owned()),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, DecodeError> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut text = String::new();
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(character.map_err(|_| invalid_after(&text, "UTF-16"))?);
    }
    if odd_byte.is_empty() { Ok(text) } else { Err(invalid_after(&text, "UTF-16")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "wait \"é\"\nmark done\n";

    #[test]
    fn every_encoding_and_line_end_gives_the_same_text() {
        for line_end in ["\n", "\r\n", "\r"] {
            for mark in ["", "\u{feff}"] {
                let saved = format!("{mark}{}", TEXT.replace('\n', line_end));
                let little: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
                let big: Vec<u8> = saved.encode_utf16().flat_map(u16::to_be_bytes).collect();
                for bytes in [saved.as_bytes(), &little, &big] {
                    assert_eq!(decode(bytes).as_deref(), Ok(TEXT), "{bytes:x?}");
                }
            }
        }
    }

    #[test]
    fn what_is_not_text_is_refused_with_its_line() {
        assert_eq!(decode(b"one\ncaf\xe9\n"), Err(DecodeError::Encoding { line: 2, encoding: "UTF-8" }));
        assert_eq!(decode(b"one\rtwo\r\n\xe9"), Err(DecodeError::Encoding { line: 3, encoding: "UTF-8" }));
        assert_eq!(decode(b"\xff\xfe\n\0a"), Err(DecodeError::Encoding { line: 2, encoding: "UTF-16" }));
        assert_eq!(decode(b"\x7fELF\x02\x01\x01\0\0"), Err(DecodeError::Binary));
    }
}
