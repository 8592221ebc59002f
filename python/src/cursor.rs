//! A recording, and its state at any moment.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use pyo3::prelude::*;
use sysemu::tasks::Info;
use sysemu_events::{EventError, Explorer, ValueKind};
use sysemu_flows::Investigation;
use sysemu_replay::{Point, Replay};
use sysemu_session::{TaintChoice, open_recording, replay_with_tags};

use crate::detached;

type Register = (String, Vec<u8>, Vec<u8>);

/// A point of a recording.
#[pyclass(frozen)]
pub struct Instant(Point);

/// One processor of a recording, under some taint rules.
#[pyclass(frozen)]
pub struct Cursor {
    replay: Replay,
    processor: usize,
    explorer: Mutex<Explorer>,
}

impl Cursor {
    pub fn explorer(&self) -> MutexGuard<'_, Explorer> {
        self.explorer.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn of(replay: Replay, mote: Option<u32>) -> Result<Self> {
        let processor = sysemu_session::processor_of(replay.recording().description(), mote)?;
        Ok(Self { explorer: Mutex::new(Explorer::new(&replay, processor)?), replay, processor })
    }

    fn ask<T: Send>(
        &self,
        py: Python<'_>,
        at: &Instant,
        question: impl FnOnce(&mut Explorer) -> Result<T, EventError> + Send,
    ) -> PyResult<T> {
        detached(py, || Ok(question(self.explorer().go(at.0)?)?))
    }
}

#[pymethods]
impl Cursor {
    #[new]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        taint: Option<&str>,
        policy: Option<&str>,
        declassify: Vec<String>,
        mote: Option<u32>,
    ) -> PyResult<Self> {
        detached(py, || {
            let (sources, policy) = (taint.map(str::parse).transpose()?, policy.map(str::parse).transpose()?);
            Self::of(replay_with_tags(&open_recording(&path)?, TaintChoice { sources, policy, declassify })?, mote)
        })
    }

    fn of_mote(&self, py: Python<'_>, mote: u32) -> PyResult<Self> {
        detached(py, || Self::of(self.replay.clone(), Some(mote)))
    }

    fn info(&self, py: Python<'_>) -> PyResult<String> {
        detached(py, || {
            Ok(serde_json::to_string(&Info::of(self.replay.recording())?.redacted(self.replay.recording())?)?)
        })
    }

    fn start(&self) -> u64 {
        self.replay.recording().live_from().instructions(self.processor)
    }

    fn end(&self) -> u64 {
        self.replay.recording().end().instructions(self.processor)
    }

    fn replayed_instructions(&self, py: Python<'_>) -> u64 {
        py.detach(|| self.explorer().replayed_instructions())
    }

    fn resolve(&self, py: Python<'_>, time: &str) -> PyResult<Instant> {
        detached(py, || Ok(Instant(self.replay.recording().resolve(&time.parse()?, self.processor)?)))
    }

    fn instruction(&self, count: u64) -> Instant {
        Instant(Point::Instruction { processor: self.processor, count })
    }

    /// The instruction count, the guest time in seconds, and the program counter.
    fn moment(&self, py: Python<'_>, at: &Instant) -> PyResult<(u64, f64, u64)> {
        self.ask(py, at, |explorer| Ok(explorer.moment())).map(|now| (now.instructions, now.time.seconds(), now.pc))
    }

    /// The name, bytes and tags of each register.
    fn registers(&self, py: Python<'_>, at: &Instant) -> PyResult<Vec<Register>> {
        self.ask(py, at, |explorer| {
            Ok(explorer.registers().into_iter().map(|it| (it.name, it.bytes, it.tags)).collect())
        })
    }

    fn arguments(&self, py: Python<'_>, at: &Instant) -> PyResult<Vec<u64>> {
        self.ask(py, at, |explorer| Ok(explorer.arguments()))
    }

    fn read(&self, py: Python<'_>, at: &Instant, place: &str, length: Option<u64>) -> PyResult<(Vec<u8>, Vec<u8>)> {
        self.ask(py, at, |explorer| explorer.read(&place.parse()?, length))
    }

    fn read_at(&self, py: Python<'_>, at: &Instant, pointer: u64, length: Option<u64>) -> PyResult<(Vec<u8>, Vec<u8>)> {
        self.ask(py, at, |explorer| explorer.read_at(pointer, length))
    }

    fn variable(&self, py: Python<'_>, at: &Instant, name: &str) -> PyResult<(Vec<u8>, Option<&'static str>)> {
        let (bytes, kind) = self.ask(py, at, |explorer| explorer.variable(name))?;
        let word = |kind| match kind {
            ValueKind::Signed => "signed",
            ValueKind::Unsigned => "unsigned",
            ValueKind::Float => "float",
            ValueKind::Bytes => "bytes",
        };
        Ok((bytes, kind.map(word)))
    }

    fn address_of(&self, py: Python<'_>, at: &Instant, name: &str) -> PyResult<u64> {
        self.ask(py, at, |explorer| explorer.address_of(name))
    }

    fn labels(&self, py: Python<'_>, at: &Instant, tags: &[u8]) -> PyResult<Vec<Vec<String>>> {
        self.ask(py, at, |explorer| Ok(tags.iter().map(|&tag| explorer.labels(tag)).collect()))
    }

    /// The thread's ID, and its process's ID and name.
    fn running(&self, py: Python<'_>, at: &Instant) -> PyResult<Option<(u32, u32, String)>> {
        self.ask(py, at, |explorer| Ok(explorer.running().map(|it| (it.thread, it.pid, it.process))))
    }

    fn return_addresses(&self, py: Python<'_>, at: &Instant) -> PyResult<Vec<u64>> {
        self.ask(py, at, |explorer| Ok(explorer.return_addresses()))
    }

    fn call_stack(&self, py: Python<'_>, at: &Instant) -> PyResult<String> {
        detached(py, || Ok(serde_json::to_string(&self.explorer().go(at.0)?.call_stack())?))
    }

    fn where_tainted(&self, py: Python<'_>, at: &Instant) -> PyResult<String> {
        detached(py, || {
            anyhow::ensure!(self.replay.taint_rules().tracks(), EventError::NoTaint);
            let mut investigation = Investigation::new(&self.replay, at.0, self.processor)?;
            let sources = &self.replay.taint_rules().settings.sources;
            anyhow::ensure!(investigation.source_ever_delivers(), "no tainted byte ever came from {sources}");
            let mut findings = investigation.where_tainted()?.findings;
            investigation.name_writers(&mut findings)?;
            Ok(serde_json::to_string(&findings)?)
        })
    }
}
