//! Tells the hashes, signatures and ciphertexts among what the program published from what can be decoded.

use std::ops::Range;

use sysemu_core::PAGE_BYTES;
use sysemu_flows::{KnownValues, Secrets};

use super::runs::{Divergence, TwinRun};
use super::variety::is_avalanche;
use crate::judge::harmless::Harmless;
use crate::observe::snapshot::{Container, Snapshot, TakenAt};

/// A value goes on across so many separators, or bytes that are equal by chance.
const GAP: usize = 3;
/// Anything shorter is too small to be judged.
const MIN_VALUE_BYTES: usize = 4;

/// A channel, or a file that is left, with bytes in it that were computed from the secret.
pub struct Publication {
    container: Container,
    bytes: Vec<u8>,
    tagged_bytes: usize,
    /// The offsets of those bytes, for each value.
    values: Vec<Vec<usize>>,
    /// For each of `bytes`, whether it has been shown to be one-way.
    is_one_way: Vec<bool>,
    /// Whether a near twin came far enough to show anything.
    is_judged: bool,
}

impl Publication {
    /// Those at the `end` of the audited run.
    pub fn all(end: &Snapshot, first: &TwinRun, secrets: &Secrets) -> Vec<Self> {
        let mut containers: Vec<_> = end.pages.keys().map(|&(container, _)| container).collect();
        containers.dedup();
        containers.retain(|it| matches!(it, Container::Channel(_) | Container::File { is_linked: true, .. }));
        let twin = first.at(TakenAt::End).filter(|_| first.divergence != Divergence::Parted);
        containers.into_iter().filter_map(|container| Self::new(container, end, twin, secrets)).collect()
    }

    fn new(container: Container, end: &Snapshot, twin: Option<&Snapshot>, secrets: &Secrets) -> Option<Self> {
        let (bytes, tags) = contents(end, container);
        let theirs = twin.map(|twin| contents(twin, container).0).filter(|theirs| *theirs != bytes);
        let tagged_bytes = count_tagged(&tags);
        if tagged_bytes == 0 && theirs.is_none() {
            return None;
        }
        let (kept, copied) = (theirs.map(|theirs| kept(&bytes, &theirs)), secrets.copies_in(&bytes));
        let varies = |&at: &usize| (tags[at] != 0 || kept.as_ref().is_some_and(|kept| !kept[at])) && !copied[at];
        let varying: Vec<_> = (0..bytes.len()).filter(varies).collect();
        let values = varying.chunk_by(|a, b| b - a <= GAP + 1).filter(|value| value.len() >= MIN_VALUE_BYTES);
        let (values, is_one_way): (Vec<_>, _) = (values.map(Vec::from).collect(), vec![false; bytes.len()]);
        (!values.is_empty()).then_some(Self { container, bytes, tagged_bytes, values, is_one_way, is_judged: false })
    }

    /// Marks what the least change to the secret changes beyond recognition.
    pub fn judge_by_avalanche(&mut self, near: &[&TwinRun], far: &[&TwinRun]) {
        let refusals: Vec<_> =
            far.iter().filter_map(|run| run.at(TakenAt::End)).map(|it| contents(it, self.container).0).collect();
        // A program that refuses a secret may well exit as usual, but it says the same to each.
        let is_refusal = |theirs: &Vec<u8>| *theirs != self.bytes && refusals.contains(theirs);
        let theirs = near.iter().filter_map(|run| self.counterpart(run)).filter(|theirs| !is_refusal(theirs));
        let kept: Vec<_> = theirs.map(|theirs| kept(&self.bytes, &theirs)).collect();
        self.is_judged = !kept.is_empty() && kept.len() == near.len();
        for value in self.values.iter().filter(|_| self.is_judged) {
            if is_avalanche(kept.iter().map(|kept| value.iter().filter(|&&at| !kept[at]).count()), value.len()) {
                let changed: Vec<_> = value.iter().copied().filter(|&at| kept.iter().any(|kept| !kept[at])).collect();
                stretches(&changed, value).for_each(|stretch| self.is_one_way[stretch].fill(true));
            }
        }
    }

