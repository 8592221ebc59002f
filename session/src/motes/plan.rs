//! From options and a topology file to a checked network, with all its files read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use sysemu_core::{Channel, Input};
use sysemu_images::{Firmware, Storage};
use sysemu_micaz::{MAX_BODY_BYTES, NetworkConfig};

use super::fuses::FuseSettings;
use super::layout::layout;
use super::options::MoteOptions;
use super::schedule::Schedule;
use super::sensors::SensorSetting;
use super::series::nanos;
use super::topology::{Injection, MoteEntry, Sensors, Topology};
use super::uart::UartEnd;
use super::units::index_of;

#[derive(Clone, Debug)]
pub(super) struct MotePlan {
    pub firmware: Firmware,
    pub external_flash: Vec<u8>,
    pub uart: Option<UartEnd>,
}

/// A network that is ready to be switched on.
#[derive(Clone, Debug, Default)]
pub struct Motes {
    pub(super) config: NetworkConfig,
    pub(super) motes: Vec<MotePlan>,
    pub(super) schedule: Schedule,
    files: BTreeSet<PathBuf>,
}

impl Motes {
    /// Reads every file that `options` lead to.
    pub fn load(options: &MoteOptions) -> Result<Self> {
        options.with_topology(|topology, folder| Self::of(topology, folder, options))
    }

    /// The firmware, images and sensor files that were read.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter()
    }

    /// The same motes, with sensors that read exactly what they are set to.
    pub fn without_noise(self) -> Self {
        Self { config: NetworkConfig { noise: 0, ..self.config }, ..self }
    }

    /// One mote for each firmware, all at one place.
    pub fn of_firmware(files: &[&str]) -> Result<Self> {
        let entry = |file: &&str| MoteEntry { firmware: Some(file.into()), ..MoteEntry::default() };
        let topology = Topology { mote: files.iter().map(entry).collect(), ..Topology::default() };
        Self::of(&topology, Path::new(""), &MoteOptions::default())
    }

    fn of(topology: &Topology, folder: &Path, options: &MoteOptions) -> Result<Self> {
        let mut motes = Self { config: layout(topology, options)?, ..Self::default() };
        for (index, entry) in (0..).zip(&topology.mote) {
            let id = entry.id.unwrap_or(index);
            let firmware = entry.firmware.clone().or(topology.firmware.clone());
            let bootloader = entry.bootloader.clone().or(topology.bootloader.clone());
            let added = motes.add_sensors([&topology.sensors, &entry.sensors], folder, options).and_then(|()| {
                motes.add(id, &MoteEntry { firmware, bootloader, ..entry.clone() }, topology.fuses, folder, options)
            });
            if options.topology.is_some() { added.with_context(|| format!("mote {id}")) } else { added }?;
        }
        let chosen = &mut motes.motes[options.chosen.map_or(Ok(0), |id| index_of(&motes.config, id))?];
        chosen.uart = options.uart.or(chosen.uart);
        for injection in &topology.inject {
            motes.inject(injection).with_context(|| format!("the frame injected at {}", injection.at))?;
        }
        for entry in &topology.event {
            let timed = || -> Result<_> { Ok((nanos(&entry.at)?, entry.event()?.input(&motes.config)?)) };
            let (time, input) = timed().with_context(|| format!("the event at {}", entry.at))?;
            motes.schedule.add(time, input);
        }
        Ok(motes)
    }

    fn add(
        &mut self,
        id: u16,
        entry: &MoteEntry,
        usual_fuses: FuseSettings,
        folder: &Path,
        options: &MoteOptions,
    ) -> Result<()> {
        let beside = |path: &PathBuf| {
            if path.to_string_lossy().starts_with("example:") { path.clone() } else { folder.join(path) }
        };
        let file = |own: &Option<PathBuf>, usual: &Option<PathBuf>| own.as_ref().map(beside).or(usual.clone());
        let path = file(&entry.firmware, &options.firmware);
        let images = [file(&entry.eeprom, &options.eeprom), file(&entry.flash, &options.flash)];
        self.files.extend(images.into_iter().chain([path.clone()]).flatten());
        let mut firmware =
            Firmware::read(&path.context("a mote needs firmware: give --firmware FILE, such as example:blink")?)?;
        if let Some(path) = file(&entry.eeprom, &options.eeprom) {
            firmware.eeprom = Storage::Eeprom.read(&path)?;
        }
        if let Some(path) = file(&entry.bootloader, &options.bootloader) {
            firmware.add_bootloader(&path)?;
            self.files.insert(path);
        }
        firmware.fuses = entry.fuses.apply(usual_fuses.apply(options.fuses.apply(firmware.fuses)));
        firmware.set_id(id);
        let external_flash =
            file(&entry.flash, &options.flash).map(|path| Storage::ExternalFlash.read(&path)).transpose()?;

        self.config.motes[self.motes.len()].fuses = firmware.fuses;
        let uart = entry.uart.as_deref().map(str::parse).transpose()?;
        self.motes.push(MotePlan { firmware, external_flash: external_flash.unwrap_or_default(), uart });
        Ok(())
    }

    /// Schedules the readings of the next mote. For each channel, the last of `options` and `tables` to name it counts.
    fn add_sensors(&mut self, tables: [&Sensors; 2], folder: &Path, options: &MoteOptions) -> Result<()> {
        let mut settings = BTreeMap::new();
        settings.extend(options.sensors.iter().map(|setting| (setting.channel, (setting.clone(), Path::new("")))));
        for (name, value) in tables.into_iter().flatten() {
            let value = match value {
                toml::Value::String(text) => text.clone(),
                toml::Value::Integer(number) => number.to_string(),
                toml::Value::Float(number) => number.to_string(),
                _ => bail!("{name} must be a number or a file"),
            };
            let setting = SensorSetting::new(name, &value)?;
            self.files.insert(folder.join(value.trim()));
            settings.insert(setting.channel, (setting, folder));
        }
        for (setting, folder) in settings.into_values() {
            self.schedule.add_sensor(self.motes.len(), setting, folder)?;
        }
        Ok(())
    }

    fn inject(&mut self, injection: &Injection) -> Result<()> {
        let digits: String = injection.frame.split_whitespace().collect();
        let bytes = hex::decode(digits).ok().context("it must be pairs of hexadecimal digits")?;
        ensure!(bytes.len() <= MAX_BODY_BYTES, "it has {} bytes, and {MAX_BODY_BYTES} fit", bytes.len());
        let only = injection.mote.map(|id| index_of(&self.config, id)).transpose()?;
        let (time, hearers) = (nanos(&injection.at)?, only.map_or(0..self.motes.len(), |index| index..index + 1));
        for processor in hearers {
            self.schedule.add(time, Input { processor, channel: Channel::Radio, bytes: bytes.clone() });
        }
        Ok(())
    }
}
