//! The processes of a run, as they come and go.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sysemu_core::{Control, Interest, Nanos, Probe, State, Step};
use sysemu_guest::Guest;
use sysemu_guest::tracker::{GuestEvent, Subscription, Tracker};
use sysemu_linux::{Kernel, signal_name};

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Termination {
    Status(u8),
    Signal(u8),
}

impl Termination {
    /// From the status that `wait` gives.
    pub fn from_wait(status: u64) -> Self {
        match status as u8 & 0x7f {
            0 => Self::Status((status >> 8) as u8),
            signal => Self::Signal(signal),
        }
    }

    pub fn is_signal(self) -> bool {
        matches!(self, Self::Signal(_))
    }

    /// Whether the process brought the signal on itself.
    pub fn is_fault(self) -> bool {
        matches!(self, Self::Signal(4..=8 | 11))
    }

    /// What the process did: "exited with status 1", "was killed by SIGSEGV".
    pub fn in_words(self) -> String {
        format!("{} {self}", if self.is_signal() { "was killed by" } else { "exited with" })
    }

    /// As a shell shows it.
    pub fn code(self) -> u8 {
        match self {
            Self::Status(status) => status,
            Self::Signal(signal) => signal.wrapping_add(128),
        }
    }
}

impl fmt::Display for Termination {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Status(status) => write!(f, "status {status}"),
            Self::Signal(signal) => f.write_str(&signal_name(signal)),
        }
    }
}

/// One process, from its `fork` to its end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProcessLife {
    pub pid: u32,
    pub parent_pid: u32,
    /// That of its last program.
    pub name: String,
    pub started_seconds: f64,
    /// Absent if it was still running at the end.
    pub ended_seconds: Option<f64>,
    pub exit: Option<Termination>,
    /// Whether the kernel killed it to get its memory.
    pub out_of_memory: bool,
}

/// The probe that notes them.
pub(super) struct ProcessLog {
    pub kernel: Arc<Kernel>,
    tracker: Tracker,
    lives: Vec<ProcessLife>,
    /// The index of each that has not ended, by its ID.
    running: HashMap<u32, usize>,
}

impl ProcessLog {
    /// `None` unless the kernel can be read.
    pub fn new(guest: &Guest, state: &State) -> Option<Self> {
        let mut tracker = Tracker::new(guest, 0, Subscription { exits: true, ..Subscription::default() });
        tracker.start(state);
        Some(Self { kernel: guest.kernel()?.clone(), tracker, lives: Vec::new(), running: HashMap::new() })
    }

    /// In the order of their starts, without the names that were made from tainted bytes.
    pub fn into_lives(mut self) -> Vec<ProcessLife> {
        let tainted = self.kernel.tainted_names();
        self.lives
            .iter_mut()
            .filter(|life| tainted.contains(&life.name))
            .for_each(|life| life.name = "[hidden]".into());
        self.lives
    }

    fn note(&mut self, event: GuestEvent, state: &State) -> Option<()> {
        let current = self.kernel.guest(state).current()?.process;
        let now = Nanos(state.counts.ticks).seconds();
        match event {
            GuestEvent::Fork { child, is_thread: false } if !current.is_kernel_thread => {
                self.running.insert(child, self.lives.len());
                self.lives.push(ProcessLife {
                    pid: child,
                    parent_pid: current.pid,
                    name: current.name,
                    started_seconds: now,
                    ended_seconds: None,
                    exit: None,
                    out_of_memory: false,
                });
            }
            GuestEvent::Exec => self.lives[*self.running.get(&current.pid)?].name = current.name,
            GuestEvent::Exit(exit) => {
                let life = &mut self.lives[self.running.remove(&current.pid)?];
                (life.ended_seconds, life.exit) = (Some(now), Some(Termination::from_wait(exit.status)));
                life.out_of_memory = exit.is_out_of_memory;
            }
            _ => {}
        }
        Some(())
    }
}

impl Probe for ProcessLog {
    fn interest(&self, _: usize) -> Interest {
        self.tracker.interest()
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        for event in self.tracker.before(step, state) {
            self.note(event, state);
        }
        self.tracker.control()
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        self.tracker.after(step, state);
        self.tracker.control()
    }
}
