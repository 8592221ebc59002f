//! A session's state, and the packets for threads, registers, memory and monitor commands.

use std::collections::BTreeSet;

use super::fields::{Fields, PACKET_BYTES, ThreadChoice, ok};
use super::link::Link;
use crate::debugger::Debugger;
use crate::error::GdbError;
use crate::monitor::{self, Explain};
use crate::subject::{File, Register};
use crate::traps::Events;

const STALE: &str = "gdb does not know that time has moved. Tell it: maintenance flush register-cache\n";

/// What the server needs from whoever starts it.
pub struct Client<'a> {
    /// Answers `monitor taint` and `monitor why`.
    pub explain: &'a mut dyn Explain,
    /// Is told what the protocol cannot say, such as why a request is refused.
    pub notify: &'a dyn Fn(&str),
    /// Whether gdb has been set up to read the machine afresh after each monitor command.
    pub refreshes: bool,
}

pub(super) struct Server<'a> {
    pub debugger: Debugger,
    pub link: Link,
    pub client: Client<'a>,
    /// The thread whose registers are meant, and the one that a step backwards is for.
    pub thread: u32,
    pub stepping_thread: Option<u32>,
    /// The files that gdb has open, by descriptor.
    pub files: Vec<Option<File>>,
    /// The process whose child of `vfork` gdb waits to hear the end of.
    pub vforked: Option<u32>,
    /// Whether gdb has let go of the last inferior. An extended session goes on, for `run`.
    pub is_released: bool,
    is_extended: bool,
    is_multiprocess: bool,
}

impl<'a> Server<'a> {
    pub fn new(debugger: Debugger, client: Client<'a>, link: Link) -> Self {
        let (thread, stepping_thread, files, vforked) = (debugger.stopped_thread(None), None, Vec::new(), None);
        Self {
            debugger,
            link,
            client,
            thread,
            stepping_thread,
            files,
            vforked,
            is_released: false,
            is_extended: false,
            is_multiprocess: false,
        }
    }

    pub fn has_left(&self) -> bool {
        self.is_released && !self.is_extended
    }

    pub fn negotiate(&mut self, offered: Fields) -> Vec<u8> {
        let (subject, state) = (self.debugger.subject(), self.debugger.state());
        let (is_process, has_libraries) = (subject.as_process().is_some(), subject.libraries(state).is_some());
        let is_shared =
            |feature| is_process && offered.0.split(';').any(|word| word.strip_suffix('+') == Some(feature));
        let [is_multiprocess, forks, execs] = ["multiprocess", "fork-events", "exec-events"].map(is_shared);
        let features = [
            ("QStartNoAckMode+;swbreak+;hwbreak+;ReverseStep+;ReverseContinue+;vContSupported+", true),
            ("ConditionalBreakpoints+;qXfer:threads:read+;qXfer:exec-file:read+", true),
            ("qXfer:features:read+", subject.description().is_some()),
            ("qXfer:libraries:read+", has_libraries && !is_process),
            (
                "qXfer:libraries-svr4:read+;qXfer:auxv:read+;qXfer:siginfo:read+;QCatchSyscalls+;QPassSignals+",
                is_process,
            ),
            ("multiprocess+", is_multiprocess),
            ("fork-events+;vfork-events+", is_multiprocess && forks),
            ("exec-events+", execs),
        ];
        let features: Vec<_> = features.into_iter().filter_map(|(names, is_there)| is_there.then_some(names)).collect();
        self.is_multiprocess = is_multiprocess;
        self.debugger.events = Events {
            forks: is_multiprocess && forks,
            execs,
            modules: has_libraries,
            signals_except: Some(BTreeSet::new()),
        };
        format!("PacketSize={PACKET_BYTES:x};{}", features.join(";")).into()
    }

    pub fn extend(&mut self) -> Option<Vec<u8>> {
        self.is_extended = true;
        ok()
    }

    pub fn thread_id(&self, pid: u32, thread: u32) -> String {
        if self.is_multiprocess { format!("p{pid:x}.{thread:x}") } else { format!("{thread:x}") }
    }

