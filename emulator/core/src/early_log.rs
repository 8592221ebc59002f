//! The port accesses that compiled code made for one instruction, which must not be made again if it is abandoned.

use crate::memory::Tagged;

/// No instruction begins at this tick.
const NONE: u64 = u64::MAX;

/// An instruction makes at most a read, and then a write. Each is noted with the tick at which it began.
pub(crate) struct EarlyLog {
    read_at: u64,
    /// The value and the tag that the read gave.
    result: (u8, u8),
    written_at: u64,
}

impl Default for EarlyLog {
    fn default() -> Self {
        Self { read_at: NONE, result: (0, 0), written_at: NONE }
    }
}

impl EarlyLog {
    #[inline]
    pub fn note_read(&mut self, tick: u64, value: u8, tag: u8) {
        (self.read_at, self.result) = (tick, (value, tag));
    }

    #[inline]
    pub fn note_write(&mut self, tick: u64) {
        self.written_at = tick;
    }

    /// Forgets the accesses, unless they are those of the instruction at `tick`. Returns whether there were any.
    #[inline]
    pub fn keep_only(&mut self, tick: u64) -> bool {
        let had_any = self.read_at & self.written_at != NONE;
        for at in [&mut self.read_at, &mut self.written_at] {
            *at = if *at == tick { tick } else { NONE };
        }
        had_any
    }

    /// What the instruction's read gave, if it has been made.
    #[inline]
    pub fn take_read(&mut self) -> Option<Tagged> {
        (std::mem::replace(&mut self.read_at, NONE) != NONE).then(|| Tagged::byte(self.result.0, self.result.1))
    }

    /// Whether the instruction's write has been made.
    #[inline]
    pub fn take_write(&mut self) -> bool {
        std::mem::replace(&mut self.written_at, NONE) != NONE
    }
}
