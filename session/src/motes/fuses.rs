//! Fuse and lock bytes that the user sets.

use std::str::FromStr;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use sysemu_micaz::Fuses;

/// `low=0xff,high=0xd8`. What is left out stays as the firmware has it.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FuseSettings {
    #[serde(alias = "lfuse")]
    low: Option<u8>,
    #[serde(alias = "hfuse")]
    high: Option<u8>,
    #[serde(alias = "efuse")]
    extended: Option<u8>,
    lock: Option<u8>,
}

impl FuseSettings {
    pub(super) fn apply(self, fuses: Fuses) -> Fuses {
        Fuses {
            low: self.low.unwrap_or(fuses.low),
            high: self.high.unwrap_or(fuses.high),
            extended: self.extended.unwrap_or(fuses.extended),
            lock: self.lock.unwrap_or(fuses.lock),
        }
    }
}

impl FromStr for FuseSettings {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut settings = Self::default();
        for setting in text.to_ascii_lowercase().split(',') {
            let (name, value) = setting.split_once('=').context("write NAME=BYTE, such as high=0xd8")?;
            let fuse = match name.trim() {
                "low" | "lfuse" => &mut settings.low,
                "high" | "hfuse" => &mut settings.high,
                "extended" | "efuse" => &mut settings.extended,
                "lock" => &mut settings.lock,
                name => bail!("no fuse is called {name:?}; choose from low, high, extended and lock"),
            };
            let byte = value.trim().strip_prefix("0x").and_then(|digits| u8::from_str_radix(digits, 16).ok());
            *fuse = Some(byte.with_context(|| format!("{value:?} is no byte in hexadecimal, such as 0xd8"))?);
        }
        Ok(settings)
    }
}
