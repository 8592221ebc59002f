//! Where tainted bytes enter a machine.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::TaintError;
use crate::label::Labels;

/// One way by which bytes reach the guest.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Source {
    /// Scan codes of the PS/2 keyboard.
    Keyboard,
    /// Bytes received on the serial line.
    Serial,
    /// Frames received by the network card.
    Network,
    /// Frames received by a mote's radio.
    Radio,
    /// A mote's sensor readings.
    Adc,
    /// The contents of the host file at this path, as it is handed to the guest.
    File(String),
    /// The bytes of this variable in a mote's firmware.
    Symbol(String),
    /// The secret that an audit hands to its program.
    Secret,
    /// The standard input of a program that is run or recorded.
    Stdin,
    /// The sensor readings of the mote with this ID.
    AdcOf(u16),
}

impl Source {
    const WITHOUT_ARGUMENT: [Self; 7] =
        [Self::Keyboard, Self::Serial, Self::Network, Self::Radio, Self::Adc, Self::Secret, Self::Stdin];
}

impl FromStr for Source {
    type Err = TaintError;

    fn from_str(text: &str) -> Result<Self, TaintError> {
        let unknown = || TaintError::UnknownSource(text.to_owned());
        let Some((kind, argument)) = text.split_once(':') else {
            let is_named = |source: &Self| text.eq_ignore_ascii_case(&source.to_string());
            return Self::WITHOUT_ARGUMENT.into_iter().find(is_named).ok_or_else(unknown);
        };
        let (kind, source) = match kind.to_ascii_lowercase().as_str() {
            "file" => ("file", Self::File(argument.to_owned())),
            "symbol" => ("symbol", Self::Symbol(argument.to_owned())),
            "adc" => ("adc", Self::AdcOf(argument.trim().parse().map_err(|_| unknown())?)),
            _ => return Err(unknown()),
        };
        if argument.is_empty() { Err(TaintError::MissingArgument(kind)) } else { Ok(source) }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Keyboard => f.write_str("keyboard"),
            Self::Serial => f.write_str("serial"),
            Self::Network => f.write_str("network"),
            Self::Radio => f.write_str("radio"),
            Self::Adc => f.write_str("adc"),
            Self::AdcOf(mote) => write!(f, "adc:{mote}"),
            Self::File(path) => write!(f, "file:{path}"),
            Self::Symbol(name) => write!(f, "symbol:{name}"),
            Self::Secret => f.write_str("secret"),
            Self::Stdin => f.write_str("stdin"),
        }
    }
}

/// A source, and the label that its bytes carry.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LabelledSource {
    /// The source's own name, unless the user chose another.
    pub label: String,
    /// Where the bytes come from.
    pub source: Source,
}

impl From<Source> for LabelledSource {
    fn from(source: Source) -> Self {
        Self { label: source.to_string(), source }
    }
}

impl FromStr for LabelledSource {
    type Err = TaintError;

    fn from_str(text: &str) -> Result<Self, TaintError> {
        match text.split_once('=') {
            // An `=` after the colon belongs to a path.
            Some((label, source)) if !label.contains(':') => {
                Labels::validate(label.trim())?;
                Ok(Self { label: label.trim().to_owned(), source: source.trim().parse()? })
            }
            _ => text.trim().parse::<Source>().map(Self::from),
        }
    }
}

impl fmt::Display for LabelledSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.label != self.source.to_string() {
            write!(f, "{}=", self.label)?;
        }
        self.source.fmt(f)
    }
}

/// The value of `--taint`: `[LABEL=]SOURCE,...`. It may be empty, and then nothing is tracked.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sources(Vec<LabelledSource>);

impl Sources {
    /// Collects sources, dropping repeats. Fails if they need more labels than a tag has bits.
    pub fn new(sources: impl IntoIterator<Item = LabelledSource>) -> Result<Self, TaintError> {
        let mut labels = Labels::default();
        let mut list = Vec::new();
        for source in sources {
            labels.intern(&source.label)?;
            if !list.contains(&source) {
                list.push(source);
            }
        }
        Ok(Self(list))
    }

    /// Whether nothing is tracked.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `source` is tracked, under any label.
    pub fn contains(&self, source: &Source) -> bool {
        self.iter().any(|listed| listed.source == *source)
    }

    /// The sources in the order given.
    pub fn iter(&self) -> impl Iterator<Item = &LabelledSource> {
        self.0.iter()
    }
}

impl From<Source> for Sources {
    fn from(source: Source) -> Self {
        Self(vec![source.into()])
    }
}

impl FromStr for Sources {
    type Err = TaintError;

    fn from_str(list: &str) -> Result<Self, TaintError> {
        Self::new(list.split(',').map(str::parse).collect::<Result<Vec<_>, _>>()?)
    }
}

impl fmt::Display for Sources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_label_is_optional_and_a_path_may_hold_an_equals_sign() {
        let sources: Sources = "Keyboard, key=file:/a=b,file:c=d,keyboard".parse().unwrap();
        let parts: Vec<_> = sources.iter().map(|listed| (listed.label.as_str(), listed.source.clone())).collect();
        let file = |path: &str| Source::File(path.into());
        assert_eq!(parts, [("keyboard", Source::Keyboard), ("key", file("/a=b")), ("file:c=d", file("c=d"))]);
    }

    #[test]
    fn names_the_mistake() {
        let error = |list: &str| list.parse::<Sources>().unwrap_err();
        assert_eq!(error("keybaord"), TaintError::UnknownSource("keybaord".into()));
        assert_eq!(error("file:"), TaintError::MissingArgument("file"));
        assert_eq!(error("=serial"), TaintError::InvalidLabel(String::new()));
        let nine: Vec<_> = (0..9).map(|index| format!("l{index}=serial")).collect();
        assert_eq!(error(&nine.join(",")), TaintError::TooManyLabels("l8".into()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn whatever_parses_prints_as_text_that_parses_the_same(list in "(a|é|=|:|,| |adc|file:|serial){0,6}") {
            if let Ok(sources) = list.parse::<Sources>() {
                prop_assert_eq!(sources.to_string().parse(), Ok(sources));
            }
        }
    }
}
