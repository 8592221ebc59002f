//! What the host tells a machine about the order in which its CPUs run.

use serde::{Deserialize, Serialize};

use crate::encoding::{decode, encode};
use crate::machine::{Channel, Input};

/// Bounds what a damaged input can make the decoder allocate.
const MAX_BYTES: usize = 1 << 12;

/// Input on [`Channel::Schedule`]. New kinds go at the end: recordings store the position.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Schedule {
    /// Each of these CPUs runs so many instructions in turn, and takes no interrupt. The last one then goes on.
    Order(Vec<(u8, u32)>),
    /// The CPU that is running does nothing for so many nanoseconds.
    Stall(u32),
    /// From now on, turns last about so many nanoseconds. The seed decides where each ends.
    Turns { nanoseconds: u32, seed: u64 },
}

impl Schedule {
    /// Each switch costs the host some microseconds for the TLB, and a CPU that is woken waits half of this.
    pub const USUAL_TURN: u32 = 400_000;

    pub fn to_input(&self) -> Input {
        Input { processor: 0, channel: Channel::Schedule, bytes: encode(self) }
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        decode::<Self, MAX_BYTES>(bytes).ok().map(|(schedule, _)| schedule)
    }
}
