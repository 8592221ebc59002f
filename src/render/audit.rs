//! An audit's report as text.

use std::collections::HashMap;
use std::io::{self, Write};

use signal_hook::consts::SIGILL;
use sysemu_audit::{AuditReport, Fixed, Judged, MemoryUse, TwinSummary, Verdict, is_own_source, is_system};
use sysemu_flows::{DiscardKind, Discarded, Finding};
use sysemu_guest::Frame;
use sysemu_session::program::Termination;
use sysemu_text::{Count, Escaped};

use super::answers::Answer;
use super::finding::{At, Bytes, Call, Location, Whose, end_heading, has_default_policy, source_line};
use super::finding::{write_caveats, write_life, write_rules};
use crate::output::Report;

/// The text has this many of each kind of thing. JSON has all.
const COUNTED_LISTED: usize = 12;
const OTHERS_LISTED: usize = 8;
const CHECKS_LISTED: usize = 12;
const CALLERS_LISTED: usize = 10;
const OUTPUT_LINES_LISTED: usize = 40;
/// A shorter finding is seldom the one to start with.
const SCRAP_BYTES: u64 = 4;

/// The patterns of leak that come from saved registers, whose width depends on the CPU.
const REGISTER_PATTERNS: [&str; 3] = ["register", "lazy-binding", "signal-frame"];

/// The verdict comes first, and then each line to blame with its fix.
impl Report for Answer<'_, AuditReport> {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let Answer { report, show_secret, verbose } = *self;
        writeln!(out, "{}: {}", report.verdict.to_string().to_uppercase(), headline(report))?;
        report.reasons.iter().try_for_each(|reason| writeln!(out, "  - {}", Escaped(reason)))?;
        write_checks(out, report)?;

        let (counted, others) = counted_and_others(report);
        write_counted(out, &counted, show_secret)?;
        write_uncounted(out, &others)?;
        write_fixed(out, &report.fixed)?;
        write_output(out, &report.output)?;
        writeln!(out, "\n{}", circumstances(report, verbose))?;
        if verbose || report.twins.parted > 0 {
            writeln!(out, "{}", twin_runs(report.twins))?;
        }
        let write = if verbose || !has_default_policy(&report.tracking) { write_rules } else { write_caveats };
        write(out, &report.tracking, verbose)
    }
}

/// Findings with one fingerprint and one line to blame have one cause. The groups keep the order of their first members.
pub fn by_cause<'a>(findings: &[&'a Judged]) -> Vec<Vec<&'a Judged>> {
    let (mut groups, mut indices) = (Vec::<Vec<_>>::new(), HashMap::new());
    for &judged in findings {
        let line = judged.discard_culprit.as_ref().or(judged.culprit.as_ref()).map(|frame| Call(frame).to_string());
        let index =
            *indices.entry((&judged.fingerprint, line, judged.excuse.map(|it| it as u8))).or_insert(groups.len());
        groups.resize_with(groups.len().max(index + 1), Vec::new);
        groups[index].push(judged);
    }
    groups
}

/// What a group of [`by_cause`] holds beside its first copy.
pub fn more_like_it(group: &[&Judged]) -> Option<String> {
    let more = group.iter().map(|judged| 1 + judged.finding.repeats).sum::<u64>() - 1;
    let bytes = Bytes(total(group).0 - group[0].finding.tainted_bytes);
    (more > 0).then(|| format!("{} more like it with {bytes}", Count(more)))
}

/// The findings that count, with the scraps among them last, and those that do not.
pub fn counted_and_others(report: &AuditReport) -> (Vec<&Judged>, Vec<&Judged>) {
    let (mut counted, others): (Vec<_>, Vec<_>) = report.findings.iter().partition(|judged| judged.excuse.is_none());
    counted.sort_by_key(|judged| judged.finding.tainted_bytes < SCRAP_BYTES);
    (counted, others)
}

/// The verdict in a sentence.
pub fn headline(report: &AuditReport) -> String {
    let program = Escaped(report.command.first().map_or("the program", String::as_str));
    let worst = report.checks.iter().rev().max_by_key(|check| check.counted_bytes);
    match (report.verdict, worst.filter(|check| check.counted_bytes > 0)) {
        (Verdict::Inconclusive, _) => format!("this run cannot show whether {program} forgets the secret."),
        (Verdict::Leak, Some(check)) if check.counted_bytes >= report.min_bytes => {
            format!("{program} leaves {} of the secret behind at {}.", Bytes(check.counted_bytes), Escaped(&check.name))
        }
        (Verdict::Leak, _) => format!("{program} keeps a copy of the secret for longer than --max-lifetime."),
        (Verdict::Clean, Some(check)) => {
            format!("{program} leaves {} behind, and --min-bytes is {}.", Bytes(check.counted_bytes), report.min_bytes)
        }
        (Verdict::Clean, None) => format!("{program} leaves nothing behind that counts."),
    }
}

