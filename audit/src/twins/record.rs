//! Turns what the twins reveal into findings and doubts.

use std::ops::Range;

use anyhow::Result;
use sysemu_flows::{Finding, Form, Investigation};
use sysemu_guest::OwnerKind;
use sysemu_replay::Point;
use sysemu_text::Escaped;

use super::hidden::{Hidden, Kind};
use crate::judge::discards::add_discards;
use crate::judge::harmless::is_scrap;
use crate::observe::evidence::{Evidence, ObservedCopy};
use crate::observe::snapshot::{Container, TakenAt};

const UNFOLLOWED: &str = "twin runs find data that depends on the secret in a way that --policy does not follow";

/// The index of each snapshot that is judged, with the checks at which what it holds counts.
pub fn judged_snapshots(evidence: &Evidence) -> Vec<(usize, Vec<usize>)> {
    let checks_at = |taken_at, instructions| match taken_at {
        TakenAt::Check(check) | TakenAt::Grace(check) => vec![check],
        TakenAt::Exit(_) => evidence.checks_after(instructions),
        // Only what was published or freed is judged there.
        TakenAt::End => evidence.checks.len().checked_sub(1).into_iter().collect(),
    };
    let all = evidence.snapshots.iter().map(|snapshot| checks_at(snapshot.taken_at, snapshot.instructions));
    all.enumerate().filter(|(_, checks)| !checks.is_empty()).collect()
}

/// Adds what was `found` in the snapshot with this index, which counts at `checks`.
///
/// A policy that follows no tables leaves out what was computed through them, so that is then only a doubt.
pub fn record(
    evidence: &mut Evidence,
    investigation: &mut Investigation,
    snapshot: usize,
    checks: &[usize],
    found: Vec<Hidden>,
    follows_tables: bool,
) -> Result<()> {
    let (freed, found): (Vec<_>, Vec<_>) =
        found.into_iter().partition(|it| it.difference.container == Container::Freed);
    let first_new = evidence.discards.len();
    // Where a twin has gone another way it has freed nothing alike, which says nothing about a block.
    for Hidden { difference, offsets, kind } in freed.into_iter().filter(|it| it.kind != Kind::Unexplained) {
        let start = difference.address as usize;
        match kind == Kind::Recognised || follows_tables {
            true => evidence.discards.extend(evidence.freed.discard_at(start + offsets.start..start + offsets.end)),
            false => evidence.doubt(UNFOLLOWED.into()),
        }
    }
    add_discards(evidence, first_new, investigation)?;

    let (unexplained, copies): (Vec<_>, Vec<_>) = found.into_iter().partition(|it| it.kind == Kind::Unexplained);
    let (point, taken_at) = (evidence.snapshots[snapshot].point, evidence.snapshots[snapshot].taken_at);
    for mut finding in findings(evidence, investigation, snapshot, &copies)? {
        if finding.form == Form::Derived && !follows_tables {
            evidence.doubt(UNFOLLOWED.into());
            continue;
        }
        if matches!(taken_at, TakenAt::Exit(_)) {
            finding.owner.kind = OwnerKind::Free;
        }
        evidence.add_copy(ObservedCopy::new(finding, point, checks.into()));
    }
    let mut unexplained = findings(evidence, investigation, snapshot, &unexplained)?;
    // Another path calls other functions, which leave other things in their frames.
    let count = evidence.snapshots[snapshot].instructions;
    let dead: Vec<_> = unexplained.iter_mut().filter(|finding| finding.owner.state.is_dead).collect();
    if !dead.is_empty() {
        investigation.name_all_writers(vec![(Point::Instruction { processor: 0, count }, dead)])?;
    }
    unexplained.retain(|finding| !is_scrap(finding));
    if let Some(Finding { owner, length, .. }) = unexplained.into_iter().max_by_key(|finding| finding.length) {
        let region = owner.region.map(|region| format!("{region:?}").to_lowercase());
        let names: Vec<_> = [owner.process, region, owner.symbol.or(owner.path)].into_iter().flatten().collect();
        evidence.doubt(format!(
            "the program takes another path with a made-up secret, so twin runs cannot show whether {length} bytes ({}) \
             are a copy that taint missed; name a second valid secret with --other-secret-file",
            Escaped(names.join(", "))
        ));
    }
    Ok(())
}

fn findings(
    evidence: &Evidence,
    investigation: &mut Investigation,
    snapshot: usize,
    found: &[Hidden],
) -> Result<Vec<Finding>> {
    let snapshot = &evidence.snapshots[snapshot];
    let (mut findings, mut ranges) = (Vec::new(), Vec::<Range<u64>>::new());
    for Hidden { difference, offsets, .. } in found {
        let Container::Channel(channel) = difference.container else {
            ranges.extend(difference.physical(snapshot, offsets.clone()));
            continue;
        };
        let (bytes, start) = (&difference.bytes[offsets.clone()], difference.address + offsets.start as u64);
        let found = channel.findings(investigation.scanner(), bytes, &vec![1; bytes.len()]);
        findings.extend(found.into_iter().map(|it| Finding { address: start + it.address, untagged: true, ..it }));
    }
    // Processes share pages after a fork.
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let overlaps = next.start < last.end;
        last.end = if overlaps { last.end.max(next.end) } else { last.end };
        overlaps
    });
    if !ranges.is_empty() {
        findings.extend(investigation.untagged_findings(snapshot.point, &ranges)?);
    }
    Ok(findings)
}
