//! What the program has sent on one channel.

use sysemu_session::TaggedBytes;

/// All of it, tainted or not.
#[derive(Default)]
pub struct Stream {
    pub contents: TaggedBytes,
    /// Where each part begins, and the instruction count at the system call that sent it.
    calls: Vec<(usize, u64)>,
}

impl Stream {
    pub fn append(&mut self, call: u64, bytes: &[u8], tags: &[u8]) {
        let offset = self.contents.bytes.len();
        self.contents.append(bytes, tags);
        if self.contents.bytes.len() > offset && self.calls.last().is_none_or(|last| last.1 != call) {
            self.calls.push((offset, call));
        }
    }

    /// The instruction count at the call that sent the byte at `offset`.
    pub fn call_at(&self, offset: u64) -> Option<u64> {
        Some(self.calls[self.calls.partition_point(|&(start, _)| start as u64 <= offset).checked_sub(1)?].1)
    }
}
