//! Gives a program a secret in the Linux guest, and judges what it leaves behind.
//!
//! [`launch`] runs the program, recorded, while [`observe`] lists the copies of the secret at each check. [`twins`] runs
//! it again with other secrets, to find what taint missed. [`judge`] then asks the recording who wrote the copies,
//! and weighs them by the user's [`Rules`]. [`report`] holds the result.

mod channel;
mod choices;
mod config;
mod judge;
mod launch;
mod observe;
mod report;
mod twins;

use std::os::unix::ffi::OsStrExt;

use anyhow::Result;
use sysemu_flows::{DiscardKind, Investigation, Overview};
use sysemu_replay::{Recording, Replay, TemporaryRecording};

pub use choices::{At, Scope, Via};
pub use config::options::AuditConfig;
pub use config::rules::Rules;
pub use config::secret::Secret;
pub use report::baseline::{Baseline, Fixed};
pub use report::frames::{is_own_source, is_system};
pub use report::model::{Advice, AuditReport, Check, Excuse, Judged, MemoryUse, TwinSummary, Verdict};
pub use report::recorded_secrets::Redact;
pub use report::redaction::Redactor;
pub use sysemu_linux::ProcessChoice;

use config::inputs::Inputs;
use judge::harmless::Harmless;
use judge::{attribution, discards, sent, verdict};
use launch::run::Outcome;
use observe::snapshot::PagePool;
use sysemu_session::{Activity, Frontend, open_recording, rules_for};
use twins::{Comparison, TwinRuns};

/// A finished audit.
pub struct Audit {
    pub report: AuditReport,
    replay: Replay,
    redactor: Redactor,
    _temporary: TemporaryRecording,
}

impl Audit {
    /// The run. A temporary recording lasts as long as this value.
    pub fn recording(&self) -> &Recording {
        self.replay.recording()
    }

    /// The history of the secret's copies. It hides what the report hides.
    pub fn overview(&self) -> Result<Overview> {
        let mut overview = Overview::of(&self.replay, self.recording().end().point())?;
        overview.redact(&self.redactor);
        Ok(overview)
    }
}

/// Runs the program and judges it.
pub fn audit(config: &AuditConfig, frontend: &mut dyn Frontend) -> Result<Audit> {
    // A twin run must have the same date.
    let mut config = config.clone();
    config.run_options.date = Some(config.run_options.guest_date());
    let inputs = Inputs::new(&config, frontend)?;
    run_and_judge(&config, &inputs, frontend)
}

fn run_and_judge(config: &AuditConfig, inputs: &Inputs, frontend: &mut dyn Frontend) -> Result<Audit> {
    let (pool, mut run_options) = (PagePool::default(), config.run_options.clone());
    let temporary = TemporaryRecording::new(run_options.tag_folder())?;
    let path = run_options.destination.get_or_insert(temporary.destination()).path.clone();

    let outcome = launch::run::run(config, inputs, None, &pool, &mut run_options, frontend)?;
    let may_have_missed_wipe = outcome.evidence.may_have_missed_wipe;
    frontend.activity(Activity::Replaying);
    let recording = open_recording(&path)?;
    let rules = rules_for(&recording, run_options.taint.clone())?;
    let replay = Replay::new(&recording).engine(run_options.engine).rules(rules, run_options.tag_folder().as_deref());
    let (report, redactor) = conclude(config, inputs, outcome, &replay, &pool, frontend)?;
    frontend.activity(Activity::Idle);
    if may_have_missed_wipe && leaks_only_in_dead_frames(&report) {
        let mut again = AuditConfig { watches_wipes_throughout: true, ..config.clone() };
        again.run_options.destination.iter_mut().for_each(|destination| destination.replace = true);
        return run_and_judge(&again, inputs, frontend);
    }
    Ok(Audit { report, replay, redactor, _temporary: temporary })
}

fn leaks_only_in_dead_frames(report: &AuditReport) -> bool {
    let mut counted = report.findings.iter().filter(|it| it.excuse.is_none());
    report.verdict == Verdict::Leak
        && counted.all(|it| it.finding.discarded.as_ref().is_some_and(|it| it.how == DiscardKind::Return))
}

