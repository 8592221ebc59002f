//! The tainted input of a run, indexed for comparison with memory.

use std::ops::Range;
use std::sync::OnceLock;

use super::spellings::Spellings;

/// Suffixes are ordered by this many bytes.
const SORT_KEY_BYTES: usize = 32;
/// Past this much input, only every `SPARSE_STEP`th position is indexed, which bounds the cost of a large file.
const DENSE_BYTES: usize = 1 << 18;
const SPARSE_STEP: usize = 64;

/// What the tainted sources delivered.
#[derive(Debug, Clone, Default)]
pub struct Secrets {
    text: Vec<u8>,
    /// The parts of `text` that each count as one whole secret, sorted by content.
    wholes: Vec<Range<usize>>,
    /// Positions in `text`, sorted by what follows them.
    suffixes: Vec<usize>,
    spellings: OnceLock<Spellings>,
}

impl Secrets {
    /// Indexes `streams`, in which each line is a secret, and `blobs`, which are one secret each.
    pub fn new(streams: &[Vec<u8>], blobs: &[Vec<u8>]) -> Self {
        let is_line_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
        let mut text = Vec::new();
        let mut wholes = Vec::new();
        for line in
            streams.iter().flat_map(|stream| stream.split_inclusive(is_line_end)).chain(blobs.iter().map(Vec::as_slice))
        {
            let length = line.iter().rposition(|byte| !is_line_end(byte)).map_or(0, |last| last + 1);
            if length > 0 {
                wholes.push(text.len()..text.len() + length);
            }
            // One random key in 128 ends like a line.
            if str::from_utf8(line).is_err() {
                wholes.push(text.len()..text.len() + line.len());
            }
            text.extend_from_slice(line);
        }
        wholes.sort_by_key(|range| &text[range.clone()]);
        wholes.dedup_by_key(|range| &text[range.clone()]);
        let dense = text.len().min(DENSE_BYTES);
        let mut suffixes: Vec<_> = (0..dense).chain((dense..text.len()).step_by(SPARSE_STEP)).collect();
        suffixes.sort_unstable_by_key(|&start| &text[start..text.len().min(start + SORT_KEY_BYTES)]);
        Self { text, wholes, suffixes, spellings: OnceLock::new() }
    }

    /// Recognises only the bytes themselves, and no encoding or decoding of them.
    pub(crate) fn literal(self) -> Self {
        Self { spellings: Spellings::default().into(), ..self }
    }

    pub(super) fn spellings(&self) -> &Spellings {
        self.spellings.get_or_init(|| Spellings::new(self.iter()))
    }

    /// Each whole secret, without its line end. One that is not text comes with it too.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.wholes.iter().map(|range| &self.text[range.clone()])
    }

    /// The input from each position that is indexed.
    pub(super) fn suffixes(&self) -> impl Iterator<Item = &[u8]> {
        self.suffixes.iter().map(|&start| &self.text[start..])
    }

    /// The length of the longest whole secret with which `bytes` begins.
    pub(crate) fn whole_at_start(&self, mut bytes: &[u8]) -> Option<usize> {
        loop {
            let after = self.wholes.partition_point(|range| &self.text[range.clone()] <= bytes);
            let nearest = &self.text[self.wholes[after.checked_sub(1)?].clone()];
            if bytes.starts_with(nearest) {
                return Some(nearest.len());
            }
            // Any shorter match is also a prefix of the nearest secret.
            bytes = &bytes[..common_length(bytes.iter().copied(), nearest)];
        }
    }

    /// How many leading `bytes` occur together somewhere in the input.
    pub(crate) fn longest_match(&self, bytes: impl Iterator<Item = u8> + Clone) -> usize {
        let key = |start: usize| self.text[start..].iter().copied().take(SORT_KEY_BYTES);
        let after = self.suffixes.partition_point(|&start| key(start).lt(bytes.clone().take(SORT_KEY_BYTES)));
        let neighbours = self.suffixes.iter().skip(after.saturating_sub(1)).take(2);
        neighbours.map(|&start| common_length(bytes.clone(), &self.text[start..])).max().unwrap_or(0)
    }
}

fn common_length(left: impl Iterator<Item = u8>, right: &[u8]) -> usize {
    left.zip(right).take_while(|(left, right)| left == *right).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_of_a_stream_are_secrets_but_a_blob_is_one() {
        let secrets = Secrets::new(&[b"pass\r\npassword\npassage\n".to_vec()], &[b"a\nb\n".to_vec()]);
        assert_eq!(secrets.iter().collect::<Vec<_>>(), [&b"a\nb"[..], b"pass", b"passage", b"password"]);
        assert_eq!(secrets.whole_at_start(b"password!"), Some(8));
        assert_eq!(secrets.whole_at_start(b"passive"), Some(4));
        assert_eq!(secrets.whole_at_start(b"pas"), None);
        assert_eq!(secrets.longest_match(b"ssage\na\nc".iter().copied()), 8);
        assert_eq!(secrets.longest_match(b"zzz".iter().copied()), 0);
    }

    #[test]
    fn the_last_byte_of_a_binary_key_may_be_that_of_a_line() {
        for key in [b"\x9c\xe1\x07\xff\n", b"\x9c\xe1\x07\xff\r"] {
            let secrets = Secrets::new(&[], &[key.to_vec()]);
            assert_eq!([&key[..], &key[..4]].map(|copy| secrets.whole_at_start(copy)), [Some(5), Some(4)]);
        }
    }
}
