//! Registers, memory, threads and monitor commands.

use gdbstub::arch::{Arch, Registers};
use gdbstub::common::Tid;
use gdbstub::target::ext::base::BaseOps;
use gdbstub::target::ext::base::multithread::{MultiThreadBase, MultiThreadResumeOps};
use gdbstub::target::ext::monitor_cmd::{ConsoleOutput, MonitorCmd, MonitorCmdOps};
use gdbstub::target::{Target, TargetError, TargetResult, ext};

use super::shared_writer::SharedWriter;
use crate::debugger::Debugger;
use crate::error::GdbError;
use crate::monitor::{self, Explain};
use crate::subject::{File, RegisterByte};
use crate::traps::Motion;
use sysemu_guest::search::Direction;

const READ_ONLY: &str = "a recording cannot be changed; to try another future, use `sysemu run --from FILE t=T`";
const STALE: &str = "gdb does not know that time has moved. Tell it: maintenance flush register-cache\n";

/// Whatever the subject is: it describes and lays out its own registers.
pub(super) enum AnyCpu {}

impl Arch for AnyCpu {
    type Usize = u64;
    type Registers = RegisterBytes;
    type BreakpointKind = usize;
    type RegId = ();
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct RegisterBytes(Vec<RegisterByte>);

impl Registers for RegisterBytes {
    type ProgramCounter = u64;

    /// gdbstub asks for this only to trace, which the server does not offer.
    fn pc(&self) -> u64 {
        0
    }

    fn gdb_serialize(&self, write_byte: impl FnMut(Option<u8>)) {
        self.0.iter().copied().for_each(write_byte);
    }

    /// Writes are refused, so their bytes do not matter.
    fn gdb_deserialize(&mut self, _: &[u8]) -> Result<(), ()> {
        Ok(())
    }
}

/// What the server needs from whoever starts it.
pub struct Client<'a> {
    /// Answers `monitor taint` and `monitor why`.
    pub explain: &'a mut dyn Explain,
    /// Is told what the protocol cannot say, such as why a write is refused.
    pub notify: &'a dyn Fn(&str),
    /// Whether gdb has been set up to read the machine afresh after each monitor command.
    pub refreshes: bool,
}

pub(super) struct Server<'a> {
    pub debugger: Debugger,
    /// What gdb has asked for last.
    pub motion: Motion,
    /// The files that gdb has open, by descriptor.
    pub files: Vec<Option<File>>,
    client: Client<'a>,
    writer: SharedWriter,
}

impl<'a> Server<'a> {
    pub fn new(debugger: Debugger, client: Client<'a>, writer: SharedWriter) -> Self {
        let motion = Motion { direction: Direction::Forwards, step: None, is_exclusive: false };
        Self { debugger, motion, files: Vec::new(), client, writer }
    }

    pub fn threads(&self) -> impl Iterator<Item = Tid> + use<> {
        self.debugger.subject.threads(self.debugger.processor()).into_iter().filter_map(|id| Tid::new(id as usize))
    }

    fn refuse(&self) -> TargetResult<(), Self> {
        (self.client.notify)(READ_ONLY);
        Err(TargetError::NonFatal)
    }
}

impl Target for Server<'_> {
    type Arch = AnyCpu;
    type Error = GdbError;

    fn base_ops(&mut self) -> BaseOps<'_, AnyCpu, GdbError> {
        BaseOps::MultiThread(self)
    }

    fn support_breakpoints(&mut self) -> Option<ext::breakpoints::BreakpointsOps<'_, Self>> {
        Some(self)
    }

    fn support_monitor_cmd(&mut self) -> Option<MonitorCmdOps<'_, Self>> {
        Some(self)
    }

    fn support_target_description_xml_override(
        &mut self,
    ) -> Option<ext::target_description_xml_override::TargetDescriptionXmlOverrideOps<'_, Self>> {
        if self.debugger.subject.description().is_some() { Some(self) } else { None }
    }

    fn support_host_io(&mut self) -> Option<ext::host_io::HostIoOps<'_, Self>> {
        Some(self)
    }

    fn support_exec_file(&mut self) -> Option<ext::exec_file::ExecFileOps<'_, Self>> {
        Some(self)
    }

    fn support_auxv(&mut self) -> Option<ext::auxv::AuxvOps<'_, Self>> {
        if self.debugger.subject.as_process().is_some() { Some(self) } else { None }
    }

    fn support_libraries_svr4(&mut self) -> Option<ext::libraries::LibrariesSvr4Ops<'_, Self>> {
        if self.debugger.subject.as_process().is_some() { Some(self) } else { None }
    }
}

impl MultiThreadBase for Server<'_> {
    fn read_registers(&mut self, registers: &mut RegisterBytes, thread: Tid) -> TargetResult<(), Self> {
        registers.0 = self.debugger.subject.registers(self.debugger.processor(), thread.get() as u32).ok_or(())?;
        Ok(())
    }

    fn write_registers(&mut self, _: &RegisterBytes, _: Tid) -> TargetResult<(), Self> {
        self.refuse()
    }

    fn read_addrs(&mut self, start: u64, buffer: &mut [u8], _: Tid) -> TargetResult<usize, Self> {
        let mut done = 0;
        while done < buffer.len()
            && let Some(bytes) = self.debugger.subject.read(&self.debugger.cursor, start.wrapping_add(done as u64))
        {
            done += fill(&mut buffer[done..], &bytes, 0, usize::MAX);
        }
        if done == 0 { Err(TargetError::NonFatal) } else { Ok(done) }
    }

    fn write_addrs(&mut self, _: u64, bytes: &[u8], _: Tid) -> TargetResult<(), Self> {
        // gdb writes nothing to learn which packets there are.
        if bytes.is_empty() { Ok(()) } else { self.refuse() }
    }

    fn list_active_threads(&mut self, report: &mut dyn FnMut(Tid)) -> Result<(), GdbError> {
        self.threads().for_each(report);
        Ok(())
    }

    fn support_resume(&mut self) -> Option<MultiThreadResumeOps<'_, Self>> {
        Some(self)
    }
}

impl MonitorCmd for Server<'_> {
    fn handle_monitor_cmd(&mut self, line: &[u8], mut console: ConsoleOutput<'_>) -> Result<(), GdbError> {
        let (before, line) = (self.debugger.point(), String::from_utf8_lossy(line));
        let mut answer = self.writer.keep_waiting(|| monitor::run(&mut self.debugger, self.client.explain, &line));
        if self.debugger.point() != before && !self.client.refreshes {
            answer += STALE;
        }
        for line in answer.split_inclusive('\n') {
            console.write_raw(line.as_bytes());
            console.flush();
        }
        Ok(())
    }
}

/// Copies at most `length` bytes of `source`, from `offset` on, and says how many.
pub(super) fn fill(buffer: &mut [u8], source: &[u8], offset: u64, length: usize) -> usize {
    let rest = usize::try_from(offset).ok().and_then(|offset| source.get(offset..)).unwrap_or_default();
    let count = rest.len().min(length).min(buffer.len());
    buffer[..count].copy_from_slice(&rest[..count]);
    count
}
