//! Virtio 1.1 over PCI, and the two devices that use it.

mod file_system;
mod network;
mod packet;
mod queue;
mod transport;

pub(crate) use file_system::FileSystem;
pub use file_system::MOUNT_TAG;
pub(crate) use network::NetworkCard;
pub use packet::tcp_payload;
pub(crate) use transport::Virtio;
