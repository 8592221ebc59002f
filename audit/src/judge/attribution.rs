//! Completes the evidence from the recording: pages that were given back, writers and lifetimes.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use sysemu_core::PhysAddr;
use sysemu_flows::{Finding, Investigation, Space};
use sysemu_guest::OwnerKind;
use sysemu_replay::Point;

use super::discards::take_untraced;
use crate::channel::Channel;
use crate::config::rules::{Rules, is_programs};
use crate::observe::evidence::{Evidence, ObservedCopy};
use crate::observe::releases::Release;
use crate::observe::snapshot::Snapshot;

/// Of more identical copies than this, only so many are traced, unless a rule asks who wrote each.
const TRACED_REPEATS: usize = 30_000;

/// Adds what was in the released pages. It counts at every check from then on, whatever became of the page.
pub fn add_releases(evidence: &mut Evidence, releases: &[Release], investigation: &mut Investigation) -> Result<()> {
    for Release { instructions, pages } in releases {
        let checks = evidence.checks_after(*instructions);
        if checks.is_empty() {
            break;
        }
        let point = Point::Instruction { processor: 0, count: *instructions };
        investigation.move_to(point, 0)?;
        let is_released = |it: &Finding| it.space == Space::Ram && pages.contains(&PhysAddr(it.address).page_number());
        for mut finding in investigation.findings()?.into_iter().filter(is_released) {
            // The checks saw it too, for as long as its page was not reused.
            let is_same =
                |it: &Finding| it.space == Space::Ram && it.address == finding.address && it.bytes == finding.bytes;
            for copy in evidence.copies.iter_mut().filter(|it| is_same(&it.finding) && !is_programs(&it.finding)) {
                copy.checks.retain(|check| !checks.contains(check));
            }
            finding.owner.kind = OwnerKind::Free;
            evidence.add_copy(ObservedCopy::new(finding, point, checks.clone()));
        }
    }
    if !evidence.checks.is_empty() {
        evidence.copies.retain(|copy| !copy.checks.is_empty());
    }
    Ok(())
}

/// Names the writer of every copy. The investigation must stand at the end of the run.
pub fn name_writers(evidence: &mut Evidence, rules: &Rules, investigation: &mut Investigation) -> Result<()> {
    let most = if rules.allow.is_empty() && rules.baseline.is_empty() { TRACED_REPEATS } else { usize::MAX };
    let mut untraced = if rules.allow.is_empty() { take_untraced(evidence) } else { Vec::new() };
    untraced.extend(evidence.copies.extract_if(.., |copy| Channel::of(&copy.finding).is_some()));
    let is_repeated = |copy: &mut ObservedCopy| copy.finding.repeats > 0 && copy.finding.discarded.is_none();
    let repeated: Vec<_> = evidence.copies.extract_if(.., is_repeated).collect();
    for mut copy in repeated {
        let findings = investigation.split_by_writer(std::mem::take(&mut copy.finding), copy.point, most)?;
        evidence.copies.extend(findings.into_iter().map(|finding| ObservedCopy { finding, ..copy.clone() }));
    }

    let instructions = |point| match point {
        Point::Instruction { count, .. } => count,
        Point::Time { time, .. } => {
            let is_earlier = |it: &Snapshot| matches!(it.point, Point::Time { time: then, .. } if then < time);
            let at = evidence.snapshots.partition_point(is_earlier).min(evidence.snapshots.len() - 1);
            evidence.snapshots[at].instructions
        }
    };
    evidence.copies.sort_by_cached_key(|copy| instructions(copy.point));
    // The owner that a page had when it was released says more than the one that it had when written.
    let is_released = |it: &Finding| it.owner.kind == OwnerKind::Free && is_programs(it);
    let released: Vec<_> =
        evidence.copies.iter().map(|it| is_released(&it.finding).then(|| it.finding.owner.clone())).collect();
    let moments = evidence.copies.chunk_by_mut(|a, b| a.point == b.point);
    investigation.name_all_writers(
        moments
            .map(|all| {
                (
                    Point::Instruction { processor: 0, count: instructions(all[0].point) },
                    all.iter_mut().map(|it| &mut it.finding).collect(),
                )
            })
            .collect(),
    )?;
    for (ObservedCopy { finding, .. }, released) in evidence.copies.iter_mut().zip(released) {
        if let Some(owner) = released.filter(|_| finding.owner.symbol.is_none()) {
            finding.owner = owner;
        }
        // The copies that the function made before it returned were tagged where they lay.
        if finding.written_by.is_empty() && finding.space == Space::Ram {
            finding.written_by.clone_from(&evidence.key_maker);
        }
    }
    evidence.copies.append(&mut untraced);
    Ok(())
}

/// Adds every copy that lived longer than `limit`. The investigation must stand at `end`.
pub fn add_outlived(
    evidence: &mut Evidence,
    limit: Duration,
    end: Point,
    investigation: &mut Investigation,
) -> Result<()> {
    let history = investigation.lifetimes_over(limit)?;
    let identity = |it: &Finding| (it.space, it.address, it.born);
    let seen: HashMap<_, _> =
        evidence.copies.iter().enumerate().map(|(index, it)| (identity(&it.finding), index)).collect();
    for finding in history.findings {
        match seen.get(&identity(&finding)) {
            Some(&index) => evidence.copies[index].outlived = true,
            None => {
                evidence.copies.push(ObservedCopy { outlived: true, ..ObservedCopy::new(finding, end, Vec::new()) })
            }
        }
    }
    Ok(())
}
