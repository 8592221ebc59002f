//! Numbers as little-endian bytes.

pub(crate) fn all_zero(bytes: &[u8]) -> bool {
    let (words, rest) = bytes.as_chunks();
    words.iter().fold(0, |any, &word| any | u64::from_ne_bytes(word)) == 0 && rest.iter().all(|&byte| byte == 0)
}

#[inline]
pub(crate) fn first_nonzero(bytes: &[u8]) -> Option<usize> {
    const STRIDE: usize = 128;
    if bytes.first().is_some_and(|&byte| byte != 0) {
        return Some(0);
    }
    let start = bytes.chunks(STRIDE).position(|chunk| !all_zero(chunk))? * STRIDE;
    bytes[start..].iter().position(|&byte| byte != 0).map(|offset| start + offset)
}

/// Reads up to 16 bytes. The usual sizes are spelled out so that each is one move.
#[inline(always)]
pub(crate) fn from_little_endian(bytes: &[u8]) -> u128 {
    if let Ok(word) = bytes.try_into() {
        return u64::from_le_bytes(word).into();
    }
    if let Ok(vector) = bytes.try_into() {
        return u128::from_le_bytes(vector);
    }
    match *bytes {
        [a] => a.into(),
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => {
            let mut all = [0; 16];
            all[..bytes.len()].copy_from_slice(bytes);
            u128::from_le_bytes(all)
        }
    }
}

/// Writes up to 16 bytes. With `copy_from_slice` in each arm, the compiler would merge them into one call of `memcpy`.
#[inline(always)]
pub(crate) fn to_little_endian(bytes: &mut [u8], value: u128) {
    if let Ok(word) = <&mut [u8; 8]>::try_from(&mut *bytes) {
        *word = (value as u64).to_le_bytes();
    } else if let Ok(vector) = <&mut [u8; 16]>::try_from(&mut *bytes) {
        *vector = value.to_le_bytes();
    } else {
        match bytes {
            [a] => *a = value as u8,
            [a, b] => [*a, *b] = (value as u16).to_le_bytes(),
            [a, b, c, d] => [*a, *b, *c, *d] = (value as u32).to_le_bytes(),
            _ => bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]),
        }
    }
}
