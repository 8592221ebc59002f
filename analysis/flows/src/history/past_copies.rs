//! The copies that are gone. A loop that makes one in the same place again and again adds only a few.

use rustc_hash::FxHashMap;
use sysemu_guest::Site;

use super::copy::{Kind, TrackedCopy};
use crate::report::Form;

/// At first, frequent copies are merged if they are this many ticks apart at most, and last no longer.
const MERGED_WITHIN: u64 = 100_000;

/// A processor, an address, a length, a form and, for a form with a name, the writer's address.
type Key = (usize, u64, usize, Form, Option<u64>);

#[derive(Default)]
pub(super) struct PastCopies {
    pub copies: Vec<TrackedCopy>,
    /// The index of the last frequent copy of each kind, and how many there are.
    latest: FxHashMap<Key, (usize, u32)>,
}

impl PastCopies {
    pub fn add(&mut self, copy: TrackedCopy) {
        if copy.kind == Kind::Single {
            return self.copies.push(copy);
        }
        let writer = copy.writer.map(|site| site.pc).filter(|_| !copy.piece.is_computed());
        let key = (copy.born.processor, copy.cluster.address, copy.cluster.bytes.len(), copy.piece.form, writer);
        let next = self.copies.len();
        let (index, count) = self.latest.entry(key).or_insert((next, 0));
        // The limit doubles with each copy that is kept apart, so that their number stays small at any pace.
        let limit = MERGED_WITHIN << (*count).saturating_sub(1).min(40);
        match self.copies.get_mut(*index) {
            Some(last) if continues(last, &copy, limit) => merge(last, &copy),
            _ => {
                (*index, *count) = (next, *count + 1);
                self.copies.push(copy);
            }
        }
    }
}

fn life(copy: &TrackedCopy) -> [Site; 2] {
    [copy.born, copy.died.map_or(copy.born, |death| death.site)]
}

fn longest_life(copy: &TrackedCopy) -> [Site; 2] {
    copy.rewrites.map_or(life(copy), |(_, longest)| longest)
}

fn ticks([from, to]: [Site; 2]) -> u64 {
    to.counts.ticks.saturating_sub(from.counts.ticks)
}

fn continues(last: &TrackedCopy, next: &TrackedCopy, limit: u64) -> bool {
    let is_brief = |copy: &TrackedCopy| copy.kind == Kind::WorkingArea || ticks(longest_life(copy)) <= limit;
    ticks([life(last)[1], next.born]) <= limit && is_brief(last) && is_brief(next)
}

fn merge(last: &mut TrackedCopy, next: &TrackedCopy) {
    let longest = std::cmp::max_by_key(longest_life(last), life(next), |&life| ticks(life));
    last.rewrites = Some((last.rewrites.map_or(0, |(count, _)| count) + 1, longest));
    last.born = std::cmp::min_by_key(last.born, next.born, |site| site.counts.ticks);
    last.died = next.died;
}
