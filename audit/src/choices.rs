//! The values of `--via`, `--at` and `--scope`.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::Serialize;

/// How the secret reaches the program.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Via {
    /// In a file on standard input, with an untainted newline after it.
    #[default]
    Stdin,
    /// Likewise, through a pipe.
    Pipe,
    /// Typed on the keyboard of the program's terminal.
    Keyboard,
    /// Over TCP, to the first port on which the program listens, with an end of file after it.
    Network,
    /// In the environment variable of this name.
    Environment(String),
    /// In the program's arguments, where they say `{secret}`.
    Argument,
    /// In a file that the guest gets at this path.
    File(PathBuf),
    /// It is made inside the program: whatever this function returns or fills in.
    Return(String),
}

/// When to judge.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum At {
    /// When the program exits, before the kernel takes its memory.
    Exit,
    /// On entry to this function.
    Call(String),
    /// When this function returns.
    Return(String),
    /// When the program writes this text.
    Output(String),
    /// When the program or the script sets this mark.
    Mark(String),
}

/// Whose copies count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// The memory of the program and its descendants, what they gave back, and what they wrote or sent.
    #[default]
    Program,
    /// Also kernel buffers, registers and devices.
    System,
}

/// Splits `kind:argument`. An empty argument is none.
fn split(text: &str) -> (String, Option<String>) {
    let (kind, argument) = text.split_once(':').unwrap_or((text, ""));
    (kind.trim().to_lowercase(), Some(argument.to_owned()).filter(|argument| !argument.is_empty()))
}

impl FromStr for Via {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, argument) = split(text);
        match (kind.as_str(), argument) {
            ("stdin", None) => Ok(Self::Stdin),
            ("pipe", None) => Ok(Self::Pipe),
            ("keyboard", None) => Ok(Self::Keyboard),
            ("network", None) => Ok(Self::Network),
            ("argument", None) => Ok(Self::Argument),
            ("env", Some(name)) if !name.contains('=') => Ok(Self::Environment(name)),
            ("file", Some(path)) => Ok(Self::File(path.into())),
            ("return", Some(function)) => Ok(Self::Return(function)),
            _ => Err("use stdin, pipe, keyboard, network, argument, env:NAME, file:PATH or return:FUNCTION"),
        }
    }
}

impl fmt::Display for Via {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Stdin => f.write_str("stdin"),
            Self::Pipe => f.write_str("pipe"),
            Self::Keyboard => f.write_str("keyboard"),
            Self::Network => f.write_str("network"),
            Self::Argument => f.write_str("argument"),
            Self::Environment(name) => write!(f, "env:{name}"),
            Self::File(path) => write!(f, "file:{}", path.display()),
            Self::Return(function) => write!(f, "return:{function}"),
        }
    }
}

impl FromStr for At {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, argument) = split(text);
        match (kind.as_str(), argument) {
            ("exit", None) => Ok(Self::Exit),
            ("call", Some(function)) => Ok(Self::Call(function)),
            ("return", Some(function)) => Ok(Self::Return(function)),
            ("output", Some(text)) => Ok(Self::Output(text)),
            ("mark", Some(name)) => Ok(Self::Mark(name)),
            _ => Err("use exit, call:FUNCTION, return:FUNCTION, output:TEXT or mark:NAME"),
        }
    }
}

impl fmt::Display for At {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exit => f.write_str("exit"),
            Self::Call(function) => write!(f, "call:{function}"),
            Self::Return(function) => write!(f, "return:{function}"),
            Self::Output(text) => write!(f, "output:{text}"),
            Self::Mark(name) => write!(f, "mark:{name}"),
        }
    }
}

impl FromStr for Scope {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().to_lowercase().as_str() {
            "program" => Ok(Self::Program),
            "system" => Ok(Self::System),
            _ => Err("use program or system"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_argument_keeps_its_case_and_its_colons() {
        assert_eq!("Return:vault::Key::new".parse(), Ok(Via::Return("vault::Key::new".into())));
        assert_eq!("output:Locked: ".parse(), Ok(At::Output("Locked: ".into())));
        for incomplete in ["call", "call:", "exit:now", ""] {
            assert!(incomplete.parse::<At>().is_err(), "{incomplete}");
        }
    }
}
