//! The scratch machine, on which `call`, `set var`, `jump` and `return` work.
//!
//! It is the replayed machine itself, changed. The next seek puts that back on the recording. gdb's registers are kept
//! here, and go to the processor when a thread is resumed, so any thread can run in the place of the one that is on it.

mod memory;
mod run;

use std::collections::BTreeMap;

use sysemu_core::State;
use sysemu_replay::{Moment, ReplayError};

pub(crate) use self::run::Console;
use crate::cursor::Cursor;
use crate::string_chunk::Partial;
use crate::subject::{ListedThread, Register, Subject};
use crate::traps::{Motion, Reason, Traps};

pub(crate) struct Scratch {
    /// Where the recording was left.
    pub origin: Moment,
    pub pid: u32,
    pub threads: Vec<ListedThread>,
    pub registers: BTreeMap<u32, Vec<Register>>,
    /// Each thread's as they were there.
    recorded: BTreeMap<u32, Vec<Register>>,
    /// The last count at which the subject's own code ran, and the address of that code.
    base: (u64, u64),
    /// Whether the processor has stopped outside that code, so that it cannot be handed other registers.
    is_astray: bool,
}

impl Scratch {
    /// `registers` gives each thread's as gdb has seen them.
    pub fn new(
        cursor: &mut Cursor,
        subject: &dyn Subject,
        registers: BTreeMap<u32, Vec<Register>>,
        partial: Option<&Partial>,
    ) -> Result<Self, ReplayError> {
        let (origin, threads) = (cursor.timeline.moment(cursor.processor), subject.threads(cursor.state()));
        if let Some(process) = subject.as_process().filter(|process| !process.is_running(cursor.state())) {
            process.back_to_user_code(cursor, None, 0)?;
            // A new process has yet to run any.
            if !process.is_running(cursor.state()) {
                process.on_to_user_code(cursor)?;
            }
        }
        let (base, recorded) = ((cursor.now(), cursor.cpu().pc()), registers.clone());
        let mut scratch = Self { origin, pid: subject.pid(), threads, registers, recorded, base, is_astray: false };
        cursor.timeline.diverge();
        if let Some((address, bytes)) = partial.map(Partial::memory) {
            scratch.write(cursor, subject, address, &bytes)?;
        }
        Ok(scratch)
    }

    /// The thread that gdb has sent elsewhere than it was, as it does to call a function. Without one, a motion means
    /// that the user moves on.
    pub fn diverted_thread(&self, subject: &dyn Subject) -> Option<u32> {
        let roles = subject.roles();
        let place = |registers: &[Register]| [roles.pc, roles.stack_pointer].map(|number| registers[number]);
        self.registers
            .iter()
            .find(|(thread, now)| place(now) != place(&self.recorded[thread]))
            .map(|(&thread, _)| thread)
    }

    /// Says whether all of `bytes` could be written.
    pub fn write(
        &mut self,
        cursor: &mut Cursor,
        subject: &dyn Subject,
        address: u64,
        bytes: &[u8],
    ) -> Result<bool, ReplayError> {
        self.return_to_own_code(cursor)?;
        let is_written = memory::write(cursor, subject, self.base.1, address, bytes);
        self.note_stop(subject, cursor.state());
        Ok(is_written)
    }

    /// Runs `thread` on to a trap.
    pub fn run(
        &mut self,
        cursor: &mut Cursor,
        (subject, traps): (&dyn Subject, &Traps),
        (thread, motion): (u32, Motion),
        console: &mut Console,
    ) -> Result<Reason, ReplayError> {
        self.return_to_own_code(cursor)?;
        subject.install(run::state(cursor), thread, &self.registers[&thread]);
        let is_bystander = self.registers[&thread] == self.recorded[&thread];
        let carrier = subject.running_thread(cursor.state());
        let motion = Motion { step: motion.step.and(carrier), ..motion };
        let reason = run::run(cursor, subject, traps, motion, cursor.now(), console);
        self.registers.extend(carrier.and_then(|it| subject.registers(cursor.state(), it)).map(|it| (thread, it)));
        if is_bystander {
            self.recorded.insert(thread, self.registers[&thread].clone());
        }
        self.note_stop(subject, cursor.state());
        Ok(reason)
    }

    fn note_stop(&mut self, subject: &dyn Subject, state: &State) {
        self.is_astray = subject.as_process().is_some_and(|process| !process.is_running(state));
    }

    fn return_to_own_code(&mut self, cursor: &mut Cursor) -> Result<(), ReplayError> {
        if std::mem::take(&mut self.is_astray) {
            cursor.seek(self.base.0)?;
            cursor.timeline.diverge();
        }
        Ok(())
    }
}
