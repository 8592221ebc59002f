//! When to take a checkpoint.

use std::ops::RangeInclusive;

use sysemu_core::Nanos;

use crate::moment::Position;

/// Automatic checkpoints are considered at each multiple of this, so that equal runs have equal checkpoints.
const REVIEW_EVERY: u64 = 10_000_000;

/// Storing a dirty page takes as long as some 20,000 instructions. This many for each keep that share and the file
/// small. A page's first copy does not count, since waiting would not spare it.
const INSTRUCTIONS_PER_PAGE: u64 = 250_000;

/// The fewest instructions between two checkpoints, and the most, which bound the cost of a seek.
const INSTRUCTIONS: RangeInclusive<u64> = 60_000_000..=850_000_000;

/// A run starts with code that is new, and so replays slowly, for however long its software takes to settle. The most
/// between two checkpoints therefore starts lower, and grows as this fraction of the run so far.
const MOST_AT_FIRST: u64 = 70_000_000;
const RUN_PER_STRETCH: u64 = 6;

/// While CPUs run in parallel the gaps are this many times as long, since no core of the host is left to compress on.
const GAP_IN_PARALLEL: u64 = 3;

/// So many pages that were never stored fill the queue to the file. More would make the guest wait for it.
const MAX_NEW_PAGES: usize = 6_000;

/// A checkpoint before a secret must spare at least this many instructions.
const INSTRUCTIONS_BEFORE_SECRET: u64 = 500_000;

/// How far apart checkpoints are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Spacing {
    /// By the cost of replaying from one to the next. An idle guest gets none.
    #[default]
    Automatic,
    /// By guest time.
    Every(Nanos),
}

impl Spacing {
    /// The next time after `now` at which to ask [`is_due`](Self::is_due).
    pub(super) fn next_review(self, last: &Position, now: Nanos) -> Nanos {
        let regular = (now.0 / REVIEW_EVERY + 1).saturating_mul(REVIEW_EVERY);
        match self {
            Self::Automatic => Nanos(regular),
            Self::Every(span) => Nanos(last.time.0.saturating_add(span.0).clamp(now.0 + 1, regular)),
        }
    }

    /// Whether input that may be secret gets a checkpoint just before it, since questions will lead back there. The
    /// three are instruction counts, the second that of the last such checkpoint.
    pub(super) fn is_due_before_secret(self, last: u64, last_before_secret: Option<u64>, now: u64) -> bool {
        self == Self::Automatic
            && now - last >= INSTRUCTIONS_BEFORE_SECRET
            && last_before_secret.is_none_or(|then| now - then >= *INSTRUCTIONS.start())
    }

    /// Whether to follow the checkpoint at `last` with one at `now`, which would copy `dirty` pages. `repeats` counts
    /// those that an earlier one has copied too. `in_parallel` of the instructions between them ran beside others.
    pub(super) fn is_due(
        self,
        [last, now]: [&Position; 2],
        in_parallel: u64,
        dirty: usize,
        repeats: impl Fn() -> usize,
    ) -> bool {
        match self {
            Self::Automatic => {
                let (then, now) = (last.total().instructions, now.total().instructions);
                let most = (then / RUN_PER_STRETCH).clamp(MOST_AT_FIRST, *INSTRUCTIONS.end());
                let gap = (now - then) / if 2 * in_parallel > now - then { GAP_IN_PARALLEL } else { 1 };
                gap >= *INSTRUCTIONS.start() && gap >= most.min(repeats() as u64 * INSTRUCTIONS_PER_PAGE)
                    || dirty >= MAX_NEW_PAGES && dirty - repeats() >= MAX_NEW_PAGES
            }
            Self::Every(span) => now.time.0 - last.time.0 >= span.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use sysemu_core::Counts;

    use super::*;

    #[test]
    fn the_longest_stretch_grows_with_the_run_and_has_no_step() {
        let at = |millions: u64| Position {
            counts: vec![Counts { instructions: millions * 1_000_000, ..Counts::default() }],
            ..Position::default()
        };
        let longest = |start| {
            (0..).find(|length| Spacing::Automatic.is_due([&at(start), &at(start + length)], 0, 1 << 20, || 1 << 20))
        };
        assert_eq!([0, 420, 600, 5100, 90_000].map(longest), [70, 70, 100, 850, 850].map(Some));
        let is_due = |repeats| Spacing::Automatic.is_due([&at(0), &at(10)], 0, 7_000, || repeats);
        assert_eq!([0, 2_000].map(is_due), [true, false], "many new pages are stored at once");
        let is_due = |in_parallel| Spacing::Automatic.is_due([&at(0), &at(100)], in_parallel, 0, || 0);
        assert_eq!([10_000_000, 90_000_000].map(is_due), [true, false], "only parallel runs take the second core");
    }
}
