//! The options that describe motes.

use std::path::PathBuf;

use sysemu_session::{FuseSettings, MoteOptions, SensorSetting, UartEnd};

/// The options of `run` and `record` that only a PC has.
const PC_ONLY: [&str; 10] =
    ["guest", "kernel", "memory", "cpu", "disk", "swap", "forward", "include", "sysroot", "from"];

#[derive(clap::Args)]
#[command(next_help_heading = "Motes")]
#[group(id = "mote-options", multiple = true, conflicts_with_all = PC_ONLY)]
pub struct MoteArgs {
    /// ELF, Intel HEX or S-records; or example:blink, sense, broadcast, beacon, receive, forward or leak
    #[arg(long, value_name = "FILE")]
    firmware: Option<PathBuf>,

    /// A second program, linked for the boot section, at which a reset then starts
    #[arg(long, value_name = "FILE")]
    bootloader: Option<PathBuf>,

    /// Any of the bytes low, high, extended and lock, such as high=0xd8 [default: the firmware's]
    #[arg(long, value_name = "NAME=BYTE,...")]
    fuses: Option<FuseSettings>,

    /// This many motes within range of each other, with IDs from 0 [default: 1]
    #[arg(long, value_name = "N", conflicts_with = "topology")]
    motes: Option<usize>,

    /// A network described in TOML
    #[arg(long, value_name = "FILE")]
    topology: Option<PathBuf>,

    /// What a sensor reads: steps of the ADC, or a CSV file of times and steps
    #[arg(long, value_name = "NAME=VALUE")]
    sensor: Vec<SensorSetting>,

    /// The first contents of the EEPROM
    #[arg(long, value_name = "FILE")]
    eeprom: Option<PathBuf>,

    /// The first contents of the external flash
    #[arg(long, value_name = "FILE")]
    flash: Option<PathBuf>,

    /// Attach the UART of the first mote, or of --mote, to `pty` or to `tcp:PORT` on 127.0.0.1
    #[arg(long, value_name = "WHERE")]
    uart: Option<UartEnd>,
}

impl MoteArgs {
    /// Whether any was given.
    pub fn is_used(&self) -> bool {
        let files = [&self.firmware, &self.bootloader, &self.topology, &self.eeprom, &self.flash]
            .into_iter()
            .any(Option::is_some);
        files || self.motes.is_some() || !self.sensor.is_empty() || self.uart.is_some() || self.fuses.is_some()
    }

    pub fn options(self, chosen: Option<u32>) -> MoteOptions {
        let Self { firmware, bootloader, fuses, motes, topology, sensor, eeprom, flash, uart } = self;
        let fuses = fuses.unwrap_or_default();
        MoteOptions {
            firmware,
            bootloader,
            fuses,
            count: motes,
            topology,
            eeprom,
            flash,
            sensors: sensor,
            uart,
            chosen,
        }
    }
}
