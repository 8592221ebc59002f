//! The ways to spell a secret in a URL. Interpreters use tables of pointers, which taint does not follow.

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
