//! Excuses what the program frees or sends out with another secret too. No snapshot holds it.

use sysemu_flows::{Finding, KnownValues};

use super::runs::{Divergence, TwinRun};
use crate::channel::Channel;
use crate::judge::harmless::Harmless;
use crate::observe::evidence::{Evidence, ObservedCopy};
use crate::report::model::Excuse;

/// Excuses the computed data that recurs in `runs`, and says whether any is left.
pub fn excuse_recurring(evidence: &mut Evidence, harmless: &Harmless, runs: &[&TwinRun]) -> bool {
    let is_open = |copy: &&mut ObservedCopy| {
        let finding = &copy.finding;
        let has_left = finding.discarded.is_some() || Channel::of(finding).is_some();
        has_left && copy.excuse.is_none() && (finding.untagged || !finding.is_copy()) && !harmless.holds(finding)
    };
    let open: Vec<_> = evidence.copies.iter_mut().filter(is_open).collect();
    let mut known = KnownValues::default();
    runs.iter().filter(|_| !open.is_empty()).flat_map(|run| &run.let_go).for_each(|bytes| known.add(bytes));
    // A secret that is a common word is in the program's own strings, where a twin's is not.
    let is_word = runs.iter().any(|run| run.divergence != Divergence::Parted && !run.has_untagged_discard);
    let recurs = |it: &Finding| match it.untagged && it.is_copy() {
        true => it.discarded.is_some() && is_word,
        false => !known.cover(&it.bytes).contains(&false),
    };
    let mut is_any_left = false;
    for copy in open {
        copy.excuse = recurs(&copy.finding).then_some(Excuse::Choice);
        is_any_left |= copy.excuse.is_none() && !copy.finding.is_copy();
    }
    is_any_left
}
