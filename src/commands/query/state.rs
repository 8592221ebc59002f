//! `--processes`, `--read` and `--screen`

use std::io::{self, Write};

use crate::tasks::{Inspection, MemoryContents, ProcessEntry, ProcessList, ScreenText};
use anyhow::Result;
use sysemu_guest::Place;
use sysemu_replay::{Point, Recording, Replay};
use sysemu_session::{Activity, TaintChoice, replay_with_tags};
use sysemu_text::Escaped;

use crate::output::{Format, Report, Status, note};
use crate::progress::Progress;
use crate::render::At;

const BYTES_PER_ROW: usize = 16;

pub enum StateQuery {
    Processes { choice: TaintChoice, show_secret: bool },
    Read { place: Place, length: Option<u64> },
    Screen,
}

impl StateQuery {
    pub fn run(self, recording: &Recording, point: Point, processor: usize, format: Format) -> Result<Status> {
        let replay = match &self {
            // Tags tell which names to hide.
            Self::Processes { choice, show_secret: false } => replay_with_tags(recording, choice.clone())?,
            _ => Replay::new(recording),
        };
        let inspection = Progress::during(Activity::Replaying, || Inspection::new(&replay, point, processor))?;
        match self {
            Self::Processes { show_secret, .. } => format.print(&inspection.processes(show_secret)?)?,
            Self::Screen => format.print(&inspection.screen()?)?,
            Self::Read { place, length } => {
                let contents = inspection.read(&place, length)?;
                if length.is_some_and(|length| length > contents.length as u64) {
                    note(format_args!("warning: only the first {} bytes are in RAM", contents.length));
                }
                format.print(&contents)?;
            }
        }
        Ok(Status::Fine)
    }
}

impl Report for ProcessList {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let (kernel_threads, programs): (Vec<_>, Vec<_>) =
            self.processes.iter().partition(|entry| entry.process.is_kernel_thread);
        writeln!(out, "Processes at {}\n\n    PID  PARENT  THREADS  NAME             COMMAND", At(self.at))?;
        for ProcessEntry { process, is_current, threads, arguments, .. } in programs {
            let (name, command) = (Escaped(&process.name).to_string(), Escaped(arguments.join(" ")));
            let (pid, parent, threads, marker) =
                (process.pid, process.parent_pid, threads.len(), if *is_current { '*' } else { ' ' });
            writeln!(out, "{marker} {pid:5}  {parent:6}  {threads:7}  {name:15}  {command}")?;
        }
        writeln!(out, "\n* marks the one that runs. --json adds mappings and {} kernel threads.", kernel_threads.len())
    }
}

impl Report for MemoryContents {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{} bytes at {}\n", self.length, At(self.at))?;
        for (row, bytes) in self.bytes.chunks(BYTES_PER_ROW).enumerate() {
            let hex: String = bytes.iter().map(|byte| format!("{byte:02x} ")).collect();
            let text: String =
                bytes.iter().map(|&byte| if matches!(byte, b' '..=b'~') { char::from(byte) } else { '.' }).collect();
            writeln!(out, "+{:04x}  {hex:width$} |{text}|", row * BYTES_PER_ROW, width = 3 * BYTES_PER_ROW)?;
        }
        Ok(())
    }
}

impl Report for ScreenText {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "The screen at {}\n\n{}", At(self.at), self.lines.join("\n").trim_end())
    }
}
