//! One HTML page that needs no other file. Its words are made here, and `page.js` draws them.

use std::io::{self, Write};

use serde::Serialize;
use sysemu_audit::{AuditReport, Judged, Verdict};
use sysemu_flows::{Finding, Form, Overview, Space};
use sysemu_guest::Frame;
use sysemu_motes::Activity;
use sysemu_text::Count;

use super::audit::{circumstances, counted_and_others, headline};
use super::finding::{Call, Location, Whose, write_rules};

/// A page shows this many copies, best first.
const MAX_COPIES: usize = 3_000;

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
    memory_bytes: u64,
    end_ns: u64,
    marks: Vec<(String, u64)>,
    /// Guest times, with the tainted bytes from then on.
    samples: Vec<(u64, u64)>,
    copies: Vec<Card>,
    chains: Vec<Vec<Card>>,
}

#[derive(Serialize)]
struct Judgement {
    verdict: Verdict,
    counted: Vec<JudgedCard>,
    others: Vec<JudgedCard>,
}

#[derive(Serialize)]
struct JudgedCard {
    copy: Card,
    remarks: Vec<(&'static str, String)>,
}

/// A finding in words.
#[derive(Serialize)]
struct Card {
    form: Form,
    bytes: u64,
    owner: String,
    place: String,
    in_ram: bool,
    address: u64,
    born_ns: Option<u64>,
    died_ns: Option<u64>,
    rewrites: Option<u64>,
    written_by: Vec<String>,
    ended_by: Vec<String>,
}

impl From<&Finding> for Card {
    fn from(finding: &Finding) -> Self {
        let calls = |stack: &[Frame]| stack.iter().map(|frame| Call(frame).to_string()).collect();
        Self {
            form: finding.form,
            bytes: finding.tainted_bytes,
            owner: Whose(&finding.owner).to_string(),
            place: Location(finding).to_string(),
            in_ram: finding.space == Space::Ram,
            address: finding.address,
            born_ns: finding.born_ns,
            died_ns: finding.died_ns,
            rewrites: finding.rewrites,
            written_by: calls(&finding.written_by),
            ended_by: finding.ended_by.as_ref().map(|ending| calls(&ending.by)).unwrap_or_default(),
        }
    }
}

impl From<&Judged> for JudgedCard {
    fn from(judged: &Judged) -> Self {
        let advice = judged.advice.filter(|_| judged.excuse.is_none());
        let remarks = [
            ("To blame", judged.culprit.as_ref().map(|frame| Call(frame).to_string())),
            ("Seen at", Some(judged.seen_at.join(", ")).filter(|checks| !checks.is_empty())),
            ("Lifetime", judged.outlived.then(|| "longer than --max-lifetime".into())),
            ("Not counted", judged.excuse.map(|excuse| excuse.to_string())),
            ("Likely cause", advice.map(|advice| advice.cause.into())),
            ("Remedy", advice.map(|advice| advice.remedy.into())),
        ];
        let remarks = remarks.into_iter().filter_map(|(heading, text)| Some((heading, text?))).collect();
        Self { copy: (&judged.finding).into(), remarks }
    }
}

impl Page {
    /// The page of any recording.
    pub fn new(title: String, Overview { lifetime, chains, marks, memory_bytes, .. }: &Overview) -> Self {
        let nanoseconds = |seconds: f64| (seconds * 1e9).round() as u64;
        let mut rules = Vec::new();
        write_rules(&mut rules, &lifetime.tracking).expect("a vector takes any text");
        let left_out = lifetime.findings.len().saturating_sub(MAX_COPIES) as u64;
        let mut shown: Vec<_> = lifetime.findings.iter().collect();
        // What is still there at the end is left out last.
        shown.sort_by_key(|finding| finding.died.is_some());
        shown.truncate(MAX_COPIES);
        shown.sort_by_key(|finding| finding.rank_key());
        let warnings = [
            (left_out > 0).then(|| {
                format!("The {} copies that give least away are left out; `query --lifetime` has all.", Count(left_out))
            }),
            lifetime.tracking.runaway.is_some().then(|| "Taint ran away, so derived findings mean little.".into()),
        ];
        let end_ns = nanoseconds(lifetime.at.seconds);
        let chains = chains.iter().filter(|chain| !chain.links.is_empty());
        Self {
            title,
            summary: String::from_utf8_lossy(&rules).into_owned(),
            warnings: warnings.into_iter().flatten().collect(),
            audit: None,
            network: None,
            shows_taint: true,
            memory_bytes: *memory_bytes,
            end_ns,
            marks: marks
                .iter()
                .map(|mark| (mark.name.clone(), mark.moment.time.0))
                .filter(|mark| mark.1 <= end_ns)
                .collect(),
            samples: lifetime.timeline.iter().map(|it| (nanoseconds(it.at.seconds), it.tainted_bytes)).collect(),
            copies: shown.into_iter().map(Card::from).collect(),
            chains: chains.map(|chain| chain.links.iter().map(|link| Card::from(&link.copy)).collect()).collect(),
        }
    }

    /// The page of an audit, which starts with its verdict.
    pub fn of_audit(report: &AuditReport, overview: &Overview) -> Self {
        let page = Self::new(headline(report), overview);
        let (counted, others) = counted_and_others(report);
        let cards = |findings: Vec<&Judged>| findings.into_iter().take(MAX_COPIES).map(JudgedCard::from).collect();
        Self {
            summary: format!("{} {}", circumstances(report), page.summary),
            warnings: [&report.reasons[..], &page.warnings].concat(),
            audit: Some(Judgement { verdict: report.verdict, counted: cards(counted), others: cards(others) }),
            ..page
        }
    }

    /// The page of a network, with its `taint` if that is tracked.
    pub fn of_network(title: String, network: Activity, taint: Option<&Overview>) -> Self {
        let mut page =
            taint.map_or_else(|| Self { title: title.clone(), ..Self::default() }, |it| Self::new(title.clone(), it));
        page.warnings.extend((network.timeline_end_ns < network.end_ns).then(|| {
            let seconds = network.timeline_end_ns as f64 / 1e9;
            format!("The timeline is full at {seconds:.3} s; --mote ID shows one mote for longer. The tables cover the whole run.")
        }));
        Self { network: Some(network), ..page }
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        // Without a `<`, guest text cannot end the element that holds it. It goes in last, so it is never searched.
        let data = serde_json::to_string(self)?.replace('<', r"\u003c");
        let frame = include_str!("page.html").replace("{{style}}", include_str!("page.css"));
        out.write_all(
            frame
                .replace("{{script}}", concat!(include_str!("page.js"), include_str!("network.js")))
                .replace("{{data}}", &data)
                .as_bytes(),
        )
    }
}
