//! Checks taint against twin runs: the same machine, program, date and seed, with another secret.
//!
//! A byte that differs at the same moment depends on the secret, however it got there. One twin is always run. More
//! are run only for the questions that it leaves open.

mod choices;
mod difference;
mod hidden;
mod novelty;
mod one_way;
mod record;
mod recurring;
mod runs;
mod shifts;
mod variety;

use std::time::Duration;

use anyhow::Result;
use sysemu_flows::{Investigation, Secrets};

use crate::config::options::AuditConfig;
use crate::config::rules::is_programs;
use crate::config::twin::{Position, Twin};
use crate::judge::harmless::Harmless;
use crate::observe::evidence::{Evidence, ObservedCopy};
use crate::observe::snapshot::Snapshot;
use crate::report::model::{Excuse, TwinSummary};
use hidden::{HiddenSearch, Kind};
use one_way::Publication;
pub use runs::TwinRuns;
use runs::{Divergence, TwinRun};
use variety::{FAR_TWINS, MANY_VALUES};

const NEAR_TWINS: [Twin; 3] = [Twin::Near(Position::First), Twin::Near(Position::Middle), Twin::Near(Position::Last)];
/// The least and the most by which a run is delayed. No digit is zero, so that every digit of a time changes.
const DELAYS: [Duration; 2] = [Duration::from_nanos(1_234_567), Duration::from_nanos(1_234_567_891)];
/// A shorter finding may be a part of the secret by chance.
const CHANCE_BYTES: u64 = 4;

/// The comparison of one audited run with its twins.
pub struct Comparison<'a> {
    pub config: &'a AuditConfig,
    pub runs: TwinRuns<'a>,
    pub evidence: &'a mut Evidence,
    pub harmless: &'a mut Harmless,
    pub investigation: &'a mut Investigation,
}

