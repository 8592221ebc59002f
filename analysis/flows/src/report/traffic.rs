//! The frames that passed through a PC's network card.

use serde::Serialize;

use sysemu_guest::Instant;

/// Which way a frame went, as the guest sees it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// From the guest.
    Out,
    /// To the guest.
    In,
}

/// One Ethernet frame.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct EthernetPacket {
    /// The guest time at which it passed.
    pub time_ns: u64,
    /// Which way it went.
    pub direction: Direction,
    /// Its size in bytes.
    pub length: u64,
    /// How many of those are tainted.
    pub tainted_bytes: u64,
    /// Its protocol and its two ends.
    pub summary: String,
    /// The frame itself. It may hold secrets, so it is never serialised.
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

/// The answer to `query --packets` on a PC.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Traffic {
    /// The moment asked about.
    #[serde(flatten)]
    pub at: Instant,
    /// Every frame up to it, in order.
    pub packets: Vec<EthernetPacket>,
}
