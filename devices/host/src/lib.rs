//! The host's ends of the PC's devices.
//!
//! Each turns what a device puts out into the bytes that go back in through the machine's input port. None of them
//! takes part in a replay: the recording holds their answers.

mod disk;
mod folders;
mod network;
mod partitions;

pub use disk::{DiskError, DiskImage};
pub use folders::{FolderServer, GuestMount, ShareError, Shares};
pub use network::{Forward, Network, NetworkError, PartedMessage, PcapWriter, summarise};
