//! The one form of every check's report: a verdict, the findings that count, and those that are excused.

use std::io::{self, Write};

use glob::Pattern;
use serde::Serialize;
use serde_json::{Value, json};
use sysemu_guest::Frame;
use sysemu_text::Count;
use sysemu_tools::{Obstacle, Unchecked};

use super::words::{Several, Who};
use crate::output::{Report, Status};
use crate::render::sarif::{Alert, Log, Rule};

/// Findings whose stacks have the same functions this far are the same in a baseline.
const TELLING_FRAMES: usize = 4;

/// The report of a check.
pub trait Check: Report {
    /// That of its subcommand.
    const NAME: &'static str;
    type Finding: Serialize;

    fn findings(&self) -> &[Self::Finding];

    fn findings_mut(&mut self) -> &mut Vec<Self::Finding>;

    /// Why having no findings would prove nothing. Each is a sentence that gives the remedy.
    fn doubts(&self) -> Vec<String>;

    fn describe(finding: &Self::Finding) -> Description<'_>;
}

/// What all findings have.
pub struct Description<'a> {
    pub rule: Rule,
    /// One sentence.
    pub message: String,
    /// The one to blame first. A race has two.
    pub stacks: Vec<&'a [Frame]>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Clean,
    Found,
    Inconclusive,
}

pub struct Checked<C: Check> {
    report: C,
    verdict: Verdict,
    reasons: Vec<String>,
    excused: Vec<C::Finding>,
    /// How many of the baseline's findings are gone.
    fixed: usize,
}

impl<C: Check> Checked<C> {
    /// Each finding of `baseline` excuses one, of no more bytes.
    pub fn new(mut report: C, allow: &[Pattern], baseline: &[Value]) -> Self {
        let (reasons, mut known) = (report.doubts(), Vec::from_iter(baseline));
        let is_excused = |finding: &mut C::Finding| {
            let (description, bytes) = (C::describe(finding), json!(finding)["bytes"].as_u64());
            let own = fingerprint(&description);
            let alike = |it: &&Value| it["fingerprint"] == own;
            let entry = known.iter().position(|it| alike(it) && it["bytes"].as_u64() >= bytes);
            let is_known = entry.is_some();
            entry.or_else(|| known.iter().position(alike)).into_iter().for_each(|index| _ = known.swap_remove(index));
            is_known || description.stacks.iter().copied().flatten().any(|frame| is_allowed(frame, allow))
        };
        let excused = report.findings_mut().extract_if(.., is_excused).collect();
        let verdict = match (report.findings(), &reasons[..]) {
            ([], []) => Verdict::Clean,
            ([], _) => Verdict::Inconclusive,
            _ => Verdict::Found,
        };
        Self { report, verdict, reasons, excused, fixed: known.len() }
    }

    pub fn status(&self) -> Status {
        match self.verdict {
            Verdict::Clean => Status::Fine,
            Verdict::Found => Status::Found,
            Verdict::Inconclusive => Status::Inconclusive,
        }
    }

    /// `recording` is blamed where no source file is known.
    pub fn write_sarif(&self, out: &mut dyn Write, recording: &str) -> io::Result<()> {
        let described: Vec<_> =
            self.report.findings().iter().map(C::describe).map(|it| (fingerprint(&it), it)).collect();
        let alerts = described.iter().map(|(fingerprint, Description { rule, message, stacks })| Alert {
            rule: *rule,
            level: "error",
            message: message.clone(),
            culprit: stacks[0].first(),
            stack: stacks[0],
            fingerprint,
        });
        let (is_conclusive, properties) = (self.verdict != Verdict::Inconclusive, json!({"verdict": self.verdict}));
        Log { program: recording, alerts: alerts.collect(), is_conclusive, doubts: &self.reasons, properties }
            .write(out)
    }
}

