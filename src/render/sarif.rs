//! An audit's report as a SARIF 2.1.0 log, which code-scanning services show beside the source.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{self, Write};

use serde_json::{Value, json};
use sysemu_audit::{Advice, AuditReport, Excuse, Judged, Verdict};
use sysemu_guest::Frame;

use super::finding::{Bytes, Whose, from_working_folder};

const UNKNOWN_PATTERN: Advice = Advice {
    pattern: "secret-copy",
    cause: "A copy of the secret was left in memory.",
    remedy: "Wipe it once it has been used.",
};

/// Writes what counts, and as suppressed results what `--allow` or `--baseline` excuses.
pub fn write_sarif(out: &mut dyn Write, report: &AuditReport) -> io::Result<()> {
    let is_result = |judged: &&Judged| matches!(judged.excuse, None | Some(Excuse::Allow | Excuse::Baseline));
    let findings: Vec<_> = report.findings.iter().filter(is_result).collect();
    let rules: BTreeMap<_, _> = findings.iter().map(|judged| advice(judged)).map(|it| (it.pattern, rule(it))).collect();
    let notification = |reason: &String| json!({"level": "error", "message": {"text": plain_text(reason)}});
    let log = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "sysemu", "version": env!("CARGO_PKG_VERSION"), "rules": Vec::from_iter(rules.values())}},
            "invocations": [{
                "executionSuccessful": report.verdict != Verdict::Inconclusive,
                "toolExecutionNotifications": Vec::from_iter(report.reasons.iter().map(notification)),
            }],
            "results": Vec::from_iter(findings.iter().map(|judged| result(judged, report))),
            "properties": {"verdict": report.verdict, "cpu": report.cpu},
        }],
    });
    serde_json::to_writer_pretty(&mut *out, &log)?;
    writeln!(out)
}

fn advice(judged: &Judged) -> Advice {
    judged.advice.unwrap_or(UNKNOWN_PATTERN)
}

fn rule(Advice { pattern, cause, remedy }: Advice) -> Value {
    json!({
        "id": pattern,
        "shortDescription": {"text": cause},
        "help": {"text": remedy},
        // CWE-226: Sensitive Information in Resource Not Removed Before Reuse.
        "properties": {"tags": ["security", "external/cwe/cwe-226"]},
    })
}

fn result(judged: &Judged, report: &AuditReport) -> Value {
    let (finding, advice) = (&judged.finding, advice(judged));
    let (size, owner) = (Bytes(finding.tainted_bytes), Whose(&finding.owner));
    let text = format!("{size} of the secret ({}) left in {owner}. {} {}", finding.form, advice.cause, advice.remedy);
    let program = || json!({"physicalLocation": {"artifactLocation": {"uri": uri(report.command.first().map_or("", String::as_str))}}});
    let mut result = json!({
        "ruleId": advice.pattern,
        "level": if report.verdict == Verdict::Leak { "error" } else { "note" },
        "message": {"text": plain_text(&text)},
        "locations": [judged.culprit.as_ref().filter(|frame| frame.file.is_some()).map_or_else(program, location)],
        "partialFingerprints": {"sysemu/v1": judged.fingerprint},
        "stacks": [{"frames": Vec::from_iter(finding.written_by.iter().map(|frame| json!({"location": location(frame)})))}],
    });
    if let Some(excuse) = judged.excuse {
        result["suppressions"] = json!([{"kind": "external", "justification": excuse.to_string()}]);
    }
    result
}

/// Braces would make placeholders of guest text, and square brackets links (SARIF 2.1.0, sections 3.11.5 and 3.11.6).
fn plain_text(text: &str) -> String {
    text.replace('[', r"\[").replace(']', r"\]").replace('{', "{{").replace('}', "}}")
}

fn location(frame: &Frame) -> Value {
    let mut location = json!({"logicalLocations": [{"fullyQualifiedName": frame.function, "kind": "function"}]});
    if let Some(file) = &frame.file {
        location["physicalLocation"] = json!({"artifactLocation": {"uri": uri(file)}});
        if let Some(line) = frame.line.filter(|&line| line > 0) {
            location["physicalLocation"]["region"] = json!({"startLine": line});
        }
    }
    location
}

/// Relative to the working folder where it can be, which is how a service finds the file in a checkout.
fn uri(path: &str) -> String {
    let path = from_working_folder(path);
    let mut uri = String::from(if path.starts_with('/') { "file://" } else { "" });
    for byte in path.bytes() {
        if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            uri.push(byte.into());
        } else {
            write!(uri, "%{byte:02X}").expect("a string takes any text");
        }
    }
    uri
}
