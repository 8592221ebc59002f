//! What a recorded program printed, taken from the conversation with the agent as it is replayed.

use anyhow::Result;
use sysemu_core::{Channel, Output};
use sysemu_replay::{Action, Entry, Recording, ReplayError};

use super::recorded::RecordedProgram;
use crate::agent::{Call, Header, Syscall};
use crate::stdio::Stream;

/// Asks for the first `length` bytes of the agent's buffer. The call ignores its arguments, which are for a replay.
pub(super) fn fetch(stream: Stream, length: usize) -> Call {
    Call::new(Syscall::Getpid).value(stream as u64).value(length as u64).reply(length)
}

/// Pairs the agent's replies with the requests in the input log.
pub struct Printed {
    log: Box<dyn Iterator<Item = Result<Entry, ReplayError>>>,
    /// What has been taken from the log, and not yet been answered.
    requests: Vec<u8>,
    replies: Vec<u8>,
}

impl Printed {
    /// For a replay from the program's start.
    pub fn new(recording: &Recording, program: RecordedProgram) -> Self {
        let log = recording.entries().skip(program.entries as usize).map(|entry| Ok(entry?));
        Self { log: Box::new(log), requests: Vec::new(), replies: Vec::new() }
    }

    /// What the program has printed, if `output` completes a piece of that.
    pub fn take(&mut self, output: &Output) -> Result<Vec<(Stream, Vec<u8>)>> {
        let mut pieces = Vec::new();
        self.replies.extend(output.bytes.iter().filter(|_| output.channel == Channel::Transfer));
        while let Some(header) = self.next_request()?.filter(|header| header.reply_bytes() <= self.replies.len()) {
            self.requests.drain(..header.request_bytes());
            let reply: Vec<_> = self.replies.drain(..header.reply_bytes()).skip(8).collect();
            let Some([number, length]) = header.arguments_of(Syscall::Getpid) else { continue };
            let stream = [Stream::Output, Stream::Error, Stream::Terminal].into_iter().find(|&it| it as u64 == number);
            pieces.extend(stream.zip(reply.get(..length as usize).map(Vec::from)));
        }
        Ok(pieces)
    }

    fn next_request(&mut self) -> Result<Option<Header>> {
        loop {
            let words = self.requests.as_chunks().0.first_chunk();
            let header = words.map(|words| Header(words.map(u64::from_le_bytes)));
            if let Some(header) = header.filter(|header| header.request_bytes() <= self.requests.len()) {
                return Ok(Some(header));
            }
            match self.log.next().transpose()?.map(|entry| entry.action) {
                Some(Action::Input { channel: Channel::Transfer, bytes, .. }) => self.requests.extend(bytes),
                Some(_) => {}
                None => return Ok(None),
            }
        }
    }
}
