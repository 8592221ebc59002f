//! Recording and auditing.

use std::cell::{Cell, OnceCell};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::time::{Duration, Instant};

use anyhow::Result;
use pyo3::prelude::*;
use sysemu::library;
use sysemu_session::Frontend;

use crate::detached;

/// Looking for signals takes the interpreter's lock, which another thread may hold.
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// The calling Python program, as the frontend of a session.
#[derive(Default)]
struct Caller {
    remarks: Vec<String>,
    /// What a signal's handler has raised, such as `KeyboardInterrupt`.
    interruption: OnceCell<PyErr>,
    last_look: Cell<Option<Instant>>,
}

impl Frontend for Caller {
    fn remark(&mut self, text: &str) {
        self.remarks.push(text.into());
    }

    fn is_interrupted(&self) -> bool {
        if self.last_look.get().is_none_or(|last| last.elapsed() >= LOOK_EVERY) {
            if let Err(raised) = Python::attach(|py| py.check_signals()) {
                self.interruption.get_or_init(|| raised);
            }
            self.last_look.set(Some(Instant::now()));
        }
        self.interruption.get().is_some()
    }
}

/// Does `work`, and logs its remarks. An interruption is raised once the recording has been closed.
fn perform<T: Send>(
    py: Python<'_>,
    words: Vec<Vec<u8>>,
    work: impl FnOnce(Vec<OsString>, &mut Caller) -> Result<T> + Send,
) -> PyResult<T> {
    let mut caller = Caller::default();
    let outcome = detached(py, || work(words.into_iter().map(OsString::from_vec).collect(), &mut caller));
    let logger = py.import("logging")?.call_method1("getLogger", ("sysemu",))?;
    caller.remarks.iter().try_for_each(|remark| logger.call_method1("warning", ("%s", remark)).map(drop))?;
    caller.interruption.into_inner().map_or(outcome, Err)
}

/// Returns the report as JSON, and as text.
#[pyfunction]
pub fn audit(py: Python<'_>, words: Vec<Vec<u8>>, steps: Option<&str>) -> PyResult<(String, String)> {
    perform(py, words, |words, caller| {
        let audit = library::audit(words, steps, caller)?;
        Ok((serde_json::to_string(&audit.report)?, library::text_of(&audit.report)))
    })
}

#[pyfunction]
pub fn record(py: Python<'_>, words: Vec<Vec<u8>>, steps: Option<&str>) -> PyResult<()> {
    perform(py, words, |words, caller| library::record(words, steps, caller).map(drop))
}

/// Runs the `sysemu` command, and returns its exit status.
#[pyfunction]
pub fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| sysemu::run(arguments))
}
