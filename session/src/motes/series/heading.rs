//! What the heading of a column says about it.

use anyhow::{Context, Result, ensure};
use sysemu_text::parse_duration;

const TIME_WORDS: [&str; 8] = ["time", "times", "t", "timestamp", "ts", "elapsed", "uptime", "clock"];
const DATE_WORDS: [&str; 2] = ["date", "datetime"];
const ROW_NUMBER_WORDS: [&str; 12] =
    ["sample", "index", "idx", "row", "no", "nr", "n", "i", "id", "number", "seq", "unnamed"];
const MOTE_WORDS: [&str; 2] = ["mote", "node"];
/// These measure time too, at a rate that the file does not give.
const COUNTER_WORDS: [&str; 8] = ["tick", "ticks", "cycle", "cycles", "jiffies", "frame", "frames", "samples"];
/// Units that loggers add to a name without brackets.
const PHYSICAL_UNITS: [&str; 22] = [
    "v",
    "mv",
    "volt",
    "volts",
    "millivolts",
    "lux",
    "lx",
    "c",
    "f",
    "k",
    "degc",
    "degf",
    "celsius",
    "fahrenheit",
    "kelvin",
    "db",
    "dba",
    "g",
    "mg",
    "gauss",
    "percent",
    "pct",
];
const STEP_WORDS: [&str; 9] = ["step", "steps", "adc", "raw", "count", "counts", "lsb", "bit", "1023"];
/// Anything this short in brackets is a unit, and not a remark.
const UNIT_CHARACTERS: usize = 4;

/// A heading such as `Elapsed time (ms)`, in lower case.
#[derive(Clone, Debug, Default)]
pub struct Heading {
    pub text: String,
    /// Those before the brackets.
    words: Vec<String>,
    in_brackets: Option<String>,
}

/// The unit of a column of values.
#[derive(Debug, PartialEq)]
pub enum Unit {
    Steps,
    Named(String),
}

impl Heading {
    pub fn new(text: &str) -> Self {
        let (name, brackets) =
            text.split_once(['(', '[', '（']).map_or((text, None), |(name, rest)| (name, Some(rest)));
        let in_brackets =
            brackets.and_then(|rest| rest.split([')', ']', '）']).next()).map(|it| it.trim().to_lowercase());
        Self { text: text.into(), words: words(name), in_brackets: in_brackets.filter(|text| !text.is_empty()) }
    }

    /// Whether its name holds `name`, whose words are joined by `-`.
    pub fn mentions(&self, name: &str) -> bool {
        let wanted = name.replace('-', "");
        let runs = (1..=2).flat_map(|length| self.words.windows(length));
        runs.into_iter().any(|run| run.concat() == wanted)
    }

    /// Whether its name is `name` and no more.
    pub fn is(&self, name: &str) -> bool {
        self.words.concat() == name.replace('-', "")
    }

    /// Whether it is a word for time, or a unit of time alone.
    pub fn is_time(&self) -> bool {
        let is_unit = matches!(&self.words[..], [word] if nanoseconds_in(word).is_some());
        is_unit || self.has(&TIME_WORDS) || self.is_date()
    }

    pub fn is_date(&self) -> bool {
        self.has(&DATE_WORDS)
    }

    /// Whether it counts from the start of a run.
    pub fn is_elapsed(&self) -> bool {
        self.has(&["elapsed"]) || self.time_unit().is_ok_and(|unit| unit.is_some())
    }

    pub fn is_row_number(&self) -> bool {
        self.text == "#" || self.has(&ROW_NUMBER_WORDS) && !self.is_time() && !self.is_mote()
    }

    pub fn is_mote(&self) -> bool {
        self.words.first().is_some_and(|word| MOTE_WORDS.contains(&word.as_str())) && self.words.len() <= 2
    }

    /// Whether it names no quantity, as the cells of a row of units do.
    pub fn is_only_a_unit(&self) -> bool {
        let is_unit = |word: &String| nanoseconds_in(word).is_some() || unit_in_word(word).is_some();
        self.words.iter().all(is_unit)
    }

