//! Moving through the life of one Linux process. The kernel and other processes run in between, and every motion passes
//! over them.

use sysemu_core::{Control, Event, Interest, Privilege, State, Step};
use sysemu_guest::search::Direction::{Backwards, Forwards};
use sysemu_guest::search::{Phase, Query};
use sysemu_ir::Kind;
use sysemu_linux::{Hook, Kernel, PendingSignal, Thread};
use sysemu_replay::ReplayError;
use sysemu_x86::registers::{PC, RAX};

use crate::cursor::{Cursor, Outcome, matching};
use crate::detector::{Detector, Hit};
use crate::subject::{LinuxProcess, Subject, is_user};
use crate::traps::{Events, Motion, Reason, Traps};

/// Where a program's life begins and ends.
pub(crate) const LIFE_CYCLE: [Hook; 4] = [Hook::ExecBegin, Hook::FirstRun, Hook::GroupExit, Hook::ThreadExit];
/// glibc's threads send these to one another, and gdb knows that only of a native process.
const INTERNAL_SIGNALS: [u8; 2] = [32, 33];
/// From a fault to the delivery of its signal, the kernel runs far fewer instructions than this.
pub(crate) const SIGNAL_HORIZON: u64 = 10_000_000;

/// What a search for the process finds.
enum Found {
    Trap(Hit),
    /// The kernel is about to end the program, or to replace it, at the request of this thread.
    End {
        thread: u32,
        signal: u8,
        is_exec: bool,
    },
    Birth,
    /// The thread that steps has crossed between user code and the kernel. `is_call` unless it was made to.
    Crossing {
        is_call: bool,
    },
}

impl LinuxProcess {
    pub fn travel(
        &self,
        cursor: &mut Cursor,
        traps: &Traps,
        events: &Events,
        motion: Motion,
    ) -> Result<Hit, ReplayError> {
        let start = cursor.now();
        loop {
            let before = motion
                .step
                .filter(|&thread| is_user(cursor.state()) && self.running_thread(cursor.state()) == Some(thread));
            let before = before.map(|_| cursor.state().registers().get(PC));
            // One instruction is the whole step, unless it crosses into the kernel.
            if before.is_some() {
                let from = cursor.now();
                match cursor.seek_hit(motion.direction, 1, Detector::new(self, traps, motion, from))? {
                    Outcome::Found(hit) => return Ok(hit),
                    _ if cursor.now() != from && is_user(cursor.state()) => return Ok(Reason::Stepped.into()),
                    _ => {}
                }
            }
            let search = Search::new(self, traps, events, motion, start);
            let reason = match cursor.seek_hit(motion.direction, u64::MAX, search)? {
                Outcome::Found(Found::Trap(hit)) => return Ok(hit),
                // An interrupt or a page fault came in between, and the thread is where it was.
                Outcome::Found(Found::Crossing { is_call: false })
                    if before == Some(cursor.state().registers().get(PC)) =>
                {
                    continue;
                }
                Outcome::Found(Found::Crossing { .. }) => Reason::Stepped,
                Outcome::Found(Found::End { thread, signal, is_exec }) => {
                    let end = cursor.now();
                    if is_exec && events.execs && self.on_to_user_code(cursor)? {
                        return Ok(Reason::Exec.into());
                    }
                    cursor.seek(end)?;
                    self.back_to_user_code(cursor, Some(thread), start)?;
                    if signal != 0 && cursor.now() != start { Reason::Signal(signal) } else { Reason::Edge(Forwards) }
                }
                Outcome::Found(Found::Birth) => self.on_to_user_code(cursor).map(|_| Reason::Edge(Backwards))?,
                Outcome::Exhausted => Reason::Edge(motion.direction),
                Outcome::Interrupted => Reason::Interrupted,
            };
            return Ok(reason.into());
        }
    }

    /// Goes back to just before the process, or one thread of it, last entered the kernel. If that was before count
    /// `limit`, stays.
    pub fn back_to_user_code(&self, cursor: &mut Cursor, thread: Option<u32>, limit: u64) -> Result<(), ReplayError> {
        let is_own = |it: &Thread| it.process.pid == self.pid() && thread.is_none_or(|thread| thread == it.id);
        let start = cursor.now();
        if last_kernel_entry(&self.kernel, cursor, limit, is_own)?.is_none() {
            cursor.seek(start)?;
        }
        Ok(())
    }

    /// Says whether it gets there.
    pub fn on_to_user_code(&self, cursor: &mut Cursor) -> Result<bool, ReplayError> {
        Ok(next_return(&self.kernel, cursor, |thread| thread.process.pid == self.pid())?.is_some())
    }

