//! Every copy there ever was. The intervals of a run are logged side by side, and then read in order.

use std::ops::Range;

use sysemu_core::Region;
use sysemu_guest::{OwnedAddress, Site};
use sysemu_replay::{Point, ReplayError, Replayer};

use super::change_log::ChangeLog;
use super::changes::{Change, ChangeProbe, ChangeSink};
use super::copy::TrackedCopy;
use super::live_copies::LiveCopies;
use super::site::{SiteQueries, set_birth};
use super::timeline::Timeline;
use crate::report::{Ending, Finding, Lifetime};
use crate::scanner::Scanner;

/// The logs of so many intervals are held at once.
const INTERVALS_PER_BATCH: usize = 64;
/// So many copies that are gone and so many that remain, by rank, get an owner and call stacks, unless the caller
/// chooses which it wants.
const MAX_DESCRIBED: usize = 5_000;

struct History<'a> {
    copies: LiveCopies<'a>,
    timeline: Timeline<'a>,
}

impl ChangeSink for History<'_> {
    fn change(&mut self, change: Change<'_>) {
        self.copies.apply(change);
        self.timeline.note(change.site, self.copies.tainted_bytes());
    }

    fn only_pages(&mut self, site: Site, pages: &[usize]) {
        self.copies.keep_only(site, pages);
        self.timeline.note(site, self.copies.tainted_bytes());
    }
}

/// The history of `span`, in the processor `only` or else in all. Its moment and its rules are left to the caller.
pub(crate) fn lifetime(
    replayer: &mut Replayer,
    scanner: Scanner<'_>,
    span: Range<Point>,
    only: Option<usize>,
    wanted: Option<&dyn Fn(&Finding) -> bool>,
) -> Result<Lifetime, ReplayError> {
    let (replay, regions, guest) = (replayer.replay().clone(), replayer.machine().regions(), scanner.guest);
    let mut history = History { copies: LiveCopies::new(scanner.secrets), timeline: Timeline::new(replay.recording()) };
    let mut probe = ChangeProbe { guest, only, sink: &mut history };
    replayer.seek(span.start)?;
    probe.scan(replayer.machine());
    for batch in replay.intervals(span.start, span.end).chunks(INTERVALS_PER_BATCH) {
        let logs = replay.in_parallel(batch, |replayer, interval| {
            let mut log = ChangeLog::default();
            let mut probe = ChangeProbe { guest, only, sink: &mut log };
            replayer.run_to(interval.end, Some(&mut probe))?;
            probe.scan(replayer.machine());
            if guest.processor_count() > 1 {
                log.sort(replay.recording());
            }
            Ok::<_, ReplayError>((!log.is_full()).then_some(log))
        })?;
        for (interval, log) in batch.iter().zip(logs) {
            if let Some(log) = log {
                log.play(probe.sink);
            } else {
                replayer.seek(interval.start)?;
                replayer.run_to(interval.end, Some(&mut probe))?;
                probe.scan(replayer.machine());
            }
        }
    }
    let (tainted_bytes, (timeline, timeline_step_ns)) = (history.copies.tainted_bytes(), history.timeline.finish());
    let described = describe(replayer, scanner, &regions, history.copies.finish(), wanted)?;
    Ok(Lifetime { complete: true, tainted_bytes, timeline, timeline_step_ns, ..described })
}

/// A history that has only its findings.
fn describe(
    replayer: &mut Replayer,
    scanner: Scanner<'_>,
    regions: &[Region],
    copies: Vec<TrackedCopy>,
    wanted: Option<&dyn Fn(&Finding) -> bool>,
) -> Result<Lifetime, ReplayError> {
    let recording = replayer.recording().clone();
    let outline = |mut copy: TrackedCopy| {
        let mut finding = scanner.in_memory(regions, copy.born.processor, &copy.cluster, &copy.piece);
        set_birth(&mut finding, copy.born, &recording);
        if let Some(death) = copy.died {
            (finding.died, finding.died_ns) =
                (Some(death.site.counts.instructions), Some(death.site.time(&recording).0));
        }
        if let Some((count, [born, died])) = copy.rewrites {
            let longest = died.time(&recording).0.saturating_sub(born.time(&recording).0);
            (finding.rewrites, finding.longest_ns) = (Some(count), Some(longest));
        }
        // The finding has the bytes now.
        copy.cluster = Default::default();
        (finding, copy)
    };
    let mut copies: Vec<_> =
        copies.into_iter().map(outline).filter(|(it, _)| wanted.is_none_or(|wanted| wanted(it))).collect();
    copies.sort_by_key(|(finding, _)| finding.rank_key());
    let mut room = [if wanted.is_some() { copies.len() } else { MAX_DESCRIBED }; 2];
    let mut has_room = |copy: &TrackedCopy| {
        let room = &mut room[usize::from(copy.died.is_some())];
        room.checked_sub(1).map(|left| *room = left).is_some()
    };
    let described: Vec<_> = copies.iter_mut().filter(|(_, copy)| has_room(copy)).collect();
    let described_count = described.len();

    let mut queries = SiteQueries::default();
    for (_, copy) in &described {
        queries.ask(copy.writer.unwrap_or(copy.born), Some(copy.written_at));
        copy.died.iter().filter(|death| death.replacement.is_some()).for_each(|death| queries.ask(death.site, None));
    }
    queries.visit(replayer, scanner.guest)?;
    for (finding, copy) in described {
        let OwnedAddress { owner, virtual_address } = queries.holder(copy.writer.unwrap_or(copy.born), copy.written_at);
        (finding.owner, finding.virtual_address) = (owner, virtual_address);
        copy.writer.into_iter().for_each(|site| queries.blame(site, finding));
        finding.ended_by =
            copy.died.and_then(|death| Some(Ending { wiped: death.replacement? == 0, by: queries.stack(death.site) }));
    }
    let undescribed = (copies.len() - described_count) as u64;
    let findings = copies.into_iter().map(|(finding, _)| finding).collect();
    Ok(Lifetime { findings, undescribed, ..Lifetime::default() })
}
