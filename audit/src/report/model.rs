//! What an audit found.

use std::fmt;

use serde::Serialize;
use sysemu_flows::{Finding, Space, Tracking};
use sysemu_guest::{Frame, Instant, OwnerKind};
use sysemu_session::program::Termination;

use super::baseline::Fixed;
use crate::choices::Scope;

/// The answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// What counts stays below the limits.
    Clean,
    /// It does not.
    Leak,
    /// The run cannot show that the program is clean.
    Inconclusive,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Clean => "clean",
            Self::Leak => "leak",
            Self::Inconclusive => "inconclusive",
        })
    }
}

/// Why a finding is listed but not counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Excuse {
    /// `--allow` matches it.
    Allow,
    /// The `--baseline` report holds it.
    Baseline,
    /// It is in locked memory, and there are no more such copies than `--allow-locked` says.
    Locked,
    /// `--forms` leaves its form out.
    Forms,
    /// It belongs to another process than `--process`.
    Process,
    /// It is a hash, a signature or a ciphertext that the program published.
    Published,
    /// The program published it, and nothing shows whether it is one-way.
    Undecided,
    /// It is the armour, the structure or the public key of a key file.
    Public,
    /// It is what a computation left in a dead stack frame.
    Scrap,
    /// With other secrets it is the same, or one of a few values.
    Choice,
    /// It is computed output that is too short to give the secret away.
    Brief,
    /// It was there when the run ended, and no check had come.
    Unchecked,
    /// It is outside `--scope`.
    Scope,
}

impl fmt::Display for Excuse {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Allow => "matched by --allow",
            Self::Baseline => "in the baseline",
            Self::Locked => "within --allow-locked",
            Self::Brief => "output that is too short to give the secret away",
            Self::Forms => "left out by --forms",
            Self::Process => "outside --process",
            Self::Published => "one-way, and published by the program",
            Self::Undecided => "published, and perhaps one-way",
            Self::Public => "a public part of the key file",
            Self::Scrap => "scraps of computation in dead stack frames",
            Self::Choice => "a constant or a choice, as twin runs show",
            Self::Unchecked => "there when the run ended",
            Self::Scope => "counts under --scope system",
        })
    }
}

/// What is known about a pattern of leak.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Advice {
    /// A stable name for the pattern.
    pub pattern: &'static str,
    pub cause: &'static str,
    pub remedy: &'static str,
}

/// The state of the memory that holds a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct MemoryUse {
    /// Whether it is in use, and not freed.
    pub live: bool,
    /// Whether it is kept out of swap.
    pub locked: bool,
    /// Whether a core dump would hold it.
    pub dumped: bool,
}

impl MemoryUse {
    pub(crate) fn of(finding: &Finding) -> Option<Self> {
        let (state, is_mapped) = (finding.owner.state, finding.owner.kind == OwnerKind::Process);
        let (locked, dumped) = (is_mapped && state.is_locked, is_mapped && state.is_dumped);
        (finding.space == Space::Ram).then_some(Self { live: finding.is_live(), locked, dumped })
    }
}

/// A finding, and what the audit makes of it.
#[derive(Clone, Debug, Serialize)]
pub struct Judged {
    #[serde(flatten)]
    pub finding: Finding,
    /// The names of the checks at which it was there.
    pub seen_at: Vec<String>,
    /// The same after a rebuild.
    pub fingerprint: String,
    /// The writer to blame: the innermost in the program's own source.
    pub culprit: Option<Frame>,
    /// Likewise among the callers that let go of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub discard_culprit: Option<Frame>,
    /// Absent if it is not in RAM.
    pub memory: Option<MemoryUse>,
    /// Why it does not count, if it does not.
    pub excuse: Option<Excuse>,
    /// Whether it lived longer than `--max-lifetime`.
    pub outlived: bool,
    pub advice: Option<Advice>,
}

/// One moment at which the program was judged.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    /// The `--at` value that was hit, or the name of the script's `check`.
    pub name: String,
    #[serde(flatten)]
    pub at: Instant,
    /// How many tainted bytes counted then.
    pub counted_bytes: u64,
    pub verdict: Verdict,
}

/// How many runs with other secrets there were, by how closely they followed the audited one.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct TwinSummary {
    /// They ran as many instructions to the same end.
    pub identical: usize,
    /// They took other branches, and came through the same checks to the same end.
    pub alike: usize,
    /// They went another way, as when a program refuses a secret.
    pub parted: usize,
}

/// The result of an audit. It holds the secret's value only if that was asked for.
#[derive(Clone, Debug, Serialize)]
pub struct AuditReport {
    pub verdict: Verdict,
    /// Everything that keeps the run from showing that the program is clean.
    pub reasons: Vec<String>,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Absent if it was still running.
    pub exit: Option<Termination>,
    /// What it printed, with all that depends on the secret blanked out.
    pub output: String,
    /// The level of the emulated processor.
    pub cpu: String,
    pub via: String,
    pub secret_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    pub scope: Scope,
    pub min_bytes: u64,
    /// Where the run ended.
    #[serde(flatten)]
    pub at: Instant,
    #[serde(flatten)]
    pub tracking: Tracking,
    pub twins: TwinSummary,
    pub checks: Vec<Check>,
    /// Those that count come first, ranked.
    pub findings: Vec<Judged>,
    /// The entries of the baseline that are gone.
    pub fixed: Vec<Fixed>,
}
