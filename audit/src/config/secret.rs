//! A secret's value.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A pipe holds this much, so the secret is all there before the program starts.
pub const MAX_SECRET_BYTES: u64 = (1 << 20) - 1;
/// Enough is left when `free` has overwritten the first 16, and it fits a buffer of 32 with its line end.
const GENERATED_BYTES: usize = 24;
const ALPHABET: &[u8] = b"ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz23456789";

/// Where the user has put a secret, or a template for one.
#[derive(Clone, Debug)]
pub enum Secret {
    Given(Vec<u8>),
    File(PathBuf),
}

/// A secret's bytes, and how they were stored.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Value {
    pub bytes: Vec<u8>,
    /// Whether it is a binary key, to which nothing may be added.
    pub is_binary: bool,
    /// What followed it in its file.
    pub line_end: &'static [u8],
}

impl Value {
    /// These very bytes.
    pub fn exact(bytes: Vec<u8>) -> Self {
        Self { bytes, ..Self::default() }
    }

    /// What a person meant who saved `contents`: text without an editor's additions, or else every byte.
    pub fn saved(contents: &[u8]) -> Self {
        let Some(text) = as_text(contents) else { return Self { is_binary: true, ..Self::exact(contents.into()) } };
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let lines: Vec<_> = text.split('\n').skip_while(|line| line.trim().is_empty()).collect();
        let kept = lines.iter().rposition(|line| !line.trim().is_empty()).map_or(0, |last| last + 1);
        let line_end: &[u8] = if kept < lines.len() { b"\n" } else { b"" };
        Self { line_end, ..Self::exact(lines[..kept].join("\n").into()) }
    }

    /// The secret in a file that the program must find just as it is.
    pub fn in_place(contents: &[u8]) -> Self {
        let is_text = as_text(contents).is_some_and(|text| text.as_bytes() == contents);
        let line_end = [&b"\r\n"[..], b"\n"].into_iter().find(|end| is_text && contents.ends_with(end));
        let line_end = line_end.unwrap_or_default();
        Self { bytes: contents[..contents.len() - line_end.len()].into(), is_binary: !is_text, line_end }
    }

    /// A password in which no character comes twice, so that each one found shows where in it it belongs.
    pub fn generated(seed: u64, index: usize) -> Self {
        let mut characters = ALPHABET.to_vec();
        let seed = seed ^ (index as u64).reverse_bits();
        characters.sort_by_key(|&character| xxh3_64_with_seed(&[character], seed));
        Self::exact(characters[..GENERATED_BYTES].into())
    }
}

/// `contents` as text, if that is what they are. A key may begin like a byte order mark by chance, and nearly any bytes
/// are valid UTF-16, but they then spell no ASCII character, not even a line end.
pub fn as_text(contents: &[u8]) -> Option<String> {
    let (encoding, mark_bytes) = Encoding::for_bom(contents).unwrap_or((UTF_8, 0));
    let text = encoding.decode_without_bom_handling_and_without_replacement(&contents[mark_bytes..])?;
    let is_printable = text.chars().all(|character| !character.is_control() || "\t\r\n".contains(character));
    (is_printable && (encoding == UTF_8 || text.chars().any(|character| character.is_ascii()))).then(|| text.into())
}

/// The contents of a file that holds a secret.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let contents = sysemu_text::read_at_most(path, MAX_SECRET_BYTES + 1)
        .with_context(|| format!("cannot read the secret from {}", path.display()))?;
    ensure!(contents.len() as u64 <= MAX_SECRET_BYTES, "{} is too large: a secret is under 1 MiB", path.display());
    Ok(contents)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_the_same_however_an_editor_saves_it() {
        let secret = " pass wörd \n\nsecond line";
        for (start, end) in [("", ""), ("", "\n"), ("", "\n\n \t\n"), ("\n", "\n")] {
            for line_end in ["\n", "\r\n", "\r"] {
                let text = format!("{start}{secret}{end}").replace('\n', line_end);
                let marked = format!("\u{feff}{text}");
                let wide = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect::<Vec<_>>();
                for saved in [text.as_bytes(), marked.as_bytes(), &wide(u16::to_le_bytes), &wide(u16::to_be_bytes)] {
                    let line_end: &[u8] = if end.is_empty() { b"" } else { b"\n" };
                    assert_eq!(Value::saved(saved), Value { line_end, ..Value::exact(secret.into()) }, "{saved:x?}");
                    let Value { bytes, line_end, .. } = Value::in_place(saved);
                    assert_eq!([&bytes, line_end].concat(), saved);
                }
            }
        }
    }

    #[test]
    fn a_binary_key_keeps_what_looks_like_a_mark_or_a_line_end() {
        let counting: Vec<u8> = (0..32).chain(*b"\r\n").collect();
        for key in [&counting[..], b"\xff\xfe\x81\x92\xa3\xb4\xc5\x0a", b"\xef\xbb\xbf\x80key\n", b"a\0b\0\n"] {
            assert_eq!(Value::saved(key), Value { is_binary: true, ..Value::exact(key.into()) });
        }
    }
}
