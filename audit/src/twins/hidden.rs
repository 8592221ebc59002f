//! Decides which differences between the runs are copies of the secret that taint has missed.

use std::collections::HashSet;
use std::ops::Range;

use sysemu_flows::Secrets;

use super::difference::{Difference, WORD};
use super::novelty::{Dictionary, Novelty};
use super::runs::{Divergence, TwinRun};
use super::shifts::forget_moved;
use super::variety::{MANY_VALUES, Partition, is_avalanche};
use crate::config::twin::Twin;
use crate::observe::snapshot::{Container, Snapshot, TakenAt};

/// So many phrases and new bytes, or so many bytes in a form that has a name, make a copy.
const COPY_BYTES: usize = 8;
/// So many separate places, each of which varies in its own way, make one too.
const SCATTERED_PLACES: usize = 16;
/// What only the real secret brought about may be a copy if it has so many phrases, even with no new byte.
const SUSPECT_PHRASES: usize = 32;
/// No threshold is lowered below this for a short secret.
const MIN_BYTES: usize = 4;

/// What a difference is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The secret, in a form that has a name.
    Recognised,
    /// It takes a new value with each secret, and tells much.
    Copy,
    /// Only the real secret led to it, so nothing shows whether it is a copy.
    Unexplained,
}

/// Some bytes of a difference, and what they are.
pub struct Hidden {
    pub difference: Difference,
    pub offsets: Range<usize>,
    pub kind: Kind,
}

/// The search in one snapshot of the audited run.
pub struct HiddenSearch<'a> {
    pub audited: &'a Snapshot,
    pub secrets: &'a Secrets,
    /// Those that have been run so far. The first is the one that every audit has.
    pub runs: &'a [TwinRun],
    /// Whether to look for a copy that is scattered in small pieces.
    pub wants_scattered: bool,
    /// Whether what a hash or a cipher makes is clean by `--declassify`.
    pub has_declassified: bool,
}

