//! The one decoder for text files that users write.

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};

use crate::file::read_at_most;

/// The largest text file that [`read_file`] accepts.
pub const MAX_FILE_BYTES: u64 = 64 << 20;

/// Bytes, read as text.
#[derive(Debug, PartialEq, Eq)]
pub struct Decoded<'a> {
    /// Without its byte order mark, and with U+FFFD for each malformed sequence.
    pub text: Cow<'a, str>,
    /// Whether no sequence was malformed.
    pub is_exact: bool,
}

/// Why a text file could not be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{} holds zero bytes, as a binary file or UTF-16 without a byte order mark does; save it as UTF-8 text", .0.display())]
    Binary(PathBuf),
}

/// Decodes UTF-8, or the UTF-16 that a byte order mark announces. No other encoding is guessed.
pub fn decode(bytes: &[u8]) -> Decoded<'_> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    Decoded { text, is_exact: !is_malformed }
}

/// Reads a text file. Every line ends in `\n` afterwards.
///
/// A legacy code page does no harm in a title or a comment. Where the spelling matters, the caller refuses U+FFFD.
pub fn read_file(path: &Path) -> Result<String, ReadError> {
    let bytes = read_at_most(path, MAX_FILE_BYTES).map_err(|cause| ReadError::Io { path: path.into(), cause })?;
    let text = decode(&bytes).text;
    if text.contains('\0') { Err(ReadError::Binary(path.into())) } else { Ok(with_newlines(&text)) }
}

/// `text` with the line ends of Unix, and without the Ctrl-Z with which DOS editors end a file.
pub fn with_newlines(text: &str) -> String {
    text.trim_end_matches('\x1a').replace("\r\n", "\n").replace('\r', "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "wait \"é\"\nmark done\n";

    #[test]
    fn every_encoding_and_line_end_gives_the_same_text() {
        for line_end in ["\n", "\r\n", "\r"] {
            let plain = TEXT.replace('\n', line_end);
            let marked = format!("\u{feff}{plain}");
            let little: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [plain.as_bytes(), marked.as_bytes(), &little, &big] {
                let Decoded { text, is_exact } = decode(bytes);
                assert_eq!((with_newlines(&text).as_str(), is_exact), (TEXT, true), "{bytes:x?}");
            }
        }
    }

    #[test]
    fn no_code_page_is_guessed() {
        assert_eq!(decode(b"caf\xe9\n"), Decoded { text: "caf\u{fffd}\n".into(), is_exact: false });
        assert_eq!(decode(b"a\0b\0").text, "a\0b\0");
    }
}
