//! Every copy there ever was: the intervals of a run are journalled side by side, and then read in order.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use sysemu_core::Region;
use sysemu_replay::{Interval, Point, Recording, ReplayError, Replayer};

use super::change_log::{Change, ChangeLog};
use super::live_copies::{Copy, LiveCopies};
use super::site::{SiteQueries, set_birth};
use crate::report::{Ending, Finding, Lifetime, Sample};
use crate::scanner::{Scanner, clusters_in};
use sysemu_guest::{Guest, OwnedAddress, Site};

/// Bounds the memory of a query. A history with more changes to single bytes than this ends early.
const MAX_CHANGES: usize = 4_000_000;
/// So many copies, by rank, get an owner and call stacks, unless the caller chooses which it wants.
const MAX_DESCRIBED: usize = 5_000;
const MAX_SAMPLES: usize = 2_000;

/// What one interval did.
struct IntervalChanges {
    changes: Vec<Change>,
    /// Each processor and its tainted bytes at the end. Empty if the log filled up before.
    remains: Vec<(Site, Vec<Change>)>,
}

/// The history of `span`, with its moment and its rules left for the caller to fill in.
pub(crate) fn lifetime(
    replayer: &mut Replayer,
    scanner: Scanner<'_>,
    span: Range<Point>,
    wanted: Option<&dyn Fn(&Finding) -> bool>,
) -> Result<Lifetime, ReplayError> {
    let (replay, regions) = (replayer.replay().clone(), replayer.machine().regions());
    let recording = replay.recording();
    let spent = AtomicUsize::new(0);
    let chapters = replay.in_parallel(&replay.intervals(span.start, span.end), |replayer, interval| {
        let chapter =
            change_log(replayer, scanner.guest, interval, MAX_CHANGES.saturating_sub(spent.load(Ordering::Relaxed)))?;
        spent.fetch_add(chapter.size(), Ordering::Relaxed);
        Ok::<_, ReplayError>(chapter)
    })?;

    let mut live_copies = LiveCopies::new(scanner.secrets);
    let (mut counts, mut complete, mut room) = (Vec::new(), true, MAX_CHANGES);
    for mut chapter in chapters {
        // Threads race for the budget, so it is applied again here, where the result does not depend on them.
        complete = !chapter.remains.is_empty() && chapter.size() < room;
        chapter.changes.truncate(room);
        room = room.saturating_sub(chapter.size());
        if chapter.remains.len() > 1 {
            chapter.changes.sort_by_cached_key(|change| change.site.time(recording));
        }
        for instruction in chapter.changes.chunk_by(|a, b| a.site == b.site) {
            instruction.iter().for_each(|&change| live_copies.apply(change));
            counts.push((instruction[0].site, live_copies.tainted_bytes()));
        }
        if !complete {
            break;
        }
        for (site, tainted) in &chapter.remains {
            live_copies.reconcile(*site, tainted);
            counts.push((*site, live_copies.tainted_bytes()));
        }
    }
    let (tainted_bytes, timeline) = (live_copies.tainted_bytes(), timeline(recording, counts));
    let findings = describe(replayer, scanner, &regions, live_copies.finish(), wanted)?;
    Ok(Lifetime { complete, tainted_bytes, findings, timeline, ..Lifetime::default() })
}

impl IntervalChanges {
    fn size(&self) -> usize {
        self.changes.len() + self.remains.iter().map(|(_, tainted)| tainted.len()).sum::<usize>()
    }
}

fn change_log(
    replayer: &mut Replayer,
    guest: &Guest,
    interval: &Interval,
    capacity: usize,
) -> Result<IntervalChanges, ReplayError> {
    let mut change_log = ChangeLog::new(guest, capacity);
    if !change_log.is_full() {
        replayer.run_to(interval.end, Some(&mut change_log))?;
    }
    let mut remains = Vec::new();
    for (index, processor) in replayer.machine().processors().into_iter().enumerate().filter(|_| !change_log.is_full())
    {
        let (site, memory) =
            (Site { processor: index, counts: processor.state.counts, pc: processor.pc() }, &processor.state.memory);
        let clusters = clusters_in(memory, 0..memory.bytes().len());
        let bytes =
            clusters.iter().flat_map(|cluster| (cluster.address..).zip(cluster.bytes.iter().zip(&cluster.tags)));
        let change = |(physical, (&value, &tag)): (u64, (&u8, &u8))| {
            (tag != 0).then_some(Change { site, physical, value, tag, written: false, original: None })
        };
        remains.push((site, bytes.filter_map(change).take(capacity).collect()));
    }
    Ok(IntervalChanges { changes: change_log.changes, remains })
}

/// Thins the counts out, keeping each stretch's peak and the level at which it ends.
fn timeline(recording: &Recording, mut counts: Vec<(Site, u64)>) -> Vec<Sample> {
    counts.dedup_by_key(|(_, bytes)| *bytes);
    let stretches = counts.chunks(counts.len().div_ceil(MAX_SAMPLES / 2).max(1));
    let kept = stretches.flat_map(|stretch| [stretch.iter().max_by_key(|(_, bytes)| bytes), stretch.last()]).flatten();
    let mut samples: Vec<_> =
        kept.map(|&(site, tainted_bytes)| Sample { at: site.instant(recording), tainted_bytes }).collect();
    samples.dedup();
    samples
}

fn describe(
    replayer: &mut Replayer,
    scanner: Scanner<'_>,
    regions: &[Region],
    copies: Vec<Copy>,
    wanted: Option<&dyn Fn(&Finding) -> bool>,
) -> Result<Vec<Finding>, ReplayError> {
    let recording = replayer.recording().clone();
    let outline = |copy: Copy| {
        let mut finding = scanner.in_memory(regions, copy.born.processor, &copy.cluster, &copy.piece);
        set_birth(&mut finding, copy.born, &recording);
        if let Some(death) = copy.died {
            (finding.died, finding.died_ns) =
                (Some(death.site.counts.instructions), Some(death.site.time(&recording).0));
        }
        (finding, copy)
    };
    let mut copies: Vec<_> =
        copies.into_iter().map(outline).filter(|(it, _)| wanted.is_none_or(|wanted| wanted(it))).collect();
    let described = if wanted.is_some() { copies.len() } else { MAX_DESCRIBED };
    copies.sort_by_key(|(finding, _)| finding.rank_key());

    let mut queries = SiteQueries::default();
    for (_, copy) in copies.iter().take(described) {
        queries.ask(copy.writer.unwrap_or(copy.born), Some(copy.written_at));
        copy.died.iter().filter(|death| death.replacement.is_some()).for_each(|death| queries.ask(death.site, None));
    }
    queries.visit(replayer, scanner.guest)?;
    for (finding, copy) in copies.iter_mut().take(described) {
        let OwnedAddress { owner, virtual_address } = queries.holder(copy.writer.unwrap_or(copy.born), copy.written_at);
        (finding.owner, finding.virtual_address) = (owner, virtual_address);
        copy.writer.into_iter().for_each(|site| queries.blame(site, finding));
        finding.ended_by =
            copy.died.and_then(|death| Some(Ending { wiped: death.replacement? == 0, by: queries.stack(death.site) }));
    }
    Ok(copies.into_iter().map(|(finding, _)| finding).collect())
}