impl Comparison<'_> {
    /// Adds the copies that taint missed, and finds out what is harmless.
    pub fn run(mut self) -> Result<TwinSummary> {
        let others = &self.runs.inputs.other_secrets;
        let first = if others.is_empty() { Twin::Far(0) } else { Twin::Other(others.clone()) };
        let can_differ = self.evidence.secrets.iter().enumerate().any(|(index, it)| first.secret(index, it) != *it);
        if self.evidence.checks.is_empty() || !self.evidence.secret_arrived || !can_differ {
            return Ok(TwinSummary::default());
        }
        let secrets = Secrets::new(&[], &self.evidence.secrets);
        self.runs.ensure([first], self.evidence)?;
        self.judge_publications(&secrets)?;
        // Where taint has found the secret itself, what else it may be found in changes no verdict.
        let is_copy = |it: &ObservedCopy| {
            it.excuse.is_none()
                && is_programs(&it.finding)
                && it.finding.is_copy()
                && it.finding.tainted_bytes >= CHANCE_BYTES
        };
        let has_open_question = self.excuse_recurring();
        let has_copy = self.evidence.copies.iter().any(is_copy);
        if !has_copy {
            self.excuse_choices()?;
        }
        if !has_copy && has_open_question {
            self.runs.ensure((0..FAR_TWINS).map(Twin::Far), self.evidence)?;
            self.excuse_recurring();
        }
        self.find_hidden(&secrets, !has_copy)?;

        let with_other_secrets = self.runs.of(|twin| matches!(twin, Twin::Far(_) | Twin::Near(_) | Twin::Other(_)));
        let count = |divergence| with_other_secrets.iter().filter(|run| run.divergence == divergence).count();
        Ok(TwinSummary {
            identical: count(Divergence::Identical),
            alike: count(Divergence::Alike),
            parted: count(Divergence::Parted),
        })
    }

    fn judge_publications(&mut self, secrets: &Secrets) -> Result<()> {
        let Some(end) = self.evidence.snapshots.last() else { return Ok(()) };
        let mut publications = Publication::all(end, &self.runs.done[0], secrets);
        if publications.is_empty() {
            return Ok(());
        }
        self.runs.ensure(NEAR_TWINS.into_iter().chain([Twin::Far(0)]), self.evidence)?;
        let (near, far) =
            (self.runs.of(|it| matches!(it, Twin::Near(_))), self.runs.of(|it| matches!(it, Twin::Far(_))));
        publications.iter_mut().for_each(|publication| publication.judge_by_avalanche(&near, &far));
        for publication in publications.iter_mut().filter(|it| it.is_partly_one_way()) {
            self.runs.ensure([Twin::Reseeded], self.evidence)?;
            publication.judge_by_randomness(self.runs.of(|twin| *twin == Twin::Reseeded)[0]);
        }
        publications.iter().for_each(|publication| publication.add_to(self.harmless));
        Ok(())
    }

    fn excuse_recurring(&mut self) -> bool {
        let runs = self.runs.of(|twin| matches!(twin, Twin::Far(_) | Twin::Other(_)));
        recurring::excuse_recurring(self.evidence, self.harmless, &runs)
    }

    fn excuse_choices(&mut self) -> Result<()> {
        let is_open = |copy: &ObservedCopy| {
            let finding = &copy.finding;
            is_programs(finding) && !finding.is_copy() && finding.repeats == 0 && !self.harmless.holds(finding)
        };
        let open: Vec<_> =
            (0..self.evidence.copies.len()).filter(|&index| is_open(&self.evidence.copies[index])).collect();
        let bytes = |index: usize| self.evidence.copies[index].finding.tainted_bytes;
        let so_far = choices::partitions(self.evidence, &open, &self.runs.of(|twin| !matches!(twin, Twin::Delayed(_))));
        let is_settled =
            so_far.iter().any(|(index, _, it)| it.values() >= MANY_VALUES && bytes(*index) > 2 * CHANCE_BYTES);
        if is_settled || so_far.iter().map(|(index, ..)| bytes(*index)).sum::<u64>() < CHANCE_BYTES {
            return Ok(());
        }
        self.runs.ensure((0..FAR_TWINS).map(Twin::Far), self.evidence)?;
        let far = self.runs.of(|twin| matches!(twin, Twin::Far(_)));
        if far.iter().all(|run| run.divergence != Divergence::Parted) {
            let partitions = choices::partitions(self.evidence, &open, &far);
            for index in choices::choices(&partitions, 1 + far.len()) {
                self.evidence.copies[index].excuse = Some(Excuse::Choice);
            }
        }
        Ok(())
    }

    fn find_hidden(&mut self, secrets: &Secrets, wants_scattered: bool) -> Result<()> {
        let has_declassified = !self.config.run_options.taint.declassify.is_empty();
        let wants_scattered = wants_scattered && !has_declassified;
        let search = |audited: &Snapshot, runs: &[TwinRun], act: &mut dyn FnMut(HiddenSearch)| {
            act(HiddenSearch { audited, secrets, runs, wants_scattered, has_declassified });
        };
        let (judged, mut needs_more) = (record::judged_snapshots(self.evidence), false);
        for (index, _) in &judged {
            search(&self.evidence.snapshots[*index], &self.runs.done, &mut |it| {
                needs_more = needs_more || it.needs_more_twins()
            });
        }
        if needs_more {
            let lags = self.runs.done.iter().filter(|run| run.divergence != Divergence::Parted).map(|run| run.lag);
            let delayed = Twin::Delayed((2 * lags.max().unwrap_or_default() + DELAYS[0]).min(DELAYS[1]));
            let near = NEAR_TWINS.into_iter().filter(|_| has_declassified);
            self.runs.ensure((0..FAR_TWINS).map(Twin::Far).chain([delayed]).chain(near), self.evidence)?;
        }
        for (index, checks) in judged {
            let mut found = Vec::new();
            search(&self.evidence.snapshots[index], &self.runs.done, &mut |it| found = it.find());
            if found.iter().any(|it| it.kind == Kind::Unexplained) {
                self.runs.ensure([Twin::Reseeded], self.evidence)?;
                search(&self.evidence.snapshots[index], &self.runs.done, &mut |it| found = it.find());
            }
            let follows_tables =
                self.config.run_options.taint.policy.lookup_table || self.config.run_options.taint.policy.pointer;
            record::record(self.evidence, self.investigation, index, &checks, found, follows_tables)?;
        }
        Ok(())
    }
}
