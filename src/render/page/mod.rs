//! One HTML page that needs no other file. Its words are made here, and its scripts draw them.

mod cards;
mod source;

use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use sysemu_audit::{AuditReport, Judged, Verdict};
use sysemu_flows::{Chain, Finding, Overview};
use sysemu_guest::OwnerKind;
use sysemu_linux::PRIVATE_FOLDER;
use sysemu_motes::Activity;
use sysemu_text::Count;

use super::audit::{by_cause, circumstances, counted_and_others, headline, more_like_it};
use super::finding::{write_caveats, write_rules};
use super::text_of;
use cards::{Blame, Card, CardWriter, Tables};
pub use source::SourceLines;

/// A page holds this many copies, best first.
const MAX_COPIES: usize = 500_000;

/// What the page's script reads. It never holds the secret's bytes.
#[derive(Default, Serialize)]
pub struct Page {
    title: String,
    summary: String,
    warnings: Vec<String>,
    audit: Option<Judgement>,
    network: Option<Activity>,
    /// Whether the rest is filled in.
    shows_taint: bool,
    /// The policy and the cuts.
    rules: String,
    memory_bytes: u64,
    end_ns: u64,
    marks: Vec<(String, u64)>,
    /// Guest times, with the tainted bytes from then on.
    samples: Vec<(u64, u64)>,
    copies: Vec<Card>,
    chains: Vec<Vec<ChainLink>>,
    #[serde(flatten)]
    tables: Tables,
}

#[derive(Serialize)]
struct Judgement {
    verdict: Verdict,
    counted: Vec<Cause>,
    others: Vec<Cause>,
}

