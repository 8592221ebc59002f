//! Moving through the life of one program in one Linux process, from `execve` or `fork` to `exit` or `execve`.
//!
//! The kernel and other processes run in between, and every motion passes over them.

use std::sync::Arc;

use sysemu_core::{Event, Interest, Privilege, State, Step};
use sysemu_ir::Kind;
use sysemu_linux::{Hook, Kernel, Process, ProcessChoice, Thread};
use sysemu_replay::ReplayError;
use sysemu_x86::registers::{CPL, PC};

use crate::cursor::{Cursor, Outcome};
use crate::error::GdbError;
use crate::traps::{Motion, Reason, Traps};
use sysemu_guest::search::Direction::{self, Backwards, Forwards};
use sysemu_guest::search::Phase;

/// Where a program's life begins and ends.
const LIFE_CYCLE: [Hook; 4] = [Hook::ExecBegin, Hook::FirstRun, Hook::GroupExit, Hook::ThreadExit];

/// What a search for the process finds.
enum Hit {
    Trap(Reason),
    /// The kernel is about to replace or end the program, at the request of this thread.
    End {
        thread: u32,
        signal: u8,
    },
    Birth,
    /// The thread that steps has crossed between user code and the kernel. `is_call` unless it was made to.
    Crossing {
        is_call: bool,
    },
}

pub(crate) struct History {
    pub kernel: Arc<Kernel>,
    pub pid: u32,
    hooks: Vec<(u64, Hook)>,
}

