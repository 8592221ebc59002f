//! Where each key has been, so that one which is used again stays away from the pointers that still have it.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::key::{Key, OVERRUN_REACH};

/// A pointer stands for a block this far from it, as one does that counts from another index than zero.
const POINTER_REACH: u64 = 0x1_0000;
/// A sweep of all places waits for at least this many.
const FEWEST_SWEPT: usize = 1 << 18;

/// Gives the key and the value of each pointer into some addresses, or `None` if they cannot all be found.
pub(super) type Pointers<'a> = &'a dyn Fn(Range<u64>) -> Option<Vec<(Key, u64)>>;

/// The blocks in use, and the freed ones to which a pointer may be left.
#[derive(Clone, Default)]
pub(super) struct Places {
    /// By key and start. Those of one key never overlap.
    ends: BTreeMap<(Key, u64), u64>,
    /// How many the last sweep of all has kept.
    kept: usize,
}

impl Places {
    /// A block that shrinks keeps its old end, up to which pointers may lead.
    pub fn add(&mut self, key: Key, block: &Range<u64>) {
        let end = self.ends.entry((key, block.start)).or_default();
        *end = block.end.max(*end);
    }

    /// The starts of the places of `key` from which an access could lead into `block`.
    pub fn beside(&self, key: Key, block: &Range<u64>) -> impl Iterator<Item = u64> {
        self.within(key, widened(block, OVERRUN_REACH))
    }

    /// Forgets each freed block beside `block` that no pointer leads to.
    pub fn sweep_beside(&mut self, block: &Range<u64>, in_use: impl Fn(Key, u64) -> bool, pointers: Pointers) {
        self.sweep(widened(block, OVERRUN_REACH), in_use, pointers);
    }

    /// Does so everywhere once the places have doubled, which bounds both their room and the time of all sweeps.
    pub fn sweep_if_due(&mut self, in_use: impl Fn(Key, u64) -> bool, pointers: Pointers) {
        if self.ends.len() >= FEWEST_SWEPT.max(2 * self.kept) {
            self.sweep(0..u64::MAX, in_use, pointers);
            self.kept = self.ends.len();
        }
    }

    fn sweep(&mut self, area: Range<u64>, in_use: impl Fn(Key, u64) -> bool, pointers: Pointers) {
        let is_swept = |(key, start), end| start < area.end && area.start < end && !in_use(key, start);
        let swept = self.ends.iter().filter(|&(&place, &end)| is_swept(place, end));
        let hull = swept.map(|(&(_, start), &end)| start..end).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let Some(pointers) = hull.and_then(|hull| pointers(widened(&hull, POINTER_REACH))) else { return };
        let mut held = FxHashSet::default();
        for (key, value) in pointers {
            held.extend(self.within(key, widened(&(value..value + 1), POINTER_REACH)).map(|start| (key, start)));
        }
        self.ends.retain(|&place, &mut end| !is_swept(place, end) || held.contains(&place));
    }

    fn within(&self, key: Key, area: Range<u64>) -> impl Iterator<Item = u64> {
        let earlier = self.ends.range((key, 0)..(key, area.end)).rev();
        earlier.take_while(move |&(_, &end)| area.start < end).map(|(&(_, start), _)| start)
    }
}

fn widened(range: &Range<u64>, reach: u64) -> Range<u64> {
    range.start.saturating_sub(reach)..range.end.saturating_add(reach)
}
