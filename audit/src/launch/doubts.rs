//! Everything about a run that would make `clean` a guess.

use anyhow::{Result, bail};
use memchr::memmem;
use sysemu_core::Halt;
use sysemu_guest::OpaqueRuntime;
use sysemu_session::program::Termination;
use sysemu_session::script::{DEFAULT_TIMEOUT, Step};
use sysemu_session::{Ending, Host};
use sysemu_text::{Escaped, Span};

use crate::choices::{At, Via};
use crate::config::inputs::Inputs;
use crate::config::options::AuditConfig;
use crate::observe::auditor::Auditor;

/// Rust, Go and Python report a crash by an exit status and a message, and not by a signal.
const RUNTIME_CRASHES: [(u8, &str, &str); 3] = [
    (101, " panicked at ", "panicked"),
    (2, "\ngoroutine ", "panicked"),
    (1, "Traceback (most recent call last):", "raised an exception"),
];

/// The moments that have to be judged and have not come yet.
pub fn unreached<'c>(auditor: &Auditor, config: &'c AuditConfig) -> Vec<&'c At> {
    let has_checks =
        config.script.iter().flat_map(|script| &script.lines).any(|line| matches!(line.step, Step::Check(_)));
    let required = if config.at.is_empty() && !has_checks { &[At::Exit][..] } else { &config.at };
    required.iter().filter(|at| !auditor.evidence.checks.iter().any(|check| check.name == at.to_string())).collect()
}

/// The doubts about a run that has ended.
pub fn doubts(auditor: &Auditor, config: &AuditConfig, inputs: &Inputs, host: &Host) -> Result<Vec<String>> {
    let mut doubts = Vec::from_iter(about_ending(auditor, config)?);
    doubts.extend(about_status(auditor, config));
    doubts.extend(about_arrival(auditor, inputs));
    doubts.extend(about_environment(auditor, host));
    doubts.extend(about_limits(auditor));
    doubts.extend(unreached(auditor, config).iter().map(|at| format!("the program never reached --at {at}")));
    if let Some(wanted) = &config.rules.process
        && !auditor.probe.process_names.iter().any(|(pid, name)| wanted.matches(*pid, name))
    {
        doubts.push(format!("there was no process {wanted}"));
    }
    Ok(doubts)
}

fn about_ending(auditor: &Auditor, config: &AuditConfig) -> Result<Option<String>> {
    Ok(match auditor.live.ending() {
        Some(Ending::Halted(halt @ Halt::Unsupported { .. })) => bail!(halt.clone()),
        Some(Ending::TimeLimit) if auditor.evidence.is_full() => None,
        Some(Ending::TimeLimit) if !(config.ends_at_output() && unreached(auditor, config).is_empty()) => {
            let limit = Span(config.run_options.limit.unwrap_or(DEFAULT_TIMEOUT));
            Some(format!(
                "the program timed out after {limit} of guest time; raise --for, or if it is a daemon, name a moment \
                 with --at output:TEXT or drive it with --script"
            ))
        }
        Some(Ending::ProgramExited | Ending::ScriptDone | Ending::TimeLimit) | None => {
            if let Some(missing) = auditor.probe.missing_function().filter(|_| auditor.evidence.doubts.is_empty()) {
                bail!(missing);
            }
            None
        }
        Some(ending) => Some(ending.to_string()),
    })
}

/// A program that fails has seldom done its work, so it has had no chance to leak.
fn about_status(auditor: &Auditor, config: &AuditConfig) -> Option<String> {
    let Termination::Status(status) = auditor.evidence.exit? else { return None };
    let expected = if config.expected_statuses.is_empty() { &[0][..] } else { &config.expected_statuses };
    let printed = |text: &str| memmem::find(&auditor.live.captured.bytes, text.as_bytes()).is_some();
    let crash = RUNTIME_CRASHES.iter().find(|(usual, sign, _)| *usual == status && printed(sign));
    (!expected.contains(&status)).then(|| match crash {
        Some((.., how)) => format!("the program crashed: it {how}, and exited with status {status}"),
        None => format!(
            "the program exited with status {status}, so it may not have done its work; fix what made it do so, or \
             if that is meant, add --expect-status {status}"
        ),
    })
}

/// What the guest lacked, and the host would have had.
fn about_environment(auditor: &Auditor, host: &Host) -> impl Iterator<Item = String> {
    let killed = auditor.probe.out_of_memory.first().map(|process| {
        format!("the kernel killed {} for lack of memory; give the guest more with --memory", Escaped(&process.name))
    });
    let missing = auditor.probe.failed_creations.first_on(host).map(|(path, folder)| {
        let [path, folder] = [path, folder].map(|it| Escaped(it.display().to_string()));
        format!("the program could not create {path}, since the guest has no {folder}; add --include {folder}")
    });
    killed.into_iter().chain(missing)
}

fn about_limits(auditor: &Auditor) -> impl Iterator<Item = String> {
    let full = auditor.probe.published.iter().filter(|(_, stream)| stream.contents.has_lost_tags);
    let sent = full.map(|(channel, _)| {
        format!(
            "the program sent tainted bytes to {} after more than an audit keeps; give it less work",
            channel.name()
        )
    });
    let freed = auditor
        .probe
        .discards
        .has_lost_some()
        .then(|| "the program freed more data than an audit keeps; give it less work".into());
    let unknown_heap = auditor.probe.discards.unknown_heap().map(|pid| {
        let name = auditor.evidence.process_names.get(&pid).map_or("the program", String::as_str);
        format!(
            "{} had a copy in its heap, whose frees were not seen: it {}",
            Escaped(name),
            OpaqueRuntime::StrippedStatic
        )
    });
    sent.chain(freed).chain(unknown_heap)
}

fn about_arrival(auditor: &Auditor, inputs: &Inputs) -> Option<String> {
    if auditor.probe.secret_arrived {
        let is_late = !auditor.checked_in_time && !auditor.evidence.checks.is_empty();
        return is_late.then(|| "the program read the secret only after the last check".into());
    }
    Some(match &inputs.ways[..] {
        [Via::Return(function)] => format!("`{function}` never returned or filled in anything like a key"),
        [Via::Network] if auditor.probe.listeners.first.is_none() => {
            "the program never listened on a fixed TCP port, so it never got the secret".into()
        }
        _ => format!("the program never read the secret, which came by --via {}", inputs.ways_in_words()),
    })
}
