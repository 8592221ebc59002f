//! Values that depend on the secret and do not give it away, wherever they lie.

use std::ops::Range;

use sysemu_flows::{Finding, KnownValues};

use crate::config::twin::public_parts;
use crate::observe::evidence::{Evidence, ObservedCopy};
use crate::report::frames::{is_in_library, is_own_source};
use crate::report::model::Excuse;

/// So few bytes beside a known value are taken for a part of it whose neighbours were lost.
const EDGE_BYTES: usize = 3;

/// Anything shorter that a function keeps outside its variables is a spilled register.
const KEY_BYTES: u64 = 16;

/// What does not count.
#[derive(Default)]
pub struct Harmless {
    /// The one-way values that the program published.
    pub published: KnownValues,
    /// What else it published, where nothing shows whether it is one-way.
    pub undecided: KnownValues,
    /// The armour, the structure and the public key of a key file.
    public: KnownValues,
}

impl Harmless {
    pub fn new(secrets: &[Vec<u8>]) -> Self {
        let mut harmless = Self::default();
        secrets.iter().flat_map(|secret| public_parts(secret)).for_each(|part| harmless.public.add(&part));
        harmless
    }

    /// Whether all of `finding` is harmless.
    pub fn holds(&self, finding: &Finding) -> bool {
        self.excuses(finding).is_some_and(|excuses| !excuses.contains(&None))
    }

    /// Excuses the copies that are harmless, and splits those that are so in part.
    pub fn excuse(&self, evidence: &mut Evidence) {
        for mut copy in std::mem::take(&mut evidence.copies) {
            let Some(excuses) = self.excuses(&copy.finding).filter(|_| copy.excuse.is_none()) else {
                copy.excuse = copy.excuse.or(is_scrap(&copy.finding).then_some(Excuse::Scrap));
                evidence.copies.push(copy);
                continue;
            };
            let (finding, ranges) = (std::mem::take(&mut copy.finding), equal_runs(&excuses));
            let first = finding.address;
            for part in finding.parts(ranges) {
                let excuse = excuses[(part.address - first) as usize].or(is_scrap(&part).then_some(Excuse::Scrap));
                evidence.copies.push(ObservedCopy { finding: part, excuse, ..copy.clone() });
            }
        }
    }

    /// The excuse for each byte of `finding`, if any has one.
    fn excuses(&self, finding: &Finding) -> Option<Vec<Option<Excuse>>> {
        let kinds = [
            (&self.published, Excuse::Published),
            (&self.public, Excuse::Public),
            (&self.undecided, Excuse::Undecided),
        ];
        let mut excuses = vec![None; finding.bytes.len()];
        for (values, excuse) in kinds.into_iter().filter(|(values, _)| !values.is_empty() && !finding.whole) {
            // Clean digits cut text into pieces that are too short to be recognised alone.
            let [before, after] = &finding.neighbours;
            let with_neighbours = [before, &finding.bytes[..], after].concat();
            let mut covered =
                values.cover_in_any_order(finding.address.wrapping_sub(before.len() as u64), &with_neighbours);
            covered.drain(..before.len());
            if finding.bytes.len() < before.len() && !covered.contains(&true) {
                covered = values.cover_in_any_order(finding.address, &finding.bytes);
            }
            excuses
                .iter_mut()
                .zip(covered)
                .filter(|(_, covered)| *covered)
                .for_each(|(old, _)| _ = old.get_or_insert(excuse));
        }
        let excuse = excuses.iter().find_map(|excuse| *excuse)?;
        for rest in excuses.split_mut(Option::is_some).filter(|rest| rest.len() <= EDGE_BYTES) {
            rest.fill(Some(excuse));
        }
        Some(excuses)
    }
}

/// The ranges of `values` that hold one value each.
fn equal_runs<T: PartialEq>(values: &[T]) -> impl Iterator<Item = Range<usize>> {
    values.chunk_by(|a, b| a == b).scan(0, |end, run| {
        *end += run.len();
        Some(*end - run.len()..*end)
    })
}

/// Whether it is what a computation left in a stack frame that has gone, and nothing that the program could wipe there.
pub fn is_scrap(finding: &Finding) -> bool {
    let Some(frame) = finding.dead_frame.and_then(|index| finding.written_by.get(index)) else { return false };
    let is_variable = finding.owner.symbol.is_some() && is_own_source(frame);
    !finding.is_copy() && !is_variable && (is_in_library(frame) || finding.length < KEY_BYTES)
}
