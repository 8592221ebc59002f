//! The answers to taint queries as text.

use std::io::{self, Write};

use serde::Serialize;
use sysemu_flows::{Chain, Finding, Form, Lifetime, Snapshot, Step};
use sysemu_text::{Count, Escaped};

use super::finding::{At, Bytes, write_heading, write_life, write_rules, write_short_stack, write_stack};
use crate::output::Report;

/// The text lists this many findings, best first. JSON has all.
const LISTED: usize = 200;
/// Shorter fragments than this get no whole call stack.
const SMALL_FRAGMENT: u64 = 4;
const CHART_ROWS: usize = 12;
const CHART_WIDTH: u64 = 40;

/// A report, and how to show it.
#[derive(Serialize)]
pub struct Answer<'a, R> {
    #[serde(flatten)]
    pub report: &'a R,
    #[serde(skip)]
    pub show_secret: bool,
    #[serde(skip)]
    pub verbose: bool,
}

impl Report for Answer<'_, Snapshot> {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let Snapshot { at, tracking, tainted_bytes, findings, undescribed } = self.report;
        match tainted_bytes {
            0 => writeln!(out, "At {}, nothing is tainted.", At(*at))?,
            _ => writeln!(out, "At {}, {} tainted: {}.", At(*at), Bytes(*tainted_bytes), tally(findings))?,
        }
        write_rules(out, tracking, self.verbose)?;
        if *tainted_bytes == 0 && tracking.delivered_bytes > 0 {
            writeln!(out, "Taint misses a copy that is made by branches alone; `sysemu audit` looks for those too.")?;
        }
        write_findings(out, findings, self.show_secret)?;
        write_undescribed(out, *undescribed, "writer")
    }
}

impl Report for Answer<'_, Lifetime> {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let Lifetime { at, tracking, findings, undescribed, .. } = self.report;
        let living = findings.iter().filter(|finding| finding.died.is_none()).count();
        writeln!(out, "Copies up to {}: {}. Still there: {}.", At(*at), tally(findings), Count(living as u64))?;
        write_rules(out, tracking, self.verbose)?;
        write_chart(out, self.report)?;
        write_findings(out, findings, self.show_secret)?;
        write_undescribed(out, *undescribed, "owner or writer")
    }
}

impl Report for Answer<'_, Chain> {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let Chain { at, tracking, address, tainted, origin, links } = self.report;
        writeln!(out, "At {}, the byte at {address:#x} is {}.", At(*at), if *tainted { "tainted" } else { "clean" })?;
        write_rules(out, tracking, self.verbose)?;
        match origin {
            Some(origin) => {
                writeln!(out, "\nIt entered as {} at {}.", Escaped(origin.labels.join(",")), At(origin.at))?
            }
            None if *tainted => writeln!(out, "\nThe chain could not be followed back further than this:")?,
            None => {}
        }
        for (number, link) in (1..).zip(links) {
            let step = match link.step {
                Step::Input => "stored as",
                Step::Copied => "copied to",
                Step::Computed => "turned into",
            };
            write!(out, "\n{number}. {step} ")?;
            write_heading(out, &link.copy, self.show_secret)?;
            write_life(out, &link.copy)?;
            let write = if number == links.len() { write_stack } else { write_short_stack };
            write(out, "written by", &link.copy.written_by)?;
        }
        Ok(())
    }
}

fn write_undescribed(out: &mut dyn Write, count: u64, what: &str) -> io::Result<()> {
    if count == 0 {
        return Ok(());
    }
    writeln!(out, "{} of the findings have no {what}: that is looked up for the first ones only.", Count(count))
}

/// "1 verbatim, 12 derived".
fn tally(findings: &[Finding]) -> String {
    let count = |form| findings.iter().filter(|finding| finding.form == form).count() as u64;
    let parts: Vec<_> = Form::ALL
        .into_iter()
        .filter(|&form| count(form) > 0)
        .map(|form| format!("{} {form}", Count(count(form))))
        .collect();
    if parts.is_empty() { "none".into() } else { parts.join(", ") }
}

fn write_findings(out: &mut dyn Write, findings: &[Finding], show_secret: bool) -> io::Result<()> {
    let mut was_minor = false;
    for finding in findings.iter().take(LISTED) {
        let is_minor = !finding.is_copy() || finding.form == Form::Fragment && finding.tainted_bytes < SMALL_FRAGMENT;
        if !std::mem::replace(&mut was_minor, is_minor) || !is_minor {
            writeln!(out)?;
        }
        write_heading(out, finding, show_secret)?;
        if !is_minor || finding.died.is_some() {
            write_life(out, finding)?;
        }
        (if is_minor { write_short_stack } else { write_stack })(out, "written by", &finding.written_by)?;
        if let Some(ending) = &finding.ended_by {
            write_short_stack(out, if ending.wiped { "wiped by" } else { "overwritten by" }, &ending.by)?;
        }
    }
    match findings.get(LISTED..).filter(|rest| !rest.is_empty()) {
        Some(rest) => writeln!(out, "\nNot shown: {}. --json lists them all.", tally(rest)),
        None => Ok(()),
    }
}

/// The most tainted bytes in each of some equal stretches of time.
fn write_chart(out: &mut dyn Write, lifetime: &Lifetime) -> io::Result<()> {
    let Some(peak) = lifetime.timeline.iter().map(|sample| sample.tainted_bytes).max().filter(|&peak| peak > 0) else {
        return Ok(());
    };
    writeln!(out, "\nTainted bytes over time:")?;
    let start = lifetime.timeline[0].at.seconds;
    let stretch = (lifetime.at.seconds - start) / CHART_ROWS as f64;
    let (mut samples, mut level) = (lifetime.timeline.iter().peekable(), 0);
    for row in 0..CHART_ROWS {
        let (from, mut most) = (start + stretch * row as f64, level);
        while let Some(sample) = samples.next_if(|sample| sample.at.seconds < from + stretch || row + 1 == CHART_ROWS) {
            level = sample.tainted_bytes;
            most = most.max(level);
        }
        let bar = "#".repeat((most * CHART_WIDTH).div_ceil(peak) as usize);
        writeln!(out, "  {from:>11.6} s {:>9}  {bar}", Count(most))?;
    }
    Ok(())
}
