//! Why a mote's firmware starts afresh.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use sysemu_core::Nanos;

/// Waking, entering a handler, and the two jumps by which avr-libc leads from an unused vector to address 0.
const UNHANDLED_CYCLES: u64 = 4 + 4 + 3 + 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "cause", rename_all = "kebab-case")]
pub enum RestartCause {
    Watchdog,
    /// A `reboot` event.
    Reboot,
    UnhandledInterrupt {
        vector: u8,
    },
    /// A null pointer, a damaged return address, or the firmware's own choice.
    JumpToZero,
}

impl fmt::Display for RestartCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Watchdog => f.write_str("its watchdog expired"),
            Self::Reboot => f.write_str("an event rebooted it"),
            Self::UnhandledInterrupt { vector } => write!(f, "interrupt {vector} has no handler"),
            Self::JumpToZero => f.write_str("it jumped to address 0"),
        }
    }
}

/// The restarts of one mote that have one cause.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Restarts {
    pub mote: u16,
    #[serde(flatten)]
    pub cause: RestartCause,
    pub count: u64,
    pub first_seconds: f64,
    pub last_seconds: f64,
}

impl fmt::Display for Restarts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mote, cause, count, first_seconds, last_seconds } = self;
        match count {
            1 => write!(f, "mote {mote} restarted at {first_seconds:.6} s: {cause}"),
            _ => write!(
                f,
                "mote {mote} restarted {count} times from {first_seconds:.6} s to {last_seconds:.6} s: {cause}"
            ),
        }
    }
}

/// What has happened since the machine was built or restored. That is news for the host, and no part of its state.
#[derive(Default)]
pub struct RestartLog {
    /// Whether address 0 has run since the last reset. A bootloader runs before it.
    pub has_started: bool,
    /// Its cycle and its vector.
    pub last_interrupt: Option<(u64, u8)>,
    pub by_cause: BTreeMap<RestartCause, Restarts>,
}

impl RestartLog {
    /// Why address 0 runs at the cycle `now`, unless a reset explains it.
    pub fn cause_of_start(&self, now: u64) -> Option<RestartCause> {
        let interrupt = self.last_interrupt.filter(|&(then, _)| now.saturating_sub(then) <= UNHANDLED_CYCLES);
        let cause =
            interrupt.map_or(RestartCause::JumpToZero, |(_, vector)| RestartCause::UnhandledInterrupt { vector });
        self.has_started.then_some(cause)
    }

    pub fn note(&mut self, mote: u16, time: Nanos, cause: RestartCause) {
        let seconds = time.seconds();
        let first = Restarts { mote, cause, count: 0, first_seconds: seconds, last_seconds: seconds };
        let restarts = self.by_cause.entry(cause).or_insert(first);
        (restarts.count, restarts.last_seconds, self.has_started) = (restarts.count + 1, seconds, false);
    }
}
