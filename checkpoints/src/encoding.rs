//! How values become frame bodies: bincode with variable-length integers, optionally under zstd.

use std::cell::RefCell;
use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;
use zstd::bulk::Decompressor;

use crate::MAX_FRAME_BYTES;

/// zstd's fastest ordinary level. Higher ones save a tenth of the bytes for twice the time.
pub(crate) const ZSTD_LEVEL: i32 = 1;

const CONFIG: bincode::config::Configuration<
    bincode::config::LittleEndian,
    bincode::config::Varint,
    bincode::config::Limit<MAX_FRAME_BYTES>,
> = bincode::config::standard().with_limit::<MAX_FRAME_BYTES>();

/// The bytes of `value`.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    bincode::serde::encode_to_vec(value, CONFIG).expect("plain data always encodes")
}

/// The value that fills `bytes` exactly.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    let (value, used) = bincode::serde::decode_from_slice(bytes, CONFIG).map_err(io::Error::other)?;
    if used != bytes.len() {
        return Err(io::Error::other("bytes are left over"));
    }
    Ok(value)
}

/// `bytes` as one zstd frame.
pub fn compress(bytes: &[u8]) -> Vec<u8> {
    zstd::bulk::compress(bytes, ZSTD_LEVEL).expect("compressing in memory cannot fail")
}

/// Undoes [`compress`]. The frame must state its size, so one past the limit is refused before it takes any memory.
pub fn decompress(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let stated = zstd::zstd_safe::get_frame_content_size(bytes).ok().flatten();
    let size = stated.ok_or_else(|| io::Error::other("it does not state its unpacked size"))?;
    if size > MAX_FRAME_BYTES as u64 {
        return Err(io::Error::other(format!("it unpacks to more than {} MiB", MAX_FRAME_BYTES >> 20)));
    }
    let mut output = Vec::new();
    output.try_reserve_exact(size as usize)?;
    decompress_into(bytes, &mut output)?;
    Ok(output)
}

/// Unpacks one zstd frame into the spare capacity of the empty `output`.
pub(crate) fn decompress_into(bytes: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
    thread_local! {
        /// Making one asks the CPU for its features, which takes longer in a virtual machine than a small frame does.
        static CONTEXT: RefCell<Decompressor<'static>> = RefCell::default();
    }
    CONTEXT.with_borrow_mut(|context| context.decompress_to_buffer(bytes, output)).map(drop)
}
