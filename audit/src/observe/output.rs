//! Collects what the program writes to its pipe, through the agent.

use anyhow::Result;

use sysemu_session::Live;
use sysemu_session::agent::{self, BUFFER, Call, Descriptor, Reply, Syscall};

const READ_BYTES: u64 = 64 << 10;

/// Keeps the agent reading. A read blocks for as long as the program is silent, so the host cannot wait for it.
pub struct OutputReader {
    pipe: Descriptor,
    /// How many bytes the agent has read and is now sending, or none while it reads.
    fetching: Option<usize>,
}

impl OutputReader {
    pub fn start(live: &mut Live, pipe: Descriptor) -> Result<Self> {
        agent::send(live, Call::new(Syscall::Read).value(pipe.0).value(BUFFER).value(READ_BYTES))?;
        Ok(Self { pipe, fetching: None })
    }

    /// Answers the agent, if it has replied.
    pub fn turn(&mut self, live: &mut Live) -> Result<()> {
        let Some(reply) = Reply::take(live, self.fetching.unwrap_or(0)) else { return Ok(()) };
        if self.fetching.is_some() {
            live.captured.append(&reply.bytes, &reply.tags);
            *self = Self::start(live, self.pipe)?;
            return Ok(());
        }
        self.fetching = reply.value().ok().filter(|&length| length > 0).map(|length| length.min(READ_BYTES) as usize);
        agent::send(
            live,
            self.fetching.map_or(Call::new(Syscall::Pause), |length| Call::new(Syscall::Getpid).reply(length)),
        )
    }
}
