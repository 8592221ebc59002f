//! What an audit gathers while the program runs, to be judged afterwards.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use sysemu_core::PhysAddr;
use sysemu_flows::Finding;
use sysemu_guest::{Frame, Instant};
use sysemu_replay::Point;
use sysemu_session::program::Termination;

use super::discards::{Discard, FreedLog};
use super::snapshot::Snapshot;
use super::stream::Stream;
use crate::channel::Channel;
use crate::report::advice::Setup;
use crate::report::model::Excuse;

/// Past either limit the audit stops, and is inconclusive unless it has found a leak.
const MAX_CHECKS: usize = 10_000;
const MAX_COPIES: usize = 200_000;

/// A moment at which the program is judged.
pub struct CheckMoment {
    pub name: String,
    pub at: Instant,
}

/// Tainted bytes that stayed the same over one or more checks.
#[derive(Clone)]
pub struct ObservedCopy {
    pub finding: Finding,
    /// An instruction, or the point of a snapshot, at which they were there. Their writer is sought from it.
    pub point: Point,
    /// Indexes into [`Evidence::checks`].
    pub checks: Vec<usize>,
    /// Whether they lived longer than `--max-lifetime`.
    pub outlived: bool,
    /// Why they give nothing away, whatever the user's rules.
    pub excuse: Option<Excuse>,
}

impl ObservedCopy {
    pub fn new(finding: Finding, point: Point, checks: Vec<usize>) -> Self {
        Self { finding, point, checks, outlived: false, excuse: None }
    }

    /// What two sightings of one copy have in common.
    fn identity(&self) -> impl Hash + Eq {
        let Finding { space, address, owner, bytes, repeats, .. } = &self.finding;
        (space, address, owner, bytes, repeats)
    }
}

/// The checks, the copies seen at them, and all that speaks against trusting them.
#[derive(Default)]
pub struct Evidence {
    pub checks: Vec<CheckMoment>,
    pub copies: Vec<ObservedCopy>,
    pub doubts: Vec<String>,
    /// Where a search has found the secret without tags, each with the doubt that it raises unless twin runs find it too.
    pub search_hits: BTreeMap<PhysAddr, String>,
    /// How the main process ended.
    pub exit: Option<Termination>,
    /// The secret, or each key that the program has made.
    pub secrets: Vec<Vec<u8>>,
    /// The call stack at the last call of the function that makes the key.
    pub key_maker: Vec<Frame>,
    /// The last name of each process.
    pub process_names: BTreeMap<u32, String>,
    pub setup: Setup,
    /// All that the program sent out. Its files are in the snapshots.
    pub published: BTreeMap<Channel, Stream>,
    /// What it let go of unwiped, in the order of time.
    pub discards: Vec<Discard>,
    pub freed: FreedLog,
    pub may_have_missed_wipe: bool,
    /// In the order of time. The last is of the end of the run.
    pub snapshots: Vec<Snapshot>,
    /// Whether the secret reached the program.
    pub secret_arrived: bool,
    /// Whether the time limit or a failed step of the script ended the run.
    pub was_cut_short: bool,
    /// The guest time from the program's start to the end of the run.
    pub duration: Duration,
    /// The index that a copy had when it was added, by the hash of its identity.
    known: HashMap<u64, usize>,
}

impl Evidence {
    /// Notes the findings of one moment. Without a name it is no check, and they are only listed.
    pub fn add(&mut self, check: Option<CheckMoment>, point: Point, findings: Vec<Finding>) {
        let number = check.is_some().then_some(self.checks.len());
        self.checks.extend(check);
        self.add_findings(number, point, findings);
    }

    /// Lets the last check last until `at`, and adds those of `findings` that it has not seen under any owner.
    pub fn prolong_check(&mut self, at: Instant, point: Point, mut findings: Vec<Finding>) {
        let Some(number) = self.checks.len().checked_sub(1) else { return };
        self.checks[number].at = at;
        let seen = self.copies.iter().filter(|copy| copy.checks.last() == Some(&number));
        let seen: HashSet<_> = seen.map(|it| (it.finding.space, it.finding.address, &it.finding.bytes)).collect();
        findings.retain(|finding| !seen.contains(&(finding.space, finding.address, &finding.bytes)));
        self.add_findings(Some(number), point, findings);
    }

    fn add_findings(&mut self, number: Option<usize>, point: Point, findings: Vec<Finding>) {
        findings.into_iter().for_each(|it| self.add_copy(ObservedCopy::new(it, point, number.into_iter().collect())));
    }

    /// Notes a copy, which counts at its checks. If it is known already, it only gains those checks.
    pub fn add_copy(&mut self, copy: ObservedCopy) {
        let hash = self.known.hasher().hash_one(copy.identity());
        let known = self.known.get(&hash).and_then(|&index| self.copies.get_mut(index));
        if let Some(known) = known.filter(|known| known.identity() == copy.identity()) {
            let last = known.checks.last().copied();
            known.checks.extend(copy.checks.into_iter().filter(|&check| Some(check) > last));
        } else {
            self.known.insert(hash, self.copies.len());
            self.copies.push(copy);
        }
    }

    /// The indexes of the checks that came after so many instructions.
    pub fn checks_after(&self, instructions: u64) -> Vec<usize> {
        (self.checks.partition_point(|check| check.at.instructions <= instructions)..self.checks.len()).collect()
    }

    /// Whether no further check can be kept.
    pub fn is_full(&self) -> bool {
        self.checks.len() >= MAX_CHECKS || self.copies.len() >= MAX_COPIES
    }

    /// Raises the doubt of the first hit of a search that is in no finding.
    pub fn doubt_unexplained_hits(&mut self) {
        for ObservedCopy { finding, .. } in self.copies.iter().filter(|copy| copy.finding.untagged) {
            for start in finding.occurrences().map(|it| PhysAddr(it.address)).filter(|_| finding.physical.is_some()) {
                self.search_hits.extract_if(start..start + finding.length, |_, _| true).for_each(drop);
            }
        }
        self.search_hits.pop_first().into_iter().for_each(|(_, doubt)| self.doubt(doubt));
    }

    /// Notes a reason why a clean result would prove nothing.
    pub fn doubt(&mut self, reason: String) {
        if !self.doubts.contains(&reason) {
            self.doubts.push(reason);
        }
    }
}
