//! The usual ways to spell a secret as text.

const BASE64_DIGITS: &[u8; 62] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
/// The last two digits of base64, and of its variant for URLs and file names.
const BASE64_SIGNS: [&[u8; 2]; 2] = [b"+/", b"-_"];

/// `bytes` in hexadecimal and in base64. The latter comes in all three alignments, as other data may precede them.
pub fn encodings(bytes: &[u8]) -> Vec<Vec<u8>> {
    let hex: Vec<u8> = bytes.iter().flat_map(|byte| format!("{byte:02x}").into_bytes()).collect();
    let alignments = (0..3).filter_map(|skipped| bytes.get(skipped..));
    let in_base64 = alignments.flat_map(|rest| BASE64_SIGNS.map(|signs| base64(rest, signs)));
    [hex.to_ascii_uppercase(), hex].into_iter().chain(in_base64).collect()
}

/// Leaves out a last digit that depends on what follows.
fn base64(bytes: &[u8], signs: &[u8; 2]) -> Vec<u8> {
    let digits = [&BASE64_DIGITS[..], signs].concat();
    let digit = |bit: usize| {
        let pair = u16::from_be_bytes([bytes[bit / 8], bytes.get(bit / 8 + 1).copied().unwrap_or(0)]);
        digits[usize::from(pair >> (10 - bit % 8) & 63)]
    };
    (0..8 * bytes.len() / 6).map(|index| digit(6 * index)).collect()
}
