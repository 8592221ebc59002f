//! Plain data as bytes.

use std::io::{self, Read, Write};

use bincode::config::standard;
use bincode::error::DecodeError;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Bounds what a damaged value can make the decoder allocate.
pub(crate) const MAX_VALUE_BYTES: usize = 1 << 28;

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    bincode::serde::encode_to_vec(value, standard()).expect("plain data encodes")
}

/// A value of at most `LIMIT` bytes, and how many it has taken.
pub(crate) fn decode<T: DeserializeOwned, const LIMIT: usize>(bytes: &[u8]) -> Result<(T, usize), DecodeError> {
    bincode::serde::decode_from_slice(bytes, standard().with_limit::<LIMIT>())
}

/// Writes `value` to a stream, which may go on with anything else.
pub fn write_value(to: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    let bytes = encode(value);
    to.write_all(&(bytes.len() as u64).to_le_bytes())?;
    to.write_all(&bytes)
}

/// Reads what [`write_value`] has written.
pub fn read_value<T: DeserializeOwned>(from: &mut dyn Read) -> io::Result<T> {
    let (mut length, mut bytes) = ([0; 8], Vec::new());
    from.read_exact(&mut length)?;
    bytes.try_reserve_exact(u64::from_le_bytes(length) as usize)?;
    from.take(u64::from_le_bytes(length)).read_to_end(&mut bytes)?;
    Ok(decode::<T, MAX_VALUE_BYTES>(&bytes).map_err(io::Error::other)?.0)
}
