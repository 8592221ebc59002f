//! A table of times and values, as people, loggers and spreadsheets write it.
//!
//! Whatever could be read in two ways is an error that names the cause.

mod cells;
mod heading;
mod layout;
mod table;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result, bail, ensure};
use sysemu_core::Nanos;

use cells::{Notation, Times};
use heading::{Heading, Unit};
use layout::Layout;
use table::{Row, Table};

/// A series that begins after some 30 years counts from 1970.
const LATEST_START: Nanos = Nanos(1_000_000_000_000_000_000);

/// Whose readings to look for.
pub struct Sensor<'a> {
    pub name: &'a str,
    /// The names of the sensors on other channels.
    pub others: Vec<&'a str>,
    /// Otherwise it is in steps of the ADC.
    pub is_in_volts: bool,
}

pub struct Sample {
    pub line: usize,
    pub time: Nanos,
    pub value: f64,
}

impl Sensor<'_> {
    fn is_named_by(&self, heading: &Heading) -> bool {
        heading.mentions(self.name)
    }

    fn is_other(&self, heading: &Heading) -> bool {
        self.others.iter().any(|name| heading.mentions(name)) && !self.is_named_by(heading)
    }

    /// What turns a number in `unit` into one in the sensor's own.
    fn scale(&self, unit: Option<Unit>) -> Result<f64> {
        let name = self.name;
        match (unit, self.is_in_volts) {
            (None, _) | (Some(Unit::Steps), false) => Ok(1.0),
            (Some(Unit::Steps), true) => bail!("the values are in steps, and the {name} is in volts"),
            (Some(Unit::Named(unit)), true) => match unit.as_str() {
                "v" | "volt" | "volts" => Ok(1.0),
                "mv" | "millivolts" => Ok(1e-3),
                _ => bail!("the values are in {unit:?}, and the {name} is in volts"),
            },
            (Some(Unit::Named(unit)), false) => bail!(
                "the values are in {unit:?}, and {name} is in steps of the ADC, from 0 to 1023; convert them, and drop the unit"
            ),
        }
    }
}

/// The samples of `sensor`, in order of time. A row whose value is empty gives none.
pub fn parse(text: &str, sensor: &Sensor) -> Result<Vec<Sample>> {
    let table = Table::parse(text)?;
    let layout = Layout::of(&table, sensor)?;
    let (columns, notation) = (layout.columns(sensor)?, Notation::of(&table, &layout.data));
    let has_fractions = layout.data.iter().any(|row| row.cell(columns.time).contains(['.', ',']));
    let times =
        Times { heading: &layout.heading(columns.time), notation, has_fractions, unit: layout.time_unit(columns.time) };
    let time_of = |row: &Row| match (row.cell(columns.time), columns.date) {
        (clock, Some(date)) if clock.contains(':') => times.read(&format!("{} {clock}", row.cell(date))),
        (time, _) => times.read(time),
    };
    let scale = sensor.scale(layout.heading(columns.value).value_unit())?;
    let value_of = |row: &Row| match cells::split_unit(row.cell(columns.value)) {
        (number, unit) if !unit.is_empty() && cells::is_numeric(row.cell(columns.value)) => {
            let unit = heading::unit_in_word(&unit.to_lowercase()).unwrap_or(Unit::Named(unit.into()));
            Ok(notation.number(number)? * sensor.scale(Some(unit))?)
        }
        _ => anyhow::Ok(notation.number(row.cell(columns.value))? * scale),
    };

    let (mut samples, mut first, mut last) = (Vec::new(), None, 0);
    for row in layout.data.iter().filter(|row| [columns.time, columns.value].iter().any(|&it| !row.cell(it).is_empty()))
    {
        let mut add = || {
            let time = time_of(row)?;
            let now = time.since(*first.get_or_insert(time))?;
            ensure!(now >= std::mem::replace(&mut last, now), "the time goes backwards");
            let time = Nanos(now.try_into().unwrap_or(u64::MAX));
            ensure!(!samples.is_empty() || time < LATEST_START, "this time is a date; count from the start of the run");
            if !row.cell(columns.value).is_empty() {
                samples.push(Sample { line: row.line, time, value: value_of(row)? });
            }
            Ok(())
        };
        add().with_context(|| format!("line {}", row.line))?;
    }
    ensure!(!samples.is_empty(), "it holds no readings");
    Ok(samples)
}

/// A time with its unit.
pub fn nanos(text: &str) -> Result<Nanos> {
    Ok(sysemu_text::parse_duration(text)?.into())
}
