//! The usual ways to spell a secret as text. Interpreters use tables of pointers, which taint does not follow.

/// Hexadecimal in both cases, base32, base64, and its variant for URLs and file names.
const ALPHABETS: [&[u8]; 5] = [
    b"0123456789abcdef",
    b"0123456789ABCDEF",
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567",
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_",
];

/// `bytes` in each alphabet, and in each alignment that the data before them can bring about.
pub fn in_digits(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    ALPHABETS.into_iter().flat_map(move |alphabet| {
        let width = alphabet.len().ilog2() as usize;
        let digit = move |bit: usize| {
            let pair = u16::from_be_bytes([bytes[bit / 8], bytes.get(bit / 8 + 1).copied().unwrap_or(0)]);
            alphabet[usize::from(pair >> (16 - width - bit % 8)) % alphabet.len()]
        };
        // A digit at either end that shares its bits with other data is left out.
        let starts = (0..width).step_by(1 << width.trailing_zeros());
        starts
            .map(move |start| (start..(8 * bytes.len() + 1).saturating_sub(width)).step_by(width).map(digit).collect())
    })
}

/// `bytes` as a URL has them: in a path, in any other part, and in a form.
pub fn percent_encoded(bytes: &[u8]) -> [Vec<u8>; 3] {
    [(b'/', b'/'), (b'-', b'-'), (b' ', b'+')].map(|(special, spelling)| {
        let encode = |&byte: &u8| match byte {
            _ if byte == special => vec![spelling],
            _ if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => vec![byte],
            _ => format!("%{byte:02X}").into_bytes(),
        };
        bytes.iter().flat_map(encode).collect()
    })
}
