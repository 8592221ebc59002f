//! The way that a tainted byte took from its source.

use serde::Serialize;

use super::finding::Finding;
use super::snapshot::Tracking;
use sysemu_guest::Instant;

/// How a link's bytes came from those of the link before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    /// They came from outside the machine, or got their tags where they lay: this is the first link.
    Input,
    /// They were moved unchanged.
    Copied,
    /// They were computed, or looked up in a table.
    Computed,
}

/// One copy on the way.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Link {
    /// How it came about.
    pub step: Step,
    /// Where the byte lies within the copy.
    pub offset: u64,
    /// The copy, as it was when the next link was made from it.
    #[serde(flatten)]
    pub copy: Finding,
}

/// Where a chain begins.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Origin {
    /// The labels that the byte had on entry.
    pub labels: Vec<String>,
    /// When the guest took it.
    #[serde(flatten)]
    pub at: Instant,
}

/// The answer to `query --why`.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Chain {
    /// The moment asked about.
    #[serde(flatten)]
    pub at: Instant,
    /// The rules in force.
    #[serde(flatten)]
    pub tracking: Tracking,
    /// The address asked about, as a finding would give it.
    pub address: u64,
    /// Whether the byte there is tainted. If not, the chain is empty.
    pub tainted: bool,
    /// The source, unless the chain could not be followed that far.
    pub origin: Option<Origin>,
    /// The copies, from the source to the place asked about.
    #[serde(rename = "chain")]
    pub links: Vec<Link>,
}