/// The first of the findings that have one cause.
#[derive(Serialize)]
struct Cause {
    copy: Card,
    blamed: Vec<(&'static str, Blame)>,
    remarks: Vec<(&'static str, String)>,
}

#[derive(Serialize)]
struct ChainLink {
    copy: Card,
    /// Whether it is only on its way through the kernel, or through sysemu's own delivery.
    in_transit: bool,
}

impl Page {
    pub fn titled(title: String) -> Self {
        Self { title, ..Self::default() }
    }

    /// The page of any recording with taint.
    pub fn of_taint(title: String, overview: &Overview, source: &SourceLines) -> Self {
        let mut cards = CardWriter::new(&overview.remaining, source);
        let summary = text_of(|out| write_rules(out, &overview.lifetime.tracking, false));
        let page = Self::with_history(title, overview, &mut cards);
        Self { summary, tables: cards.tables, ..page }
    }

    /// The page of an audit, which starts with its verdict.
    pub fn of_audit(report: &AuditReport, overview: &Overview, source: &SourceLines) -> Self {
        let mut cards = CardWriter::new(&overview.remaining, source);
        let page = Self::with_history(headline(report), overview, &mut cards);
        let [counted, others] = <[_; 2]>::from(counted_and_others(report))
            .map(|findings| by_cause(&findings).iter().map(|group| cause(group, &mut cards)).collect());
        let caveats = text_of(|out| write_caveats(out, &report.tracking, false));
        Self {
            summary: format!("{} {caveats}", circumstances(report, false)),
            rules: format!("{} {}", circumstances(report, true), page.rules),
            warnings: [&report.reasons[..], &page.warnings].concat(),
            audit: Some(Judgement { verdict: report.verdict, counted, others }),
            tables: cards.tables,
            ..page
        }
    }

    pub fn with_network(mut self, network: Activity) -> Self {
        self.warnings.extend((network.timeline_end_ns < network.end_ns).then(|| {
            let seconds = network.timeline_end_ns as f64 / 1e9;
            format!("The timeline is full at {seconds:.3} s; --mote ID shows one mote for longer. The tables cover the whole run.")
        }));
        Self { network: Some(network), ..self }
    }

    /// How many copies it shows.
    pub fn copies(&self) -> usize {
        self.copies.len()
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        const SCRIPT: &str = concat!(include_str!("page.js"), include_str!("history.js"), include_str!("network.js"));
        // Without a `<`, guest text cannot end the element that holds it. It goes in last, so it is never searched.
        let data = serde_json::to_string(self)?.replace('<', r"\u003c");
        let frame = include_str!("page.html").replace("{{style}}", include_str!("page.css"));
        out.write_all(frame.replace("{{script}}", SCRIPT).replace("{{data}}", &data).as_bytes())
    }

    fn with_history(title: String, overview: &Overview, cards: &mut CardWriter) -> Self {
        let Overview { lifetime, chains, marks, memory_bytes, .. } = overview;
        let nanoseconds = |seconds: f64| (seconds * 1e9).round() as u64;
        let left_out = lifetime.findings.len().saturating_sub(MAX_COPIES) as u64;
        let mut shown: Vec<_> = lifetime.findings.iter().collect();
        // What is still there at the end is left out last.
        shown.sort_by_key(|finding| finding.died.is_some());
        shown.truncate(MAX_COPIES);
        shown.sort_by_key(|finding| finding.rank_key());
        let warnings = [
            (left_out > 0).then(|| {
                format!("The {} lowest-ranked copies are left out; `query --lifetime --json` has all.", Count(left_out))
            }),
            (lifetime.undescribed > 0).then(|| {
                let count = Count(lifetime.undescribed);
                format!("The {count} lowest-ranked copies have no writer, and no owner at birth: those are looked up for the first ones only.")
            }),
            lifetime.tracking.runaway.is_some().then(|| "Taint ran away, so derived findings mean little.".into()),
        ];
        let end_ns = nanoseconds(lifetime.at.seconds);
        let marks = marks.iter().map(|mark| (mark.name.clone(), mark.moment.time.0));
        Self {
            warnings: warnings.into_iter().flatten().collect(),
            shows_taint: true,
            rules: text_of(|out| write_rules(out, &lifetime.tracking, true)),
            memory_bytes: *memory_bytes,
            end_ns,
            marks: marks.filter(|mark| mark.1 <= end_ns).collect(),
            samples: lifetime.timeline.iter().map(|it| (nanoseconds(it.at.seconds), it.tainted_bytes)).collect(),
            copies: shown.into_iter().map(|finding| cards.card_with_last_owner(finding)).collect(),
            chains: chains.iter().filter(|chain| !chain.links.is_empty()).map(|chain| links(chain, cards)).collect(),
            ..Self::titled(title)
        }
    }
}

fn cause(group: &[&Judged], cards: &mut CardWriter) -> Cause {
    let judged = group[0];
    let advice = judged.advice.filter(|_| judged.excuse.is_none());
    let blamed = [("Written in", &judged.culprit), ("Let go of in", &judged.discard_culprit)];
    let remarks = [
        ("Likely cause", advice.map(|advice| advice.cause.into())),
        ("Fix", advice.map(|advice| advice.remedy.into())),
        ("Not counted", judged.excuse.map(|excuse| excuse.to_string())),
        ("Lifetime", judged.outlived.then(|| "longer than --max-lifetime".into())),
        ("Seen at", Some(judged.seen_at.join(", ")).filter(|checks| !checks.is_empty())),
        ("Also", more_like_it(group)),
    ];
    Cause {
        copy: cards.card(&judged.finding),
        blamed: blamed.into_iter().filter_map(|(heading, it)| Some((heading, cards.blame(it.as_ref()?)))).collect(),
        remarks: remarks.into_iter().filter_map(|(heading, text)| Some((heading, text?))).collect(),
    }
}

fn links(chain: &Chain, cards: &mut CardWriter) -> Vec<ChainLink> {
    let is_plumbing = |Finding { mote, owner, .. }: &Finding| {
        let is_sysemus = owner.path.as_ref().is_some_and(|path| Path::new(path).starts_with(PRIVATE_FOLDER));
        is_sysemus || mote.is_none() && matches!(owner.kind, OwnerKind::Kernel | OwnerKind::Device)
    };
    let link = |(number, copy): (usize, &Finding)| ChainLink {
        copy: cards.card(copy),
        in_transit: number < chain.links.len() && is_plumbing(copy),
    };
    (1..).zip(chain.links.iter().map(|link| &link.copy)).map(link).collect()
}
