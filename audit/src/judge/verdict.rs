//! Weighs the evidence.

use std::cmp::Reverse;

use sysemu_flows::{Finding, Form};

use crate::config::rules::Rules;
use crate::observe::evidence::{Evidence, ObservedCopy};
use crate::report::advice::advice_for;
use crate::report::fingerprint::fingerprint;
use crate::report::frames::culprit;
use crate::report::model::{Check, Excuse, Judged, Verdict};
use crate::report::redaction::Redactor;

/// The verdict, and what it rests on.
pub struct Judgement {
    pub verdict: Verdict,
    pub checks: Vec<Check>,
    pub findings: Vec<Judged>,
}

/// A leak that was seen stands whatever else went wrong, unless taint ran away. Any doubt rules out `clean`.
pub fn judge(evidence: &Evidence, rules: &Rules, redactor: &Redactor, threshold: u64, ran_away: bool) -> Judgement {
    let verdict = |leaks: bool| match (leaks, evidence.doubts.is_empty()) {
        (true, _) if !ran_away => Verdict::Leak,
        (false, true) => Verdict::Clean,
        _ => Verdict::Inconclusive,
    };
    let mut counted_bytes = vec![0; evidence.checks.len()];
    let (mut findings, mut baseline) = (Vec::new(), rules.baseline.clone());
    for ObservedCopy { finding, checks, outlived, .. } in &evidence.copies {
        let mut shown = finding.clone();
        redactor.hide_in_finding(&mut shown);
        // A baseline holds what was shown, which under --show-secret is the finding itself.
        let excuse = rules
            .excuse(finding, &evidence.process_names)
            .or_else(|| (baseline.claim(&shown) || baseline.claim(finding)).then_some(Excuse::Baseline))
            .or((checks.is_empty() && !outlived).then_some(Excuse::Unchecked));
        for &check in checks.iter().filter(|_| excuse.is_none()) {
            counted_bytes[check] += weight(finding);
        }
        let mut seen_at: Vec<_> = checks.iter().map(|&check| evidence.checks[check].name.clone()).collect();
        seen_at.dedup();
        findings.push(Judged {
            seen_at,
            fingerprint: fingerprint(&shown),
            culprit: culprit(&shown.written_by).cloned(),
            excuse,
            outlived: *outlived,
            advice: advice_for(finding, &evidence.setup),
            finding: Finding { counted: Some(excuse.is_none()), ..shown },
        });
    }
    findings.sort_by_key(|it| (it.excuse, it.finding.form, Reverse(it.finding.tainted_bytes)));

    let outlived = findings.iter().any(|judged| judged.outlived && judged.excuse.is_none());
    let leaks = outlived || counted_bytes.iter().any(|&bytes| bytes >= threshold);
    let checks = evidence.checks.iter().zip(counted_bytes).map(|(check, counted_bytes)| Check {
        name: check.name.clone(),
        at: check.at,
        counted_bytes,
        verdict: verdict(counted_bytes >= threshold),
    });
    Judgement { verdict: verdict(leaks), checks: checks.collect(), findings }
}

/// How many bytes a finding adds. The sign extension of a number, such as the result of `strcmp`, adds none.
fn weight(finding: &Finding) -> u64 {
    let is_number = finding.form == Form::Derived && matches!(finding.tainted_bytes, 2..=8);
    let extension = finding.bytes.iter().skip(1).rev().take_while(|&&byte| is_number && byte == 0xff).count();
    finding.tainted_bytes.saturating_sub(extension as u64)
}