/// How the secret came and how the run ended, and the CPU if that matters.
pub fn circumstances(report: &AuditReport, verbose: bool) -> String {
    let AuditReport { via, cpu, .. } = report;
    let secret = report.secret.as_ref().map_or(Bytes(report.secret_bytes).to_string(), |value| format!("\"{value}\""));
    let end = report.exit.map_or("was still running".into(), Termination::in_words);
    let mut patterns = report.findings.iter().filter(|it| it.excuse.is_none()).filter_map(|it| it.advice);
    let cpu_matters = patterns.any(|advice| REGISTER_PATTERNS.contains(&advice.pattern))
        || report.exit == Some(Termination::Signal(SIGILL as u8));
    let cpu = if verbose || cpu_matters { format!(", on an {cpu} CPU") } else { String::new() };
    format!("The secret ({secret}) came via {}. The program {end}{cpu}.", Escaped(via))
}

/// Whether the runs with other secrets followed the audited one.
fn twin_runs(TwinSummary { identical, alike, parted }: TwinSummary) -> String {
    let courses = [
        (identical, "followed the same path"),
        (alike, "took other branches to the same end"),
        (parted, "went another way"),
    ];
    let taken: Vec<_> = courses.into_iter().filter(|&(count, _)| count > 0).collect();
    match taken[..] {
        [] => "There was nothing for a twin run to check.".into(),
        [(1, course)] => format!("A twin run with another secret {course}."),
        [(count, course)] => format!("{count} twin runs with other secrets {course}."),
        _ => {
            let parts: Vec<_> = taken.iter().map(|(count, course)| format!("{count} {course}")).collect();
            format!("Of the twin runs with other secrets, {}.", parts.join(", and "))
        }
    }
}

fn write_fixed(out: &mut dyn Write, fixed: &[Fixed]) -> io::Result<()> {
    if !fixed.is_empty() {
        writeln!(out, "\nFixed since the baseline:")?;
    }
    fixed.iter().take(OTHERS_LISTED).try_for_each(|fixed| write_line(out, &fixed.finding))?;
    match fixed.len().saturating_sub(OTHERS_LISTED) {
        0 => Ok(()),
        more => writeln!(out, "  and {} more; --json lists all", Count(more as u64)),
    }
}

fn write_line(out: &mut dyn Write, finding: &Finding) -> io::Result<()> {
    write!(out, "  {:<8} {:>9}  {}", finding.form_name(), Bytes(finding.tainted_bytes), Whose(&finding.owner))?;
    if finding.repeats > 0 { writeln!(out, ", {} times", Count(1 + finding.repeats)) } else { writeln!(out) }
}

fn write_output(out: &mut dyn Write, output: &str) -> io::Result<()> {
    let skipped = output.lines().count().saturating_sub(OUTPUT_LINES_LISTED);
    if !output.is_empty() {
        writeln!(out, "\nThe program printed:")?;
    }
    if skipped > 0 {
        writeln!(out, "[--json has the first {} lines of the program's output]", Count(skipped as u64))?;
    }
    for line in output.lines().skip(skipped) {
        writeln!(out, "{}", line.split('\t').map(|part| Escaped(part).to_string()).collect::<Vec<_>>().join("\t"))?;
    }
    Ok(())
}

fn write_checks(out: &mut dyn Write, report: &AuditReport) -> io::Result<()> {
    if report.checks.len() < 2 {
        return Ok(());
    }
    for check in report.checks.iter().take(CHECKS_LISTED) {
        writeln!(
            out,
            "  {:<5} {:>9} at {}, {}",
            check.verdict,
            Bytes(check.counted_bytes),
            Escaped(&check.name),
            At(check.at)
        )?;
    }
    match report.checks.len().saturating_sub(CHECKS_LISTED) {
        0 => Ok(()),
        more => writeln!(out, "  and {} more checks", Count(more as u64)),
    }
}

