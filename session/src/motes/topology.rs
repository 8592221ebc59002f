//! The topology file, as it is written.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::Deserialize;
use sysemu_micaz::Control;
use toml::Value;

use super::event::NetworkEvent;
use super::fuses::FuseSettings;

/// For each sensor's name, a number or the name of a file.
pub type Sensors = BTreeMap<String, Value>;

/// Distances are in metres, and losses are probabilities.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Topology {
    /// For each mote that names none.
    pub firmware: Option<PathBuf>,
    /// These three likewise.
    pub bootloader: Option<PathBuf>,
    pub fuses: FuseSettings,
    pub sensors: Sensors,
    pub range: Option<f64>,
    pub loss: f64,
    pub noise: Option<u16>,
    #[serde(alias = "motes")]
    pub mote: Vec<MoteEntry>,
    #[serde(alias = "links")]
    pub link: Vec<LinkEntry>,
    pub inject: Vec<Injection>,
    #[serde(alias = "events")]
    pub event: Vec<EventEntry>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MoteEntry {
    /// By default, its place in the file, from 0.
    pub id: Option<u16>,
    pub firmware: Option<PathBuf>,
    pub bootloader: Option<PathBuf>,
    pub fuses: FuseSettings,
    pub position: Vec<f64>,
    pub boot: Option<String>,
    pub eeprom: Option<PathBuf>,
    pub flash: Option<PathBuf>,
    pub uart: Option<String>,
    pub sensors: Sensors,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LinkEntry {
    pub from: u16,
    pub to: u16,
    pub loss: f64,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Injection {
    pub at: String,
    /// By default, every mote hears it.
    pub mote: Option<u16>,
    /// In hexadecimal, without the length byte and the checksum.
    pub frame: String,
}

/// It names its mote by one of `kill`, `reboot` and `move`, or has a `link`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EventEntry {
    pub at: String,
    kill: Option<u16>,
    reboot: Option<u16>,
    #[serde(rename = "move")]
    moved: Option<u16>,
    position: Option<Vec<f64>>,
    link: Option<LinkEntry>,
}

impl EventEntry {
    pub fn event(&self) -> Result<NetworkEvent> {
        match (self.kill, self.reboot, self.moved, &self.position, &self.link) {
            (Some(mote), None, None, None, None) => Ok(NetworkEvent { mote, control: Control::Kill }),
            (None, Some(mote), None, None, None) => Ok(NetworkEvent { mote, control: Control::Reboot }),
            (None, None, Some(mote), Some(position), None) => NetworkEvent::moving(mote, position),
            (None, None, None, None, Some(link)) => NetworkEvent::link(link.from, link.to, link.loss),
            _ => bail!(
                "an event has one of `kill = ID`, `reboot = ID`, `move = ID` with `position = [x, y]`, and \
                 `link = {{ from = ID, to = ID, loss = CHANCE }}`"
            ),
        }
    }
}

impl Topology {
    /// Keys may be in any case.
    pub fn parse(text: &str) -> Result<Self> {
        // Only the strict attempt knows line numbers, so its error is the one to give.
        let relaxed = || in_lower_case(Value::Table(text.parse().ok()?)).try_into().ok();
        Ok(toml::from_str(text).or_else(|error| relaxed().ok_or(error))?)
    }
}

fn in_lower_case(value: Value) -> Value {
    match value {
        Value::Table(table) => {
            Value::Table(table.into_iter().map(|(key, value)| (key.to_lowercase(), in_lower_case(value))).collect())
        }
        Value::Array(values) => Value::Array(values.into_iter().map(in_lower_case).collect()),
        other => other,
    }
}