fn conclude(
    config: &AuditConfig,
    inputs: &Inputs,
    outcome: Outcome,
    replay: &Replay,
    pool: &PagePool,
    frontend: &mut dyn Frontend,
) -> Result<(AuditReport, Redactor)> {
    let Outcome { mut evidence, releases, mut redactor, mut output, own_copies, at } = outcome;
    let end = replay.recording().end().point();
    let mut investigation = Investigation::new(replay, end, 0)?;
    let mut tracking = investigation.tracking()?;
    if let Some(runaway) = &tracking.runaway {
        evidence.doubt(format!("taint ran away: the instruction at {:#x} {}", runaway.address, runaway.cause));
    }
    let gaps = tracking.unreadable.iter().filter(|gap| gap.feature.decides_owners()).chain(tracking.missing_cut());
    gaps.for_each(|gap| evidence.doubt(format!("sysemu {gap}")));
    attribution::add_releases(&mut evidence, &releases, &mut investigation)?;
    discards::add_discards(&mut evidence, 0, &mut investigation)?;
    sent::add_sent(&mut evidence, end, &mut investigation);
    investigation.move_to(end, 0)?;
    // Only their writers will tell whether these are the program's after all.
    let mut perhaps_own: Vec<_> = evidence.copies.extract_if(.., |copy| own_copies.holds(&copy.finding)).collect();
    let (runs, mut harmless) =
        (TwinRuns::new(config, inputs, &evidence, pool, frontend), Harmless::new(&evidence.secrets));
    let twins = Comparison {
        config,
        runs,
        evidence: &mut evidence,
        harmless: &mut harmless,
        investigation: &mut investigation,
    }
    .run()?;
    evidence.copies.append(&mut perhaps_own);
    evidence.doubt_unexplained_hits();
    attribution::name_writers(&mut evidence, &config.rules, &mut investigation)?;
    if let Some(limit) = config.rules.max_lifetime {
        attribution::add_outlived(&mut evidence, limit, end, &mut investigation)?;
    }
    sent::name_senders(&mut evidence, &mut investigation)?;
    discards::merge_remains(&mut evidence);
    // Only now do the free pages have the names that they once had.
    evidence.copies.retain(|copy| !own_copies.holds(&copy.finding));
    harmless.excuse(&mut evidence);
    for copy in evidence.copies.iter().filter(|copy| copy.finding.untagged && copy.finding.physical.is_none()) {
        redactor.learn_name(&copy.finding.bytes);
    }
    redactor.hide_names(&mut output);

    let secret_bytes = evidence.secrets.iter().map(Vec::len).max().map_or(tracking.delivered_bytes, |most| most as u64);
    let shortest = inputs.secrets.iter().map(|it| it.len() as u64).min().unwrap_or(secret_bytes);
    let min_bytes = config.rules.threshold(shortest);
    sent::excuse_brief(&mut evidence, shortest);
    let ran_away = tracking.runaway.is_some() || tracking.missing_cut().is_some();
    let judgement = verdict::judge(&mut evidence, &config.rules, &redactor, min_bytes, ran_away);
    evidence.doubts.iter_mut().for_each(|doubt| redactor.hide_names(doubt));
    tracking.runaway.iter_mut().for_each(|runaway| redactor.hide_in_stack(&mut runaway.stack));
    let report = AuditReport {
        verdict: judgement.verdict,
        command: config.command.iter().map(|word| redactor.text(word.as_bytes(), &[])).collect(),
        exit: evidence.exit,
        output,
        cpu: config.hardware.cpu.to_string(),
        via: inputs.ways_in_words(),
        secret_bytes,
        secret: evidence.secrets.first().filter(|_| config.show_secret).map(|it| it.escape_ascii().to_string()),
        scope: config.rules.scope,
        min_bytes,
        at,
        tracking,
        twins,
        checks: judgement.checks,
        findings: judgement.findings,
        fixed: judgement.fixed,
        reasons: evidence.doubts,
    };
    Ok((report, redactor))
}
