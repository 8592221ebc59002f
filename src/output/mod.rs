//! Results on standard output and in files, remarks on standard error, and the exit status.

mod files;
mod folder;
mod kind;
pub mod written_files;

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};

use anyhow::{Context, Result};
use serde::Serialize;

pub use files::{OutputError, Outputs};
pub use folder::OutputFolder;
pub use kind::{Kind, OutputFile};

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Fine,
    /// A check found something.
    Found,
    Error,
    Inconclusive,
    /// That of a program in the guest.
    Program(u8),
}

impl Status {
    /// Where a program has all the usual statuses, these two are sysemu's, as they are `timeout`'s.
    pub const PROGRAM_CUT_SHORT: Self = Self::Program(124);
    pub const PROGRAM_NOT_RUN: Self = Self::Program(125);

    pub fn code(self) -> u8 {
        match self {
            Self::Fine => 0,
            Self::Found => 1,
            Self::Error => 2,
            Self::Inconclusive => 3,
            Self::Program(code) => code,
        }
    }
}

/// A result. Its JSON form is its serialisation.
pub trait Report: Serialize {
    /// Writes the form that people read.
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()>;
}

/// The choice between text and JSON.
#[derive(clap::Args, Clone, Copy, Debug)]
pub struct Format {
    /// Print one JSON document in place of text
    #[arg(long)]
    pub json: bool,
}

impl Format {
    /// Prints `report` on standard output.
    pub fn print(self, report: &impl Report) -> Result<()> {
        print_with(|out| {
            if !self.json {
                return report.write_text(out);
            }
            serde_json::to_writer_pretty(&mut *out, report)?;
            writeln!(out)
        })
    }

    /// Likewise, but text goes to standard error, as standard output belongs to a guest.
    pub fn print_beside_guest(self, report: &impl Report) -> Result<()> {
        if self.json {
            return self.print(report);
        }
        // With standard error gone, there is nowhere left to report.
        let _ = report.write_text(&mut io::stderr());
        Ok(())
    }
}

/// Writes to standard output.
pub fn print_with(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    write_buffered(io::stdout().lock(), write).context("cannot write to standard output")
}

/// A reader that has gone is no error, so `| head` keeps a command's exit status.
fn write_buffered(to: impl Write, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::new(to);
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Prints a line on standard error.
pub fn note(message: impl Display) {
    // With standard error gone, there is nowhere left to complain.
    let _ = writeln!(io::stderr(), "{message}");
}

/// Takes it for a proper end if the reader of a stream has gone. That must never hide a verdict.
pub fn until_pipe_closes(outcome: Result<()>) -> Result<()> {
    let is_closed_pipe = |error: &io::Error| error.kind() == ErrorKind::BrokenPipe;
    match outcome {
        Err(error) if error.chain().any(|cause| cause.downcast_ref().is_some_and(is_closed_pipe)) => Ok(()),
        outcome => outcome,
    }
}
