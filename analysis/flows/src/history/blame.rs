//! Adds to findings who wrote them, and whose memory they were in then.

use std::collections::BTreeMap;
use std::ops::Range;

use sysemu_core::{PAGE_BYTES, PhysAddr};
use sysemu_replay::{Point, ReplayError, Replayer};

use super::site::{Place, SiteQueries, Write, set_birth};
use super::writers::last_writes;
use crate::report::Finding;
use sysemu_guest::{Guest, Holder, Owner, OwnerKind, Region, Site};

/// So many findings, by rank, get a writer.
const MAX_BLAMED: usize = 2_000;
/// So many bytes at each end of a finding are traced to their writers.
const BYTES_PER_END: usize = 32;
/// Each command that a shell runs copies its heap. So many copies of whole pages are looked behind.
const MAX_PAGE_COPIES: usize = 100_000;
/// So many instructions are replayed for that, where their stores were not logged.
const MAX_REPLAYED_FOR_COPIES: u64 = 1_000_000_000;

/// Completes ranked `findings` of the moment at the end of `span`.
pub(crate) fn blame(
    replayer: &mut Replayer,
    guest: &Guest,
    span: Range<Point>,
    findings: &mut [Finding],
) -> Result<(), ReplayError> {
    let count = findings.len().min(MAX_BLAMED);
    let sought = findings[..count].iter().flat_map(|finding| ends(finding, finding.physical)).collect();
    let writes = last_writes(replayer, span.clone(), sought)?;
    let replay_limit = replayer.replayed_instructions() + MAX_REPLAYED_FOR_COPIES;
    let mut attribution =
        Attribution { replayer, guest, start: span.start, copies_left: MAX_PAGE_COPIES, replay_limit };

    let (mut queries, mut blamed) = (SiteQueries::default(), Vec::new());
    for finding in &mut findings[..count] {
        let Some((first, last)) = first_and_last(&writes, finding, finding.physical) else { continue };
        set_birth(finding, first.site, attribution.replayer.recording());
        let Some((site, physical)) = attribution.look_behind(last, finding)? else { continue };
        let held = Some(physical).filter(|_| had_better_name(&finding.owner));
        queries.ask(site, held);
        blamed.push((finding, site, held));
    }
    queries.visit(replayer, guest)?;
    for (finding, site, held) in blamed {
        queries.blame(site, finding);
        held.into_iter().for_each(|address| rename(finding, queries.holder(site, address)));
    }
    Ok(())
}

struct Attribution<'a> {
    replayer: &'a mut Replayer,
    guest: &'a Guest,
    start: Point,
    copies_left: usize,
    replay_limit: u64,
}

impl Attribution<'_> {
    /// The instruction to blame for what `write` put in `finding`, and where that one put it. After a fork, any write
    /// at all makes the kernel copy a page, so this is the writer of the original. There is none if that was a device.
    fn look_behind(&mut self, mut write: Write, finding: &Finding) -> Result<Option<(Site, u64)>, ReplayError> {
        let mut physical = finding.physical.unwrap_or(0);
        let offset = PhysAddr(physical).page_offset();
        while let Some(page) = write.copied_page
            && self.guest.is_page_copier(write.site.pc)
            && offset + finding.tags.len() <= PAGE_BYTES
            && self.copies_left > 0
            && self.replayer.replayed_instructions() < self.replay_limit
        {
            (self.copies_left, physical) = (self.copies_left - 1, page + offset as u64);
            let sought = ends(finding, Some(physical)).into_iter().collect();
            let writes = last_writes(self.replayer, self.start..write.site.point(), sought)?;
            let Some((_, last)) = first_and_last(&writes, finding, Some(physical)) else { return Ok(None) };
            write = last;
        }
        Ok(Some((write.site, physical)))
    }
}

/// The oldest and the newest of the writes to a copy of `finding` at `physical`.
fn first_and_last(writes: &BTreeMap<Place, Write>, finding: &Finding, physical: Option<u64>) -> Option<(Write, Write)> {
    let mut own: Vec<_> = ends(finding, physical).iter().filter_map(|(place, _)| writes.get(place).copied()).collect();
    own.sort_by_key(|write| write.site.counts.instructions);
    own.first().copied().zip(own.last().copied())
}

/// The tainted bytes at both ends of a copy of `finding` at `physical`, each with its value and its tag.
fn ends(finding: &Finding, physical: Option<u64>) -> Vec<(Place, (u8, u8))> {
    let Some(first) = physical else { return Vec::new() };
    let byte = |offset: u64| {
        ((finding.processor, first + offset), (finding.bytes[offset as usize], finding.tags[offset as usize]))
    };
    let mut places: Vec<_> = finding.tainted_offsets().map(byte).collect();
    if places.len() > 2 * BYTES_PER_END {
        places.drain(BYTES_PER_END..places.len() - BYTES_PER_END);
    }
    places
}

/// Whether more could be said of the place when it was written: the page is free now, or the frame has gone.
fn had_better_name(owner: &Owner) -> bool {
    owner.kind == OwnerKind::Free
        || owner.symbol.is_none() && matches!(owner.region, Some(Region::Stack | Region::Anonymous))
}

fn rename(finding: &mut Finding, Holder { owner, virtual_address }: Holder) {
    if finding.owner.kind == OwnerKind::Free {
        (finding.owner, finding.virtual_address) = (Owner { kind: OwnerKind::Free, ..owner }, virtual_address);
    } else if owner.region == Some(Region::Stack) {
        // The stack of a thread that has ended looks like any other mapping.
        finding.owner.region = owner.region;
        if owner.symbol.is_some() {
            finding.owner.symbol = owner.symbol;
            finding.owner.detail = owner.detail.map(|detail| format!("once a {detail}"));
        }
    }
}
