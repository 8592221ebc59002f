//! What a recording says about the program that it is of.

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sysemu_core::Nanos;
use sysemu_replay::{Point, Recorder, Recording};

use super::processes::ProcessLife;

/// The names of attachments, which hold JSON.
const MAIN_PROCESS: &str = "main-process";
const PROCESSES: &str = "processes";

/// The program that was started, and when. The agent was waiting for a request then.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RecordedProgram {
    /// Its other processes have higher IDs.
    pub pid: u32,
    pub(super) nanoseconds: u64,
    /// How many entries the input log had.
    pub(super) entries: u64,
}

impl RecordedProgram {
    /// `None` for a recording of anything else.
    pub fn of(recording: &Recording) -> Result<Option<Self>> {
        read(recording, MAIN_PROCESS)
    }

    /// Just before its first process was made.
    pub fn start(self) -> Point {
        Point::Time { time: Nanos(self.nanoseconds), entries: self.entries }
    }

    pub(super) fn attach_to(self, recorder: &mut Recorder) -> Result<()> {
        Ok(recorder.attach(MAIN_PROCESS, serde_json::to_vec(&self)?)?)
    }
}

/// The processes of a recorded program, if its recording was closed.
pub fn recorded_processes(recording: &Recording) -> Result<Option<Vec<ProcessLife>>> {
    read(recording, PROCESSES)
}

pub(super) fn attach_processes(recorder: &mut Recorder, lives: &[ProcessLife]) -> Result<()> {
    Ok(recorder.attach(PROCESSES, serde_json::to_vec(lives)?)?)
}

fn read<T: DeserializeOwned>(recording: &Recording, name: &str) -> Result<Option<T>> {
    let value = recording.attachment(name)?.map(|bytes| serde_json::from_slice(&bytes)).transpose();
    value.with_context(|| format!("{} has a damaged attachment, {name}", recording.path().display()))
}
