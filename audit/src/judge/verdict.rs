//! Applies the rules to the evidence, and gives the verdict.

use sysemu_flows::Finding;

use super::locked::excuse_locked;
use crate::config::rules::Rules;
use crate::observe::evidence::{Evidence, ObservedCopy};
use crate::report::advice::advice_for;
use crate::report::baseline::Fixed;
use crate::report::fingerprint::fingerprint;
use crate::report::frames::culprit;
use crate::report::model::{Check, Excuse, Judged, MemoryUse, Verdict};
use crate::report::redaction::Redactor;

/// Of a copy, so many bytes are no chance even where taint has run away.
const CERTAIN_BYTES: u64 = 8;
const UNDECIDED: &str = "the program publishes something that it computed from the secret, and takes another path with a \
                         made-up secret, so twin runs cannot show that it is one-way; name the hash or the cipher in \
                         --declassify";

/// The verdict, and what it rests on.
pub struct Judgement {
    pub verdict: Verdict,
    pub checks: Vec<Check>,
    pub findings: Vec<Judged>,
    pub fixed: Vec<Fixed>,
}

/// A leak that was seen stands whatever else went wrong. Any doubt rules out `clean`.
///
/// Where taint ran away, only a copy in a form that has a name is a leak.
pub fn judge(evidence: &mut Evidence, rules: &Rules, redactor: &Redactor, threshold: u64, ran_away: bool) -> Judgement {
    let (copies, fixed) = excuse(evidence, rules, redactor);
    if copies.iter().any(|copy| copy.excuse == Some(Excuse::Undecided)) {
        evidence.doubt(UNDECIDED.into());
    }
    let verdict = |leaks: bool| match (leaks, evidence.doubts.is_empty()) {
        (true, _) => Verdict::Leak,
        (false, true) => Verdict::Clean,
        (false, false) => Verdict::Inconclusive,
    };
    let is_certain =
        |finding: &Finding| !ran_away || finding.whole || finding.is_copy() && finding.tainted_bytes >= CERTAIN_BYTES;
    let (mut counted_bytes, mut certain_bytes) = (vec![0; evidence.checks.len()], vec![0; evidence.checks.len()]);
    let (mut findings, mut has_outlived) = (Vec::new(), false);
    for ObservedCopy { mut finding, checks, outlived, excuse, .. } in copies {
        for &check in checks.iter().filter(|_| excuse.is_none()) {
            counted_bytes[check] += weight(&finding);
            certain_bytes[check] += if is_certain(&finding) { weight(&finding) } else { 0 };
        }
        has_outlived |= outlived && excuse.is_none() && is_certain(&finding);
        let mut seen_at: Vec<_> = checks.iter().map(|&check| &evidence.checks[check].name).collect();
        seen_at.dedup();
        let advice = advice_for(&finding, &evidence.setup);
        redactor.hide_in_finding(&mut finding);
        let discarded_by = finding.discarded.as_ref().and_then(|discarded| culprit(&discarded.by));
        findings.push(Judged {
            seen_at: seen_at.into_iter().cloned().collect(),
            fingerprint: fingerprint(&finding),
            culprit: culprit(&finding.written_by).or(discarded_by).cloned(),
            discard_culprit: discarded_by.cloned(),
            memory: MemoryUse::of(&finding),
            excuse,
            outlived,
            advice,
            finding: Finding { counted: Some(excuse.is_none()), ..finding },
        });
    }
    findings.sort_by_key(|it| (it.excuse, it.finding.rank_key()));

    let leaks = has_outlived || certain_bytes.iter().any(|&bytes| bytes >= threshold);
    let checks =
        evidence.checks.iter().zip(counted_bytes).zip(certain_bytes).map(|((check, counted_bytes), certain)| Check {
            name: check.name.clone(),
            at: check.at,
            counted_bytes,
            verdict: verdict(certain >= threshold),
        });
    Judgement { verdict: verdict(leaks), checks: checks.collect(), findings, fixed }
}

/// Takes the copies from the evidence, each with its excuse if it has one, and finds what the baseline has too many.
fn excuse(evidence: &mut Evidence, rules: &Rules, redactor: &Redactor) -> (Vec<ObservedCopy>, Vec<Fixed>) {
    let mut copies = std::mem::take(&mut evidence.copies);
    for copy in &mut copies {
        let unchecked = (copy.checks.is_empty() && !copy.outlived).then_some(Excuse::Unchecked);
        copy.excuse = rules.excuse(&copy.finding, &evidence.process_names).or(copy.excuse).or(unchecked);
    }
    excuse_locked(&mut copies, rules.allow_locked);
    if rules.baseline.is_empty() {
        return (copies, Vec::new());
    }
    // What a rule excuses still uses up its entry, which would otherwise be left for a new copy.
    let is_open = |copy: &mut ObservedCopy| matches!(copy.excuse, None | Some(Excuse::Undecided | Excuse::Allow));
    let open: Vec<_> = copies.extract_if(.., is_open).collect();
    let mut shown: Vec<_> = open.iter().map(|copy| copy.finding.clone()).collect();
    shown.iter_mut().for_each(|finding| redactor.hide_in_finding(finding));
    let claims =
        rules.baseline.claim(&shown.iter().zip(&open).map(|(shown, it)| [shown, &it.finding]).collect::<Vec<_>>());
    for (copy, excused) in open.into_iter().zip(claims.excused) {
        if excused == 0 || copy.excuse == Some(Excuse::Allow) {
            copies.push(copy);
            continue;
        }
        let occurrences: Vec<_> = copy.finding.occurrences().collect();
        let (known, new) = occurrences.split_at(occurrences.len().min(excused as usize));
        for (occurrences, excuse) in [(known, Some(Excuse::Baseline)), (new, copy.excuse)] {
            copies.extend(copy.finding.at(occurrences).map(|finding| ObservedCopy { finding, excuse, ..copy.clone() }));
        }
    }
    (copies, claims.fixed)
}

/// How many bytes a finding adds. The sign extension of a number, such as the result of `strcmp`, adds none.
fn weight(finding: &Finding) -> u64 {
    let is_number = !finding.is_copy() && matches!(finding.tainted_bytes, 2..=8);
    let extension = finding.bytes.iter().skip(1).rev().take_while(|&&byte| is_number && byte == 0xff).count();
    finding.tainted_bytes.saturating_sub(extension as u64) * (1 + finding.repeats)
}
