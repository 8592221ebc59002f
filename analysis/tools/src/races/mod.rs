//! Data races: among the threads of a Linux process, and between a mote's main program and its interrupt handlers.

mod atomics;
mod clock;
mod code_set;
mod confirm;
mod detector;
mod findings;
mod flags;
mod history;
mod instructions;
mod library;
mod linux;
mod lock_orders;
mod mote;
mod origins;
mod process;
mod queues;
mod report;
mod source;
mod wakeups;

use sysemu_guest::tracker::Subscription;
use sysemu_guest::{Concurrency, InterruptMasks};

pub use self::confirm::confirm_race;
pub use self::detector::RaceMode;
use self::linux::ThreadWatch;
use self::mote::InterruptWatch;
pub use self::report::{Confirmation, Race, RaceKind, RaceReport, RacingAccess, Storage, Variable};
use crate::scope::{Obstacle, Scope, ToolError, Unchecked};

/// Finds the races in `scope`. A mote has one rule, whatever the `mode`.
pub fn find_races(scope: &Scope, mode: RaceMode) -> Result<RaceReport, ToolError> {
    let (mut pass, recording) = (scope.begin()?, scope.replay.recording());
    match pass.guest.concurrency().ok_or(ToolError::NoConcurrency)? {
        Concurrency::Threads => {
            let (stretch, watches) = ThreadWatch::run(&mut pass, mode)?;
            let contexts = watches.iter().map(ThreadWatch::concurrent_threads).sum();
            let complete = watches.iter().all(|watch| watch.findings.is_complete());
            let unchecked = watches.iter().flat_map(ThreadWatch::unchecked).collect();
            let races = watches.into_iter().flat_map(ThreadWatch::into_races).collect();
            Ok(RaceReport { stretch, mode: Some(mode), contexts, races, complete, unchecked })
        }
        Concurrency::Interrupts => {
            let machine = pass.replayer.machine();
            let masks: Vec<_> =
                (0..machine.processors().len()).filter_map(|mote| InterruptMasks::of(machine, mote)).collect();
            let (stretch, watches) = pass.run(Subscription::default(), |tracker, guest, mote, cpu| {
                InterruptWatch::new(tracker, guest, mote, cpu, masks[mote])
            })?;
            let contexts = watches.iter().map(InterruptWatch::handlers).sum();
            let (races, mut unchecked) = (mote::merged_races(&watches, recording)?, Vec::new());
            for mote in watches.iter().filter_map(InterruptWatch::doubtful_mote) {
                Unchecked::add(&mut unchecked, mote, Obstacle::UnknownKernel);
            }
            Ok(RaceReport { stretch, mode: None, contexts, races, complete: true, unchecked })
        }
    }
}
