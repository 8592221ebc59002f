//! The live part of an audit, from packing the program to the end of its run.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sysemu_core::Nanos;
use sysemu_guest::Instant;
use sysemu_pc::keyboard;
use sysemu_replay::Moment;
use sysemu_session::agent::Agent;
use sysemu_session::program;
use sysemu_session::program::Termination;
use sysemu_session::script::{DEFAULT_TIMEOUT, Script, Step};
use sysemu_session::{Activity, Console, Ending, Frontend, Host, RunOptions, Runner, linux};
use sysemu_taint::Sources;
use sysemu_text::Span;

use super::delivery::Delivery;
use super::dialogue::Dialogue;
use super::doubts::{doubts, unreached};
use super::own_copies::OwnCopies;
use crate::config::inputs::Inputs;
use crate::config::options::AuditConfig;
use crate::config::twin::Twin;
use crate::observe::auditor::{Auditor, TwinOf};
use crate::observe::evidence::Evidence;
use crate::observe::releases::Release;
use crate::observe::snapshot::PagePool;
use crate::report::advice::Setup;
use crate::report::redaction::Redactor;

/// A program that goes on for this long after its last check is taken for a daemon.
const DAEMON_WAIT: Duration = Duration::from_secs(2);

/// What the run showed.
pub struct Outcome {
    pub evidence: Evidence,
    pub releases: Vec<Release>,
    pub redactor: Redactor,
    /// What the program printed, as far as it may be shown.
    pub output: String,
    pub own_copies: OwnCopies,
    /// Where the run ended.
    pub at: Instant,
}

/// Runs the program on `inputs`, and closes the recording. `run_options` gets the secrets' sources.
///
/// A `twin` may go another way, so what the program does is never an error in one.
pub fn run(
    config: &AuditConfig,
    inputs: &Inputs,
    twin: Option<TwinOf>,
    pool: &PagePool,
    run_options: &mut RunOptions,
    frontend: &mut dyn Frontend,
) -> Result<Outcome> {
    let mut file_set = linux::file_set(&config.hardware, &config.linux, &Sources::default())?;
    let (host, shares) = (file_set.host.clone(), linux::shares(&config.linux)?);
    let delivery = Delivery::new(config, inputs, &host)?;
    config.script.iter().try_for_each(|script| validate(script, &delivery))?;
    run_options.taint.sources = delivery.sources()?;

    let name = config.command.first().context("there is no program to audit")?;
    let program = program::pack(name, &shares, &mut file_set, frontend)?;
    let setup = Setup::new(config, host.locate(&program.path));
    let launch = config.program.launch(program.path, &program.search_path, &host)?;
    let mut files = file_set.into_files();
    // The host's own file of that name would be a copy without tags.
    files.retain(|file| !delivery.replaces(&file.path));

    let mut live =
        linux::start(&config.hardware, &config.linux, linux::shares(&config.linux)?, &files, run_options, frontend)?;
    live.frontend.attach()?;
    live.frontend.activity(Activity::Running);
    // Questions about the secret then need not replay the copying of the files.
    live.recorder.checkpoint()?;
    let mut auditor = Auditor::new(live, config, inputs, twin, pool)?;
    auditor.evidence.setup = setup;
    Agent(&mut auditor.live).fix_addresses()?;
    if let Some(TwinOf { twin: &Twin::Delayed(delay), .. }) = twin {
        let end = auditor.live.after(delay);
        auditor.live.run_until(end)?;
    }
    let start = auditor.live.now();
    auditor.live.limit_to(Some(run_options.limit.unwrap_or(DEFAULT_TIMEOUT)));
    let outcome = delivery.launch(&mut auditor, launch).and_then(|(pid, own_copies)| {
        auditor.main = Some(pid);
        drive(&mut auditor, config, &delivery)?;
        finish(&mut auditor, config, inputs, &host).map(|()| own_copies)
    });

    auditor.finish(start, outcome.is_err());
    let output = auditor.output();
    let Auditor { mut live, probe, evidence, redactor, .. } = auditor;
    let has_failed = !probe.secret_arrived || evidence.exit.is_some_and(|exit| exit != Termination::Status(0));
    if let Some(mut advice) = probe.lookups.advice(&host, &shares, &files).filter(|_| has_failed) {
        redactor.hide_names(&mut advice);
        live.frontend.remark(&advice);
    }
    let at = Moment::of(live.machine(), 0).into();
    let closed = redactor.attach_to(&mut live.recorder).and_then(|()| live.recorder.finish());
    let own_copies = outcome.or_else(|error| twin.map(|_| OwnCopies::default()).ok_or(error))?;
    closed?;
    Ok(Outcome { evidence, releases: probe.releases.done, redactor, output, own_copies, at })
}

