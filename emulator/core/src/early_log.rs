//! The port accesses that compiled code made for one instruction, which must not be made again if it is abandoned.

use crate::memory::Tagged;

/// The most accesses that one instruction makes: a read, and then a write.
const CAPACITY: usize = 2;

#[derive(Default)]
pub(crate) struct EarlyLog {
    /// When the instruction began.
    tick: u64,
    /// The value and the tag that each gave.
    results: [(u8, u8); CAPACITY],
    len: usize,
}

impl EarlyLog {
    /// Forgets the accesses, unless they are those of the instruction at `tick`. Returns whether there were any.
    #[inline]
    pub fn keep_only(&mut self, tick: u64) -> bool {
        let had_any = self.len > 0;
        if std::mem::replace(&mut self.tick, tick) != tick {
            self.len = 0;
        }
        had_any
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.len == CAPACITY
    }

    #[inline]
    pub fn note(&mut self, value: u8, tag: u8) {
        self.results[self.len % CAPACITY] = (value, tag);
        self.len += 1;
    }

    /// What the instruction's next access gave, if it has been made.
    #[inline]
    pub fn take(&mut self) -> Option<Tagged> {
        self.len = self.len.checked_sub(1)?;
        let (value, tag) = self.results[0];
        self.results.rotate_left(1);
        Some(Tagged::byte(value, tag))
    }
}
