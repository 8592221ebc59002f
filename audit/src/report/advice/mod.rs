//! The usual causes of leaks, and their remedies.

mod in_process;
mod language;
mod outside;
mod setup;

use sysemu_flows::Finding;
use sysemu_guest::Region;

use super::model::Advice;
use language::Language;
pub use setup::Setup;

/// A finding, and all else on which its remedy depends.
struct Case<'a> {
    finding: &'a Finding,
    language: Language,
    setup: &'a Setup,
}

struct Pattern {
    name: &'static str,
    applies: fn(&Case) -> bool,
    cause: &'static str,
    remedy: fn(&Case) -> &'static str,
}

/// The likely cause and remedy, where the pattern is known. The first that applies wins, so the specific ones come first.
pub fn advice_for(finding: &Finding, setup: &Setup) -> Option<Advice> {
    let case = Case { finding, language: Language::of(finding), setup };
    let pattern = outside::PATTERNS.iter().chain(in_process::PATTERNS).find(|pattern| (pattern.applies)(&case))?;
    Some(Advice { pattern: pattern.name, cause: pattern.cause, remedy: (pattern.remedy)(&case) })
}

impl Case<'_> {
    fn is_on(&self, region: Region) -> bool {
        self.finding.owner.region == Some(region)
    }

    fn is_written_in(&self, names: &[&str]) -> bool {
        let freed_by = self.finding.discarded.iter().flat_map(|discarded| &discarded.by);
        self.finding
            .written_by
            .iter()
            .chain(freed_by)
            .any(|frame| names.iter().any(|name| frame.function.contains(name)))
    }

    fn has_detail(&self, words: &str) -> bool {
        self.finding.owner.detail.as_deref().is_some_and(|detail| detail.contains(words))
    }
}
