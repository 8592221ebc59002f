//! Signals as an oscilloscope or a spreadsheet exports them: any headings, then a row for each sample.

use std::io::{self, Read};

use crate::signal_options::{SignalOptions, choose};

/// The separator is told from so many of the last lines.
const SAMPLED_LINES: usize = 16;

/// The samples, and their rate if a column of times gives it.
pub fn read(mut file: impl Read, options: SignalOptions) -> io::Result<(Vec<f32>, Option<f64>)> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let text = sysemu_text::with_newlines(&sysemu_text::decode(&bytes).text);
    let last_lines = || text.lines().rev().map(str::trim).filter(|line| !line.is_empty()).take(SAMPLED_LINES);
    let is_usual = |separator: &u8| {
        2 * last_lines().filter(|line| line.contains(char::from(*separator))).count() > last_lines().count()
    };
    let separator = b";\t|, ".iter().copied().find(is_usual).unwrap_or(b';');
    let mut reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes());

    let (mut samples, mut times, mut layout, mut record) = (Vec::new(), None, None, csv::StringRecord::new());
    while reader.read_record(&mut record)? {
        let cells: Vec<&str> = record.iter().map(str::trim).filter(|cell| !cell.is_empty()).collect();
        let numbers: Option<Vec<f64>> = cells.iter().map(|cell| number(cell)).collect();
        let refuse = |problem: &str| {
            io::Error::other(format!("line {}: {problem}", record.position().map_or(0, csv::Position::line)))
        };
        let numbers = match numbers {
            _ if cells.first().is_none_or(|cell| cell.starts_with('#')) => continue,
            None if layout.is_none() => continue,
            None => return Err(refuse("it is not a row of numbers; remove it")),
            Some(numbers) => numbers,
        };
        // Of two columns, the first has the times.
        let column = options.column.or((numbers.len() == 2).then_some(2));
        let (width, column) = *layout.get_or_insert(match layout {
            Some(known) => known,
            None => (numbers.len(), choose(numbers.len(), column)?),
        });
        if numbers.len() != width {
            return Err(refuse(&format!("it has {} numbers, and the rows before it have {width}", numbers.len())));
        }
        samples.push(numbers[column] as f32);
        if column > 0 && (options.column.is_none() || options.rate.is_none()) {
            let (first, last) = times.unwrap_or((numbers[0], numbers[0]));
            if numbers[0] < last {
                return Err(refuse(
                    "the first column goes back, so it holds no times; give --column and --rate, and use decimal points",
                ));
            }
            times = Some((first, numbers[0]));
        }
    }
    let intervals = samples.len().saturating_sub(1) as f64;
    // A column that counts the rows says nothing about the rate.
    let seconds = times.map(|(first, last)| last - first).filter(|&span| span != intervals);
    Ok((samples, seconds.map(|seconds| intervals / seconds)))
}

fn number(cell: &str) -> Option<f64> {
    cell.parse()
        .ok()
        .or_else(|| cell.replace(',', ".").replace('\u{2212}', "-").parse().ok())
        .filter(|it: &f64| it.is_finite())
}