impl HiddenSearch<'_> {
    /// Whether the first twin leaves questions that only more twins can answer.
    pub fn needs_more_twins(&self) -> bool {
        let Some(first) = self.runs[0].beside(self.audited) else { return false };
        let (mut differences, dictionary) = (self.differences(&[first]), Dictionary::of(first));
        differences.retain(|difference| self.recognised(difference).is_empty());
        self.wants_scattered && 2 * differences.len() >= self.scaled(SCATTERED_PLACES)
            || differences.into_iter().any(|difference| self.tells_much(difference, first, &dictionary))
    }

    /// All that the runs so far reveal.
    pub fn find(&self) -> Vec<Hidden> {
        let twins = self.snapshots(|twin| matches!(twin, Twin::Far(_) | Twin::Other(_)));
        let Some(&first) = twins.first() else { return Vec::new() };
        let delayed = self.snapshots(|twin| matches!(twin, Twin::Delayed(_))).pop();
        let (dictionary, delayed_dictionary) = (Dictionary::of(first), delayed.map(Dictionary::of));
        let (mut found, mut small) = (Vec::new(), Vec::new());
        for mut difference in self.differences(&twins) {
            let recognised = self.recognised(&difference);
            if !recognised.is_empty() {
                found.extend(recognised.into_iter().map(|offsets| Hidden {
                    difference: difference.clone(),
                    offsets,
                    kind: Kind::Recognised,
                }));
                continue;
            }
            let Some((delayed, delayed_dictionary)) = delayed.zip(delayed_dictionary.as_ref()) else { continue };
            // The delay may have moved a copy, which is no noise.
            let has_moved = difference.size() >= COPY_BYTES
                && difference.bytes_in(delayed) != difference.bytes
                && delayed_dictionary.measure(&difference, |it| it.total() > 1).total() == 1;
            if !has_moved {
                difference.forget_noise(delayed);
            }
            let Some(offsets) = difference.extent().filter(|_| !self.is_declassified(&difference)) else { continue };
            match self.kind(&difference, &twins, &dictionary) {
                Some(kind) => found.push(Hidden { difference, offsets, kind }),
                None => small.push(Hidden { difference, offsets, kind: Kind::Copy }),
            }
        }
        if self.wants_scattered
            && found.is_empty()
            && self.ways_of_varying(&small, &twins) >= self.scaled(SCATTERED_PLACES)
        {
            return small;
        }
        found
    }

    /// At the end of the run only what was published or freed is judged.
    fn differences(&self, twins: &[&Snapshot]) -> Vec<Difference> {
        let is_end = self.audited.taken_at == TakenAt::End;
        let mut all = Difference::all(self.audited, twins, |container| {
            !is_end || matches!(container, Container::Channel(_) | Container::Freed)
        });
        all.iter_mut().for_each(|difference| forget_moved(difference, twins[0]));
        all.retain(|difference| difference.extent().is_some());
        all
    }

    fn snapshots(&self, wanted: impl Fn(&Twin) -> bool) -> Vec<&Snapshot> {
        self.runs.iter().filter(|run| wanted(&run.twin)).filter_map(|run| run.beside(self.audited)).collect()
    }

    /// `threshold`, or less for a secret that is shorter.
    fn scaled(&self, threshold: usize) -> usize {
        threshold.min(self.secrets.iter().map(<[u8]>::len).min().unwrap_or(threshold).max(MIN_BYTES))
    }

    /// The offsets of the copies in it that have a name.
    fn recognised(&self, difference: &Difference) -> Vec<Range<usize>> {
        if difference.size() < MIN_BYTES {
            return Vec::new();
        }
        let mut copies = self.secrets.tainted_copies(&difference.bytes, &vec![1; difference.bytes.len()]);
        copies.dedup_by(|next, last| {
            let is_joined = last.end == next.start;
            last.end = if is_joined { next.end } else { last.end };
            is_joined
        });
        copies.retain(|copy| copy.len() >= self.scaled(COPY_BYTES));
        copies
    }

    fn tells_much(&self, mut difference: Difference, twin: &Snapshot, dictionary: &Dictionary) -> bool {
        let is_much = |novelty: Novelty| novelty.total() >= self.scaled(COPY_BYTES);
        difference.forget_shifted_pointers(self.audited, twin);
        difference.size() >= self.scaled(COPY_BYTES) && is_much(dictionary.measure(&difference, is_much))
    }

    fn kind(&self, difference: &Difference, twins: &[&Snapshot], dictionary: &Dictionary) -> Option<Kind> {
        let partition = Partition::of([self.audited].iter().chain(twins).map(|run| difference.value_in(run)));
        if partition.values() >= MANY_VALUES {
            return self.tells_much(difference.clone(), twins[0], dictionary).then_some(Kind::Copy);
        }
        // With few values to go by, pointers tell nothing: another path leaves other return addresses.
        let mut data = difference.clone();
        data.forget_pointers(self.audited, twins[0], |_| true);
        let has_other = matches!(self.runs[0].twin, Twin::Other(_)) && self.runs[0].divergence != Divergence::Parted;
        let have_parted =
            self.runs.iter().any(|run| run.divergence == Divergence::Parted && matches!(run.twin, Twin::Far(_)));
        if has_other {
            let are_refused = partition.are_all_equal_from(2);
            let is_copy = are_refused && partition.values() == 3 && self.tells_much(data, twins[0], dictionary);
            return is_copy.then_some(Kind::Copy);
        }
        // One word could be all of a short secret.
        if let Some(reseeded) =
            self.snapshots(|twin| *twin == Twin::Reseeded).pop().filter(|_| self.scaled(usize::MAX) > WORD)
        {
            data.forget_random_word(reseeded);
        }
        let is_suspect = |it: Novelty| it.new_bytes >= self.scaled(COPY_BYTES) || it.total() >= SUSPECT_PHRASES;
        let is_alone = partition.is_first_alone() && (have_parted || partition.are_all_equal_from(1));
        (is_alone && data.size() >= self.scaled(COPY_BYTES) && is_suspect(dictionary.measure(&data, is_suspect)))
            .then_some(Kind::Unexplained)
    }

    fn is_declassified(&self, difference: &Difference) -> bool {
        let ours = difference.value_in(self.audited);
        let changed = |near: &Snapshot| difference.value_in(near).iter().zip(&ours).filter(|(a, b)| a != b).count();
        self.has_declassified
            && is_avalanche(self.snapshots(|twin| matches!(twin, Twin::Near(_))).into_iter().map(changed), ours.len())
    }

    /// All that one decision changes varies in one way: in the same runs, or by the same amounts.
    fn ways_of_varying(&self, places: &[Hidden], twins: &[&Snapshot]) -> usize {
        let (mut partitions, mut distances) = (HashSet::new(), HashSet::new());
        for Hidden { difference, offsets, .. } in places {
            let partition = Partition::of([self.audited].iter().chain(twins).map(|run| difference.value_in(run)));
            if partition.values() < MANY_VALUES {
                partitions.insert(partition);
                continue;
            }
            let distance = |twin: &&Snapshot| {
                difference.bytes_in(twin)[offsets.start].wrapping_sub(difference.bytes[offsets.start])
            };
            distances.insert(twins.iter().map(distance).collect::<Vec<_>>());
        }
        partitions.len() + distances.len()
    }
}