fn validate(script: &Script, delivery: &Delivery) -> Result<()> {
    let (steps, wanted) =
        (script.lines.iter().filter(|line| line.step == Step::Secret).count(), delivery.later().len());
    ensure!(
        steps > 0 || wanted == 0,
        "{} has no `secret` step, so the program would never get the secret",
        script.name
    );
    ensure!(steps >= wanted, "{} needs a `secret` step for each of the {wanted} secrets", script.name);
    Ok(script.validate(|step| match step {
        Step::Type(text) | Step::Send(text) if delivery.terminal == Some(Console::Screen) => {
            keyboard::scancodes(text).err().map(|error| error.to_string())
        }
        Step::Secret if delivery.inputs.messages.is_empty() => {
            Some(format!("with --via {} there is no secret to enter", delivery.inputs.ways_in_words()))
        }
        _ => None,
    })?)
}

fn drive(auditor: &mut Auditor, config: &AuditConfig, delivery: &Delivery) -> Result<()> {
    let dialogue = Dialogue::new(delivery);
    let Some(script) = &config.script else {
        dialogue.hold_unscripted(auditor)?;
        let is_daemon = config.ends_at_output() && config.run_options.limit.is_none();
        return if is_daemon { run_past_last_check(auditor, config) } else { auditor.run_until(Nanos::NEVER) };
    };
    let played = script.play(auditor, |auditor, step, next| dialogue.perform(auditor, step, next));
    // A script cannot go on with a program that has crashed, and the crash is the news.
    if auditor.evidence.exit.is_none_or(|exit| !exit.is_signal()) {
        played?;
    }
    while auditor.live.ending().is_none() && !unreached(auditor, config).is_empty() {
        auditor.advance(Nanos::NEVER)?;
    }
    auditor.live.end(Ending::ScriptDone);
    Ok(())
}

/// Runs until every moment has been judged with the secret in, and none has come again for a while.
fn run_past_last_check(auditor: &mut Auditor, config: &AuditConfig) -> Result<()> {
    let (mut checks, mut end) = (0, Nanos::NEVER);
    while auditor.live.ending().is_none() {
        if auditor.evidence.checks.len() > checks && auditor.checked_in_time && unreached(auditor, config).is_empty() {
            (checks, end) = (auditor.evidence.checks.len(), auditor.live.after(DAEMON_WAIT));
        }
        if auditor.live.now() < end {
            auditor.advance(end)?;
        } else {
            let wait = Span(DAEMON_WAIT);
            let remark = format!("the audit ends {wait} after its last check; to wait longer for more, add --for TIME");
            auditor.live.frontend.remark(&remark);
            auditor.live.end(Ending::ScriptDone);
        }
    }
    Ok(())
}

/// Completes the evidence of a run that has ended.
fn finish(auditor: &mut Auditor, config: &AuditConfig, inputs: &Inputs, host: &Host) -> Result<()> {
    doubts(auditor, config, inputs, host)?.into_iter().for_each(|doubt| auditor.evidence.doubt(doubt));
    if auditor.evidence.checks.is_empty() {
        auditor.gather(None);
    }
    auditor.search();
    auditor.evidence.process_names = std::mem::take(&mut auditor.probe.last_names);
    Ok(())
}
