//! Plain data in a stream of bytes, which may go on with anything else.

use std::io::{self, Read, Write};

use bincode::config::standard;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn write_value(to: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    let bytes = bincode::serde::encode_to_vec(value, standard()).map_err(io::Error::other)?;
    to.write_all(&(bytes.len() as u64).to_le_bytes())?;
    to.write_all(&bytes)
}

/// Reads what [`write_value`] has written.
pub fn read_value<T: DeserializeOwned>(from: &mut dyn Read) -> io::Result<T> {
    let (mut length, mut bytes) = ([0; 8], Vec::new());
    from.read_exact(&mut length)?;
    bytes.try_reserve_exact(u64::from_le_bytes(length) as usize)?;
    from.take(u64::from_le_bytes(length)).read_to_end(&mut bytes)?;
    Ok(bincode::serde::decode_from_slice(&bytes, standard()).map_err(io::Error::other)?.0)
}
