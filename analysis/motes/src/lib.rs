//! What a recorded network of motes did: its frames, its pins and its energy. Each is found by replaying it.

mod activity;
mod energy;
mod observe;
mod packets;
mod waveform;

pub use activity::{Activity, Frame, Link, MoteActivity, activity};
pub use energy::{Energy, MoteEnergy, energy};
pub use observe::{MoteError, Span};
pub use packets::{Packet, Packets, Reception, packets};
pub use sysemu_micaz::{Part, ReceiveOutcome};
pub use waveform::Waveform;
