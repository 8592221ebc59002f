//! Breakpoints, watchpoints, and requests to move.

use gdbstub::common::{Signal, Tid};
use gdbstub::stub::MultiThreadStopReason as StopReason;
use gdbstub::target::TargetResult;
use gdbstub::target::ext::base::multithread::*;
use gdbstub::target::ext::base::reverse_exec::*;
use gdbstub::target::ext::breakpoints::*;
use sysemu_core::Watch;

use super::target::Server;
use crate::error::GdbError;
use crate::traps::{Motion, Reason, Watchpoint};
use sysemu_guest::search::Direction;

impl Server<'_> {
    pub fn stop_reason(&self, reason: Reason) -> StopReason<u64> {
        let tid = self.threads().next().unwrap_or(Tid::MIN);
        match reason {
            Reason::Stepped => StopReason::SignalWithThread { tid, signal: Signal::SIGTRAP },
            Reason::Interrupted => StopReason::SignalWithThread { tid, signal: Signal::SIGINT },
            Reason::Signal(number) => StopReason::SignalWithThread { tid, signal: from_linux(number) },
            Reason::Breakpoint => StopReason::SwBreak(tid),
            Reason::Watchpoint(Watchpoint { address, watch }) => {
                let kind = match (watch.reads, watch.writes) {
                    (true, true) => WatchKind::ReadWrite,
                    (true, false) => WatchKind::Read,
                    (false, _) => WatchKind::Write,
                };
                StopReason::Watch { tid, kind, addr: address }
            }
            Reason::Edge(Direction::Forwards) => StopReason::ReplayLog { tid: Some(tid), pos: ReplayLogPosition::End },
            Reason::Edge(Direction::Backwards) => {
                StopReason::ReplayLog { tid: Some(tid), pos: ReplayLogPosition::Begin }
            }
        }
    }

    fn watchpoint(&self, address: u64, length: u64, kind: WatchKind) -> Option<Watchpoint> {
        let start = self.debugger.subject.data_address(address)?.0;
        let (reads, writes) = (kind != WatchKind::Write, kind != WatchKind::Read);
        Some(Watchpoint {
            address,
            watch: Watch { range: start..start.saturating_add(length), physical: false, reads, writes },
        })
    }
}

/// gdb numbers signals as BSD does.
fn from_linux(number: u8) -> Signal {
    match number {
        7 => Signal::SIGBUS,
        10 => Signal::SIGUSR1,
        12 => Signal::SIGUSR2,
        31 => Signal::SIGSYS,
        ..=15 | 24..=27 => Signal(number),
        _ => Signal::UNKNOWN,
    }
}

fn remove_one<T: PartialEq>(list: &mut Vec<T>, item: &T) -> bool {
    list.iter().position(|other| other == item).map(|index| list.remove(index)).is_some()
}

impl MultiThreadResume for Server<'_> {
    /// The event loop does the moving.
    fn resume(&mut self) -> Result<(), GdbError> {
        Ok(())
    }

    fn clear_resume_actions(&mut self) -> Result<(), GdbError> {
        self.motion = Motion { direction: Direction::Forwards, step: None, is_exclusive: false };
        Ok(())
    }

    /// Which threads run, and which signals they get, is in the recording.
    fn set_resume_action_continue(&mut self, _: Tid, _: Option<Signal>) -> Result<(), GdbError> {
        Ok(())
    }

    fn support_single_step(&mut self) -> Option<MultiThreadSingleStepOps<'_, Self>> {
        Some(self)
    }

    fn support_reverse_step(&mut self) -> Option<ReverseStepOps<'_, Tid, Self>> {
        Some(self)
    }

    fn support_reverse_cont(&mut self) -> Option<ReverseContOps<'_, Tid, Self>> {
        Some(self)
    }

    fn support_scheduler_locking(&mut self) -> Option<MultiThreadSchedulerLockingOps<'_, Self>> {
        Some(self)
    }
}

impl MultiThreadSingleStep for Server<'_> {
    fn set_resume_action_step(&mut self, thread: Tid, _: Option<Signal>) -> Result<(), GdbError> {
        self.motion.step = Some(thread.get() as u32);
        Ok(())
    }
}

impl MultiThreadSchedulerLocking for Server<'_> {
    fn set_resume_action_scheduler_lock(&mut self) -> Result<(), GdbError> {
        self.motion.is_exclusive = true;
        Ok(())
    }
}

impl ReverseStep<Tid> for Server<'_> {
    fn reverse_step(&mut self, thread: Tid) -> Result<(), GdbError> {
        self.motion = Motion { direction: Direction::Backwards, step: Some(thread.get() as u32), is_exclusive: true };
        Ok(())
    }
}

impl ReverseCont<Tid> for Server<'_> {
    fn reverse_cont(&mut self) -> Result<(), GdbError> {
        self.motion = Motion { direction: Direction::Backwards, step: None, is_exclusive: false };
        Ok(())
    }
}

impl Breakpoints for Server<'_> {
    fn support_sw_breakpoint(&mut self) -> Option<SwBreakpointOps<'_, Self>> {
        Some(self)
    }

    fn support_hw_breakpoint(&mut self) -> Option<HwBreakpointOps<'_, Self>> {
        Some(self)
    }

    fn support_hw_watchpoint(&mut self) -> Option<HwWatchpointOps<'_, Self>> {
        Some(self)
    }
}

impl SwBreakpoint for Server<'_> {
    fn add_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        self.debugger.traps.breakpoints.push(address);
        Ok(true)
    }

    fn remove_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        Ok(remove_one(&mut self.debugger.traps.breakpoints, &address))
    }
}

/// No breakpoint changes memory, so the two kinds are the same.
impl HwBreakpoint for Server<'_> {
    fn add_hw_breakpoint(&mut self, address: u64, kind: usize) -> TargetResult<bool, Self> {
        self.add_sw_breakpoint(address, kind)
    }

    fn remove_hw_breakpoint(&mut self, address: u64, kind: usize) -> TargetResult<bool, Self> {
        self.remove_sw_breakpoint(address, kind)
    }
}

impl HwWatchpoint for Server<'_> {
    fn add_hw_watchpoint(&mut self, address: u64, length: u64, kind: WatchKind) -> TargetResult<bool, Self> {
        Ok(self.watchpoint(address, length, kind).map(|point| self.debugger.traps.watchpoints.push(point)).is_some())
    }

    fn remove_hw_watchpoint(&mut self, address: u64, length: u64, kind: WatchKind) -> TargetResult<bool, Self> {
        Ok(self
            .watchpoint(address, length, kind)
            .is_some_and(|point| remove_one(&mut self.debugger.traps.watchpoints, &point)))
    }
}
