//! The findings of an earlier report, which excuse as many and as large ones of their kind, and no more.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sysemu_core::PAGE_BYTES;
use sysemu_flows::Finding;

use super::fingerprint::fingerprint;

/// An earlier report.
#[derive(Clone, Debug, Default)]
pub struct Baseline {
    findings: Vec<Finding>,
    /// For each of them, whether it was held against the program, or would have been but for a baseline.
    were_leaks: Vec<bool>,
}

/// An entry of the baseline that the program no longer leaves.
#[derive(Clone, Debug, Serialize)]
pub struct Fixed {
    #[serde(flatten)]
    pub finding: Finding,
    pub fingerprint: String,
}

/// How the findings of a run compare with a baseline.
pub struct Claims {
    /// For each finding, how many of the copies that it stands for are excused.
    pub excused: Vec<u64>,
    pub fixed: Vec<Fixed>,
}

/// A copy with its repeats. It is two findings if it straddles two pages.
struct Entry {
    findings: Vec<usize>,
    length: u64,
    count: u64,
}

impl Baseline {
    /// Reads a `--json` report.
    pub fn load(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Listed {
            #[serde(flatten)]
            finding: Finding,
            excuse: Option<String>,
        }
        #[derive(Deserialize)]
        struct Earlier {
            findings: Vec<Listed>,
        }
        let earlier: Earlier = serde_json::from_str(&sysemu_text::read_file(path)?)
            .with_context(|| format!("{} is not a report from `sysemu audit --json`", path.display()))?;
        // What was harmless then excuses nothing that is harmful now.
        let is_harmless = |it: &Listed| {
            matches!(it.excuse.as_deref(), Some("published" | "public" | "choice" | "scrap" | "brief" | "locked"))
        };
        let listed = earlier.findings.into_iter().filter(|it| !is_harmless(it));
        let (findings, were_leaks) =
            listed.map(|it| (it.finding, matches!(it.excuse.as_deref(), None | Some("baseline")))).unzip();
        Ok(Self { findings, were_leaks })
    }

    /// Whether there is none.
    pub(crate) fn is_empty(&self) -> bool {
        self.findings.is_empty()
    }

    /// Gives each of `findings`, the largest first, the smallest entry of its kind that is at least as large.
    ///
    /// Each comes as a report shows it and as it is, which is how `--show-secret` shows it.
    pub(crate) fn claim(&self, findings: &[[&Finding; 2]]) -> Claims {
        let mut held = entries(self.findings.iter().map(|finding| (fingerprint(finding), finding)));
        let kind = |spellings: &[&Finding; 2]| {
            spellings.map(fingerprint).into_iter().find(|kind| held.contains_key(kind)).unwrap_or_default()
        };
        let wanted = entries(findings.iter().map(|spellings| (kind(spellings), spellings[0])));
        let mut excused = vec![0; findings.len()];
        for (kind, wanted) in wanted {
            let Some(held) = held.get_mut(&kind) else { continue };
            let (mut large_enough, mut next) = (Vec::new(), 0);
            for Entry { findings, length, count } in wanted {
                while held.get(next).is_some_and(|entry| entry.length >= length) {
                    large_enough.push(next);
                    next += 1;
                }
                let mut granted = 0;
                while let Some(&index) = large_enough.last().filter(|_| granted < count) {
                    let taken = held[index].count.min(count - granted);
                    (held[index].count, granted) = (held[index].count - taken, granted + taken);
                    large_enough.pop_if(|_| held[index].count == 0);
                }
                findings.into_iter().for_each(|index| excused[index] = granted);
            }
        }
        let left = held.into_iter().flat_map(|(kind, held)| held.into_iter().map(move |entry| (kind.clone(), entry)));
        let fixed = left.filter(|(_, entry)| entry.count > 0 && self.were_leaks[entry.findings[0]]).map(
            |(fingerprint, entry)| Fixed {
                finding: Finding {
                    repeats: entry.count - 1,
                    counted: None,
                    ..self.findings[entry.findings[0]].clone()
                },
                fingerprint,
            },
        );
        Claims { excused, fixed: fixed.collect() }
    }
}

/// The entries of each kind, the largest first.
fn entries<'a>(findings: impl Iterator<Item = (String, &'a Finding)>) -> BTreeMap<String, Vec<Entry>> {
    let mut findings: Vec<_> = findings.enumerate().collect();
    findings.sort_by_key(|(_, (_, finding))| finding.virtual_address);
    let (mut all, mut open) = (BTreeMap::<String, Vec<Entry>>::new(), HashMap::new());
    for (index, (kind, finding)) in findings {
        let entries = all.entry(kind.clone()).or_default();
        let edge = |offset: u64| {
            let address =
                finding.virtual_address?.checked_add(offset).filter(|it| it.is_multiple_of(PAGE_BYTES as u64));
            Some((kind.clone(), finding.owner.pid, address.filter(|_| finding.repeats == 0)?))
        };
        let at = edge(0).and_then(|start| open.remove(&start)).unwrap_or_else(|| {
            entries.push(Entry { findings: Vec::new(), length: 0, count: finding.repeats.saturating_add(1) });
            entries.len() - 1
        });
        entries[at].findings.push(index);
        entries[at].length = entries[at].length.saturating_add(finding.length);
        open.extend(edge(finding.length).map(|end| (end, at)));
    }
    all.values_mut().for_each(|entries| entries.sort_by_key(|entry| Reverse(entry.length)));
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each copy is an address, a length and a number of repeats. Returns what is excused, and the fixed lengths.
    fn compare(earlier: &[(u64, u64, u64)], now: &[(u64, u64, u64)]) -> (Vec<u64>, Vec<u64>) {
        let finding =
            |&(at, length, repeats): &_| Finding { virtual_address: Some(at), length, repeats, ..Finding::default() };
        let baseline =
            Baseline { findings: earlier.iter().map(finding).collect(), were_leaks: vec![true; earlier.len()] };
        let now: Vec<_> = now.iter().map(finding).collect();
        let claims = baseline.claim(&now.iter().map(|it| [it, it]).collect::<Vec<_>>());
        (claims.excused, claims.fixed.iter().map(|fixed| fixed.finding.length).collect())
    }

    #[test]
    fn an_entry_excuses_one_copy_that_is_no_larger() {
        assert_eq!(compare(&[(8, 4, 0)], &[(8, 23, 0)]), (vec![0], vec![4]));
        assert_eq!(compare(&[(8, 24, 0)], &[(8, 20, 0), (64, 24, 0)]), (vec![0, 1], vec![]));
        assert_eq!(compare(&[(8, 24, 0), (64, 8, 0)], &[(8, 8, 0)]), (vec![1], vec![24]));
        assert_eq!(compare(&[(8, 24, 99)], &[(8, 24, 0), (64, 24, 199)]), (vec![1, 99], vec![]));
    }

    #[test]
    fn a_copy_that_straddles_two_pages_is_one() {
        let (whole, halves) = ([(8, 24, 0)], [(4090, 6, 0), (4096, 18, 0)]);
        assert_eq!(compare(&whole, &halves), (vec![1, 1], vec![]));
        assert_eq!(compare(&halves, &whole), (vec![1], vec![]));
    }
}