impl<C: Check> Serialize for Checked<C> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let list = |findings: &[C::Finding]| {
            let with_fingerprint = |finding| {
                let mut fields = json!(finding);
                fields["fingerprint"] = fingerprint(&C::describe(finding)).into();
                fields
            };
            Value::from_iter(findings.iter().map(with_fingerprint))
        };
        let mut all = json!(self.report);
        (all["check"], all["verdict"], all["reasons"]) = (C::NAME.into(), json!(self.verdict), json!(self.reasons));
        (all["findings"], all["excused"], all["fixed"]) =
            (list(self.report.findings()), list(&self.excused), self.fixed.into());
        all.serialize(serializer)
    }
}

impl<C: Check> Report for Checked<C> {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        self.report.write_text(out)?;
        if !self.excused.is_empty() {
            writeln!(out, "\nExcused: {}.", Several(self.excused.len() as u64, "more finding"))?;
        }
        if self.fixed > 0 {
            writeln!(out, "Fixed since the baseline: {}.", Count(self.fixed as u64))?;
        }
        let heading = if self.verdict == Verdict::Inconclusive { "INCONCLUSIVE" } else { "There may be more" };
        self.reasons.iter().try_for_each(|reason| writeln!(out, "\n{heading}: {reason}"))
    }
}

/// The doubt that a program which was not checked leaves.
pub fn doubt_of(Unchecked { context, obstacle }: &Unchecked) -> String {
    match obstacle {
        Obstacle::BeganEarlier => {
            format!(
                "{} began before this stretch; start it while recording, or choose others with --process.",
                Who(context)
            )
        }
        Obstacle::Swapped => {
            format!("{} ended with pages in swap, which hides lost blocks; raise --memory.", Who(context))
        }
        Obstacle::StillRunning => {
            format!("{} had not ended, so its lost blocks are not known; check up to its end.", Who(context))
        }
        Obstacle::UnknownMemoryOrder => format!(
            "{} races unless some atomic operations acquire and release, and their order could not be read; build it \
             with -g, keep its source in place, and name each order in its call.",
            Who(context)
        ),
        Obstacle::CrowdedVariable => format!(
            "{} has a variable with more unordered accesses than are remembered; narrow the stretch with --from.",
            Who(context)
        ),
        Obstacle::OutOfIdentities => format!(
            "{} has more blocks in one place than its pointers can tell apart, which hides stale ones; build it for 64 \
             bits, or record a shorter run.",
            Who(context)
        ),
        Obstacle::UnknownKernel => format!(
            "{} races unless its kernel's locks or queues order its tasks, and only FreeRTOS's are known; give a FreeRTOS \
             firmware as ELF with its symbols, or else guard shared data by disabling interrupts.",
            Who(context)
        ),
        Obstacle::UnknownDataEnd => format!(
            "{} has no symbol for the end of its data, so a stack that grows into it is not seen; record its ELF file, \
             with its symbols.",
            Who(context)
        ),
        Obstacle::Runtime(runtime) => format!("{} {runtime}, or choose others with --process.", Who(context)),
    }
}

/// The same after a rebuild: it has no line and no address.
fn fingerprint(Description { rule, stacks, .. }: &Description) -> String {
    let name = |frame: &Frame| match &frame.module {
        Some(module) if frame.function.starts_with(&format!("{module}+")) => module.clone(),
        None if frame.function.starts_with("0x") => "?".into(),
        _ => frame.short_name().into(),
    };
    let mut stacks: Vec<_> =
        stacks.iter().map(|it| Vec::from_iter(it.iter().take(TELLING_FRAMES).map(name)).join("<")).collect();
    stacks.sort();
    format!("{}:{}", rule.id, stacks.join(" "))
}

fn is_allowed(frame: &Frame, allow: &[Pattern]) -> bool {
    let (short, file) = (frame.short_name(), frame.file.as_deref());
    let file_names =
        [file, file.map(crate::render::finding::from_working_folder), file.and_then(|it| it.rsplit('/').next())];
    let mut names =
        [Some(&*frame.function), Some(&*short), frame.module.as_deref()].into_iter().chain(file_names).flatten();
    names.any(|name| allow.iter().any(|pattern| pattern.matches(name)))
}
