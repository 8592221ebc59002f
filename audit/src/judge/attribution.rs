//! Completes the evidence from the recording: pages that were given back, writers and lifetimes.

use std::time::Duration;

use anyhow::Result;
use sysemu_core::PhysAddr;
use sysemu_flows::{Finding, Investigation, Space};
use sysemu_guest::OwnerKind;
use sysemu_replay::Point;

use crate::config::rules::is_programs;
use crate::observe::evidence::{Evidence, ObservedCopy};
use crate::observe::releases::Release;

/// Each moment from which writers are sought costs a replay. Findings without a writer are never excused by one.
const MAX_BLAMED_MOMENTS: usize = 32;

/// Adds what was in the released pages. It counts at every check from then on, whatever became of the page.
pub fn add_releases(evidence: &mut Evidence, releases: &[Release], investigation: &mut Investigation) -> Result<()> {
    for Release { instructions, pages } in releases {
        let checks = evidence.checks.iter().enumerate().filter(|(_, check)| check.at.instructions > *instructions);
        let checks: Vec<_> = checks.map(|(index, _)| index).collect();
        if checks.is_empty() || evidence.is_full() {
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
            evidence.copies.push(ObservedCopy { finding, point, checks: checks.clone(), outlived: false });
        }
    }
    if !evidence.checks.is_empty() {
        evidence.copies.retain(|copy| !copy.checks.is_empty());
    }
    Ok(())
}

/// Names the writers, first at the moments that have copies in the program.
pub fn name_writers(evidence: &mut Evidence, investigation: &mut Investigation) -> Result<()> {
    let (programs, others): (Vec<_>, Vec<_>) = evidence.copies.iter().partition(|it| is_programs(&it.finding));
    let mut points = Vec::new();
    for ObservedCopy { point, .. } in programs.into_iter().chain(others) {
        if points.len() < MAX_BLAMED_MOMENTS && !points.contains(point) {
            points.push(*point);
        }
    }
    for point in points {
        let mut copies: Vec<_> = evidence.copies.iter_mut().filter(|copy| copy.point == point).collect();
        copies.sort_by_key(|copy| !is_programs(&copy.finding));
        let mut findings: Vec<_> = copies.iter().map(|copy| copy.finding.clone()).collect();
        investigation.move_to(point, 0)?;
        investigation.name_writers(&mut findings)?;
        for (copy, mut named) in copies.into_iter().zip(findings) {
            // The owner that a page had when it was released says more than the one that it had when written.
            let released = &copy.finding.owner;
            if released.kind == OwnerKind::Free && is_programs(&copy.finding) && named.owner.symbol.is_none() {
                named.owner = released.clone();
            }
            // The copies that the function made before it returned were tagged where they lay.
            if named.written_by.is_empty() && named.space == Space::Ram {
                named.written_by.clone_from(&evidence.key_maker);
            }
            copy.finding = named;
        }
    }
    Ok(())
}

/// Adds every copy that lived longer than `limit`, up to the investigation's moment.
pub fn add_outlived(
    evidence: &mut Evidence,
    limit: Duration,
    end: Point,
    investigation: &mut Investigation,
) -> Result<()> {
    investigation.move_to(end, 0)?;
    let history = investigation.lifetime()?;
    if !history.complete {
        evidence.doubt("there were too many tainted writes to measure every lifetime".into());
    }
    let end_ns = (history.at.seconds * 1e9).round() as u64;
    let life = |it: &Finding| Some(Duration::from_nanos(it.died_ns.unwrap_or(end_ns).saturating_sub(it.born_ns?)));
    for finding in history.findings.into_iter().filter(|finding| life(finding) > Some(limit)) {
        let identity = |it: &Finding| (it.space, it.address, it.born);
        match evidence.copies.iter_mut().find(|copy| identity(&copy.finding) == identity(&finding)) {
            Some(copy) => copy.outlived = true,
            None => evidence.copies.push(ObservedCopy { finding, point: end, checks: Vec::new(), outlived: true }),
        }
    }
    Ok(())
}