fn write_counted(out: &mut dyn Write, counted: &[&Judged], show_secret: bool) -> io::Result<()> {
    let (groups, mut advised) = (by_cause(counted), Vec::new());
    for group in groups.iter().take(COUNTED_LISTED) {
        let judged @ Judged { finding, .. } = group[0];
        let line = [&judged.culprit, &judged.discard_culprit].into_iter().flatten().find_map(source_line);
        let (line, size) = (line.map(|line| line + ": ").unwrap_or_default(), Bytes(finding.tainted_bytes));
        write!(out, "\n{line}{size}, {}: {}", finding.form_name(), Whose(&finding.owner))?;
        end_heading(out, finding, show_secret)?;
        match judged.advice {
            Some(advice) if advised.contains(&advice) => writeln!(out, "  {:>14} {}", "fix", advice.remedy)?,
            Some(advice) => {
                writeln!(out, "  {:>14} {}\n  {:>14} {}", "likely cause", advice.cause, "fix", advice.remedy)?;
                advised.push(advice);
            }
            None => {}
        }
        if finding.untagged {
            writeln!(
                out,
                "  {:>14} twin runs: it changes with the secret, though taint did not follow it there",
                "found by"
            )?;
        }
        write_callers(out, "written by", &finding.written_by, judged.culprit.as_ref())?;
        if let Some(Discarded { how, by, .. }) = &finding.discarded {
            let heading = match how {
                DiscardKind::Free => "freed by",
                DiscardKind::Realloc => "resized by",
                DiscardKind::Unmap => "unmapped by",
                DiscardKind::Return => "left by",
            };
            write_callers(out, heading, by, judged.discard_culprit.as_ref())?;
        }
        if judged.outlived {
            write_life(out, finding)?;
        }
        let memory = judged.memory.map(|memory| format!(" ({})", memory_in_words(memory))).unwrap_or_default();
        let more = more_like_it(group).map(|more| format!(", and {more}")).unwrap_or_default();
        writeln!(out, "  {:>14} {}{memory}{more}", "at", Location(finding))?;
    }
    write_remainder(out, &groups.get(COUNTED_LISTED..).unwrap_or_default().concat(), 0)
}

fn memory_in_words(MemoryUse { live, locked, dumped }: MemoryUse) -> String {
    let (state, lock) = (if live { "in use" } else { "freed" }, if locked { "locked" } else { "not locked" });
    format!("{state}, {lock}, {} core dumps", if dumped { "in" } else { "not in" })
}

/// The program's own frames get a line each, up to `main`. Those of the kernel or of a library share one.
fn write_callers(out: &mut dyn Write, heading: &str, stack: &[Frame], culprit: Option<&Frame>) -> io::Result<()> {
    let has_source = stack.iter().any(is_own_source);
    let is_own = |frame: &Frame| if has_source { is_own_source(frame) } else { !is_system(frame) };
    let main = stack.iter().position(|frame| frame.function == "main" || frame.function.ends_with("::main"));
    let stack = &stack[..main.or_else(|| stack.iter().rposition(is_own)).map_or(stack.len(), |last| last + 1)];
    let groups = stack.chunk_by(|a, b| !is_own(a) && !is_own(b) && a.module == b.module).take(CALLERS_LISTED);
    let headings = std::iter::once(heading).chain(std::iter::repeat("called from"));
    for (heading, group) in headings.zip(groups) {
        let line = if is_own(&group[0]) { Call(&group[0]).to_string() } else { library_calls(group) };
        let marker = if has_source && culprit == Some(&group[0]) { "  <-- this line" } else { "" };
        writeln!(out, "  {heading:>14} {line}{marker}")?;
    }
    Ok(())
}

/// The innermost and the outermost of some frames in one module.
fn library_calls(frames: &[Frame]) -> String {
    let names: Vec<_> = frames.iter().map(Frame::short_name).filter(|name| !is_plumbing(name)).collect();
    let calls = match &names[..] {
        [] => return Call(&frames[0]).to_string(),
        [innermost, _, .., outermost] => format!("{innermost} < ... < {outermost}"),
        _ => names.join(" < "),
    };
    Escaped(frames[0].module.as_ref().map_or(calls.clone(), |module| format!("{calls} ({module})"))).to_string()
}

/// Frames that every system call has, or that have no name.
fn is_plumbing(function: &str) -> bool {
    function.contains("+0x") || sysemu_guest::dispatches_system_calls(function)
}

fn total(findings: &[&Judged]) -> Bytes {
    Bytes(findings.iter().map(|judged| judged.finding.total_bytes()).sum())
}

fn write_uncounted(out: &mut dyn Write, others: &[&Judged]) -> io::Result<()> {
    for group in others.chunk_by(|a, b| a.excuse == b.excuse) {
        group[0].excuse.iter().try_for_each(|excuse| writeln!(out, "\nNot counted ({excuse}):"))?;
        group.iter().take(OTHERS_LISTED).try_for_each(|judged| write_line(out, &judged.finding))?;
        write_remainder(out, group, OTHERS_LISTED)?;
    }
    Ok(())
}

fn write_remainder(out: &mut dyn Write, all: &[&Judged], listed: usize) -> io::Result<()> {
    let Some(rest @ [_, ..]) = all.get(listed..) else { return Ok(()) };
    writeln!(out, "  and {} more, with {}; --json lists all", Count(rest.len() as u64), total(rest))
}
