//! What is varied, and how a case's bytes stand for it.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use serde::{Serialize, Serializer};
use sysemu_micaz::MAX_BODY_BYTES;
use sysemu_solver::{Expr, Model};

const MAX_BYTES: usize = 1 << 16;
const DEFAULT_FRAME_BYTES: usize = 40;
const DEFAULT_READINGS: usize = 8;
/// The variable for the length of a frame. Each byte or reading has its index as its ID.
const LENGTH: u64 = u64::MAX;
/// A broadcast data frame with short addresses, which passes a radio's address recognition.
const FRAME_HEADER: [u8; 9] = [0x41, 0x88, 0, 0xff, 0xff, 0xff, 0xff, 1, 0];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum InputSpec {
    Stdin(usize),
    File(PathBuf, usize),
    Serial(usize),
    /// One frame of up to so many bytes.
    Radio(usize),
    /// So many readings of ten bits.
    Adc(usize),
}

impl InputSpec {
    /// What firmware is offered, in this order, if the user names nothing.
    pub(crate) const FOR_FIRMWARE: [Self; 3] =
        [Self::Serial(16), Self::Radio(DEFAULT_FRAME_BYTES), Self::Adc(DEFAULT_READINGS)];

    pub(crate) fn count(&self) -> usize {
        let (Self::Stdin(count) | Self::File(_, count) | Self::Serial(count) | Self::Radio(count) | Self::Adc(count)) =
            self;
        *count
    }

    pub fn is_for_firmware(&self) -> bool {
        !matches!(self, Self::Stdin(_) | Self::File(..))
    }

    /// The input that a search starts from.
    pub(crate) fn seed(&self) -> Model {
        let Self::Radio(most) = *self else { return Model::new() };
        (0..).zip(FRAME_HEADER.map(u64::from)).chain([(LENGTH, most as u64)]).collect()
    }

    /// The byte or the reading at `index`.
    pub(crate) fn item(&self, index: usize, model: &Model) -> Expr {
        Expr::variable(index as u64, if let Self::Adc(_) = self { 10 } else { 8 }, model)
    }

    pub(crate) fn frame_length(model: &Model) -> Expr {
        Expr::variable(LENGTH, 8, model)
    }

    /// The contents of a case's file.
    pub(crate) fn encode(&self, model: &Model) -> Vec<u8> {
        let items = (0..self.count()).map(|index| self.item(index, model).low());
        match self {
            Self::Adc(_) => items.flat_map(|steps| (steps as u16).to_le_bytes()).collect(),
            Self::Radio(_) => items.take(Self::frame_length(model).low() as usize).map(|it| it as u8).collect(),
            _ => items.map(|it| it as u8).collect(),
        }
    }

    /// The input that a case's file stands for.
    pub(crate) fn decode(&self, bytes: &[u8]) -> Result<Model> {
        let (length, size) = (bytes.len(), self.count() * if let Self::Adc(_) = self { 2 } else { 1 });
        let fits = length == size || length < size && matches!(self, Self::Radio(_));
        ensure!(
            fits,
            "the case has {length} bytes, and one of {self} has {size}; give the --input that it was made with"
        );
        let items: Vec<u64> = match self {
            Self::Adc(_) => bytes.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair).into()).collect(),
            _ => bytes.iter().map(|&byte| byte.into()).collect(),
        };
        Ok((0..).zip(items).chain([(LENGTH, length as u64)]).collect())
    }
}

impl FromStr for InputSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let count = |word: &str, least: usize, most: usize| {
            let number = word.trim().parse().ok().filter(|number| (least..=most).contains(number));
            number.with_context(|| format!("the size must be a number from {least} to {most}"))
        };
        let (kind, rest) = text.trim().split_once(':').map_or((text.trim(), None), |(kind, rest)| (kind, Some(rest)));
        Ok(match (&*kind.to_lowercase(), rest) {
            ("stdin", Some(size)) => Self::Stdin(count(size, 1, MAX_BYTES)?),
            ("serial", Some(size)) => Self::Serial(count(size, 1, MAX_BYTES)?),
            ("radio", size) => Self::Radio(size.map_or(Ok(DEFAULT_FRAME_BYTES), |it| count(it, 3, MAX_BODY_BYTES))?),
            ("adc", size) => Self::Adc(size.map_or(Ok(DEFAULT_READINGS), |it| count(it, 1, MAX_BYTES))?),
            ("file", Some(rest)) if let Some((path, size)) = rest.rsplit_once(':').filter(|it| !it.0.is_empty()) => {
                Self::File(path.into(), count(size, 1, MAX_BYTES)?)
            }
            _ => bail!("write stdin:N, file:PATH:N, serial:N, radio or adc, where N is a number of bytes"),
        })
    }
}

impl fmt::Display for InputSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdin(count) => write!(f, "stdin:{count}"),
            Self::File(path, count) => write!(f, "file:{}:{count}", path.display()),
            Self::Serial(count) => write!(f, "serial:{count}"),
            Self::Radio(count) => write!(f, "radio:{count}"),
            Self::Adc(count) => write!(f, "adc:{count}"),
        }
    }
}

impl Serialize for InputSpec {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
