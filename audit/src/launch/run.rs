//! The live part of an audit, from packing the program to the end of its run.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use memchr::memmem;
use sysemu_core::{Halt, Nanos};
use sysemu_guest::Instant;
use sysemu_pc::keyboard;
use sysemu_replay::Moment;
use sysemu_taint::Sources;
use sysemu_text::Span;

use super::delivery::Delivery;
use super::program;
use super::search_path::SearchPath;
use crate::choices::{At, Scope, Via};
use crate::config::options::AuditConfig;
use crate::config::secret::without_line_end;
use crate::observe::auditor::Auditor;
use crate::observe::evidence::Evidence;
use crate::observe::releases::Release;
use crate::report::model::Exit;
use crate::report::redaction::Redactor;
use sysemu_session::agent::{Agent, GuestFile};
use sysemu_session::script::{DEFAULT_TIMEOUT, Script, Step};
use sysemu_session::{Activity, Console, Ending, Frontend, RunOptions, Runner, linux, play};

/// Rust, Go and Python report a crash by an exit status and a message, and not by a signal.
const RUNTIME_CRASHES: [(u8, &str, &str); 3] = [
    (101, " panicked at ", "panicked"),
    (2, "\ngoroutine ", "panicked"),
    (1, "Traceback (most recent call last):", "raised an exception"),
];

/// What the run showed.
pub struct Outcome {
    pub evidence: Evidence,
    pub releases: Vec<Release>,
    pub redactor: Redactor,
    /// What the program printed, as far as it may be shown.
    pub output: String,
    /// The guest's path of the file that delivered the secret.
    pub secret_file: Option<PathBuf>,
    /// Where the run ended.
    pub at: Instant,
}

/// Runs the program, and closes the recording. `run_options` gets the secret's source.
pub fn run(config: &AuditConfig, run_options: &mut RunOptions, frontend: &mut dyn Frontend) -> Result<Outcome> {
    let secret = config.secret.value(&config.via, run_options.seed.unwrap_or_default())?;
    let delivery = Delivery::new(&config.via, secret, config.script.is_some())?;
    config.script.iter().try_for_each(|script| validate(script, &delivery))?;
    run_options.taint.sources = delivery.sources()?;

    let mut file_set = linux::file_set(&config.hardware, &config.linux, &Sources::default())?;
    let (host, shares) = (file_set.host.clone(), linux::shares(&config.linux)?);
    let mut search = SearchPath::new(host.clone(), &shares);
    let program =
        program::pack(config.command.first().context("there is no program to audit")?, &mut search, &mut file_set)?;
    search.remarks.iter().for_each(|remark| frontend.remark(remark));
    let secret_file = delivery.file(&file_set).map(|(path, contents)| GuestFile { path, contents });
    let mut files = file_set.into_files();
    // The host's own file of that name would be a copy without tags.
    files.retain(|file| secret_file.as_ref().is_none_or(|secret| secret.path != file.path));

    let mut live = linux::start(&config.hardware, &config.linux, &files, run_options, frontend)?;
    live.frontend.attach()?;
    live.frontend.activity(Activity::Running);
    // Questions about the secret then need not replay the copying of the files.
    live.recorder.checkpoint()?;
    let mut auditor = Auditor::new(live, config, delivery.secret.as_deref().map(without_line_end))?;
    let outcome = Agent(&mut auditor.live).install(secret_file.as_slice()).and_then(|()| {
        auditor.live.limit_to(Some(run_options.limit.unwrap_or(DEFAULT_TIMEOUT)));
        auditor.main = Some(delivery.launch(&mut auditor, program, config.command.clone())?);
        drive(&mut auditor, config, &delivery)?;
        note_doubts(&mut auditor, config)
    });

    let output = auditor.output();
    let Auditor { mut live, probe, evidence, redactor, .. } = auditor;
    let has_failed = !probe.secret_arrived || evidence.exit.is_some_and(|exit| exit != Exit::Status(0));
    if let Some(mut advice) = probe.lookups.advice(&host, &shares, &files).filter(|_| has_failed) {
        redactor.hide_names(&mut advice);
        live.frontend.remark(&advice);
    }
    let at = Moment::of(live.machine(), 0).into();
    let closed = redactor.attach_to(&mut live.recorder).and_then(|()| live.recorder.finish());
    outcome?;
    closed?;
    let secret_file = secret_file.map(|file| file.path);
    Ok(Outcome { evidence, releases: probe.releases.done, redactor, output, secret_file, at })
}

fn validate(script: &Script, delivery: &Delivery) -> Result<()> {
    let needs_step = matches!(delivery.via, Via::Stdin | Via::Pipe | Via::Keyboard | Via::Network);
    let has_secret = script.lines.iter().any(|line| line.step == Step::Secret);
    ensure!(
        has_secret || !needs_step,
        "{} has no `secret` step, so the program would never get the secret",
        script.name
    );
    Ok(script.validate(|step| match step {
        Step::Type(text) | Step::Send(text) if delivery.terminal == Some(Console::Screen) => {
            keyboard::scancodes(text).err().map(|error| error.to_string())
        }
        Step::Secret if delivery.secret.is_none() => {
            Some(format!("with --via {} there is no secret to enter", delivery.via))
        }
        _ => None,
    })?)
}

