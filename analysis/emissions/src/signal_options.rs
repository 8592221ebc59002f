//! What the user says about a file that holds a signal.

use std::io;

#[derive(Clone, Copy, Default)]
pub struct SignalOptions {
    /// In place of what the file says.
    pub rate: Option<f64>,
    /// The column or channel, from 1.
    pub column: Option<usize>,
}

/// The index of the chosen one of so many `channels`.
pub(crate) fn choose(channels: usize, column: Option<usize>) -> io::Result<usize> {
    match column {
        None if channels == 1 => Ok(0),
        Some(column) if (1..=channels).contains(&column) => Ok(column - 1),
        _ => Err(io::Error::other(format!("it has {channels} columns; name the probe's with --column, from 1"))),
    }
}
