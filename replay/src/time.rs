//! The `t=` of the command line.

use std::str::FromStr;
use std::time::Duration;

use sysemu_core::Nanos;
use sysemu_text::{Count, Escaped, closest, parse_duration};

use crate::moment::{Point, Position};

/// A moment as a user writes it: `end`, `300ms`, `123456`, `MARK`, `MARK+2s` or `end-1000`, with or without `t=`.
///
/// Marks may hold `-` and digits, so the text gets its meaning only from a recording.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimeExpr(String);

/// A moment that a recording does not have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TimeError {
    /// There is nothing after `t=`.
    #[error("t= names no moment: write t=end, t=2.5s, t=123456 (instructions), t=MARK or t=MARK+2s")]
    Empty,
    /// The text is neither a quantity nor a mark.
    #[error("t={} is not a time such as 2.5s, an instruction count, `end` or a mark{hint}", Escaped(text))]
    Unknown { text: String, hint: String },
    /// An offset reaches back past power-on.
    #[error("t={} is before the start of the recording", Escaped(.0))]
    BeforeStart(String),
    /// The recording is over by then.
    #[error(
        "{asked} is past the end of the recording, which lasts {:.6} s ({} instructions); t=end is its last moment",
        time.seconds(), Count(*instructions)
    )]
    PastEnd { asked: String, time: Nanos, instructions: u64 },
}

/// An amount of time or of work.
#[derive(Clone, Copy)]
enum Quantity {
    Time(Duration),
    Instructions(u64),
}

impl Quantity {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let grouped = |separator| {
            let mut groups = text.split(separator);
            groups.next().is_some_and(|first| !first.is_empty()) && groups.all(|group| group.len() == 3)
        };
        let digits = if grouped(',') { text.replace([',', '_'], "") } else { text.replace('_', "") };
        if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Some(Self::Instructions(digits.parse().unwrap_or(u64::MAX)));
        }
        parse_duration(text).ok().map(Self::Time)
    }

    /// The point this far after `base`, or before it. `None` is before power-on.
    fn from(self, base: &Position, backwards: bool, processor: usize) -> Option<Point> {
        let shift = |base: u64, by| if backwards { base.checked_sub(by) } else { Some(base.saturating_add(by)) };
        Some(match self {
            Self::Time(span) => Point::time(Nanos(shift(base.time.0, Nanos::from(span).0)?)),
            Self::Instructions(by) => Point::Instruction { processor, count: shift(base.instructions(processor), by)? },
        })
    }
}

impl TimeExpr {
    /// The point that this means, among `named` positions. Of two with one name, the later one in the list counts.
    pub(crate) fn resolve(&self, named: &[(&str, &Position)], processor: usize) -> Result<Point, TimeError> {
        let text = self.0.as_str();
        let find = |name: &str| {
            let exact = named.iter().rfind(|(known, _)| *known == name.trim());
            let found = exact.or_else(|| named.iter().rfind(|(known, _)| known.eq_ignore_ascii_case(name.trim())));
            found.map(|&(_, position)| position)
        };
        let power_on = Position::default();
        let absolute = Quantity::parse(text).map(|quantity| (&power_on, false, quantity));
        if let (None, Some(position)) = (&absolute, find(text)) {
            return Ok(position.point());
        }
        let relative = text.rfind(['+', '-']).and_then(|sign| {
            Some((find(&text[..sign])?, text[sign..].starts_with('-'), Quantity::parse(&text[sign + 1..])?))
        });
        let (base, backwards, quantity) = absolute.or(relative).ok_or_else(|| self.unknown(named))?;
        quantity.from(base, backwards, processor).ok_or_else(|| TimeError::BeforeStart(text.to_owned()))
    }

    fn unknown(&self, named: &[(&str, &Position)]) -> TimeError {
        const LISTED: usize = 12;
        let names = || named.iter().map(|&(name, _)| name);
        let hint = match closest(self.0.split('+').next().unwrap_or_default(), names()) {
            Some(name) if !self.0.starts_with(&format!("{name}+")) => format!("; did you mean `{}`?", Escaped(name)),
            _ => format!("; this recording has {}", Escaped(&names().take(LISTED).collect::<Vec<_>>().join(", "))),
        };
        TimeError::Unknown { text: self.0.clone(), hint }
    }
}

impl Default for TimeExpr {
    fn default() -> Self {
        Self("end".into())
    }
}

impl FromStr for TimeExpr {
    type Err = TimeError;

    fn from_str(text: &str) -> Result<Self, TimeError> {
        let text = text.trim();
        match text.strip_prefix("t=").or(text.strip_prefix("T=")).unwrap_or(text).trim() {
            "" => Err(TimeError::Empty),
            expression => Ok(Self(expression.to_owned())),
        }
    }
}

impl std::fmt::Display for TimeExpr {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "t={}", Escaped(&self.0))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use sysemu_core::Counts;

    use super::*;

    fn resolve(text: &str) -> Result<Point, TimeError> {
        let at = |time, entries, instructions| {
            let counts = vec![Counts { instructions, ..Counts::default() }];
            Position { time: Nanos(time), entries, counts }
        };
        let (early, late, end) = (at(1000, 1, 10), at(5000, 2, 50), at(9000, 3, 90));
        text.parse::<TimeExpr>()?.resolve(&[("logged-in", &early), ("step-2", &late), ("end", &end)], 0)
    }

    #[test]
    fn every_spelling_means_what_it_says() {
        let time = |time| Point::time(Nanos(time));
        let count = |count| Point::Instruction { processor: 0, count };
        for (text, point) in [
            ("t=End", Point::Time { time: Nanos(9000), entries: 3 }),
            ("t=step-2", Point::Time { time: Nanos(5000), entries: 2 }),
            ("t=300ms", time(300_000_000)),
            ("1,5 s", time(1_500_000_000)),
            ("t=0", count(0)),
            ("1,234,567", count(1_234_567)),
            ("t=logged-in+2s", time(2_000_001_000)),
            ("logged-in + 5", count(15)),
            ("step-2-1us", time(4000)),
            ("end-90", count(0)),
        ] {
            assert_eq!(resolve(text), Ok(point), "{text}");
        }
    }

    #[test]
    fn mistakes_are_named() {
        assert_eq!(resolve("t="), Err(TimeError::Empty));
        assert_eq!(resolve("end-91"), Err(TimeError::BeforeStart("end-91".into())));
        assert!(resolve("loged-in+1s").unwrap_err().to_string().ends_with("did you mean `logged-in`?"));
        assert!(resolve("2.5").unwrap_err().to_string().ends_with("this recording has logged-in, step-2, end"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_refusal_quotes_no_control_character(text in "(t=|end|step-2|é|\x1b|[-+ ,._]|[0-9]{1,21}|ms|h){0,6}") {
            if let Err(error) = resolve(&text) {
                prop_assert!(!error.to_string().contains(char::is_control));
            }
        }
    }
}
