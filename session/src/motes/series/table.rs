//! Text as rows of cells.

use anyhow::{Result, ensure};

/// In the order in which they are tried: the earlier ones turn up inside cells less often.
const SEPARATORS: [&str; 5] = [";", ",\t", "\t", "|", ","];

/// A line that holds something.
#[derive(Clone)]
pub struct Row {
    pub line: usize,
    pub cells: Vec<String>,
}

/// The rows of a file, and its comments.
pub struct Table {
    pub rows: Vec<Row>,
    /// Without their `#`, and divided as the rows are.
    pub comments: Vec<Row>,
    /// Without one, spaces divide the cells.
    pub separator: Option<u8>,
}

impl Row {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    /// The cells that are not empty.
    pub fn filled(&self) -> impl Iterator<Item = &str> + Clone {
        self.cells.iter().map(String::as_str).filter(|cell| !cell.is_empty())
    }
}

impl Table {
    pub fn parse(text: &str) -> Result<Self> {
        // A comment leaves an empty line behind, so that a quote in it opens nothing and lines keep their numbers.
        let body: Vec<_> = text.lines().map(|line| if comment(line).is_some() { "" } else { line }).collect();
        let separator = separator(&body);
        let rows = split(&body.join("\n"), separator)?;
        for row in &rows {
            let mut swallowed = row.cells.iter().flat_map(|cell| cell.lines().skip(1));
            let is_a_row = |line: &str| starts_with_digit(line) && line.bytes().any(|byte| Some(byte) == separator);
            ensure!(!swallowed.any(is_a_row), "line {}: a quote is opened and not closed", row.line);
        }
        let mut comments = Vec::new();
        for (line, text) in (1..).zip(text.lines()).filter_map(|(line, text)| Some((line, comment(text)?))) {
            let own_separator = separator.filter(|separator| text.as_bytes().contains(separator));
            comments.extend(split(text, own_separator)?.into_iter().map(|row| Row { line, ..row }));
        }
        Ok(Self { rows, comments, separator })
    }
}

/// A spreadsheet's errors, such as `#N/A` and `#DIV/0!`, are not comments.
pub fn is_spreadsheet_error(cell: &str) -> bool {
    let is_error = |word: &str| word == "N/A" || word.ends_with(['!', '?']) && !word.contains(char::is_lowercase);
    cell.strip_prefix('#').is_some_and(is_error)
}

fn comment(line: &str) -> Option<&str> {
    let line = line.trim();
    let first_cell = line.split([',', ';', '\t', '|']).next().unwrap_or_default();
    let text = line.strip_prefix('#').or_else(|| line.strip_prefix("//")).filter(|_| !is_spreadsheet_error(first_cell));
    text.map(|text| text.trim_start_matches('#'))
}

fn starts_with_digit(line: &str) -> bool {
    line.trim_start_matches(|c: char| !c.is_alphanumeric()).starts_with(|c: char| c.is_ascii_digit())
}

/// That of the last row of readings. Titles and footers are prose, and may hold any mark.
fn separator(lines: &[&str]) -> Option<u8> {
    let last = lines.iter().rfind(|line| starts_with_digit(line));
    let last = last.or_else(|| lines.iter().rfind(|line| !line.trim().is_empty()))?;
    let unquoted: String = last.split('"').step_by(2).collect();
    // A tab at either end is padding, unless it is the only mark, beside an empty cell.
    let found = |text: &str| SEPARATORS.into_iter().find(|separator| text.contains(separator));
    found(unquoted.trim()).or_else(|| found(&unquoted).filter(|_| !unquoted.trim().contains(' ')))?.bytes().next()
}

fn split(text: &str, separator: Option<u8>) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    if let Some(separator) = separator {
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        let (mut line, mut counted) = (1, 0);
        for record in reader.records() {
            let record = record?;
            // A record's position is that of the empty lines before it.
            let rest = &text[record.position().map_or(counted, |position| position.byte() as usize)..];
            let start = text.len() - rest.trim_start_matches('\n').len();
            (line, counted) = (line + text[counted..start].matches('\n').count(), start);
            rows.push(Row { line, cells: record.iter().map(bare).collect() });
        }
    } else {
        for (line, text) in (1..).zip(text.lines()) {
            let words: Vec<_> = without_remark(text).split_whitespace().collect();
            // A unit belongs to the heading before it.
            let cells = words.chunk_by(|_, next| next.starts_with(['(', '['])).map(|cell| bare(&cell.join(" ")));
            rows.push(Row { line, cells: cells.collect() });
        }
    }
    rows.retain(|row| row.filled().next().is_some());
    Ok(rows)
}

/// Quotes are still there if a space came before them.
fn bare(cell: &str) -> String {
    without_remark(cell.trim()).trim_matches('"').trim().into()
}

fn without_remark(text: &str) -> &str {
    text.split_once(" #").filter(|(before, _)| starts_with_digit(before)).map_or(text, |(before, _)| before)
}