impl History {
    /// The process that `choice` names now: the one that runs, or else the newest. If there is none, moves to the last
    /// instruction of the latest one that has ended, or failing that to the first instruction of the next one.
    pub fn locate(kernel: Arc<Kernel>, cursor: &mut Cursor, choice: &ProcessChoice) -> Result<Self, GdbError> {
        let (hooks, start) = (kernel.hook_addresses(&LIFE_CYCLE), cursor.now());
        let of = |pid| Self { kernel: kernel.clone(), pid, hooks: hooks.clone() };
        let guest = kernel.guest(cursor.state());
        let is_chosen = |process: &Process| !process.is_kernel_thread && choice.matches(process.pid, &process.name);
        let is_running = |process: &Process| is_chosen(process) && guest.executable(process).is_some();
        if let Some(process) =
            guest.processes().into_iter().chain(guest.current().map(|it| it.process)).rfind(is_running)
        {
            return Ok(of(process.pid));
        }
        let named = |state: &State| kernel.guest(state).current().map(|thread| thread.process).filter(is_chosen);
        let ending = |phase, step: &Step<'_>, state: &State| {
            let pid = named(state)?.pid;
            of(pid).life_edge(Forwards, phase, step, state).map(|_| pid)
        };
        if let Outcome::Found(pid) = cursor.backward(0, &of(0).with_hooks(Interest::default()), &ending)? {
            let history = of(pid);
            history.back_to_user_code(cursor, None, 0)?;
            return Ok(history);
        }
        cursor.seek(start)?;
        let starting =
            |phase, _: &Step<'_>, state: &State| named(state).filter(|_| phase == Phase::After && is_user(state));
        match cursor.forward(u64::MAX, &returns(Interest::default()), &starting)? {
            Outcome::Found(process) => Ok(of(process.pid)),
            _ => Err(GdbError::NoSuchProcess(choice.clone())),
        }
    }

    pub fn travel(&self, cursor: &mut Cursor, traps: &Traps, motion: Motion) -> Result<Reason, ReplayError> {
        let start = cursor.now();
        loop {
            let before = motion.step.and_then(|thread| self.pc_if_running(cursor.state(), thread));
            if before.is_some()
                && let Some(reason) = self.try_one_instruction(cursor, traps, motion)?
            {
                return Ok(reason);
            }
            return Ok(match self.search(cursor, traps, motion, start)? {
                Outcome::Found(Hit::Trap(reason)) => reason,
                // An interrupt or a page fault came in between, and the thread is where it was.
                Outcome::Found(Hit::Crossing { is_call: false })
                    if before == Some(cursor.state().registers().get(PC)) =>
                {
                    continue;
                }
                Outcome::Found(Hit::Crossing { .. }) => Reason::Stepped,
                Outcome::Found(Hit::End { thread, signal }) => {
                    self.back_to_user_code(cursor, Some(thread), start)?;
                    if signal != 0 && cursor.now() != start { Reason::Signal(signal) } else { Reason::Edge(Forwards) }
                }
                Outcome::Found(Hit::Birth) => self.on_to_user_code(cursor).map(|()| Reason::Edge(Backwards))?,
                Outcome::Exhausted => Reason::Edge(motion.direction),
                Outcome::Interrupted => Reason::Interrupted,
            });
        }
    }

    /// Moves the processor by one instruction. That is the whole step, unless it crosses into the kernel.
    fn try_one_instruction(
        &self,
        cursor: &mut Cursor,
        traps: &Traps,
        motion: Motion,
    ) -> Result<Option<Reason>, ReplayError> {
        let (start, interest) = (cursor.now(), traps.interest(motion));
        let predicate = |phase, step: &Step<'_>, _: &State| traps.hit(motion, start, phase, step);
        let outcome = match motion.direction {
            Forwards => cursor.forward(start + 1, &interest, &predicate)?,
            Backwards => cursor.backward(start.saturating_sub(1), &interest, &predicate)?,
        };
        Ok(match outcome {
            Outcome::Found(reason) => Some(reason),
            _ => (cursor.now() != start && is_user(cursor.state())).then_some(Reason::Stepped),
        })
    }

    fn search(
        &self,
        cursor: &mut Cursor,
        traps: &Traps,
        motion: Motion,
        start: u64,
    ) -> Result<Outcome<Hit>, ReplayError> {
        let predicate = |phase, step: &Step<'_>, state: &State| {
            let thread = self.current(state)?.id;
            let is_heard = !motion.is_exclusive || motion.step.is_none_or(|stepping| stepping == thread);
            let crosses = motion.step == Some(thread)
                && phase == Phase::After
                && if motion.direction == Forwards {
                    step.privilege != Privilege::User && is_user(state)
                } else {
                    leaves_user_code(step, state)
                };
            let is_call = matches!(step.event, Event::Instruction { kind: Kind::SystemCall, .. });
            let trap = traps.hit(motion, start, phase, step).filter(|_| is_heard).map(Hit::Trap);
            self.life_edge(motion.direction, phase, step, state)
                .or(trap)
                .or(crosses.then_some(Hit::Crossing { is_call }))
        };
        let interest = self.with_hooks(traps.interest(motion));
        match (motion.direction, motion.step) {
            (Forwards, None) => cursor.forward(u64::MAX, &interest, &predicate),
            (Forwards, Some(_)) => cursor.forward(u64::MAX, &returns(interest), &predicate),
            (Backwards, None) => cursor.backward(0, &interest, &predicate),
            (Backwards, Some(_)) => cursor.backward(0, &entries(interest), &predicate),
        }
    }

    /// Whether `step` is where the program's life ends, looking in `direction`.
    fn life_edge(&self, direction: Direction, phase: Phase, step: &Step<'_>, state: &State) -> Option<Hit> {
        let &(_, hook) = self.hooks.iter().find(|&&(address, _)| address == step.pc && phase == Phase::Before)?;
        let thread = self.current(state)?.id;
        match (direction, hook) {
            (Backwards, Hook::ExecBegin) => Some(Hit::Birth),
            (Backwards, _) => (hook == Hook::FirstRun && thread == self.pid).then_some(Hit::Birth),
            (Forwards, Hook::ExecBegin) => Some(Hit::End { thread, signal: 0 }),
            (Forwards, _) => self.kernel.guest(state).exit(hook).map(|exit| Hit::End { thread, signal: exit.signal() }),
        }
    }

    fn with_hooks(&self, mut interest: Interest) -> Interest {
        interest.addresses.extend(self.hooks.iter().map(|&(address, _)| address));
        interest
    }

    /// Goes back to just before the process, or one thread of it, last entered the kernel. If that was before count
    /// `limit`, stays.
    fn back_to_user_code(&self, cursor: &mut Cursor, thread: Option<u32>, limit: u64) -> Result<(), ReplayError> {
        let start = cursor.now();
        let predicate = |phase, step: &Step<'_>, state: &State| {
            let current =
                (phase == Phase::After && leaves_user_code(step, state)).then(|| self.current(state)).flatten();
            current.filter(|current| thread.is_none_or(|thread| thread == current.id))
        };
        match cursor.backward(limit, &entries(Interest::default()), &predicate)? {
            Outcome::Found(_) => Ok(()),
            _ => cursor.seek(start),
        }
    }

    fn on_to_user_code(&self, cursor: &mut Cursor) -> Result<(), ReplayError> {
        let predicate = |phase, _: &Step<'_>, state: &State| {
            self.current(state).filter(|_| phase == Phase::After && is_user(state))
        };
        cursor.forward(u64::MAX, &returns(Interest::default()), &predicate).map(drop)
    }

    /// The thread on the processor, if it is one of this process.
    fn current(&self, state: &State) -> Option<Thread> {
        let guest = self.kernel.guest(state);
        (guest.current_pid() == Some(self.pid)).then(|| guest.current()).flatten()
    }

    fn pc_if_running(&self, state: &State, thread: u32) -> Option<u64> {
        (is_user(state) && self.current(state)?.id == thread).then(|| state.registers().get(PC))
    }
}

pub(crate) fn is_user(state: &State) -> bool {
    state.registers().get(CPL) == 3
}

/// Whether a completed step went from user code into the kernel.
fn leaves_user_code(step: &Step<'_>, state: &State) -> bool {
    step.privilege == Privilege::User && !is_user(state)
}

/// Adds every way into the kernel.
fn entries(interest: Interest) -> Interest {
    Interest { kinds: vec![Kind::SystemCall], interrupts: true, ..interest }
}

/// Adds every way out of it.
fn returns(interest: Interest) -> Interest {
    Interest { kinds: vec![Kind::SystemReturn], ..interest }
}
