//! Splits a finding that stands for many identical copies by who wrote each.

use std::collections::BTreeMap;
use std::ops::Range;

use sysemu_guest::Guest;
use sysemu_replay::{Point, ReplayError, Replayer};

use super::writers::{contents, last_writes};
use crate::report::{Finding, Occurrence};

/// The writers of so many copies are sought in one replay, which bounds the memory.
const BATCH: usize = 1 << 16;

/// One finding for each call stack that wrote some of the copies, which are there at the end of `span`.
///
/// Of more than `most` copies only so many are traced, evenly spread, and each stands for those that follow it.
pub(crate) fn split_by_writer(
    replayer: &mut Replayer,
    guest: &Guest,
    span: Range<Point>,
    finding: Finding,
    most: usize,
) -> Result<Vec<Finding>, ReplayError> {
    let (occurrences, processor) = (finding.occurrences().collect::<Vec<_>>(), finding.processor);
    let Some(physical) = finding.physical.filter(|_| occurrences.len() > 1) else { return Ok(vec![finding]) };
    let last_byte = |at: Occurrence| (processor, at.address + physical + finding.length - 1 - finding.address);
    let mut by_stack = BTreeMap::<Vec<u64>, Vec<Occurrence>>::new();
    let groups: Vec<_> = occurrences.chunks(occurrences.len().div_ceil(most)).collect();
    for batch in groups.chunks(BATCH) {
        replayer.seek(span.end)?;
        let sought = contents(replayer, batch.iter().map(|group| last_byte(group[0])));
        let writes = last_writes(replayer, span.clone(), sought)?;
        let site = |group: &[Occurrence]| writes.get(&last_byte(group[0])).map(|write| write.site);
        let mut sites: Vec<_> = batch.iter().map(|&group| (site(group), group)).collect();
        sites.sort_by_key(|(site, _)| site.map(|site| site.counts.instructions));
        for (site, group) in sites {
            let mut stack = Vec::new();
            if let Some(site) = site {
                replayer.seek(site.point())?;
                stack = guest.return_addresses(processor, &replayer.machine().processors()[processor].state);
                stack.push(site.pc);
            }
            by_stack.entry(stack).or_default().extend(group);
        }
    }
    Ok(by_stack.into_values().filter_map(|occurrences| finding.at(&occurrences)).collect())
}
