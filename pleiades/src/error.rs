//! Why a program was refused.

use std::fmt;

/// An offset in the text that was parsed. `Sources` turns it into a [`Location`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place(pub usize);

impl Place {
    pub fn of<T>(node: &lang_c::span::Node<T>) -> Self {
        Self(node.span.start)
    }

    pub fn mistake(self, cause: impl Into<String>) -> Mistake {
        Mistake { place: self, cause: cause.into() }
    }
}

/// An error whose location has not been looked up yet.
#[derive(Debug)]
pub(crate) struct Mistake {
    pub place: Place,
    pub cause: String,
}

pub(crate) type Checked<T> = Result<T, Mistake>;

/// Returns a [`Mistake`].
macro_rules! refuse {
    ($place:expr, $($cause:tt)*) => {
        return Err($place.mistake(format!($($cause)*)))
    };
}
pub(crate) use refuse;

/// Lines and columns count from 1, and a tab is one column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub file: String,
    pub line: usize,
    pub column: usize,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{location}: {cause}")]
    Source { location: Location, cause: String },
    #[error("{0}")]
    Network(String),
    #[error("the program does not fit a mote: {0}")]
    TooLarge(String),
    #[error("avr-gcc is not on PATH; on Debian and Ubuntu, install it with `apt install gcc-avr avr-libc`")]
    NoCompiler,
    #[error("avr-gcc failed: {0}")]
    Compiler(String),
    #[error(transparent)]
    Read(#[from] sysemu_text::ReadError),
    #[error("cannot build in a temporary folder: {0}")]
    Io(#[from] std::io::Error),
}
