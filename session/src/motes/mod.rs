//! Networks of motes: describing one, switching it on, and feeding it while it runs.

mod console;
mod event;
mod fuses;
mod host;
mod layout;
mod options;
mod plan;
mod schedule;
mod sensors;
mod serial_frames;
mod series;
mod symbols;
mod topology;
mod uart;
mod units;

use std::any::Any;

use anyhow::{Context, Result, bail};
use sysemu_core::{Channel, Input, Machine};
use sysemu_micaz::{Network, NetworkConfig};
use sysemu_replay::{Board, Description, Engine, Recorder};

pub use self::console::SerialLines;
pub use self::event::NetworkEvent;
pub use self::fuses::FuseSettings;
pub use self::host::MoteHost;
pub use self::options::MoteOptions;
pub use self::plan::Motes;
pub use self::sensors::SensorSetting;
pub(crate) use self::symbols::{add_recorded_symbols, add_symbols, check_sensors};
pub use self::uart::UartEnd;

impl Motes {
    /// The motes at power-on, programmed.
    pub(crate) fn build(&self, seed: u64, engine: Engine) -> Result<(Description, Box<dyn Machine>)> {
        let description = Description::new(Board::Micaz(NetworkConfig { seed, ..self.config.clone() }));
        let mut machine = description.build(engine)?;
        let network = (&mut *machine as &mut dyn Any).downcast_mut::<Network>().context("firmware needs motes")?;
        for (mote, plan) in network.motes.iter_mut().zip(&self.motes) {
            mote.load(&plan.firmware.flash, &plan.firmware.eeprom, &plan.external_flash);
        }
        Ok((description, machine))
    }

    /// What their recording will describe, but for the seed.
    pub(crate) fn description(&self) -> Description {
        Description::new(Board::Micaz(self.config.clone()))
    }

    /// Each mote's ELF file, if it has one.
    pub fn programs(&self) -> Vec<Option<Vec<u8>>> {
        self.motes.iter().map(|plan| plan.firmware.elf.clone()).collect()
    }
}

/// Logs the seed that decides noise, losses and EEPROM write times from now on.
pub(crate) fn seed(recorder: &mut Recorder, seed: u64) -> Result<()> {
    Ok(recorder.input(Input { processor: 0, channel: Channel::Entropy, bytes: seed.to_le_bytes().into() }, None)?)
}

/// The processor that `--mote` names, or else the first.
pub fn processor_of(description: &Description, mote: Option<u32>) -> Result<usize> {
    match (&description.board, mote) {
        (_, None) => Ok(0),
        (Board::Micaz(config), Some(id)) => units::index_of(config, id),
        (Board::Pc(_), Some(_)) => bail!("--mote needs a network of motes, and this is a PC"),
    }
}
