//! What a topology file or a script does to a running network.

use anyhow::{Result, bail, ensure};
use sysemu_core::{Channel, Input, Revision};
use sysemu_micaz::{Control, NetworkConfig};
use sysemu_replay::{Board, Description};

use super::units::{index_of, parts_per_million, position};

/// A change to the mote with the ID `mote`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NetworkEvent {
    pub mote: u16,
    pub control: Control,
}

impl NetworkEvent {
    /// Takes `mote` to a position, in metres.
    pub(crate) fn moving(mote: u16, metres: &[f64]) -> Result<Self> {
        Ok(Self { mote, control: Control::Move(position(metres)?) })
    }

    /// Sets the probability that `to` misses a frame of `from`.
    pub(crate) fn link(from: u16, to: u16, loss: f64) -> Result<Self> {
        ensure!(from != to, "a link joins two different motes");
        Ok(Self { mote: from, control: Control::Link { to, loss_ppm: parts_per_million(loss)? } })
    }

    /// The input that makes it happen on the machine described.
    pub(crate) fn input_for(self, description: &Description) -> Result<Input> {
        let Board::Micaz(config) = &description.board else { bail!("this step needs a network of motes") };
        ensure!(
            description.revision >= Revision::Two as u32,
            "the motes of this recording are of machine revision 1, which has no events; record the run again"
        );
        self.input(config)
    }

    pub(crate) fn input(self, config: &NetworkConfig) -> Result<Input> {
        if let Control::Link { to, .. } = self.control {
            index_of(config, to)?;
        }
        Ok(Input { processor: index_of(config, self.mote)?, channel: Channel::Control, bytes: self.control.to_bytes() })
    }
}
