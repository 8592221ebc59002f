//! Vector clocks.

/// A thread, numbered in the order in which the threads of a process appear.
pub(super) type ThreadIndex = usize;

/// For each thread, how much of its history is known to have happened.
#[derive(Clone, Debug, Default)]
pub(super) struct Clock(Vec<Time>);

#[derive(Clone, Copy, Debug, Default)]
struct Time {
    /// If every atomic operation whose order is unknown acquires and releases.
    likely: u32,
    /// If none does.
    certain: u32,
}

impl Clock {
    #[inline(always)]
    pub fn get(&self, thread: ThreadIndex) -> u32 {
        self.0.get(thread).map_or(0, |time| time.likely)
    }

    #[inline(always)]
    pub fn certain(&self, thread: ThreadIndex) -> u32 {
        self.0.get(thread).map_or(0, |time| time.certain)
    }

    pub fn tick(&mut self, thread: ThreadIndex) {
        self.0.resize(self.0.len().max(thread + 1), Time::default());
        let next = self.0[thread].likely.saturating_add(1);
        self.0[thread] = Time { likely: next, certain: next };
    }

    pub fn join(&mut self, other: &Self, is_certain: bool) {
        self.0.resize(self.0.len().max(other.0.len()), Time::default());
        for (mine, theirs) in self.0.iter_mut().zip(&other.0) {
            mine.likely = mine.likely.max(theirs.likely);
            mine.certain = mine.certain.max(if is_certain { theirs.certain } else { 0 });
        }
    }
}
