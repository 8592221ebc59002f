//! How a manipulated network compares with an honest one.

use std::path::PathBuf;

use serde::Serialize;
use sysemu_symbolic::Location;

use crate::metric::Metric;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// With every seed, the statement ran more often and the metric moved the same way; on average, past the threshold.
    Manipulable,
    Resisted,
    /// No control flow leads to the statement.
    Unreachable,
    Inconclusive,
}

#[derive(Clone, Debug, Serialize)]
pub struct Manipulation {
    pub verdict: Verdict,
    pub statement: String,
    pub metric: Metric,
    pub seeds: Vec<u64>,
    pub honest: Runs,
    pub manipulated: Runs,
    /// The adversary's frames that reached the target, over all seeds.
    pub frames: u64,
    pub rewritten_frames: u64,
    pub fields: Vec<Field>,
    /// Each way from a rewritten frame to the statement, as the branches that the frame decides.
    pub paths: Vec<Vec<Location>>,
    pub timed_out: bool,
    /// Why a manipulation may have been missed.
    pub limitations: Vec<String>,
}

/// One run for each seed.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Runs {
    /// The mean.
    pub metric: f64,
    pub metrics: Vec<f64>,
    /// How often the target ran the statement.
    pub statements: Vec<u64>,
    /// Empty unless they were kept.
    pub recordings: Vec<PathBuf>,
}

/// A byte that was changed.
#[derive(Clone, Debug, Serialize)]
pub struct Field {
    /// From the frame control field.
    pub offset: usize,
    pub frames: u64,
    /// In the first of them.
    pub from: u8,
    pub to: u8,
}
