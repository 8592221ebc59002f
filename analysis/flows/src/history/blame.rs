//! Adds to findings who wrote them, and whose memory they were in then.

use std::collections::BTreeMap;
use std::ops::Range;

use sysemu_core::{PAGE_BYTES, PhysAddr};
use sysemu_replay::{Point, ReplayError, Replayer};

use super::site::{Place, SiteQueries, Write, set_birth};
use super::watcher::Sought;
use super::writers::last_writes;
use crate::report::Finding;
use sysemu_guest::{Frame, Guest, OwnedAddress, Owner, OwnerKind, Region, Site};

/// The writers of so many findings are sought together, which bounds the memory.
const BATCH: usize = 4_000;
/// So many bytes at each end of a finding are traced to their writers.
const BYTES_PER_END: usize = 32;
/// Each command that a shell runs copies its heap. So many copies of whole pages are looked behind.
pub(crate) const MAX_PAGE_COPIES: usize = 100_000;
/// So many instructions are replayed for that, where their stores were not logged.
const MAX_REPLAYED_FOR_COPIES: u64 = 1_000_000_000;
/// Past so many moments, a writer is first sought since the moment before, so that the time stays linear.
const MOMENTS_SEARCHED_WHOLE: usize = 32;

/// Findings, and a point at which they were there.
pub type FindingsAt<'a> = (Point, Vec<&'a mut Finding>);

/// Completes the findings of `moments`, which are in the order of time and later than `start`. It looks behind at most
/// `page_copies` copies of whole pages, and returns how many findings are left without a writer for want of more.
pub(crate) fn blame(
    replayer: &mut Replayer,
    guest: &Guest,
    start: Point,
    moments: Vec<FindingsAt>,
    page_copies: usize,
) -> Result<u64, ReplayError> {
    let replay_limit = replayer.replayed_instructions() + MAX_REPLAYED_FOR_COPIES;
    let mut attribution = Attribution { replayer, guest, start, copies_left: page_copies, replay_limit, given_up: 0 };
    let (mut blamed, mut previous) = (Vec::new(), start);
    for (index, (point, findings)) in moments.into_iter().enumerate() {
        let recent = if index < MOMENTS_SEARCHED_WHOLE { start } else { previous };
        let mut findings = findings.into_iter().peekable();
        while findings.peek().is_some() {
            let batch: Vec<_> = findings.by_ref().take(BATCH).collect();
            let writes = attribution.writes_to(&batch, recent..point)?;
            for finding in batch {
                let Some((first, last)) = first_and_last(&writes, finding, finding.physical) else { continue };
                set_birth(finding, first.site, attribution.replayer.recording());
                blamed
                    .extend(attribution.look_behind(last, finding)?.map(|(site, physical)| (finding, site, physical)));
            }
        }
        previous = point;
    }
    let given_up = attribution.given_up;
    blamed.sort_by_key(|(_, site, _)| (site.processor, site.counts.instructions));
    blamed.chunks_mut(BATCH).try_for_each(|batch| describe(replayer, guest, batch))?;
    Ok(given_up)
}

/// Gives each finding the call stack at its site, and the name that its physical address had there if that is better.
fn describe(
    replayer: &mut Replayer,
    guest: &Guest,
    blamed: &mut [(&mut Finding, Site, u64)],
) -> Result<(), ReplayError> {
    let mut queries = SiteQueries::default();
    for (finding, site, physical) in &*blamed {
        queries.ask(*site, had_better_name(&finding.owner).then_some(*physical));
    }
    queries.visit(replayer, guest)?;
    for (finding, site, physical) in blamed {
        queries.blame(*site, finding);
        if had_better_name(&finding.owner) {
            rename(finding, queries.holder(*site, *physical));
        }
    }
    Ok(())
}

struct Attribution<'a> {
    replayer: &'a mut Replayer,
    guest: &'a Guest,
    start: Point,
    copies_left: usize,
    replay_limit: u64,
    given_up: u64,
}

impl Attribution<'_> {
    /// The last writes to `findings` within `recent`, and before it for those that have none there.
    fn writes_to(
        &mut self,
        findings: &[&mut Finding],
        recent: Range<Point>,
    ) -> Result<BTreeMap<Place, Write>, ReplayError> {
        let mut writes = BTreeMap::new();
        for span in [recent.clone(), self.start..recent.start].into_iter().filter(|span| span.start != span.end) {
            let open = findings.iter().filter(|it| first_and_last(&writes, it, it.physical).is_none());
            let sought: Sought = open.flat_map(|finding| ends(finding, finding.physical)).collect();
            if !sought.is_empty() {
                writes.extend(last_writes(self.replayer, span, sought)?);
            }
        }
        Ok(writes)
    }

    /// The instruction to blame for what `write` put in `finding`, and where that one put it. After a fork, any write
    /// at all makes the kernel copy a page, so this is the writer of the original. There is none if that was a device,
    /// or cannot be looked up: the copy is never blamed in its place.
    fn look_behind(&mut self, mut write: Write, finding: &Finding) -> Result<Option<(Site, u64)>, ReplayError> {
        let mut physical = finding.physical.unwrap_or(0);
        let offset = PhysAddr(physical).page_offset();
        while let Some(page) = write.copied_page
            && self.guest.is_page_copier(write.site.pc)
        {
            let is_spent = self.copies_left == 0 || self.replayer.replayed_instructions() >= self.replay_limit;
            if is_spent || offset + finding.tags.len() > PAGE_BYTES {
                self.given_up += 1;
                return Ok(None);
            }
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
        let tag = if finding.untagged { 0 } else { finding.tags[offset as usize] };
        ((finding.processor, first + offset), (finding.bytes[offset as usize], tag))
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

fn rename(finding: &mut Finding, OwnedAddress { owner, virtual_address }: OwnedAddress) {
    if finding.owner.kind == OwnerKind::Free {
        (finding.owner, finding.virtual_address) = (Owner { kind: OwnerKind::Free, ..owner }, virtual_address);
    } else if owner.region == Some(Region::Stack) {
        // The stack of a thread that has ended looks like any other mapping.
        finding.owner.region = owner.region;
        let is_holder =
            |frame: &Frame| owner.detail.as_ref().is_some_and(|it| it.ends_with(&format!(" of {}", frame.function)));
        let holder = finding.written_by.iter().position(is_holder);
        // Only the function that runs can keep something below the stack pointer.
        let innermost = || finding.written_by.iter().position(|frame| frame.module.as_deref() != Some("kernel"));
        let has_gone = finding.owner.detail != owner.detail || holder.is_none();
        finding.dead_frame = holder.or_else(innermost).filter(|_| has_gone && owner.detail.is_some());
        if owner.symbol.is_some() {
            finding.owner.symbol = owner.symbol;
            finding.owner.detail = owner.detail.map(|detail| format!("once a {detail}"));
        }
    }
}
