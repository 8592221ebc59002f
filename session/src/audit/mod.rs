//! Gives a program a secret in the Linux guest, and judges what it leaves behind.
//!
//! The program runs once, recorded, and the [`auditor`] lists the tainted bytes at each check. The [`inquest`] then
//! asks the recording who wrote them, and [`verdict`] weighs them by the user's [`Rules`].

mod advice;
mod auditor;
mod calls;
mod choices;
mod config;
mod delivery;
mod encodings;
mod evidence;
mod fingerprint;
mod frames;
mod inquest;
mod libraries;
mod listeners;
mod made_key;
mod output;
mod program;
mod redaction;
mod releases;
mod report;
mod rules;
mod search;
mod search_path;
mod secret;
mod sought;
mod syscalls;
mod trial;
mod verdict;
mod watcher;

use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result};
use sysemu_flows::Investigation;
use sysemu_replay::{Destination, Recording, Replay};
use tempfile::TempDir;

pub use choices::{At, Scope, Via};
pub use config::AuditConfig;
pub use fingerprint::Baseline;
pub use frames::{is_own_source, is_system};
pub use report::{Advice, AuditReport, Check, Excuse, Exit, Judged, Verdict};
pub use rules::Rules;
pub use secret::Secret;
pub use sysemu_linux::ProcessChoice;

use crate::attendant::{Activity, Attendant};
use crate::recordings::rules_for;
use crate::story::Story;
use redaction::Redactor;
use trial::Trial;

/// A finished audit.
pub struct Audit {
    pub report: AuditReport,
    replay: Replay,
    redactor: Redactor,
    _scratch: TempDir,
}

impl Audit {
    /// The run. A temporary recording lasts as long as this value.
    pub fn recording(&self) -> &Recording {
        self.replay.recording()
    }

    /// The history of the secret's copies. It hides what the report hides.
    pub fn story(&self) -> Result<Story> {
        let mut story = Story::of(&self.replay, self.recording().end().point())?;
        let links = story.chains.iter_mut().flat_map(|chain| &mut chain.links).map(|link| &mut link.copy);
        story.lifetime.findings.iter_mut().chain(links).for_each(|finding| self.redactor.hide_in_finding(finding));
        story.lifetime.tracking.runaway.iter_mut().for_each(|runaway| self.redactor.hide_in_stack(&mut runaway.stack));
        story.marks.iter_mut().for_each(|mark| self.redactor.hide_names(&mut mark.name));
        Ok(story)
    }
}

/// Runs the program and judges it.
pub fn audit(config: &AuditConfig, attendant: &mut dyn Attendant) -> Result<Audit> {
    let scratch =
        tempfile::Builder::new().prefix("sysemu-audit-").tempdir().context("cannot make a temporary folder")?;
    let mut conduct = config.conduct.clone();
    let temporary = Destination { path: scratch.path().join("audit.rec"), replace: false };
    conduct.tag_cache = conduct.destination.is_none().then(|| scratch.path().join("tags")).or(conduct.tag_cache);
    let path = conduct.destination.get_or_insert(temporary).path.clone();

    let trial = trial::run(config, &mut conduct, attendant)?;
    attendant.activity(Activity::Replaying);
    let recording = Recording::open(&path)?;
    let rules = rules_for(&recording, conduct.taint.clone())?;
    let replay = Replay::new(&recording).engine(conduct.engine).rules(rules, conduct.tag_folder().as_deref());
    let (report, redactor) = conclude(config, trial, &replay)?;
    attendant.activity(Activity::Idle);
    Ok(Audit { report, replay, redactor, _scratch: scratch })
}

fn conclude(config: &AuditConfig, trial: Trial, replay: &Replay) -> Result<(AuditReport, Redactor)> {
    let Trial { mut evidence, releases, redactor, output, secret_file, at } = trial;
    let end = replay.recording().end().point();
    let mut investigation = Investigation::new(replay, end, 0)?;
    let mut tracking = investigation.tracking()?;
    if let Some(runaway) = &tracking.runaway {
        evidence.doubt(format!("taint ran away: the instruction at {:#x} {}", runaway.address, runaway.cause));
    }
    inquest::add_releases(&mut evidence, &releases, &mut investigation)?;
    inquest::name_writers(&mut evidence, &mut investigation)?;
    if let Some(limit) = config.rules.max_lifetime {
        inquest::add_outlived(&mut evidence, limit, end, &mut investigation)?;
    }
    evidence.exhibits.iter_mut().for_each(|exhibit| delivery::disown_input(&mut exhibit.finding));
    evidence.exhibits.retain(|exhibit| !rules::is_our_own(&exhibit.finding, secret_file.as_deref()));

    let secret_bytes = evidence.secrets.iter().map(Vec::len).max().map_or(tracking.delivered_bytes, |most| most as u64);
    let min_bytes = config.rules.threshold(secret_bytes);
    let judgement = verdict::judge(&evidence, &config.rules, &redactor, min_bytes, tracking.runaway.is_some());
    evidence.doubts.iter_mut().for_each(|doubt| redactor.hide_names(doubt));
    tracking.runaway.iter_mut().for_each(|runaway| redactor.hide_in_stack(&mut runaway.stack));
    let report = AuditReport {
        verdict: judgement.verdict,
        command: config.command.iter().map(|word| redactor.text(word.as_bytes(), &[])).collect(),
        exit: evidence.exit,
        output,
        cpu: config.hardware.cpu.to_string(),
        via: config.via.to_string(),
        secret_bytes,
        secret: evidence.secrets.first().filter(|_| config.show_secret).map(|it| it.escape_ascii().to_string()),
        scope: config.rules.scope,
        min_bytes,
        at,
        tracking,
        checks: judgement.checks,
        findings: judgement.findings,
        reasons: evidence.doubts,
    };
    Ok((report, redactor))
}
