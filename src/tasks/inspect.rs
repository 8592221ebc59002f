//! Questions about a machine's state at one moment that need no taint.

use anyhow::{Context, Result};
use serde::Serialize;
use sysemu_audit::Redactor;
use sysemu_guest::{Guest, Instant, Place};
use sysemu_linux::{Kernel, Mapping, Process};
use sysemu_pc::Position;
use sysemu_replay::{Point, Recording, Replay, Replayer};

use sysemu_session::screen;

/// How much is read at an address, which unlike a symbol has no size.
const DEFAULT_LENGTH: u64 = 64;

/// A process, with what it runs.
#[derive(Clone, Debug, Serialize)]
pub struct ProcessEntry {
    #[serde(flatten)]
    pub process: Process,
    /// Whether the processor is running it.
    pub is_current: bool,
    pub threads: Vec<u32>,
    pub arguments: Vec<String>,
    pub mappings: Vec<Mapping>,
}

/// The processes at a moment, oldest first.
#[derive(Clone, Debug, Serialize)]
pub struct ProcessList {
    #[serde(flatten)]
    pub at: Instant,
    pub processes: Vec<ProcessEntry>,
}

/// Some memory at a moment.
#[derive(Clone, Debug, Serialize)]
pub struct MemoryContents {
    #[serde(flatten)]
    pub at: Instant,
    /// Less than was asked for if the mapping or the memory ends first.
    pub length: usize,
    pub hex: String,
    /// The bytes read as UTF-8.
    pub text: String,
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

/// The screen at a moment.
#[derive(Clone, Debug, Serialize)]
pub struct ScreenText {
    #[serde(flatten)]
    pub at: Instant,
    pub lines: Vec<String>,
    pub cursor: Option<Position>,
}

/// A recording, replayed to one moment.
pub struct Inspection<'a> {
    recording: &'a Recording,
    replayer: Replayer,
    processor: usize,
}

impl<'a> Inspection<'a> {
    /// Goes to `point`. Answers are about `processor`.
    pub fn new(replay: &'a Replay, point: Point, processor: usize) -> Result<Self> {
        let mut replayer = replay.replayer()?;
        replayer.seek(point)?;
        Ok(Self { recording: replay.recording(), replayer, processor })
    }

    /// The processes of a Linux guest. Names that were made from tainted bytes show only with `show_secret`.
    pub fn processes(&self, show_secret: bool) -> Result<ProcessList> {
        let state = &self.replayer.machine().processors()[self.processor].state;
        let kernel = Kernel::find(state.memory.bytes()).context("cannot list processes")?;
        let guest = kernel.guest(state);
        let entry = |process: Process| ProcessEntry {
            is_current: guest.current_pid() == Some(process.pid),
            threads: guest.threads(&process).iter().map(|thread| thread.id).collect(),
            arguments: guest.arguments(&process),
            mappings: guest.mappings(&process),
            process,
        };
        let mut processes: Vec<_> = guest.processes().into_iter().map(entry).collect();
        let redactor = Redactor::of_recording(self.recording, &kernel.tainted_names(), show_secret)?;
        for ProcessEntry { process, arguments, mappings, .. } in &mut processes {
            arguments.iter_mut().for_each(|word| *word = redactor.text(word.as_bytes(), &[]));
            let paths = mappings.iter_mut().filter_map(|mapping| mapping.path.as_mut());
            paths.chain(arguments).chain([&mut process.name]).for_each(|name| redactor.hide_names(name));
        }
        Ok(ProcessList { at: self.instant(), processes })
    }

    /// The bytes at `place`: `length` of them, or by default all of a symbol.
    pub fn read(&self, place: &Place, length: Option<u64>) -> Result<MemoryContents> {
        let machine = self.replayer.machine();
        let guest = Guest::of_recording(self.recording, machine)?;
        let (bytes, _) = guest.read(machine, self.processor, place, length, DEFAULT_LENGTH)?;
        Ok(MemoryContents {
            at: self.instant(),
            length: bytes.len(),
            hex: hex::encode(&bytes),
            text: String::from_utf8_lossy(&bytes).into(),
            bytes,
        })
    }

    /// What a PC's screen shows.
    pub fn screen(&self) -> Result<ScreenText> {
        let screen = screen(self.replayer.machine())
            .context("this machine has no screen; `sysemu replay` shows its serial output")?;
        Ok(ScreenText { at: self.instant(), lines: screen.lines(), cursor: screen.cursor })
    }

    fn instant(&self) -> Instant {
        self.replayer.moment(self.processor).into()
    }
}
