//! Everything that a user chooses about tracking.

use serde::{Deserialize, Serialize};

use crate::policy::Policy;
use crate::source::Sources;

/// The values of `--taint`, `--policy` and `--declassify`. With a recording, they determine every tag.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Settings {
    /// What is tainted as it enters.
    pub sources: Sources,
    /// How tags spread.
    pub policy: Policy,
    /// The names of functions whose results are clean.
    pub declassify: Vec<String>,
}

impl Settings {
    /// Text that is equal for two settings only if, in one build, they give a recording the same tags.
    pub fn cache_key(&self) -> String {
        let mut declassified: Vec<_> = self.declassify.iter().collect();
        declassified.sort();
        declassified.dedup();
        format!("{:?} {} {declassified:?}", self.sources.to_string(), self.policy)
    }
}
