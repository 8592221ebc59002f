//! What the host gives a network at times that are known beforehand.
//!
//! A series of readings is read and held once, however many motes share it, and logged once for each row of them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use sysemu_core::{Channel, Input, Nanos};
use sysemu_micaz::Reading;

use super::sensors::SensorSetting;

#[derive(Clone, Debug)]
struct Series {
    /// What it was read from.
    origin: (SensorSetting, PathBuf),
    /// In order of time.
    readings: Arc<[(Nanos, Reading)]>,
    /// The indexes of the motes that measure it.
    motes: Vec<Range<usize>>,
}

/// Of two that are due at once, readings come first, and other inputs in the order in which they were added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Item {
    Reading { series: usize, index: usize },
    Input(usize),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Schedule {
    series: Vec<Series>,
    inputs: Vec<Input>,
    /// Each input that is still to come, and the next reading of each series.
    due: BinaryHeap<Reverse<(Nanos, Item)>>,
}

impl Schedule {
    pub fn add(&mut self, time: Nanos, input: Input) {
        self.due.push(Reverse((time, Item::Input(self.inputs.len()))));
        self.inputs.push(input);
    }

    /// Gives a mote the readings of `setting`, whose file is relative to `folder`. Motes must come in order.
    pub fn add_sensor(&mut self, mote: usize, setting: SensorSetting, folder: &Path) -> Result<()> {
        let origin = (setting, folder.to_owned());
        let Some(series) = self.series.iter_mut().find(|series| series.origin == origin) else {
            let mut readings = origin.0.readings(folder)?;
            readings.sort_by_key(|(time, _)| *time);
            readings.dedup_by_key(|(_, reading)| *reading);
            let first = Item::Reading { series: self.series.len(), index: 0 };
            self.due.extend(readings.first().map(|&(time, _)| Reverse((time, first))));
            let motes = std::iter::once(mote..mote + 1).collect();
            self.series.push(Series { origin, readings: readings.into(), motes });
            return Ok(());
        };
        match series.motes.last_mut() {
            Some(row) if row.end == mote => row.end += 1,
            _ => series.motes.push(mote..mote + 1),
        }
        Ok(())
    }

    /// When the next input is due.
    pub fn deadline(&self) -> Nanos {
        self.due.peek().map_or(Nanos::NEVER, |Reverse((time, _))| *time)
    }

    /// Takes the inputs that are due by `now`.
    pub fn take_due(&mut self, now: Nanos) -> Vec<Input> {
        let mut inputs = Vec::new();
        while self.deadline() <= now
            && let Some(Reverse((_, item))) = self.due.pop()
        {
            match item {
                Item::Input(index) => inputs.push(self.inputs[index].clone()),
                Item::Reading { series, index } => {
                    let Series { readings, motes, .. } = &self.series[series];
                    inputs.extend(motes.iter().map(|row| Input {
                        processor: row.start,
                        channel: Channel::Adc,
                        bytes: readings[index].1.to_shared_bytes(row.len() as u16),
                    }));
                    let next = Item::Reading { series, index: index + 1 };
                    self.due.extend(readings.get(index + 1).map(|&(time, _)| Reverse((time, next))));
                }
            }
        }
        inputs
    }
}