    /// The signal that `thread` takes before it completes another instruction of its own.
    pub fn next_signal(&self, cursor: &mut Cursor, thread: u32) -> Result<Option<PendingSignal>, ReplayError> {
        let (start, hooks) = (cursor.now(), self.kernel.hook_addresses(&[Hook::TakeSignals]));
        let pending =
            |state: &State| self.guest(state)?.pending_signals(&self.thread(state, thread)?).into_iter().next();
        if let Some(signal) = pending(cursor.state()) {
            return Ok(Some(signal));
        }
        if !self.is_running(cursor.state()) || self.running_thread(cursor.state()) != Some(thread) {
            return Ok(None);
        }
        cursor.forward(start + 1, matching(Interest::default(), |_, _, _| None::<()>))?;
        let pick = |phase, step: &Step<'_>, state: &State| {
            let is_due = if phase == Phase::Before { hooks.iter().any(|it| it.0 == step.pc) } else { is_user(state) };
            (is_due && self.running_thread(state) == Some(thread)).then(|| pending(state))
        };
        let horizon = if is_user(cursor.state()) { start } else { start + SIGNAL_HORIZON };
        let outcome = cursor.forward(horizon, matching(with_hooks(returns(Interest::default()), &hooks), pick))?;
        cursor.seek(start)?;
        Ok(outcome.found().flatten())
    }
}

/// Goes back to just before a wanted thread last entered the kernel, but not beyond count `limit`.
pub(crate) fn last_kernel_entry(
    kernel: &Kernel,
    cursor: &mut Cursor,
    limit: u64,
    is_wanted: impl Fn(&Thread) -> bool,
) -> Result<Option<Thread>, ReplayError> {
    let pick = |phase, step: &Step<'_>, state: &State| {
        (phase == Phase::After && leaves_user_code(step, state))
            .then(|| kernel.guest(state).current())?
            .filter(&is_wanted)
    };
    Ok(cursor.backward(limit, matching(entries(Interest::default()), pick))?.found())
}

/// Goes on until a wanted thread is in its own code.
pub(crate) fn next_return(
    kernel: &Kernel,
    cursor: &mut Cursor,
    is_wanted: impl Fn(&Thread) -> bool,
) -> Result<Option<Thread>, ReplayError> {
    let pick = |phase, _: &Step<'_>, state: &State| {
        (phase == Phase::After && is_user(state)).then(|| kernel.guest(state).current())?.filter(&is_wanted)
    };
    Ok(cursor.forward(u64::MAX, matching(returns(Interest::default()), pick))?.found())
}

/// The query for all that ends a motion of one process.
struct Search<'a> {
    process: &'a LinuxProcess,
    detector: Detector<'a>,
    traps: &'a Traps,
    events: &'a Events,
    hooks: Vec<(u64, Hook)>,
    motion: Motion,
    /// The instruction count at which the motion began.
    start: u64,
}

impl<'a> Search<'a> {
    fn new(process: &'a LinuxProcess, traps: &'a Traps, events: &'a Events, motion: Motion, start: u64) -> Self {
        let is_forwards = motion.direction == Forwards;
        // gdb cannot step backwards through a signal.
        let signals = events.signals_except.is_some() && (is_forwards || motion.step.is_none());
        let optional = [
            (Hook::Fork, events.forks && is_forwards),
            (Hook::NoticeSignals, traps.system_calls.is_some()),
            (Hook::TakeSignals, signals),
        ];
        let hooks = LIFE_CYCLE
            .into_iter()
            .chain(optional.into_iter().filter_map(|(hook, is_wanted)| is_wanted.then_some(hook)));
        let hooks = process.kernel.hook_addresses(&hooks.collect::<Vec<_>>());
        Self { process, detector: Detector::new(process, traps, motion, start), traps, events, hooks, motion, start }
    }

    fn is_heard(&self, thread: u32) -> bool {
        !self.motion.is_exclusive || self.motion.step.is_none_or(|stepping| stepping == thread)
    }

