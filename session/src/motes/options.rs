//! The options of a network of motes.

use std::path::PathBuf;

use super::fuses::FuseSettings;
use super::sensors::SensorSetting;
use super::uart::UartEnd;

/// What the command line says about motes. Files and sensors apply to each mote that the topology gives no others.
#[derive(Clone, Debug, Default)]
pub struct MoteOptions {
    pub firmware: Option<PathBuf>,
    pub bootloader: Option<PathBuf>,
    pub fuses: FuseSettings,
    /// So many motes at one place, with IDs from 0.
    pub count: Option<usize>,
    pub topology: Option<PathBuf>,
    pub eeprom: Option<PathBuf>,
    pub flash: Option<PathBuf>,
    pub sensors: Vec<SensorSetting>,
    /// For the mote with the ID `chosen`, or else the first.
    pub uart: Option<UartEnd>,
    pub chosen: Option<u32>,
}
