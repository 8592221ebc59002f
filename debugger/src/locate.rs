//! Finds the process that a session is about, and a moment at which it exists.

use std::sync::Arc;

use sysemu_core::{Interest, State, Step};
use sysemu_guest::search::Phase;
use sysemu_linux::{Hook, Kernel, Process, ProcessChoice, Thread};

use crate::cursor::{Cursor, matching};
use crate::error::GdbError;
use crate::process_travel::{LIFE_CYCLE, SIGNAL_HORIZON, last_kernel_entry, next_return, with_hooks};
use crate::subject::{LinuxProcess, Subject, is_user};

/// The process that `choice` names now: the one that runs, or else the newest. If there is none, moves to the last
/// instruction of the latest one that has ended, or failing that to the first instruction of the next one.
pub(crate) fn named(
    kernel: &Arc<Kernel>,
    cursor: &mut Cursor,
    choice: &ProcessChoice,
) -> Result<LinuxProcess, GdbError> {
    let (start, guest) = (cursor.now(), kernel.guest(cursor.state()));
    let is_chosen = |process: &Process| !process.is_kernel_thread && choice.matches(process.pid, &process.name);
    let is_running = |process: &Process| is_chosen(process) && guest.executable(process).is_some();
    let mut pid =
        guest.processes().into_iter().chain(guest.current().map(|it| it.process)).rfind(is_running).map(|it| it.pid);
    if pid.is_none() {
        let is_end = |hook, state: &State| hook == Hook::ExecBegin || kernel.guest(state).exit(hook).is_some();
        if let Some(last) =
            back_to_hook(kernel, cursor, 0, |hook, it, state| is_chosen(&it.process) && is_end(hook, state))?
        {
            let thread = first_to_exit(kernel, cursor, last)?;
            let process = open(kernel, cursor, thread.process.pid, choice)?;
            process.back_to_user_code(cursor, Some(thread.id), 0)?;
            return open(kernel, cursor, process.pid(), choice);
        }
        cursor.seek(start)?;
        pid = next_return(kernel, cursor, |thread| is_chosen(&thread.process))?.map(|thread| thread.process.pid);
    }
    open(kernel, cursor, pid.ok_or_else(|| GdbError::NoSuchProcess(choice.clone()))?, choice)
}

/// Of the processes from `first` on, the one that last ran its own code. Moves to that instruction.
pub(crate) fn last_to_run(
    kernel: &Arc<Kernel>,
    cursor: &mut Cursor,
    first: u32,
    limit: u64,
) -> Result<Option<LinuxProcess>, GdbError> {
    let is_own = |thread: &Thread| thread.process.pid >= first;
    let thread = match kernel.guest(cursor.state()).current().filter(|thread| is_user(cursor.state()) && is_own(thread))
    {
        None => last_kernel_entry(kernel, cursor, limit, is_own)?,
        running => running,
    };
    Ok(thread.and_then(|thread| LinuxProcess::new(kernel.clone(), thread.process.pid, cursor.state())))
}

/// Moves on to the first instruction of the next program that process `pid` starts.
pub(crate) fn next_program(kernel: &Arc<Kernel>, cursor: &mut Cursor, pid: u32) -> Result<LinuxProcess, GdbError> {
    let hooks = kernel.hook_addresses(&[Hook::ExecEnd]);
    let pick = |_, _: &Step<'_>, state: &State| (kernel.guest(state).current_pid() == Some(pid)).then_some(());
    cursor.forward(u64::MAX, matching(with_hooks(Interest::default(), &hooks), pick))?;
    next_return(kernel, cursor, |thread| thread.process.pid == pid)?;
    open(kernel, cursor, pid, &ProcessChoice::Pid(pid))
}

/// Moves back to the first instruction of the program that process `pid` has. A parent may have started it.
pub(crate) fn start_of_program(
    kernel: &Arc<Kernel>,
    cursor: &mut Cursor,
    mut pid: u32,
) -> Result<LinuxProcess, GdbError> {
    loop {
        let is_birth = |hook, it: &Thread, _: &State| {
            it.process.pid == pid && (hook == Hook::ExecBegin || hook == Hook::FirstRun && it.id == pid)
        };
        match back_to_hook(kernel, cursor, 0, is_birth)? {
            Some(child) if kernel.hook_addresses(&[Hook::FirstRun]).iter().any(|it| it.0 == cursor.cpu().pc()) => {
                pid = child.process.parent_pid
            }
            _ => return next_program(kernel, cursor, pid),
        }
    }
}

/// Moves back from the end of the `last` thread of a process to that of the one that has crashed or called `exit`.
fn first_to_exit(kernel: &Kernel, cursor: &mut Cursor, mut last: Thread) -> Result<Thread, GdbError> {
    loop {
        let (end, pid) = (cursor.now(), last.process.pid);
        let is_end =
            |hook, it: &Thread, state: &State| it.process.pid == pid && kernel.guest(state).exit(hook).is_some();
        match back_to_hook(kernel, cursor, end.saturating_sub(SIGNAL_HORIZON), is_end)? {
            Some(earlier) if cursor.now() < end => last = earlier,
            _ => return Ok(cursor.seek(end).map(|()| last)?),
        }
    }
}

fn back_to_hook(
    kernel: &Kernel,
    cursor: &mut Cursor,
    limit: u64,
    is_wanted: impl Fn(Hook, &Thread, &State) -> bool,
) -> Result<Option<Thread>, GdbError> {
    let hooks = kernel.hook_addresses(&LIFE_CYCLE);
    let pick = |phase, step: &Step<'_>, state: &State| {
        let &(_, hook) = hooks.iter().find(|&&(address, _)| address == step.pc && phase == Phase::Before)?;
        kernel.guest(state).current().filter(|thread| is_wanted(hook, thread, state))
    };
    Ok(cursor.backward(limit, matching(with_hooks(Interest::default(), &hooks), pick))?.found())
}

fn open(kernel: &Arc<Kernel>, cursor: &Cursor, pid: u32, choice: &ProcessChoice) -> Result<LinuxProcess, GdbError> {
    LinuxProcess::new(kernel.clone(), pid, cursor.state()).ok_or_else(|| GdbError::NoSuchProcess(choice.clone()))
}
