//! The source of a trace.

use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, bail};
use pyo3::prelude::*;
use sysemu_events::{Accesses, Direction, Explorer, Found, Hit, ProcessChoice, Selector, What};

use crate::cursor::Cursor;
use crate::detached;

/// A number or a name.
#[derive(FromPyObject)]
enum NumberOrName {
    Number(u64),
    Name(String),
}

/// Whether it is a write; its virtual and physical address; its bytes; and those that it replaced.
type Access = (bool, u64, u64, Vec<u8>, Vec<u8>);

/// The time, the program counter, the target, and the access.
type Event = (u64, u64, u64, Option<Access>);

/// A search for one kind of event in one recording.
#[pyclass(frozen)]
pub struct Search {
    cursor: Py<Cursor>,
    search: Mutex<sysemu_events::Search>,
}

#[pymethods]
impl Search {
    #[new]
    fn new(
        py: Python<'_>,
        cursor: Py<Cursor>,
        kind: &str,
        subject: Option<NumberOrName>,
        length: Option<u64>,
        process: Option<NumberOrName>,
    ) -> PyResult<Self> {
        let search = detached(py, || {
            let selector = Selector { what: what(kind, subject, length)?, process: process.map(choice).transpose()? };
            Ok(sysemu_events::Search::new(&cursor.get().explorer(), selector)?)
        })?;
        Ok(Self { cursor, search: Mutex::new(search) })
    }

    /// Searches one end of the counts from `start` to `stop`. Returns how many it covered, and the events there.
    fn step(&self, py: Python<'_>, start: u64, stop: u64, forwards: bool) -> PyResult<(u64, Vec<Event>)> {
        let direction = if forwards { Direction::Forwards } else { Direction::Backwards };
        detached(py, || {
            let mut search = self.search.lock().unwrap_or_else(PoisonError::into_inner);
            let mut explorer = self.cursor.get().explorer();
            let Found { searched, hits } = search.step(&mut explorer, start..stop, direction)?;
            Ok((searched.end - searched.start, hits.into_iter().map(|hit| event(&explorer, hit)).collect()))
        })
    }
}

fn what(kind: &str, subject: Option<NumberOrName>, length: Option<u64>) -> Result<What> {
    let text = match subject {
        Some(NumberOrName::Number(address)) if kind == "breakpoints" => return Ok(What::Address(address)),
        Some(NumberOrName::Number(_)) if matches!(kind, "syscalls" | "taint writes") => {
            bail!("give a name, not a number")
        }
        Some(NumberOrName::Number(address)) => {
            return Ok(What::VirtualAccesses { address, length: length.unwrap_or(1), kind: accesses(kind)? });
        }
        Some(NumberOrName::Name(name)) => Some(name),
        None => None,
    };
    Ok(match kind {
        "calls" => What::Calls,
        "returns" => What::Returns,
        "syscalls" => What::SystemCalls(text),
        "taint writes" => What::TaintWrites(text),
        "breakpoints" => What::Function(text.context("name a function")?),
        _ => What::Accesses { place: text.context("name a place")?.parse()?, length, kind: accesses(kind)? },
    })
}

/// The kind of a watchpoint is `watch ` and then the user's own word.
fn accesses(kind: &str) -> Result<Accesses> {
    let kind = kind.strip_prefix("watch ").unwrap_or(kind);
    Ok(match kind {
        "r" | "read" => Accesses { reads: true, writes: false },
        "w" | "write" => Accesses { reads: false, writes: true },
        "rw" => Accesses { reads: true, writes: true },
        _ => bail!("{kind:?} is no kind of access: use \"r\", \"w\" or \"rw\""),
    })
}

fn choice(process: NumberOrName) -> Result<ProcessChoice> {
    Ok(match process {
        NumberOrName::Number(pid) => ProcessChoice::Pid(pid.try_into().context("that is no process ID")?),
        NumberOrName::Name(name) => ProcessChoice::Name(name),
    })
}

fn event(explorer: &Explorer, Hit { time, pc, target, access }: Hit) -> Event {
    let access = access.map(|access| {
        let (address, physical) = explorer.addresses_of(&access);
        (access.write, address, physical, access.bytes.to_vec(), access.old_bytes.to_vec())
    });
    (time, pc, target, access)
}