    pub fn current_thread(&self) -> Option<Vec<u8>> {
        Some(format!("QC{}", self.thread_id(self.debugger.subject().pid(), self.thread)).into())
    }

    pub fn choose_process(&mut self, pid: Option<u32>) {
        if let Some(pid) = pid.filter(|&pid| pid != self.debugger.subject().pid()) {
            self.debugger.choose(pid);
            self.thread = self.debugger.stopped_thread(None);
        }
    }

    pub fn choose_thread(&mut self, fields: Fields) -> Option<Vec<u8>> {
        let (purpose, choice) = fields.0.split_at_checked(1)?;
        let ThreadChoice { pid, thread } = Fields(choice).thread();
        self.choose_process(pid);
        if purpose == "c" {
            self.stepping_thread = thread;
        } else {
            self.thread = thread.unwrap_or(self.thread);
        }
        ok()
    }

    pub fn is_alive(&self, mut fields: Fields) -> Option<Vec<u8>> {
        let (debugger, ThreadChoice { pid, thread }) = (&self.debugger, fields.thread());
        let subject = pid.and_then(|pid| debugger.others.get(&pid)).map_or(debugger.subject(), |other| &*other.subject);
        ok().filter(|_| debugger.threads_of(subject).iter().any(|it| Some(it.id) == thread))
    }

    /// Detaching and killing are the same to a recording.
    pub fn release(&mut self, fields: Fields) -> Option<Vec<u8>> {
        let own = self.debugger.subject().pid();
        let pid = u32::from_str_radix(fields.0.trim_start_matches(';'), 16)
            .ok()
            .filter(|_| self.is_multiprocess)
            .unwrap_or(own);
        self.choose_process(self.debugger.others.keys().next().copied().filter(|_| pid == own));
        self.is_released |= self.debugger.others.remove(&pid).is_none() && pid == own;
        ok()
    }

    pub fn read_registers(&self) -> Option<Vec<u8>> {
        let digits =
            |Register { bytes, value }| value.map_or("xx".repeat(bytes), |it| hex::encode(&it.to_le_bytes()[..bytes]));
        Some(self.debugger.registers(self.thread)?.into_iter().map(digits).collect::<String>().into())
    }

    pub fn write_register(&mut self, mut fields: Fields) -> Result<Option<Vec<u8>>, GdbError> {
        let Some((number, bytes)) = fields.number().zip(fields.bytes()) else { return Ok(None) };
        let value = bytes.iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte));
        let is_set =
            self.link.writer.keep_waiting(|| self.debugger.set_register(self.thread, number as usize, value))?;
        Ok(ok().filter(|_| is_set))
    }

    pub fn read_memory(&self, mut fields: Fields) -> Option<Vec<u8>> {
        let bytes =
            self.debugger.read(self.thread, fields.number()?, (fields.number()? as usize).min(PACKET_BYTES / 2));
        (!bytes.is_empty()).then(|| hex::encode(bytes).into())
    }

    pub fn write_memory(&mut self, mut fields: Fields) -> Result<Option<Vec<u8>>, GdbError> {
        let (Some(address), Some(_), Some(bytes)) = (fields.number(), fields.number(), fields.bytes()) else {
            return Ok(None);
        };
        let is_written = self.link.writer.keep_waiting(|| self.debugger.write(address, &bytes))?;
        Ok(ok().filter(|_| is_written))
    }

    pub fn thread_local(&self, mut fields: Fields) -> Option<Vec<u8>> {
        let (thread, offset, library) = (fields.thread().thread?, fields.number()?, fields.number()?);
        let address =
            self.debugger.subject().as_process()?.thread_local(self.debugger.state(), thread, library, offset)?;
        Some(format!("{address:x}").into())
    }

    pub fn monitor(&mut self, mut fields: Fields) -> Option<Vec<u8>> {
        let (before, line) = (self.debugger.point(), String::from_utf8_lossy(&fields.bytes()?).into_owned());
        let answer = self.link.writer.keep_waiting(|| monitor::run(&mut self.debugger, self.client.explain, &line));
        self.link.print(&answer);
        if self.debugger.point() != before && !self.client.refreshes {
            self.link.print(STALE);
        }
        ok()
    }
}
