//! Runs the scratch machine, which has no host to answer it.

use std::time::Duration;

use sysemu_core::{Channel, Control, Event, Interest, Nanos, Probe, State, Step, Stop, Until};
use sysemu_guest::search::{Phase, Query};
use sysemu_ir::Kind;
use sysemu_linux::Hook;
use sysemu_text::{Escaped, Span};
use sysemu_x86::registers::RAX;

use crate::cursor::Cursor;
use crate::detector::Detector;
use crate::process_travel::{LIFE_CYCLE, with_hooks};
use crate::subject::{Actor, LinuxProcess, Subject, is_user};
use crate::traps::{Motion, Reason, Traps};

/// The guest time between two looks at gdb, and after which a run is given up.
const SLICE: u64 = 2_000_000;
const PATIENCE: Duration = Duration::from_secs(10);
/// SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV and SIGSYS.
const FAULTS: [u8; 7] = [4, 5, 6, 7, 8, 11, 31];

/// Takes what the guest prints there, and remarks for the user.
pub(crate) type Console<'a> = dyn FnMut(&str) + 'a;

pub(super) fn state(cursor: &mut Cursor) -> &mut State {
    &mut cursor.timeline.diverge().processors_mut().swap_remove(cursor.processor).state
}

/// Runs the thread that is on the processor. A breakpoint counts after instruction count `start`.
pub(super) fn run(
    cursor: &mut Cursor,
    subject: &dyn Subject,
    traps: &Traps,
    motion: Motion,
    start: u64,
    console: &mut Console,
) -> Reason {
    let hooks =
        subject.as_process().map(|it| it.kernel.hook_addresses(&[&LIFE_CYCLE[..], &[Hook::TakeSignals]].concat()));
    let mut runner = Runner {
        subject,
        processor: cursor.processor,
        thread: subject.running_thread(cursor.state()),
        detector: Detector::new(subject, traps, motion, start),
        hooks: hooks.unwrap_or_default(),
        steps_left: motion.step.map(|_| 1),
        written: None,
        console,
        reason: None,
    };
    runner.detector.start(cursor.state());
    let machine = cursor.timeline.diverge();
    let deadline = Nanos(machine.now().0.saturating_add(Nanos::from(PATIENCE).0));
    loop {
        let stop = machine.run(Until::time(Nanos(machine.now().0.saturating_add(SLICE))), Some(&mut runner));
        let needs_host = machine
            .take_output()
            .iter()
            .any(|it| matches!(it.channel, Channel::Filesystem | Channel::Disk | Channel::Transfer));
        let obstacle = match (runner.reason.take(), stop) {
            (Some(reason), _) => return reason,
            (_, Stop::Halt(halt)) => halt.to_string(),
            _ if needs_host => "it needs something of the host's that the recording lacks".into(),
            _ if machine.now() >= deadline => format!("it has run for {}", Span(PATIENCE)),
            _ if (cursor.interrupted)() => return Reason::Interrupted,
            _ => continue,
        };
        return runner.give_up(&obstacle);
    }
}

struct Runner<'a, 'c> {
    subject: &'a dyn Subject,
    processor: usize,
    thread: Option<u32>,
    detector: Detector<'a>,
    hooks: Vec<(u64, Hook)>,
    steps_left: Option<u8>,
    /// How many bytes the system call that is under way is to say that it has written.
    written: Option<u64>,
    console: &'a mut Console<'c>,
    reason: Option<Reason>,
}

impl Runner<'_, '_> {
    fn give_up(&mut self, obstacle: &str) -> Reason {
        (self.console)(&format!("The scratch machine stops here: {obstacle}.\n"));
        Reason::Interrupted
    }

    fn is_own(&self, state: &State) -> bool {
        self.subject.running_thread(state) == self.thread
    }

    fn at_hook(&mut self, process: &LinuxProcess, step: &Step<'_>, state: &State) -> Option<Reason> {
        let &(_, hook) = self.hooks.iter().find(|&&(address, _)| address == step.pc)?;
        let (guest, thread) = (process.kernel.guest(state), process.current(state)?);
        if hook == Hook::TakeSignals {
            let mut signals = guest.pending_signals(&thread).into_iter().map(|signal| signal.number);
            return signals.find(|number| FAULTS.contains(number) && self.is_own(state)).map(Reason::Signal);
        }
        (hook == Hook::ExecBegin || guest.exit(hook).is_some()).then(|| self.give_up("the program would end"))
    }

    /// Shows what the thread writes to its standard output or error, and keeps the kernel from passing that on.
    fn divert_output(&mut self, process: &LinuxProcess, state: &mut State) {
        let guest = process.kernel.guest(state);
        let Some(text) = guest.system_call().printed(guest, &process.process) else { return };
        let lines: Vec<_> = text.split(|&byte| byte == b'\n').map(|line| Escaped(line).to_string()).collect();
        (self.console)(&lines.join("\n"));
        self.written = Some(text.len() as u64);
        state.registers_mut().set(RAX, u64::MAX);
    }

    fn conclude(&mut self, reason: Option<Reason>, control: Control) -> Control {
        self.reason = reason;
        if self.reason.is_some() { Control::Stop } else { control }
    }
}

impl Probe for Runner<'_, '_> {
    fn interest(&self, index: usize) -> Interest {
        if index != self.processor {
            return Interest::default();
        }
        let mut interest = with_hooks(self.detector.interest(), &self.hooks);
        interest.kinds.extend([Kind::Return, Kind::SystemCall, Kind::SystemReturn]);
        Interest { every_instruction: self.steps_left.is_some(), ..interest }
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let (hit, control) = self.detector.test(Phase::Before, step, state);
        let has_stepped = self.steps_left == Some(0) && self.subject.actor(step, state) == Actor::Subject;
        let trap = hit.map(|hit| hit.reason).or(has_stepped.then_some(Reason::Stepped)).filter(|_| self.is_own(state));
        let reason = trap.or_else(|| self.at_hook(self.subject.as_process()?, step, state));
        self.conclude(reason, control)
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let (hit, control) = self.detector.test(Phase::After, step, state);
        let mut reason = hit.map(|hit| hit.reason);
        let (Event::Instruction { kind, .. }, actor) = (step.event, self.subject.actor(step, state)) else {
            return self.conclude(reason, control);
        };
        let is_relevant =
            actor == Actor::Subject || actor == Actor::Kernel && kind == Kind::SystemReturn && is_user(state);
        if !is_relevant || !self.is_own(state) {
            return self.conclude(reason, control);
        }
        match (kind, self.subject.as_process()) {
            (Kind::SystemCall, Some(process)) => self.divert_output(process, state),
            (Kind::SystemReturn, _) => {
                self.written.take().into_iter().for_each(|it| state.registers_mut().set(RAX, it))
            }
            // gdb has a function return to the stack, where the fetch would fault before a breakpoint is seen.
            (Kind::Return, _) => {
                let pc = state.registers().get(step.architecture.layout().pc);
                let stop = if self.steps_left.is_some() {
                    Some(Reason::Stepped)
                } else {
                    self.detector.breaks_at(pc, state).then_some(Reason::Breakpoint)
                };
                reason = reason.or(stop);
            }
            _ => {}
        }
        self.steps_left = self.steps_left.map(|left| left.saturating_sub((actor == Actor::Subject).into()));
        self.conclude(reason, control)
    }
}
