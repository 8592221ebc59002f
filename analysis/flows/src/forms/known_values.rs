//! Finds the parts of some bytes that also occur in a set of known values.

use memchr::memmem;
use rustc_hash::FxHashMap;

use super::digits::{decodings, in_digits};

/// So many bytes in a row are no chance.
const WINDOW: usize = 8;
/// Up to this size a value has every window indexed, and its encodings are known too. Past it, every eighth window is.
const SMALL_BYTES: usize = 64 << 10;
/// The sizes of the words whose bytes a hash or a cipher swaps.
const WORD_SIZES: [u64; 2] = [4, 8];

/// Values to look for.
#[derive(Default)]
pub struct KnownValues {
    values: Vec<Vec<u8>>,
    /// The index of the first value that has a window, and where.
    windows: FxHashMap<[u8; WINDOW], (u32, u32)>,
    bytes: usize,
}

impl KnownValues {
    /// Adds `value` as it is.
    pub fn add(&mut self, value: &[u8]) {
        let step = if value.len() <= SMALL_BYTES { 1 } else { WINDOW };
        for at in (0..value.len()).step_by(step) {
            if let Some(&window) = value[at..].first_chunk() {
                self.windows.entry(window).or_insert((self.values.len() as u32, at as u32));
            }
        }
        self.bytes += value.len();
        self.values.push(value.into());
    }

    /// Adds `value`, what it stands for if it is text, and the text that stands for it.
    pub fn add_with_spellings(&mut self, value: &[u8]) {
        self.add(value);
        // The text may have been cut in the middle of a group of digits.
        for text in (0..4).filter_map(|skipped| value.get(skipped..)) {
            decodings(text).iter().for_each(|(_, bytes)| self.add(bytes));
        }
        if value.len() <= SMALL_BYTES {
            in_digits(value).for_each(|(_, text)| self.add(&text));
        }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// For each of `bytes`, whether it is in a stretch that a value has too.
    pub fn cover(&self, bytes: &[u8]) -> Vec<bool> {
        if bytes.len() < WINDOW {
            let is_rare = 1 << (8 * bytes.len()) > 64 * self.bytes as u64;
            return vec![is_rare && self.values.iter().any(|it| memmem::find(it, bytes).is_some()); bytes.len()];
        }
        let (mut covered, mut at) = (vec![false; bytes.len()], 0);
        while let Some(window) = bytes[at..].first_chunk() {
            let Some(&(index, place)) = self.windows.get(window) else {
                at += 1;
                continue;
            };
            let (before, after) = self.values[index as usize].split_at(place as usize);
            let length = bytes[at..].iter().zip(after).take_while(|(a, b)| a == b).count();
            let open = bytes[..at].iter().zip(&covered[..at]).rev().take_while(|(_, covered)| !**covered);
            let back = open.zip(before.iter().rev()).take_while(|((a, _), b)| a == b).count();
            covered[at - back..at + length].fill(true);
            at += length + 1 - WINDOW;
        }
        covered
    }

    /// Likewise for `bytes` at `address`, which may hold a value backwards, or with the bytes of each word swapped.
    pub fn cover_in_any_order(&self, address: u64, bytes: &[u8]) -> Vec<bool> {
        let mut covered = self.cover(bytes);
        let swapped = |size: u64| {
            let offsets: Vec<_> = (0..bytes.len()).collect();
            let word = |offset: usize| address.wrapping_add(offset as u64) / size;
            offsets.chunk_by(|&a, &b| word(a) == word(b)).flat_map(|word| word.iter().rev().copied()).collect()
        };
        let orders =
            WORD_SIZES.into_iter().map(swapped).chain(std::iter::once_with(|| (0..bytes.len()).rev().collect()));
        for order in orders.take(if covered.contains(&false) { usize::MAX } else { 0 }) {
            let order: Vec<usize> = order;
            let reordered: Vec<_> = order.iter().map(|&offset| bytes[offset]).collect();
            order.into_iter().zip(self.cover(&reordered)).for_each(|(offset, is_known)| covered[offset] |= is_known);
        }
        covered
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covered(known: &str, address: u64, bytes: &[u8]) -> Vec<u8> {
        let mut values = KnownValues::default();
        values.add_with_spellings(known.as_bytes());
        bytes.iter().zip(values.cover_in_any_order(address, bytes)).filter(|it| it.1).map(|it| *it.0).collect()
    }

    #[test]
    fn a_value_is_found_in_any_spelling_and_order_but_its_neighbours_are_not() {
        let hex = "6162636465666768696a6b6c";
        assert_eq!(covered(hex, 0, b"KEYabcdefghijklKEY"), b"abcdefghijkl");
        assert_eq!(covered(hex, 0, b"lkjihgfedcba!"), b"lkjihgfedcba");
        assert_eq!(covered(hex, 6, b"..dcbahgfelkji"), b"dcbahgfelkji");
        assert_eq!(covered("abcdefghijkl", 0, b"YWJjZGVmZ2hpamts"), b"YWJjZGVmZ2hpamts");
        assert_eq!(covered(hex, 0, b"cdef"), b"cdef");
        assert_eq!(covered(hex, 0, b"c"), b"");
    }
}
