//! Numbers and times, in the spellings of spreadsheets and loggers.

use anyhow::{Context, Result, anyhow, bail, ensure};
use chrono::{DateTime, NaiveDateTime};

use super::heading::Heading;
use super::table::{Row, Table};

const SECOND: i128 = 1_000_000_000;
const MINUTE: i128 = 60 * SECOND;
const HOUR: i128 = 60 * MINUTE;
const DATE_FORMATS: [&str; 4] = ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M", "%Y/%m/%d %H:%M:%S%.f", "%Y/%m/%d %H:%M"];

/// Whether a cell is a reading or a time of any spelling, and so no heading.
pub fn is_numeric(cell: &str) -> bool {
    let (number, unit) = split_unit(cell);
    let has_unit = || Heading::new(unit).is_only_a_unit() || matches!(unit, "AM" | "PM" | "am" | "pm" | "Z");
    number.contains(|c: char| c.is_ascii_digit()) && has_unit() || sysemu_text::parse_duration(cell).is_ok()
}

/// `2.9 V` as its number and its unit.
pub fn split_unit(cell: &str) -> (&str, &str) {
    let is_in_number = |c: char| c.is_ascii_digit() || c.is_whitespace() || ".,:/+-'eET".contains(c);
    let digits = cell.split(|c| !is_in_number(c)).next().unwrap_or_default();
    let number = digits.trim_end_matches(|c: char| c.is_alphabetic() || c.is_whitespace());
    if number.starts_with(char::is_alphabetic) { ("", cell) } else { (number, cell[number.len()..].trim()) }
}

/// Which marks can stand for a decimal point in a file, where three digits follow.
#[derive(Clone, Copy)]
pub struct Notation {
    comma_is_decimal: bool,
    point_is_decimal: bool,
}

impl Notation {
    pub fn of(table: &Table, data: &[Row]) -> Self {
        let mut numbers = data.iter().flat_map(Row::filled).filter(|cell| is_numeric(cell));
        let (has_commas, has_points) = (numbers.clone().any(|it| it.contains(',')), numbers.any(|it| it.contains('.')));
        let may_be_comma = table.separator != Some(b',');
        Self { comma_is_decimal: may_be_comma && !has_points, point_is_decimal: !(may_be_comma && has_commas) }
    }

    pub fn number(self, cell: &str) -> Result<f64> {
        let is_gap = |c: char| matches!(c, '\u{a0}' | '\u{202f}' | '\'') || c == ' ' && self.comma_is_decimal;
        let is_thousands = |group: &str| group.bytes().take_while(u8::is_ascii_digit).count() == 3;
        let plain = if cell.split(is_gap).skip(1).all(is_thousands) { cell.replace(is_gap, "") } else { cell.into() };
        let may_mark_thousands =
            |mark| plain.split_once(mark).is_some_and(|(whole, rest)| !matches!(whole, "" | "0") && rest.len() == 3);
        ensure!(
            (self.comma_is_decimal || !may_mark_thousands(',')) && (self.point_is_decimal || !may_mark_thousands('.')),
            "the mark in {cell:?} could stand for thousands or for a fraction; save the file without thousands marks"
        );
        let number = plain.replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite());
        number.ok_or_else(|| anyhow!("{cell:?} is not a number"))
    }
}

/// A time as a cell gives it, in nanoseconds.
#[derive(Clone, Copy)]
pub enum Time {
    /// Since the start of the run.
    Elapsed(i128),
    /// A clock's or a stopwatch's hours, minutes and seconds.
    Clock(i128),
    /// Since 1970.
    Date(i128),
}

/// How to read one column of times.
pub struct Times<'a> {
    pub heading: &'a Heading,
    pub notation: Notation,
    /// Whether any cell has a fraction, so that `01:30` is minutes and seconds.
    pub has_fractions: bool,
    /// The nanoseconds in a bare number's unit.
    pub unit: Result<f64>,
}

