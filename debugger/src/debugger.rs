//! A recording that is open for debugging.

use std::io::{self, Write};
use std::sync::Arc;

use sysemu_core::{Processor, State};
use sysemu_linux::{Kernel, Process, ProcessChoice};
use sysemu_replay::{Moment, Point, Replay, Timeline};

use crate::cursor::Cursor;
use crate::elf::core_file::{write_machine_core, write_process_core};
use crate::elf::kernel_symbols;
use crate::error::GdbError;
use crate::subject::{File, History, LinuxProcess, Mote, Pc, Subject, is_user};
use crate::traps::{Motion, Reason, Traps};
use sysemu_guest::Isa;
use sysemu_guest::search::Direction;

/// Where a session begins.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// Where the recorder took over from the cached boot, or at the first instruction of the process.
    Beginning,
    At(Point),
    /// At an instruction that writes. If it is a Linux process's, that is the subject unless another is named.
    Write(Point),
}

/// What to debug.
pub struct Options {
    /// The index of the processor: in a network, the mote.
    pub processor: usize,
    pub start: Start,
    /// One Linux process in place of the whole machine.
    pub process: Option<ProcessChoice>,
    /// The ELF file of the kernel or firmware. Linux needs none.
    pub symbols: Option<Vec<u8>>,
}

/// A position in a recording, and what gdb looks at there.
pub struct Debugger {
    pub(crate) cursor: Cursor,
    pub(crate) subject: Box<dyn Subject>,
    pub(crate) traps: Traps,
    pub(crate) kernel: Option<Arc<Kernel>>,
}

impl Debugger {
    /// Moves to where the session begins. A process that does not run then is sought before and after it.
    pub fn open(replay: &Replay, options: Options) -> Result<Self, GdbError> {
        let Options { processor, start, process, symbols } = options;
        let timeline = Timeline::new(replay.replayer()?, processor);
        let mut cursor = Cursor { timeline, processor, interrupted: Box::new(|| false) };
        cursor.seek_point(match start {
            Start::At(point) | Start::Write(point) => point,
            Start::Beginning if process.is_some() => replay.recording().end().point(),
            Start::Beginning => replay.recording().live_from().point(),
        })?;
        let cpu = Isa::of(&**cursor.cpu().architecture());
        let symbols = symbols.map(|file| Arc::new(file) as File);
        let kernel = Kernel::find(cursor.state().memory.bytes()).map(Arc::new);
        let writer = kernel.as_ref().ok().filter(|_| matches!(start, Start::Write(_)));
        let process = process.or_else(|| Some(ProcessChoice::Pid(user_process(writer?, cursor.state())?.pid)));
        let (subject, kernel): (Box<dyn Subject>, _) = match (&process, cpu) {
            (Some(choice), _) => {
                let kernel = kernel?;
                let history = History::locate(kernel.clone(), &mut cursor, choice)?;
                (Box::new(LinuxProcess::new(history, cursor.cpu())), Some(kernel))
            }
            (None, Isa::Avr) => (Box::new(Mote { firmware: symbols }), None),
            (None, Isa::X86) => {
                let made =
                    kernel.as_ref().ok().map(|kernel| Arc::new(kernel_symbols::write(kernel, cursor.state())) as File);
                (Box::new(Pc::new(cursor.cpu(), made.or(symbols))), kernel.ok())
            }
        };
        let mut debugger = Self { cursor, subject, traps: Traps::default(), kernel };
        if process.is_some() && matches!(start, Start::Beginning) {
            debugger.travel(Motion { direction: Direction::Backwards, step: None, is_exclusive: false })?;
        }
        Ok(debugger)
    }

    /// Where the processor is.
    pub fn moment(&self) -> Moment {
        self.cursor.timeline.moment(self.cursor.processor)
    }

    /// The same, as somewhere to seek to.
    pub fn point(&self) -> Point {
        self.cursor.point(self.cursor.now())
    }

    /// The process whose own code runs now, if gdb looks at the whole machine and so lacks its symbols.
    pub fn unseen_process(&self) -> Option<Process> {
        user_process(self.kernel.as_ref().filter(|_| self.subject.as_process().is_none())?, self.cursor.state())
    }

    /// The processor, to look at.
    pub fn processor(&self) -> &Processor {
        self.cursor.cpu()
    }

    /// What kind of processor it is.
    pub fn isa(&self) -> Isa {
        Isa::of(&**self.processor().architecture())
    }

    /// Writes an ELF core file of the subject as it is now.
    pub fn write_core(&self, output: &mut dyn Write) -> io::Result<()> {
        match (self.subject.as_process(), self.isa()) {
            (Some(LinuxProcess { history, .. }), _) => {
                write_process_core(&history.kernel, self.cursor.timeline.machine(), history.pid, output)
            }
            (None, Isa::X86) => write_machine_core(self.cursor.state(), output),
            (None, Isa::Avr) => Err(io::Error::other("avr-gdb reads no core files; use `sysemu debug`, or --ram")),
        }
    }

    pub(crate) fn travel(&mut self, motion: Motion) -> Result<Reason, GdbError> {
        Ok(self.subject.travel(&mut self.cursor, &self.traps, motion)?)
    }
}

fn user_process(kernel: &Kernel, state: &State) -> Option<Process> {
    kernel.guest(state).current().filter(|_| is_user(state)).map(|thread| thread.process)
}
