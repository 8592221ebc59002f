//! A table of times and values, as people and spreadsheets write it.

use anyhow::{Context, Result, anyhow, ensure};
use sysemu_core::Nanos;

/// What a header may call the column of times.
const TIME_NAMES: [&str; 6] = ["time", "t", "timestamp", "seconds", "elapsed", "ms"];
/// A series that begins after some 30 years counts from 1970.
const LATEST_START: Nanos = Nanos(1_000_000_000_000_000_000);

/// Whose values a column's heading says that it holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Heading {
    Wanted,
    OtherSensor,
    Unknown,
}

pub struct Sample {
    pub line: usize,
    pub time: Nanos,
    pub value: f64,
}

struct Row {
    line: usize,
    cells: Vec<String>,
}

/// Which marks can stand for a decimal point in a file, where three digits follow.
#[derive(Clone, Copy)]
struct Notation {
    comma_is_decimal: bool,
    point_is_decimal: bool,
}

/// The samples of the sensor `name`, in order of time. `judge` is given headings in lower case, without units.
pub fn parse(text: &str, name: &str, judge: impl Fn(&str) -> Heading) -> Result<Vec<Sample>> {
    let lines: Vec<_> = (1..).zip(text.lines()).filter(|(_, line)| !is_comment(line.trim())).collect();
    let last = lines.iter().rfind(|(_, line)| !line.trim().is_empty()).map_or("", |(_, line)| line.trim());
    let separator = [";", ",\t", "\t", ","].into_iter().find(|it| last.contains(it)).and_then(|it| it.chars().next());
    let mut rows: Vec<_> = lines.iter().map(|&(line, text)| Row { line, cells: split(text, separator) }).collect();
    rows.retain(|row| row.cells.iter().any(|cell| !cell.is_empty()));

    // Titles, headings and units come before the first number.
    let has_number = |row: &Row| row.cells.iter().any(|cell| cell.replace(',', ".").parse::<f64>().is_ok());
    let (preamble, data) = rows.split_at(rows.iter().position(has_number).context("it holds no readings")?);
    let (time_column, value_column) = columns(preamble, data, name, judge)?;
    let unit = time_unit(preamble, time_column);
    let comma_is_decimal = separator != Some(',');
    let has_commas = data.iter().any(|row| row.cells.iter().any(|cell| cell.contains(',')));
    let notation = Notation { comma_is_decimal, point_is_decimal: !(comma_is_decimal && has_commas) };

    let mut samples: Vec<Sample> = Vec::new();
    for row in data {
        let sample = || {
            let time = notation.time(row.cell(time_column), unit)?;
            ensure!(!samples.is_empty() || time < LATEST_START, "this time is a date; count from the start of the run");
            ensure!(samples.last().is_none_or(|last| last.time <= time), "the time goes backwards");
            Ok(Sample { line: row.line, time, value: notation.number(row.cell(value_column))? })
        };
        samples.push(sample().with_context(|| format!("line {}", row.line))?);
    }
    Ok(samples)
}

/// A spreadsheet's errors, such as `#N/A` and `#DIV/0!`, are not comments.
fn is_comment(line: &str) -> bool {
    let is_error = |word: &str| word == "N/A" || word.ends_with(['!', '?']) && !word.contains(char::is_lowercase);
    line.strip_prefix('#').is_some_and(|rest| !is_error(rest.split([',', ';', '\t']).next().unwrap_or_default()))
}

/// Without a separator, spaces divide the cells.
fn split(line: &str, separator: Option<char>) -> Vec<String> {
    let Some(separator) = separator else {
        let words: Vec<_> = line.split_whitespace().collect();
        // A unit belongs to the heading before it.
        return words.chunk_by(|_, next| next.starts_with(['(', '['])).map(|cell| cell.join(" ")).collect();
    };
    let mut is_quoted = false;
    let is_between_cells = |character| {
        is_quoted ^= character == '"';
        character == separator && !is_quoted
    };
    line.split(is_between_cells).map(|cell| cell.trim().trim_matches('"').trim().into()).collect()
}

/// The column of the times, and that of the values.
fn columns(preamble: &[Row], data: &[Row], name: &str, judge: impl Fn(&str) -> Heading) -> Result<(usize, usize)> {
    let width = data.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let filled: Vec<_> = (0..width).filter(|&column| data.iter().any(|row| !row.cell(column).is_empty())).collect();
    let is_headed = |column: usize, test: &dyn Fn(&str) -> bool| {
        let bare = |cell: &str| cell.split(['(', '[']).next().unwrap_or_default().trim().to_lowercase();
        let headers = preamble.iter().filter(|row| filled.iter().filter(|&&it| !row.cell(it).is_empty()).count() > 1);
        headers.into_iter().any(|row| test(&bare(row.cell(column)).replace(['_', ' '], "-")))
    };
    let is_time = |heading: &str| heading.split('-').next().is_some_and(|word| TIME_NAMES.contains(&word));
    let time = filled.iter().copied().find(|&column| is_headed(column, &is_time)).unwrap_or(filled[0]);
    let others: Vec<_> = filled.iter().copied().filter(|&column| column != time).collect();
    let headed = |heading| others.iter().copied().find(|&column| is_headed(column, &|it| judge(it) == heading));
    ensure!(!others.is_empty(), "line {}: a row is a time and a value, such as 1.5,300", data[0].line);
    let only = Some(others[0]).filter(|_| others.len() == 1 && headed(Heading::OtherSensor).is_none());
    let value = headed(Heading::Wanted).or(only);
    Ok((time, value.with_context(|| format!("no column is headed {name:?}; name the columns in the first line"))?))
}