    /// The nanoseconds in one unit of a column of times, if it names one.
    pub fn time_unit(&self) -> Result<Option<f64>> {
        let unknown = || format!("the unit of {:?} is unknown; head the times with one such as time (ms)", self.text);
        if let Some(unit) = &self.in_brackets {
            let mut units = words(unit).into_iter().filter_map(|word| nanoseconds_in(&word));
            let scaled = parse_duration(unit).ok().map(|unit| unit.as_nanos() as f64);
            let is_plain = !unit.contains(|c: char| c.is_ascii_digit() || c == ':');
            return scaled
                .or(units.next().filter(|_| is_plain && units.next().is_none()))
                .map(Some)
                .with_context(unknown);
        }
        ensure!(!self.has(&COUNTER_WORDS) && !self.text.contains(char::REPLACEMENT_CHARACTER), unknown());
        // The `day` in `time of day` is no unit, nor is that of a title such as `Day one`.
        let named = self.words.iter().take_while(|word| !matches!(word.as_str(), "of" | "since"));
        let may_be_prose = |word: &&String| self.words.len() > 1 && *word == "day";
        let unit = named.filter(|word| !may_be_prose(word)).filter_map(|word| nanoseconds_in(word)).last();
        Ok(unit.filter(|_| !self.text.contains(|c: char| c.is_ascii_digit()) || self.is_time()))
    }

    /// Whether it spells out a format of clock times, such as `mm:ss`.
    pub fn has_format(&self, format: &str) -> bool {
        self.text.to_lowercase().contains(format)
    }

    /// The unit of a column of values, if it names one.
    pub fn value_unit(&self) -> Option<Unit> {
        let Some(text) = &self.in_brackets else {
            return self.words.iter().skip(1).rev().find_map(|it| unit_in_word(it));
        };
        let is_unit = text.chars().count() <= UNIT_CHARACTERS || text.contains('/');
        words(text).iter().find_map(|word| unit_in_word(word)).or_else(|| is_unit.then(|| Unit::Named(text.clone())))
    }

    fn has(&self, list: &[&str]) -> bool {
        self.words.iter().any(|word| list.contains(&word.as_str()))
    }
}

/// The unit of time that a title or a comment gives, as in `Times are in ms`.
pub fn time_unit_in_prose(text: &str) -> Option<f64> {
    let words = words(text);
    let from = words.iter().position(|word| TIME_WORDS.contains(&word.as_str()))?;
    let introduces = |word: &str| matches!(word, "in" | "unit" | "units") || TIME_WORDS.contains(&word);
    let mut pairs = words[from..].windows(2).filter(|pair| introduces(&pair[0]) && pair[1] != "day");
    pairs.find_map(|pair| nanoseconds_in(&pair[1]))
}

/// The unit that `word` is, if it is one that we know.
pub fn unit_in_word(word: &str) -> Option<Unit> {
    let is_physical = PHYSICAL_UNITS.contains(&word) || word.starts_with(['°', '%', char::REPLACEMENT_CHARACTER]);
    if STEP_WORDS.contains(&word) { Some(Unit::Steps) } else { is_physical.then(|| Unit::Named(word.into())) }
}

fn nanoseconds_in(unit: &str) -> Option<f64> {
    let unit = Some(unit).filter(|unit| unit.chars().all(char::is_alphabetic))?;
    Some(parse_duration(&format!("1 {unit}")).ok()?.as_nanos() as f64)
}

/// In lower case. `timeMs` is two words, and `mV` is one.
fn words(text: &str) -> Vec<String> {
    let (mut spaced, mut lower_case_run) = (String::new(), 0);
    for character in text.chars() {
        if character.is_uppercase() && lower_case_run > 1 || character == '%' {
            spaced.push(' ');
        }
        lower_case_run = if character.is_lowercase() { lower_case_run + 1 } else { 0 };
        spaced.extend(character.to_lowercase());
    }
    let is_in_word = |c: char| c.is_alphanumeric() || matches!(c, '°' | '%' | char::REPLACEMENT_CHARACTER);
    spaced.split(|c| !is_in_word(c)).filter(|word| !word.is_empty()).map(Into::into).collect()
}
