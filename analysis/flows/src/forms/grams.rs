//! A test that is quick enough for every store of a hash: may these bytes be a part of a copy?

use rustc_hash::FxHashSet;

use super::secrets::Secrets;

/// Every four bytes in a row of the secrets, in each form that has a name. Zeros are left out, here and in what is
/// compared with them, so wide characters match too.
pub(crate) struct Grams {
    words: FxHashSet<u32>,
    /// Whether a secret has each value.
    values: [bool; 256],
}

impl Grams {
    pub const LENGTH: usize = 4;

    pub fn of(secrets: &Secrets) -> Self {
        let (mut words, mut values) = (FxHashSet::default(), [false; 256]);
        for text in secrets.iter().chain(secrets.spellings().texts()) {
            let bytes: Vec<_> = text.iter().copied().filter(|&byte| byte != 0).collect();
            words.extend(bytes.array_windows().map(|&gram| u32::from_be_bytes(gram)));
        }
        secrets.iter().flatten().for_each(|&byte| values[usize::from(byte)] = true);
        Self { words, values }
    }

    pub fn has_value(&self, byte: u8) -> bool {
        self.values[usize::from(byte)]
    }

    /// Sets `matched` from the first to the last byte of each gram among the tainted `bytes`.
    pub fn mark(&self, bytes: &[u8], tags: &[u8], matched: &mut [bool]) {
        let (mut word, mut starts) = (0, [0; Self::LENGTH]);
        let offsets = (0..bytes.len()).filter(|&offset| tags[offset] != 0 && bytes[offset] != 0);
        for (count, offset) in offsets.enumerate() {
            (word, starts[count % Self::LENGTH]) = (word << 8 | u32::from(bytes[offset]), offset);
            if count + 1 >= Self::LENGTH && self.words.contains(&word) {
                matched[starts[(count + 1) % Self::LENGTH]..=offset].fill(true);
            }
        }
    }
}
