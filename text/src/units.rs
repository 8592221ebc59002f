//! Sizes and durations in their usual spellings.

use std::time::Duration;

/// Why a size or a duration could not be read.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnitError {
    #[error("`{0}` is not a size; write it like 256M, 1G or 512MiB")]
    NotASize(String),
    #[error("`{0}` is not a duration; write it like 300ms, 2.5s or 70min")]
    NotADuration(String),
    #[error("`{0}` needs a unit: ns, us, ms, s, min or h")]
    MissingUnit(String),
    #[error("the comma in `{0}` could mark thousands or a fraction; leave it out, or use a point")]
    AmbiguousComma(String),
    #[error("`{0}` is too large")]
    TooLarge(String),
}

const SIZE_UNITS: &[(&[&str], u64)] = &[
    (&["", "b", "byte", "bytes"], 1),
    (&["k", "kb", "ki", "kib"], 1 << 10),
    (&["m", "mb", "mi", "mib"], 1 << 20),
    (&["g", "gb", "gi", "gib"], 1 << 30),
    (&["t", "tb", "ti", "tib"], 1 << 40),
];

const SECOND: u64 = 1_000_000_000;
const DURATION_UNITS: &[(&[&str], u64)] = &[
    (&["ns", "nsec", "nsecs", "nanos", "nanosecond", "nanoseconds"], 1),
    (&["us", "µs", "μs", "usec", "usecs", "micros", "microsecond", "microseconds"], 1_000),
    (&["ms", "msec", "msecs", "millis", "millisec", "millisecs", "millisecond", "milliseconds"], 1_000_000),
    (&["s", "sec", "secs", "second", "seconds"], SECOND),
    (&["m", "min", "mins", "minute", "minutes"], 60 * SECOND),
    (&["h", "hr", "hrs", "hour", "hours"], 3_600 * SECOND),
    (&["d", "day", "days"], 86_400 * SECOND),
];

/// Reads a number of bytes such as `256M`, `1.5 GB` or `512MiB`. Every unit is a power of 1024.
pub fn parse_size(text: &str) -> Result<u64, UnitError> {
    let malformed = || UnitError::NotASize(text.into());
    let lower = text.trim().to_lowercase();
    let (number, unit, rest) = split_term(&lower);
    let scale = scale_of(unit, SIZE_UNITS).filter(|_| rest.is_empty()).ok_or_else(malformed)?;
    multiply(number, scale, text)?.ok_or_else(malformed)
}

/// Reads a duration such as `300ms`, `1.5 s`, `70min` or `1h 30min`.
pub fn parse_duration(text: &str) -> Result<Duration, UnitError> {
    let malformed = || UnitError::NotADuration(text.into());
    let lower = text.trim().to_lowercase();
    if lower == "0" {
        return Ok(Duration::ZERO);
    }
    let (mut rest, mut nanoseconds) = (lower.as_str(), 0u64);
    loop {
        let (number, unit, after) = split_term(rest);
        if !number.is_empty() && unit.is_empty() && after.is_empty() {
            return Err(UnitError::MissingUnit(text.into()));
        }
        let scale = scale_of(unit, DURATION_UNITS).ok_or_else(malformed)?;
        let term = multiply(number, scale, text)?.ok_or_else(malformed)?;
        nanoseconds = nanoseconds.checked_add(term).ok_or_else(|| UnitError::TooLarge(text.into()))?;
        if after.is_empty() {
            return Ok(Duration::from_nanos(nanoseconds));
        }
        rest = after;
    }
}

/// Splits off a leading number and its unit.
fn split_term(text: &str) -> (&str, &str, &str) {
    let after_number = text.trim_start_matches(|c: char| c.is_ascii_digit() || matches!(c, '.' | ',' | '_'));
    let from_unit = after_number.trim_start();
    let rest = from_unit.trim_start_matches(char::is_alphabetic);
    (&text[..text.len() - after_number.len()], &from_unit[..from_unit.len() - rest.len()], rest.trim_start())
}

fn scale_of(unit: &str, units: &[(&[&str], u64)]) -> Option<u64> {
    units.iter().find(|(names, _)| names.contains(&unit)).map(|&(_, scale)| scale)
}

/// Multiplies a decimal number without the rounding of floating point. `None` if it is no number.
fn multiply(number: &str, scale: u64, whole_text: &str) -> Result<Option<u64>, UnitError> {
    let number = number.replace('_', "");
    let (whole, fraction) = number.split_once(['.', ',']).unwrap_or((&number, ""));
    let digits = format!("{whole}{fraction}");
    if digits.is_empty() || digits.contains(['.', ',']) {
        return Ok(None);
    }
    if number.contains(',') && fraction.len() == 3 && whole != "0" {
        return Err(UnitError::AmbiguousComma(whole_text.into()));
    }
    let product = || {
        let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
        u64::try_from(digits.parse::<u128>().ok()?.checked_mul(scale.into())? / divisor).ok()
    };
    product().map(Some).ok_or_else(|| UnitError::TooLarge(whole_text.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_their_usual_spellings() {
        for text in ["512M", "512MiB", "512 mb", "0.5G", "0,5 GiB", "524288k", "536_870_912"] {
            assert_eq!(parse_size(text), Ok(512 << 20), "{text}");
        }
        for text in ["", "M", "12 parsecs", "-1G", "1.2.3M", "1G 2M"] {
            assert_eq!(parse_size(text), Err(UnitError::NotASize(text.into())));
        }
        assert!(matches!(parse_size("99999999999T"), Err(UnitError::TooLarge(_))));
    }

    #[test]
    fn durations_take_their_usual_spellings() {
        for text in ["90s", "1.5 min", "1,5min", "1m30s", "90000MS", "0.025h", " 1 minute 30 seconds "] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(90)), "{text}");
        }
        assert_eq!(parse_duration("0.000000001s"), Ok(Duration::from_nanos(1)));
        assert!(matches!(parse_duration("10"), Err(UnitError::MissingUnit(_))));
        assert!(matches!(parse_duration("1,500s"), Err(UnitError::AmbiguousComma(_))));
        assert!(matches!(parse_duration("9999999999999h"), Err(UnitError::TooLarge(_))));
        for text in ["", "s", "soon", "-1s", "1s!"] {
            assert_eq!(parse_duration(text), Err(UnitError::NotADuration(text.into())));
        }
    }
}