    /// Whether it may be the secret under a stream cipher, with a tag: only a part of it shows an avalanche.
    pub fn is_partly_one_way(&self) -> bool {
        let one_way = self.values.iter().flatten().filter(|&&at| self.is_one_way[at]).count();
        one_way > 0 && one_way + MIN_VALUE_BYTES <= self.values.iter().map(Vec::len).sum()
    }

    /// Marks the values that other random numbers change beyond recognition, as another nonce does a ciphertext.
    pub fn judge_by_randomness(&mut self, reseeded: &TwinRun) {
        let Some(kept) = self.counterpart(reseeded).map(|theirs| kept(&self.bytes, &theirs)) else { return };
        for value in &self.values {
            let changed: Vec<_> = value.iter().copied().filter(|&at| !kept[at]).collect();
            if is_avalanche([changed.len()], value.len()) {
                stretches(&changed, value).for_each(|stretch| self.is_one_way[stretch].fill(true));
            }
        }
    }

    /// What `run` published in its place, if it did the same work.
    fn counterpart(&self, run: &TwinRun) -> Option<Vec<u8>> {
        let (bytes, tags) = contents(run.at(TakenAt::End)?, self.container);
        (run.divergence != Divergence::Parted && 2 * count_tagged(&tags) >= self.tagged_bytes).then_some(bytes)
    }

    /// Adds what has been found out.
    pub fn add_to(&self, harmless: &mut Harmless) {
        for value in &self.values {
            let extent = value[0]..value[value.len() - 1] + 1;
            if !self.is_judged {
                harmless.undecided.add_with_spellings(&self.bytes[extent]);
                continue;
            }
            let one_way: Vec<_> = extent.filter(|&at| self.is_one_way[at]).collect();
            for run in one_way.chunk_by(|a, b| a + 1 == *b) {
                harmless.published.add_with_spellings(&self.bytes[run[0]..][..run.len()]);
            }
        }
    }
}

/// The ranges that the `changed` offsets of `value` span, with the few that lie between them or at its ends.
fn stretches<'a>(changed: &'a [usize], value: &'a [usize]) -> impl Iterator<Item = Range<usize>> + 'a {
    let (first, last) = (value[0], value[value.len() - 1]);
    changed.chunk_by(|a, b| b - a <= 2 * GAP + 2).filter(|run| run.len() >= MIN_VALUE_BYTES).map(move |run| {
        let (start, end) = (run[0], run[run.len() - 1]);
        (if start - first <= GAP { first } else { start })..(if last - end <= GAP { last } else { end }) + 1
    })
}

/// For each of `ours`, whether `theirs` has it too, with its neighbours: in the same place or in any other.
fn kept(ours: &[u8], theirs: &[u8]) -> Vec<bool> {
    let mut known = KnownValues::default();
    known.add(theirs);
    let mut kept = known.cover(ours);
    for (at, _) in ours.windows(GAP).zip(theirs.windows(GAP)).enumerate().filter(|(_, (a, b))| a == b) {
        kept[at..at + GAP].fill(true);
    }
    kept
}

/// The bytes and the tags of a container, without its holes.
fn contents(snapshot: &Snapshot, container: Container) -> (Vec<u8>, Vec<u8>) {
    let (mut bytes, mut tags) = (Vec::new(), Vec::new());
    for (_, page) in snapshot.pages_of(container) {
        bytes.extend_from_slice(page.bytes.as_deref().unwrap_or(&[0; PAGE_BYTES]));
        tags.extend_from_slice(page.tags.as_deref().unwrap_or(&[0; PAGE_BYTES]));
    }
    (bytes, tags)
}

fn count_tagged(tags: &[u8]) -> usize {
    tags.len() - memchr::memchr_iter(0, tags).count()
}
