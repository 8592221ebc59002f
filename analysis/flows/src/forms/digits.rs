//! Bytes spelled as hexadecimal, base32 or base64 text, and the way back.

use data_encoding::{BASE32_NOPAD_NOCASE, BASE64_NOPAD, BASE64URL_NOPAD, HEXLOWER_PERMISSIVE};

use crate::report::Encoding;

/// Hexadecimal in both cases, base32, base64, and its variant for URLs and file names.
const ALPHABETS: [(Encoding, &[u8]); 5] = [
    (Encoding::Hex, b"0123456789abcdef"),
    (Encoding::Hex, b"0123456789ABCDEF"),
    (Encoding::Base32, b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"),
    (Encoding::Base64, b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"),
    (Encoding::Base64, b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"),
];
/// Each decoder, with the number of bits in one of its digits.
const DECODERS: [(Encoding, &data_encoding::Encoding, usize); 4] = [
    (Encoding::Hex, &HEXLOWER_PERMISSIVE, 4),
    (Encoding::Base32, &BASE32_NOPAD_NOCASE, 5),
    (Encoding::Base64, &BASE64_NOPAD, 6),
    (Encoding::Base64, &BASE64URL_NOPAD, 6),
];

/// `bytes` in each alphabet, and in each alignment that the data before them can bring about.
pub fn in_digits(bytes: &[u8]) -> impl Iterator<Item = (Encoding, Vec<u8>)> {
    ALPHABETS.into_iter().flat_map(move |(encoding, alphabet)| {
        let width = alphabet.len().ilog2() as usize;
        let digit = move |bit: usize| {
            let pair = u16::from_be_bytes([bytes[bit / 8], bytes.get(bit / 8 + 1).copied().unwrap_or(0)]);
            alphabet[usize::from(pair >> (16 - width - bit % 8)) % alphabet.len()]
        };
        // A digit at either end that shares its bits with other data is left out.
        let end = (8 * bytes.len() + 1).saturating_sub(width);
        let starts = (0..width).step_by(1 << width.trailing_zeros());
        starts.map(move |start| (encoding, (start..end).step_by(width).map(digit).collect()))
    })
}

/// What `text` stands for in each alphabet that holds all of it. White space, padding and colons are skipped.
pub(crate) fn decodings(text: &[u8]) -> Vec<(Encoding, Vec<u8>)> {
    let is_digit = |byte: &u8| !byte.is_ascii_whitespace() && !b"=:".contains(byte);
    let digits: Vec<_> = text.strip_prefix(b"0x").unwrap_or(text).iter().copied().filter(is_digit).collect();
    let decode = |&(encoding, decoder, width): &(Encoding, &data_encoding::Encoding, usize)| {
        // Text that was cut anywhere is filled up to a whole group, and the bytes that this adds are dropped.
        let mut filled = digits.clone();
        filled.resize(digits.len().next_multiple_of(8), b'A');
        let mut bytes = decoder.decode(&filled).ok()?;
        bytes.truncate(digits.len() * width / 8);
        Some((encoding, bytes))
    };
    let mut all: Vec<_> = DECODERS.iter().filter_map(decode).collect();
    all.dedup();
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_decoded_in_every_alphabet_that_holds_it() {
        for (text, encoding) in [
            ("68756E746572323e", Encoding::Hex),
            ("0x68:75:6e:74:65:72:32:3e", Encoding::Hex),
            ("nb2w 45df oizd 4===", Encoding::Base32),
            ("aHVudGVy\r\nMj4=\n", Encoding::Base64),
        ] {
            assert!(decodings(text.as_bytes()).contains(&(encoding, b"hunter2>".into())), "{text}");
        }
        assert_eq!(decodings(b"hunter2!"), []);
    }
}
