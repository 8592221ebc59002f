//! User-mode networking: a gateway that lets forwarded connections in and lets nothing out.

mod connection;
mod dhcp;
mod forward;
mod gateway;
mod pcap;
mod segments;
mod summary;
mod wire;

pub use forward::{Forward, NetworkError};
pub use gateway::Network;
pub use pcap::PcapWriter;
pub use segments::PartedMessage;
pub use summary::summarise;