    fn at_hook(&self, step: &Step<'_>, state: &State) -> Option<Found> {
        let &(_, hook) = self.hooks.iter().find(|&&(address, _)| address == step.pc)?;
        let (guest, thread) = (self.process.kernel.guest(state), self.process.current(state)?);
        let is_new = step.counts.instructions != self.start && self.is_heard(thread.id);
        let reason = match (self.motion.direction, hook) {
            // As natively, the call returns before the signal comes, and not where the handler begins.
            (_, Hook::NoticeSignals) => {
                guest.pending_signals(&thread).iter().find(|signal| signal.has_handler)?;
                Reason::SystemCallReturn(
                    guest.returning_system_call().filter(|&it| self.traps.catches_system_call(it))?,
                )
            }
            (_, Hook::TakeSignals) => {
                let signal = guest.pending_signals(&thread).into_iter().find(|signal| signal.has_handler)?.number;
                let is_passed =
                    self.events.signals_except.as_ref()?.contains(&signal) || INTERNAL_SIGNALS.contains(&signal);
                (!is_passed).then_some(Reason::Signal(signal))?
            }
            (_, Hook::Fork) => {
                let child = guest.new_thread().filter(|child| child.process.pid != self.process.pid())?;
                Reason::Fork { child: child.id, is_vfork: guest.is_vforked(&child) }
            }
            (Backwards, Hook::ExecBegin) => return Some(Found::Birth),
            (Backwards, _) => {
                return (hook == Hook::FirstRun && thread.id == self.process.pid()).then_some(Found::Birth);
            }
            (Forwards, Hook::ExecBegin) => return Some(Found::End { thread: thread.id, signal: 0, is_exec: true }),
            (Forwards, _) => {
                return guest.exit(hook).map(|exit| Found::End {
                    thread: thread.id,
                    signal: exit.signal(),
                    is_exec: false,
                });
            }
        };
        is_new.then(|| Found::Trap(reason.into()))
    }

    /// A call stops before its instruction. A return stops after the kernel's last instruction or, backwards, before it.
    fn system_call(&self, phase: Phase, step: &Step<'_>, state: &State) -> Option<Reason> {
        let (Some(_), Event::Instruction { kind, .. }) = (&self.traps.system_calls, step.event) else { return None };
        let count = step.counts.instructions;
        let (number, reason): (_, fn(u32) -> Reason) = match (phase, kind) {
            (Phase::Before, Kind::SystemCall) if count != self.start => {
                (state.registers().get(RAX) as u32, Reason::SystemCall)
            }
            (Phase::After, Kind::SystemReturn) if is_user(state) && count != self.start && count + 1 != self.start => {
                (self.process.kernel.guest(state).returning_system_call()?, Reason::SystemCallReturn)
            }
            _ => return None,
        };
        (self.traps.catches_system_call(number) && self.is_heard(self.process.running_thread(state)?))
            .then(|| reason(number))
    }

    fn crossing(&self, step: &Step<'_>, state: &State) -> Option<Found> {
        let crosses = match self.motion.direction {
            Forwards => step.privilege != Privilege::User && is_user(state),
            Backwards => leaves_user_code(step, state),
        };
        let is_call = matches!(step.event, Event::Instruction { kind: Kind::SystemCall, .. });
        (crosses && self.motion.step? == self.process.running_thread(state)?).then_some(Found::Crossing { is_call })
    }
}

impl Query for Search<'_> {
    type Hit = Found;

    fn start(&mut self, state: &State) {
        self.detector.start(state);
    }

    fn interest(&self) -> Interest {
        let mut interest = with_hooks(self.detector.interest(), &self.hooks);
        if self.traps.system_calls.is_some() {
            interest.kinds.extend([Kind::SystemCall, Kind::SystemReturn]);
        }
        match (self.motion.step, self.motion.direction) {
            (None, _) => interest,
            (Some(_), Forwards) => returns(interest),
            (Some(_), Backwards) => entries(interest),
        }
    }

    fn test(&mut self, phase: Phase, step: &Step<'_>, state: &State) -> (Option<Found>, Control) {
        let (hit, control) = self.detector.test(phase, step, state);
        let trap = || hit.or_else(|| self.system_call(phase, step, state).map(Hit::from)).map(Found::Trap);
        let found = match phase {
            Phase::Before => self.at_hook(step, state).or_else(trap),
            Phase::After => trap().or_else(|| self.crossing(step, state)),
        };
        (found, control)
    }
}

pub(crate) fn with_hooks(mut interest: Interest, hooks: &[(u64, Hook)]) -> Interest {
    interest.addresses.extend(hooks.iter().map(|&(address, _)| address));
    interest
}

/// Whether a completed step went from user code into the kernel.
fn leaves_user_code(step: &Step<'_>, state: &State) -> bool {
    step.privilege == Privilege::User && !is_user(state)
}

/// Adds every way into the kernel.
fn entries(mut interest: Interest) -> Interest {
    interest.kinds.push(Kind::SystemCall);
    Interest { interrupts: true, ..interest }
}

/// Adds every way out of it.
fn returns(mut interest: Interest) -> Interest {
    interest.kinds.push(Kind::SystemReturn);
    interest
}
