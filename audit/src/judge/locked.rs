//! `--allow-locked`: the copies that a daemon means to keep.

use std::collections::BTreeMap;

use crate::observe::evidence::ObservedCopy;
use crate::report::model::Excuse;

/// Findings this near to each other are parts of one copy, such as a key and its public half.
const GAP: u64 = 16;

/// Excuses the copies in memory that is locked and in use, unless some check sees more than `most` of them.
pub fn excuse_locked(copies: &mut [ObservedCopy], most: u64) {
    let is_locked = |copy: &&mut ObservedCopy| {
        let state = copy.finding.owner.state;
        copy.excuse.is_none() && state.is_locked && copy.finding.is_live()
    };
    let mut locked: Vec<_> = copies.iter_mut().filter(is_locked).collect();
    locked.sort_by_key(|copy| (copy.finding.owner.pid, copy.finding.virtual_address));
    // For each check, how many there are, and where the last one ends.
    let mut seen = BTreeMap::<usize, (u64, Option<(Option<u32>, u64)>)>::new();
    for ObservedCopy { finding, checks, .. } in locked.iter().map(|copy| &**copy) {
        let (pid, start) = (finding.owner.pid, finding.virtual_address.unwrap_or(finding.address));
        for &check in checks {
            let (count, last) = seen.entry(check).or_default();
            // The halves of a copy that straddles two pages are both whole.
            let starts_anew = finding.whole && !start.is_multiple_of(sysemu_core::PAGE_BYTES as u64);
            let goes_on = last.is_some_and(|(other, end)| other == pid && start <= end + GAP) && !starts_anew;
            *count += u64::from(!goes_on) + finding.repeats;
            *last = Some((pid, start + finding.length));
        }
    }
    if seen.values().all(|&(count, _)| count <= most) {
        locked.into_iter().for_each(|copy| copy.excuse = Some(Excuse::Locked));
    }
}
