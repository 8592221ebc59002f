//! What a mote's sensors read: constants, or series from CSV files.

use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use sysemu_core::Nanos;
use sysemu_micaz::Reading;

use super::series::{self, Sample, Sensor};

/// The MicaZ sensor board's names for the ADC's channels. `adc0` to `adc7` and `battery` work too.
const NAMES: [(&str, u8); 7] =
    [("light", 1), ("temperature", 1), ("microphone", 2), ("accel-x", 3), ("accel-y", 4), ("mag-x", 5), ("mag-y", 6)];

/// `NAME=NUMBER` or `NAME=FILE`.
#[derive(Clone, Debug, PartialEq)]
pub struct SensorSetting {
    name: String,
    /// `None` for the battery.
    pub(super) channel: Option<u8>,
    value: String,
}

impl FromStr for SensorSetting {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, value) = text.split_once('=').context("write NAME=NUMBER or NAME=FILE, such as light=300")?;
        Self::new(name, value)
    }
}

/// `None` for the battery.
fn channel_of(name: &str) -> Result<Option<u8>> {
    let numbered = name.strip_prefix("adc").and_then(|number| number.parse().ok()).filter(|&channel| channel < 8);
    let channel = NAMES.iter().find(|known| known.0 == name).map(|known| known.1).or(numbered);
    let known = NAMES.map(|known| known.0).join(", ");
    ensure!(
        channel.is_some() || name == "battery",
        "no sensor is called {name:?}; choose from {known}, battery, adc0 to adc7"
    );
    Ok(channel)
}

impl SensorSetting {
    pub(super) fn new(name: &str, value: &str) -> Result<Self> {
        let name = name.trim().to_ascii_lowercase().replace('_', "-");
        Ok(Self { channel: channel_of(&name)?, name, value: value.trim().into() })
    }

    /// Each reading, and when it begins to hold. A file's path is relative to `folder`.
    pub(super) fn readings(&self, folder: &Path) -> Result<Vec<(Nanos, Reading)>> {
        if let Ok(constant) = self.value.parse() {
            return Ok(vec![(Nanos(0), self.reading(constant)?)]);
        }
        let path = folder.join(&self.value);
        self.series(&sysemu_text::read_file(&path)?).with_context(|| path.display().to_string())
    }

    fn reading(&self, value: f64) -> Result<Reading> {
        match self.channel {
            Some(channel) if (0.0..=1023.0).contains(&value) => {
                Ok(Reading::Sensor { channel, steps: value.round() as u16 })
            }
            None if (1.0..=6.0).contains(&value) => {
                Ok(Reading::Battery { millivolts: (1000.0 * value).round() as u16 })
            }
            Some(_) => bail!("{} is in steps of the ADC, from 0 to 1023, and cannot be {value}", self.name),
            None => bail!("the battery is in volts, from 1 to 6, and cannot be {value}"),
        }
    }

    fn series(&self, text: &str) -> Result<Vec<(Nanos, Reading)>> {
        let names = NAMES.iter().map(|&(name, channel)| (name, Some(channel))).chain([("battery", None)]);
        let numbered =
            ["adc0", "adc1", "adc2", "adc3", "adc4", "adc5", "adc6", "adc7"].into_iter().zip((0..).map(Some));
        let others = names.chain(numbered).filter(|(_, channel)| *channel != self.channel).map(|(name, _)| name);
        let sensor = Sensor { name: &self.name, others: others.collect(), is_in_volts: self.channel.is_none() };
        let reading = |(index, Sample { line, time, value })| {
            // The first value holds from the start.
            Ok((if index == 0 { Nanos(0) } else { time }, self.reading(value).with_context(|| format!("line {line}"))?))
        };
        series::parse(text, &sensor)?.into_iter().enumerate().map(reading).collect()
    }
}
