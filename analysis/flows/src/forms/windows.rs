//! A quick test for whether some bytes may be a part of a copy.

use rustc_hash::FxHashSet;

use super::secrets::Secrets;

const WORD_BYTES: usize = 8;
/// Fewer bytes match by chance all the time.
const MIN_WINDOW_BYTES: usize = 4;
/// So much of a secret is known with wide characters too.
const WIDENED_BYTES: usize = 1 << 10;

/// Every few bytes in a row of the secrets, in each form that has a name.
#[derive(Clone, Debug, Default)]
pub struct Windows {
    length: usize,
    words: FxHashSet<u64>,
}

impl Windows {
    pub fn of(secrets: &Secrets) -> Self {
        let length = secrets.iter().map(<[u8]>::len).min().unwrap_or(0).clamp(MIN_WINDOW_BYTES, WORD_BYTES);
        let mut words: FxHashSet<_> = secrets.suffixes().filter_map(|text| text.get(..length)).map(word).collect();
        let mut add = |text: &[u8]| words.extend(text.windows(length).map(word));
        secrets.spellings().texts().for_each(&mut add);
        for (secret, width) in secrets.iter().flat_map(|secret| [(secret, 2), (secret, 4)]) {
            let widen = |&byte: &u8| [byte, 0, 0, 0].into_iter().take(width);
            add(&secret.iter().take(WIDENED_BYTES).flat_map(widen).collect::<Vec<_>>());
        }
        words.remove(&0);
        Self { length, words }
    }

    /// How far a window reaches past its first byte.
    pub fn reach(&self) -> usize {
        self.length.saturating_sub(1)
    }

    /// Whether `bytes` holds a window.
    pub fn occur_in(&self, bytes: &[u8]) -> bool {
        !self.words.is_empty() && bytes.windows(self.length).any(|window| self.words.contains(&word(window)))
    }

    /// Likewise, but only at the start of each word. That finds every copy of 15 bytes, in an eighth of the time.
    pub fn occur_in_words(&self, bytes: &[u8]) -> bool {
        let mask = u64::MAX.unbounded_shr(8 * (WORD_BYTES - self.length) as u32);
        let mut words = bytes.as_chunks::<WORD_BYTES>().0.iter().map(|&word| u64::from_le_bytes(word) & mask);
        words.any(|word| word != 0 && self.words.contains(&word))
    }
}

fn word(window: &[u8]) -> u64 {
    sysemu_guest::little_endian(window)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_of_any_spelling_is_noticed() {
        let windows = Windows::of(&Secrets::new(&[], &[b"correct-horse".into()]));
        for text in [&b"..rect-hor.."[..], b"..636f7272..", b"c\0o\0r\0r\0", b"esroh-tce"] {
            assert!(windows.occur_in(text), "{}", text.escape_ascii());
        }
        assert!(!windows.occur_in(b"rect-ho.") && !windows.occur_in(&[0; 16]));
        assert!(windows.occur_in_words(b"......correct-horse"));
        assert!(Windows::of(&Secrets::new(&[], &[b"4711".into()])).occur_in(b"pin 4711"));
    }
}
