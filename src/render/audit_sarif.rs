//! An audit's report as SARIF.

use std::io::{self, Write};

use serde_json::json;
use sysemu_audit::{Advice, AuditReport, Judged, Verdict};

use super::audit::counted_and_others;
use super::finding::{Bytes, Call, Whose};
use super::sarif::{Alert, Log, Rule};

/// Sensitive Information in Resource Not Removed Before Reuse.
const WEAKNESS: u16 = 226;

const UNKNOWN_PATTERN: Advice = Advice {
    pattern: "secret-copy",
    cause: "A copy of the secret was left in memory.",
    remedy: "Wipe it once it has been used.",
};

/// Writes only what counts. GitHub ignores `suppressions`, and would open an alert for each excused finding.
pub fn write_sarif(out: &mut dyn Write, report: &AuditReport) -> io::Result<()> {
    let (counted, others) = counted_and_others(report);
    let level = if report.verdict == Verdict::Leak { "error" } else { "note" };
    let log = Log {
        program: report.command.first().map_or("", String::as_str),
        alerts: counted.into_iter().map(|judged| alert(judged, level)).collect(),
        is_conclusive: report.verdict != Verdict::Inconclusive,
        doubts: &report.reasons,
        properties: json!({"verdict": report.verdict, "cpu": report.cpu, "uncountedFindings": others.len()}),
    };
    log.write(out)
}

fn alert<'a>(judged: &'a Judged, level: &'static str) -> Alert<'a> {
    let (finding, Advice { pattern, cause, remedy }) = (&judged.finding, judged.advice.unwrap_or(UNKNOWN_PATTERN));
    let (size, owner) = (Bytes(finding.tainted_bytes), Whose(&finding.owner));
    let let_go = judged.discard_culprit.as_ref().map(|frame| format!(" It is let go of in {}.", Call(frame)));
    Alert {
        rule: Rule { id: pattern, cause, remedy, weakness: WEAKNESS },
        level,
        message: format!("{size} of the secret ({}) left in {owner}.{}", finding.form, let_go.unwrap_or_default()),
        culprit: judged.culprit.as_ref(),
        stack: finding
            .discarded
            .as_ref()
            .filter(|_| finding.written_by.is_empty())
            .map_or(&finding.written_by, |it| &it.by),
        fingerprint: &judged.fingerprint,
    }
}
