//! Little-endian fields of untrusted bytes.

pub fn u16_at(bytes: &[u8], offset: usize) -> Option<u16> {
    Some(u16::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

pub fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

pub fn u64_at(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// A pointer of `size` bytes, which is four or eight.
pub fn word_at(bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
    if size == 8 { u64_at(bytes, offset) } else { u32_at(bytes, offset).map(u64::from) }
}

/// The string at `offset`, without the zero that ends it.
pub fn string_at(bytes: &[u8], offset: usize) -> Option<&[u8]> {
    let rest = bytes.get(offset..)?;
    Some(&rest[..memchr::memchr(0, rest)?])
}
