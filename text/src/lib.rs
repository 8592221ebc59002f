//! Text as people write and read it: file encodings, sizes and times, and guest text that is safe to show.

mod decode;
mod display;
mod file;
mod units;

pub use decode::{Decoded, MAX_FILE_BYTES, ReadError, decode, read_file, with_newlines};
pub use display::{Count, Escaped, Size, Span, closest};
pub use file::read_at_most;
pub use units::{UnitError, parse_duration, parse_size};
