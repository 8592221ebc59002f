//! Follows a processor's threads and their call stacks.

mod calls;
mod cpu;
mod images;
mod shadow;
mod threads;
mod transfers;

pub(crate) use calls::Node;
pub(crate) use cpu::Cpu;
pub(crate) use images::{Code, Image, ImageId, Images};
pub(crate) use shadow::{Activation, Slot};
pub use threads::Context;
pub(crate) use threads::{Layout, ProcessId, Spawn, Threads};
pub(crate) use transfers::little_endian;