impl Times<'_> {
    pub fn read(&self, cell: &str) -> Result<Time> {
        ensure!(!cell.is_empty(), "the reading has no time");
        if cell.contains(':') {
            return if cell.contains(['-', '/']) { date(cell) } else { self.clock(cell) };
        }
        if cell.starts_with(|c: char| c.is_ascii_digit()) && cell.ends_with(char::is_alphabetic) {
            return Ok(Time::Elapsed(sysemu_text::parse_duration(cell)?.as_nanos() as i128));
        }
        let number = self.notation.number(cell).context("a time is seconds since the start, or has a unit")?;
        ensure!(number >= 0.0, "the time {cell} is before the start");
        let unit = self.unit.as_ref().map_err(|error| anyhow!("{error}"))?;
        Ok(Time::Elapsed((number * unit).round() as i128))
    }

    fn clock(&self, cell: &str) -> Result<Time> {
        let malformed = || format!("{cell:?} is not a time; write it like 14:05:30.25");
        let (digits, suffix) = split_unit(cell);
        let field = |text: &str| text.replace(',', ".").parse().ok().filter(|number| (0.0..1e6).contains(number));
        let fields = digits.split(':').map(field).collect::<Option<Vec<f64>>>().with_context(malformed)?;
        let (hours, minutes, seconds) = match fields[..] {
            [hours, minutes, seconds] if minutes < 60.0 && seconds < 60.0 => (hours, minutes, seconds),
            [hours, minutes] if !suffix.is_empty() || self.heading.has_format("h:m") => (hours, minutes, 0.0),
            [minutes, seconds] if self.has_fractions || self.heading.has_format("m:s") => {
                return Ok(Time::Elapsed(((minutes * 60.0 + seconds) * 1e9).round() as i128));
            }
            [_, _] => {
                bail!("{cell} could be hours and minutes, or minutes and seconds; head it time (hh:mm) or time (mm:ss)")
            }
            _ => bail!(malformed()),
        };
        let hours = match suffix.to_lowercase().as_str() {
            "" => hours,
            "am" => hours % 12.0,
            "pm" => hours % 12.0 + 12.0,
            _ => bail!(malformed()),
        };
        Ok(Time::Clock((((hours * 60.0 + minutes) * 60.0 + seconds) * 1e9).round() as i128))
    }
}

fn date(cell: &str) -> Result<Time> {
    let text = cell.replace('T', " ").replace(',', ".");
    let with_offset = DateTime::parse_from_str(&text, "%Y-%m-%d %H:%M:%S%.f%#z").ok().map(|it| it.naive_utc());
    let date = with_offset.or_else(|| DATE_FORMATS.iter().find_map(|it| NaiveDateTime::parse_from_str(&text, it).ok()));
    // Either format would take the 01 of 01/02/24 for a year.
    let date = date.filter(|_| text.bytes().take_while(u8::is_ascii_digit).count() == 4);
    let date =
        date.with_context(|| format!("cannot tell the date in {cell:?}; write it like 2024-05-31 14:05:30"))?.and_utc();
    Ok(Time::Date(i128::from(date.timestamp()) * SECOND + i128::from(date.timestamp_subsec_nanos())))
}

impl Time {
    /// The nanoseconds since the start of the run, in a series that begins at `first`.
    pub fn since(self, first: Self) -> Result<i128> {
        match (first, self) {
            (Self::Elapsed(_), Self::Elapsed(now)) => Ok(now),
            // A stopwatch, which began with the run.
            (Self::Clock(..MINUTE), Self::Clock(now)) => Ok(now),
            (Self::Clock(..HOUR), Self::Clock(_)) => {
                bail!("the first time could be on a stopwatch or just after midnight; add a row for 0:00:00, or dates")
            }
            (Self::Clock(start), Self::Clock(now)) | (Self::Date(start), Self::Date(now)) => Ok(now - start),
            _ => bail!("this time is of another kind than the first; use numbers, clock times or dates throughout"),
        }
    }
}
