//! System calls of both widths, by name.

mod arguments;
mod decode;

pub use decode::{SystemCall, is_system_call};