/// The moments that have to be judged and have not come yet.
fn unreached<'c>(auditor: &Auditor, config: &'c AuditConfig) -> Vec<&'c At> {
    let has_checks =
        config.script.iter().flat_map(|script| &script.lines).any(|line| matches!(line.step, Step::Check(_)));
    let required = if config.at.is_empty() && !has_checks { &[At::Exit][..] } else { &config.at };
    required.iter().filter(|at| !auditor.evidence.checks.iter().any(|check| check.name == at.to_string())).collect()
}

fn drive(auditor: &mut Auditor, config: &AuditConfig, delivery: &Delivery) -> Result<()> {
    match &config.script {
        Some(script) => {
            let played = script.play(auditor, |auditor, step, next| perform(auditor, delivery, step, next));
            // A script cannot go on with a program that has crashed, and the crash is the news.
            if auditor.evidence.exit.is_none_or(|exit| !exit.is_signal()) {
                played?;
            }
            while auditor.live.ending().is_none() && !unreached(auditor, config).is_empty() {
                auditor.advance(Nanos::NEVER)?;
            }
            auditor.live.end(Ending::ScriptDone);
            return Ok(());
        }
        None if delivery.via == Via::Keyboard => delivery.type_unprompted(auditor)?,
        None if delivery.via == Via::Network => delivery.send_secret(auditor)?,
        None => {}
    }
    auditor.run_until(Nanos::NEVER)
}

fn perform(auditor: &mut Auditor, delivery: &Delivery, step: &Step, next: Option<&Step>) -> Result<()> {
    match step {
        Step::Type(text) | Step::Send(text) => delivery.enter(auditor, text),
        Step::Secret if delivery.via == Via::Network => delivery.send_secret(auditor),
        Step::Secret => {
            let script_ends_line =
                matches!(next, Some(Step::Type(text) | Step::Send(text)) if text == b"\n" || text == b"\r");
            delivery.enter_secret(auditor, if script_ends_line { b"" } else { b"\n" })
        }
        Step::Mark(name) => auditor.mark(name),
        Step::Check(name) => {
            auditor.live.recorder.mark(name)?;
            auditor.check(name.clone());
            Ok(())
        }
        _ => play::perform(auditor, step),
    }
}

/// Notes everything about the run that would make `clean` a guess.
fn note_doubts(auditor: &mut Auditor, config: &AuditConfig) -> Result<()> {
    let mut doubts = Vec::new();
    match auditor.live.ending() {
        Some(Ending::Halted(halt @ Halt::Unsupported { .. })) => bail!(halt.clone()),
        Some(Ending::TimeLimit) if auditor.evidence.is_full() => {}
        Some(Ending::TimeLimit) => {
            let limit = Span(config.run_options.limit.unwrap_or(DEFAULT_TIMEOUT));
            doubts.push(format!(
                "the program timed out after {limit} of guest time; raise --for, or drive it with --script"
            ));
        }
        Some(Ending::ProgramExited | Ending::ScriptDone) | None => {
            if let Some(missing) = auditor.probe.missing_function().filter(|_| auditor.evidence.doubts.is_empty()) {
                bail!(missing);
            }
        }
        Some(ending) => doubts.push(ending.to_string()),
    }
    let printed = |text: &str| memmem::find(&auditor.live.captured.bytes, text.as_bytes()).is_some();
    let has_crashed =
        |&&(status, sign, _): &&(u8, &str, &str)| auditor.evidence.exit == Some(Exit::Status(status)) && printed(sign);
    doubts.extend(RUNTIME_CRASHES.iter().find(has_crashed).map(|(.., how)| format!("the program crashed: it {how}")));
    if !auditor.probe.secret_arrived {
        doubts.push(match &config.via {
            Via::Return(function) => format!("`{function}` never returned or filled in anything like a key"),
            Via::Network if auditor.probe.listeners.first.is_none() => {
                "the program never listened on a fixed TCP port, so it never got the secret".into()
            }
            via => format!("the program never read the secret, which came by --via {via}"),
        });
    } else if !auditor.checked_in_time && !auditor.evidence.checks.is_empty() {
        doubts.push("the program read the secret only after the last check".into());
    }
    if config.rules.scope == Scope::System && auditor.live.captured.has_lost_tags {
        doubts.push("the program printed tainted bytes after more output than an audit keeps".into());
    }
    doubts.extend(unreached(auditor, config).iter().map(|at| format!("the program never reached --at {at}")));
    if let Some(wanted) = &config.rules.process
        && !auditor.probe.process_names.iter().any(|(pid, name)| wanted.matches(*pid, name))
    {
        doubts.push(format!("there was no process {wanted}"));
    }
    doubts.into_iter().for_each(|doubt| auditor.evidence.doubt(doubt));
    if auditor.evidence.checks.is_empty() {
        auditor.gather(None);
    }
    auditor.search();
    auditor.evidence.process_names = std::mem::take(&mut auditor.probe.last_names);
    Ok(())
}
