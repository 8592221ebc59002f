//! Collects what the program writes to its standard output and error, through the agent.

use anyhow::Result;
use sysemu_session::Live;
use sysemu_session::agent::{self, BUFFER, Call, Descriptor, Reply, Syscall};

use crate::channel::Channel;

const READ_BYTES: u64 = 64 << 10;
const POLLIN: u64 = 1;
/// A `struct pollfd` is one word: the descriptor, the events that are wanted, and those that have come.
const POLL_BYTES: usize = 8;
const WANTED_SHIFT: u32 = 32;
const RETURNED_SHIFT: u32 = 48;

/// Keeps the agent reading. It blocks for as long as the program is silent, so the host cannot wait for it.
pub struct OutputReader {
    /// Those that the program has not closed.
    pipes: Vec<(Channel, Descriptor)>,
    phase: Phase,
}

/// What the agent does, and with which pipe.
#[derive(Clone, Copy)]
enum Phase {
    Polling,
    Reading(usize),
    /// It sends so many bytes that it has read.
    Fetching(usize, usize),
}

impl OutputReader {
    pub fn start(live: &mut Live, pipes: Vec<(Channel, Descriptor)>) -> Result<Self> {
        let mut reader = Self { pipes, phase: Phase::Polling };
        reader.begin(live, Phase::Polling)?;
        Ok(reader)
    }

    /// Answers the agent, if it has replied. Returns any output that it has brought.
    pub fn turn(&mut self, live: &mut Live) -> Result<Option<(Channel, Reply)>> {
        let Some(reply) = Reply::take(live, self.reply_bytes()) else { return Ok(None) };
        let next = match (self.phase, reply.value().unwrap_or(0).min(READ_BYTES)) {
            (Phase::Polling, _) => {
                let mut entries = reply.bytes.as_chunks().0.iter().map(|&entry| u64::from_le_bytes(entry));
                entries.position(|entry| entry >> RETURNED_SHIFT != 0).map_or(Phase::Polling, Phase::Reading)
            }
            (Phase::Reading(pipe), 0) => {
                self.pipes.remove(pipe);
                Phase::Polling
            }
            (Phase::Reading(pipe), length) => Phase::Fetching(pipe, length as usize),
            (Phase::Fetching(pipe, _), _) => {
                self.begin(live, Phase::Polling)?;
                return Ok(Some((self.pipes[pipe].0, reply)));
            }
        };
        self.begin(live, next).map(|()| None)
    }

    fn begin(&mut self, live: &mut Live, phase: Phase) -> Result<()> {
        self.phase = phase;
        let call = match phase {
            // With no pipe left, this never returns.
            Phase::Polling => {
                let entries: Vec<_> = self.pipes.iter().map(|(_, pipe)| pipe.0 | POLLIN << WANTED_SHIFT).collect();
                Call::new(Syscall::Poll).words(&entries).value(entries.len() as u64).value(u64::MAX)
            }
            Phase::Reading(pipe) => {
                Call::new(Syscall::Read).value(self.pipes[pipe].1.0).value(BUFFER).value(READ_BYTES)
            }
            Phase::Fetching(..) => Call::new(Syscall::Getpid),
        };
        agent::send(live, call.reply(self.reply_bytes()))
    }

    fn reply_bytes(&self) -> usize {
        match self.phase {
            Phase::Polling => POLL_BYTES * self.pipes.len(),
            Phase::Reading(_) => 0,
            Phase::Fetching(_, length) => length,
        }
    }
}
