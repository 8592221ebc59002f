//! Which recording a command reads, and at which moment.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use sysemu_audit::Redactor;
use sysemu_replay::{Point, Recording, TimeExpr};
use sysemu_session::{newest_recording, open_recording, processor_of};

use crate::output::note;

/// `[FILE]`
#[derive(clap::Args)]
pub struct FileOption {
    /// The recording [default: the newest *.rec in this folder]
    file: Option<PathBuf>,
}

impl FileOption {
    pub fn open(self) -> Result<Recording> {
        let recording = open_recording(&self.file.map_or_else(newest_recording, Ok)?)?;
        if !recording.is_complete() {
            note(format_args!(
                "warning: {} was not closed, so it ends at its last whole frame",
                recording.path().display()
            ));
        }
        Ok(recording)
    }
}

/// `[FILE] [t=T]`, in either order.
#[derive(clap::Args)]
pub struct Target {
    /// The recording [default: the newest *.rec in this folder]
    #[arg(value_name = "FILE")]
    first: Option<OsString>,

    /// The moment: t=end (the default), t=2.5s, t=123456 (instructions), t=MARK or t=MARK+2s
    #[arg(value_name = "t=T")]
    second: Option<OsString>,

    /// In a network, the one mote to ask about [default: all, and places and instruction counts are those of the first]
    #[arg(long, value_name = "ID")]
    mote: Option<u32>,
}

impl Target {
    /// Gives the recording, the moment, and the processor that `--mote` names, if it is given.
    pub fn open(self) -> Result<(Recording, Point, Option<usize>)> {
        let (mut files, mut times) = (Vec::new(), Vec::new());
        for word in self.first.into_iter().chain(self.second) {
            match word.to_str().filter(|word| is_time(word)) {
                Some(time) => times.push(time.parse::<TimeExpr>()?),
                None => files.push(PathBuf::from(word)),
            }
        }
        ensure!(times.len() < 2, "t= is given twice; name one moment");
        if let [_, second] = &files[..] {
            bail!("`{0}` follows the recording; for a moment, write t={0}", second.display());
        }
        let recording = FileOption { file: files.pop() }.open()?;
        let processor = processor_of(recording.description(), self.mote)?;
        let point = recording.resolve(&times.pop().unwrap_or_default(), processor).or_else(|error| {
            // It may list the marks.
            let mut message = error.to_string();
            Redactor::of_recording(&recording, &[], false)?.hide_names(&mut message);
            bail!(message)
        })?;
        Ok((recording, point, self.mote.map(|_| processor)))
    }
}

/// Whether a word on the command line names a moment.
pub fn is_time(word: &str) -> bool {
    word.starts_with("t=") || word.starts_with("T=")
}
