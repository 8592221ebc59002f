//! Where the headings and the readings are in a table, and which columns count.

use anyhow::{Context, Result, bail, ensure};

use super::Sensor;
use super::cells::is_numeric;
use super::heading::{Heading, time_unit_in_prose};
use super::table::{Row, Table, is_spreadsheet_error};

/// What spreadsheets put below the readings.
const SUMMARIES: [&str; 9] = ["total", "sum", "average", "mean", "median", "min", "max", "minimum", "maximum"];

/// A table, taken apart.
pub struct Layout {
    /// One for each column that is headed.
    headings: Vec<Heading>,
    /// The titles and comments above the readings.
    prose: Vec<Row>,
    pub data: Vec<Row>,
}

/// The columns that make a series.
pub struct Columns {
    pub time: usize,
    pub value: usize,
    /// One that holds the day of each clock time.
    pub date: Option<usize>,
}

fn numbers_in(row: &Row) -> usize {
    row.filled().filter(|cell| is_numeric(cell)).count()
}

/// A title may hold a number too, but it begins with a word.
fn holds_readings(row: &Row) -> bool {
    let first = row.filled().next().unwrap_or_default();
    let is_word = first.chars().filter(|c| c.is_alphabetic()).count() > 1 && first.parse::<f64>().is_err();
    is_numeric(first) || numbers_in(row) > usize::from(is_word && !is_spreadsheet_error(first))
}

fn is_footer(row: &Row) -> bool {
    let first = Heading::new(row.filled().next().unwrap_or_default());
    SUMMARIES.iter().any(|word| first.mentions(word)) && !is_numeric(&first.text)
        || row.filled().count() == 1 && !first.text.starts_with(|c: char| c.is_ascii_digit())
}

/// How much like the row of headings `row` is: it may name the time, and it may name a sensor.
fn likeness(row: &Row, sensor: &Sensor) -> usize {
    if row.filled().count() < 2 || numbers_in(row) > 0 {
        return 0;
    }
    let mut headings = row.filled().map(Heading::new);
    let names_more_than_units = headings.clone().any(|heading| !heading.is_only_a_unit());
    let names_sensor = headings.clone().any(|heading| sensor.is_named_by(&heading) || sensor.is_other(&heading));
    2 * (usize::from(names_sensor) + usize::from(headings.any(|it| it.is_time()))) + usize::from(names_more_than_units)
}

impl Layout {
    pub fn of(Table { rows, comments, .. }: &Table, sensor: &Sensor) -> Result<Self> {
        // Whatever comes before a row that names a column is a title, unless it is already a run of readings.
        let mut pairs = rows.iter().enumerate().filter(|(_, row)| numbers_in(row) > 1 && holds_readings(row));
        let second = pairs.nth(1).map_or(rows.len(), |(index, _)| index);
        let named = rows[..second].iter().position(|row| likeness(row, sensor) > 1).unwrap_or(0);
        let start = named + rows[named..].iter().position(holds_readings).context("it holds no readings")?;
        let end = rows.iter().rposition(|row| !is_footer(row)).map_or(start, |last| start.max(last)) + 1;

        let mut prose: Vec<_> = comments.iter().filter(|row| row.line < rows[start].line).cloned().collect();
        // A comment is taken for the headings only if it names a column, and has as many cells as the readings.
        let width = |row: &Row| row.cells.iter().rposition(|cell| !cell.is_empty());
        let fits = |row: &&Row| likeness(row, sensor) > 1 && rows[start..end].iter().any(|it| width(it) == width(row));
        let candidates = prose.iter().rev().take(3).rev().filter(fits).chain(&rows[..start]);
        let header =
            candidates.filter(|row| likeness(row, sensor) > 0).max_by_key(|row| likeness(row, sensor)).cloned();

        let mut headings = header.as_ref().map(|row| row.cells.clone()).unwrap_or_default();
        for row in &rows[..start] {
            match &header {
                Some(header) if row.line == header.line => {}
                // Units, or the second half of the headings.
                Some(header) if row.line > header.line && numbers_in(row) == 0 => add_below(&mut headings, row),
                _ => prose.push(row.clone()),
            }
        }
        prose.retain(|row| header.as_ref().is_none_or(|header| header.line != row.line));
        // Files that were joined repeat their headings.
        let data = rows[start..end].iter().filter(|row| header.as_ref().is_none_or(|header| header.cells != row.cells));
        headings.truncate(headings.iter().rposition(|text| !text.is_empty()).map_or(0, |last| last + 1));
        Ok(Self {
            headings: headings.iter().map(|text| Heading::new(text)).collect(),
            prose,
            data: data.cloned().collect(),
        })
    }

    pub fn heading(&self, column: usize) -> Heading {
        self.headings.get(column).cloned().unwrap_or_default()
    }

    /// The nanoseconds in one unit of a column of times.
    pub fn time_unit(&self, column: usize) -> Result<f64> {
        let heading = self.heading(column);
        if let Some(unit) = heading.time_unit()? {
            return Ok(unit);
        }
        ensure!(!heading.is_date(), "a date must be written like 2024-05-31 14:05:30, and not as a number");
        let says_otherwise = |row: &&Row| time_unit_in_prose(&row.cells.join(" ")).is_some_and(|unit| unit != 1e9);
        match self.prose.iter().find(says_otherwise) {
            Some(row) => bail!("line {} speaks of a unit of time; put it in the heading, as in time (ms)", row.line),
            None => Ok(1e9),
        }
    }