/// The nanoseconds in one unit of the column of times, by its heading or by a row of units below that.
fn time_unit(preamble: &[Row], column: usize) -> f64 {
    // A title such as `Sampled every 5 min` says nothing about the column.
    let is_title = |row: &Row| {
        let (cell, is_alone) = (row.cell(column), row.cells.iter().filter(|cell| !cell.is_empty()).count() == 1);
        cell.contains(' ') && (is_alone || cell.contains(|c: char| c.is_ascii_digit()))
    };
    let headings = preamble.iter().rev().filter(|row| !is_title(row)).map(|row| row.cell(column));
    // Nor is the `day` in `time of day` a unit.
    let mut words = headings.flat_map(|cell| cell.split(|c: char| !c.is_alphabetic()).take_while(|&word| word != "of"));
    words.find_map(|word| nanos(&format!("1 {word}")).ok()).map_or(1e9, |unit| unit.0 as f64)
}

impl Row {
    fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }
}

impl Notation {
    fn number(self, cell: &str) -> Result<f64> {
        ensure!(!cell.is_empty(), "a cell is empty");
        let plain = cell.replace(['\u{a0}', '\u{202f}'], "");
        let may_mark_thousands =
            |mark| plain.split_once(mark).is_some_and(|(whole, rest)| !matches!(whole, "" | "0") && rest.len() == 3);
        ensure!(
            (self.comma_is_decimal || !may_mark_thousands(',')) && (self.point_is_decimal || !may_mark_thousands('.')),
            "the mark in {cell:?} could stand for thousands or for a fraction; save the file without thousands marks"
        );
        let number = plain.replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite());
        number.ok_or_else(|| anyhow!("{cell:?} is not a number"))
    }

    /// A bare number counts units of so many nanoseconds.
    fn time(self, cell: &str, unit: f64) -> Result<Nanos> {
        if cell.starts_with(|c: char| c.is_ascii_digit()) && cell.ends_with(char::is_alphabetic) {
            return nanos(cell);
        }
        let number = self.number(cell).context("a time is seconds since the start, or has a unit")?;
        ensure!(number >= 0.0, "the time {cell} is before the start");
        Ok(Nanos((number * unit).round() as u64))
    }
}

/// A time with its unit.
pub fn nanos(text: &str) -> Result<Nanos> {
    Ok(sysemu_text::parse_duration(text)?.into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn light(text: &str) -> Result<Vec<(u64, f64)>> {
        let judge = |heading: &str| match heading {
            "light" => Heading::Wanted,
            "microphone" => Heading::OtherSensor,
            _ => Heading::Unknown,
        };
        Ok(parse(text, "light", judge)?.into_iter().map(|sample| (sample.time.0, sample.value)).collect())
    }

    #[test]
    fn spreadsheets_of_any_locale_give_the_same_series() {
        for text in [
            "0,10\n1.5,1000",
            "0 10\n1.5  1000\n",
            "0\t10\n1.5\t1000",
            "sep=;\n# note\ntime;value\n0;10\n;\n\n1,5;1\u{a0}000\n",
            "\"t\",\"microphone\",\"LIGHT\"\n0,0,10\n1500ms, 0, 1000",
            "Light in the lab,,\n,,\n,Light (steps),Time (ms)\n,10,0\n,1000,1500\n",
            "time,light\nmin,steps\n0,10\n\"0,025\",1000",
            "time (milliseconds),light\n0,10\n1500,1000",
            "Minutes,light\n0,10\n0.025,1000",
            "time (ms) light\n0 10\n1500 1000",
            "Sampled every 5 min\nEvery 2 h, in the lab\ntime of day,light\n0,10\n1.5,1000",
        ] {
            assert_eq!(light(text).unwrap(), [(0, 10.0), (1_500_000_000, 1000.0)], "{text}");
        }
    }

    #[test]
    fn what_is_doubtful_is_refused_with_its_line() {
        for (text, expected) in [
            ("2,1\n1,1", "line 2: the time goes backwards"),
            ("t,v\n0,x", "line 2: \"x\" is not a number"),
            ("0,\"1,000\"", "line 1: the mark in \"1,000\" could"),
            ("0,5;1\n1;1.000", "line 2: the mark in \"1.000\" could"),
            ("#DIV/0!,1\n1,2", "line 1: a time is seconds"),
            ("0,1\ninf,2", "line 2: a time is seconds"),
            ("timestamp,light\n1700000000,1", "line 2: this time is a date"),
            ("time,microphone\n0,1", "no column is headed \"light\""),
            ("0,1,2", "no column is headed \"light\""),
        ] {
            let error = format!("{:#}", light(text).unwrap_err());
            assert!(error.starts_with(expected), "{text:?} gave {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn whatever_parses_is_in_order(text in "([0-9]{1,3}|,|,|;|\n|\t|\"|e99|-|nan|ms|é){0,12}") {
            prop_assert!(light(&text).unwrap_or_default().is_sorted_by_key(|(time, _)| *time));
        }
    }
}
