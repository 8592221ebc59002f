//! What an audit gathers while the program runs, to be judged afterwards.

use std::collections::{BTreeMap, HashMap, HashSet};

use sysemu_flows::{Finding, Space};
use sysemu_guest::{Frame, Instant, Owner};
use sysemu_replay::Point;

use crate::report::advice::Setup;
use crate::report::model::Exit;

/// Past either limit the audit stops, and is inconclusive unless it has found a leak.
const MAX_CHECKS: usize = 10_000;
const MAX_COPIES: usize = 200_000;

/// A moment at which the program is judged.
pub struct CheckMoment {
    pub name: String,
    pub at: Instant,
}

/// Tainted bytes that stayed the same over one or more checks.
pub struct ObservedCopy {
    pub finding: Finding,
    /// A point at which they were there, and so from which their writer can be sought.
    pub point: Point,
    /// Indexes into [`Evidence::checks`].
    pub checks: Vec<usize>,
    /// Whether they lived longer than `--max-lifetime`.
    pub outlived: bool,
}

/// The checks, the copies seen at them, and all that speaks against trusting them.
#[derive(Default)]
pub struct Evidence {
    pub checks: Vec<CheckMoment>,
    pub copies: Vec<ObservedCopy>,
    pub doubts: Vec<String>,
    /// How the main process ended.
    pub exit: Option<Exit>,
    /// The secret, or each key that the program has made.
    pub secrets: Vec<Vec<u8>>,
    /// The call stack at the last call of the function that makes the key.
    pub key_maker: Vec<Frame>,
    /// The last name of each process.
    pub process_names: BTreeMap<u32, String>,
    pub setup: Setup,
    known: HashMap<(Space, u64, Owner, Vec<u8>), usize>,
}

impl Evidence {
    /// Notes the findings of one moment. Without a name it is no check, and they are only listed.
    pub fn add(&mut self, check: Option<CheckMoment>, point: Point, findings: Vec<Finding>) {
        let number = check.is_some().then_some(self.checks.len());
        self.checks.extend(check);
        self.copy(number, point, findings);
    }

    /// Lets the last check last until `at`, and adds those of `findings` that it has not seen under any owner.
    pub fn prolong_check(&mut self, at: Instant, point: Point, mut findings: Vec<Finding>) {
        let Some(number) = self.checks.len().checked_sub(1) else { return };
        self.checks[number].at = at;
        let seen = self.copies.iter().filter(|copy| copy.checks.last() == Some(&number));
        let seen: HashSet<_> = seen.map(|it| (it.finding.space, it.finding.address, &it.finding.bytes)).collect();
        findings.retain(|finding| !seen.contains(&(finding.space, finding.address, &finding.bytes)));
        self.copy(Some(number), point, findings);
    }

    fn copy(&mut self, number: Option<usize>, point: Point, findings: Vec<Finding>) {
        for finding in findings {
            let key = (finding.space, finding.address, finding.owner.clone(), finding.bytes.clone());
            let index = *self.known.entry(key).or_insert_with(|| {
                self.copies.push(ObservedCopy { finding, point, checks: Vec::new(), outlived: false });
                self.copies.len() - 1
            });
            self.copies[index].checks.extend(number);
        }
    }

    /// Whether no further check can be kept.
    pub fn is_full(&self) -> bool {
        self.checks.len() >= MAX_CHECKS || self.copies.len() >= MAX_COPIES
    }

    /// Notes a reason why a clean result would prove nothing.
    pub fn doubt(&mut self, reason: String) {
        if !self.doubts.contains(&reason) {
            self.doubts.push(reason);
        }
    }
}