    pub fn columns(&self, sensor: &Sensor) -> Result<Columns> {
        let mut is_filled = vec![false; self.data.iter().map(|row| row.cells.len()).max().unwrap_or(0)];
        for (column, cell) in self.data.iter().flat_map(|row| row.cells.iter().enumerate()) {
            is_filled[column] |= is_numeric(cell) || column < self.headings.len() && !cell.is_empty();
        }
        let filled: Vec<_> = (0..is_filled.len()).filter(|&column| is_filled[column]).collect();
        let headed = |test: &dyn Fn(&Heading) -> bool| -> Vec<_> {
            filled.iter().copied().filter(|&column| self.headings.get(column).is_some_and(test)).collect()
        };
        self.check_width()?;
        let first = self.data[0].line;
        ensure!(filled.len() > 1, "line {first}: a row is a time and a value, such as 1.5,300");
        if let Some(&column) = headed(&|it| it.is_mote() && !sensor.is_named_by(it)).first() {
            ensure!(
                filled.len() == 2 || !self.varies(column),
                "it holds several motes' readings; give each its own file"
            );
        }

        let (exact, near) = (headed(&|it| it.is(sensor.name)), headed(&|it| sensor.is_named_by(it) && !it.is_time()));
        let wanted = if exact.is_empty() { near } else { exact };
        let mut times = headed(&Heading::is_time);
        times.sort_by_key(|&column| (!self.headings[column].is_elapsed(), self.headings[column].is_date()));
        let row_numbers = headed(&Heading::is_row_number);
        let mut rest: Vec<_> =
            filled.iter().copied().filter(|it| !times.contains(it) && !wanted.contains(it)).collect();
        rest.retain(|it| !sensor.is_other(&self.heading(*it)));
        // A column of words is a remark, unless the values can be nowhere else.
        if rest.len() > 1 || !wanted.is_empty() {
            rest.retain(|it| self.data.iter().any(|row| is_numeric(row.cell(*it))));
        }

        let time = match times.first() {
            Some(&time) => time,
            None => self.unnamed_times(&mut rest, &row_numbers, wanted.is_empty())?,
        };
        if rest.len() > 1 {
            rest.retain(|column| {
                !row_numbers.contains(column)
                    && (self.headings.is_empty() || *column > time || !self.counts_rows(*column))
            });
        }
        let value = match (&wanted[..], &rest[..]) {
            ([value], _) | ([], [value]) => *value,
            ([], _) => bail!("no column is headed {:?}; name the columns in the first line", sensor.name),
            _ => bail!("several columns are headed {:?}; keep one", sensor.name),
        };
        let date = times.iter().copied().find(|&it| it != time && self.headings[it].is_date() && self.varies(it));
        Ok(Columns { time, value, date })
    }

    /// Takes the column of times out of `candidates`, none of which is headed as such.
    fn unnamed_times(&self, candidates: &mut Vec<usize>, row_numbers: &[usize], holds_value: bool) -> Result<usize> {
        let is_unheaded = |column| !self.headings.is_empty() && self.heading(column).text.is_empty();
        candidates.retain(|&it| !(row_numbers.contains(&it) || is_unheaded(it) && self.counts_rows(it)));
        let (count, needed) = (candidates.len(), 1 + usize::from(holds_value));
        ensure!(
            count >= needed || holds_value && row_numbers.is_empty() && count > 0,
            "no column holds times, and row numbers are none; add a column headed time"
        );
        ensure!(
            count <= needed || holds_value || !self.counts_rows(candidates[0]),
            "several columns could hold the times; head one time"
        );
        Ok(candidates.remove(0))
    }

    /// More numbers than headings come from a decimal comma or from row numbers, and would shift the columns.
    fn check_width(&self) -> Result<()> {
        let is_too_wide = |row: &&Row| row.cells.iter().skip(self.headings.len()).any(|cell| is_numeric(cell));
        match self.data.iter().find(is_too_wide).filter(|_| !self.headings.is_empty()) {
            Some(Row { line, .. }) => bail!(
                "line {line} has more numbers than there are headings; head every column, and quote decimal commas"
            ),
            None => Ok(()),
        }
    }

    fn varies(&self, column: usize) -> bool {
        self.data.iter().any(|row| row.cell(column) != self.data[0].cell(column))
    }

    fn counts_rows(&self, column: usize) -> bool {
        [0, 1]
            .into_iter()
            .any(|first| (first..).zip(&self.data).all(|(number, row)| row.cell(column).parse() == Ok(number)))
    }
}

fn add_below(headings: &mut Vec<String>, row: &Row) {
    headings.resize(headings.len().max(row.cells.len()), String::new());
    for (heading, below) in headings.iter_mut().zip(&row.cells).filter(|(_, below)| !below.is_empty()) {
        let is_unit = Heading::new(below).is_only_a_unit() && !below.starts_with(['(', '[']) && !heading.is_empty();
        *heading = if is_unit { format!("{heading} ({below})") } else { format!("{heading} {below}") }.trim().into();
    }
}
