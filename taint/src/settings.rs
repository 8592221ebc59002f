//! Everything that a user chooses about tracking.

use serde::{Deserialize, Serialize};

use crate::policy::Policy;
use crate::source::Sources;

/// Rises whenever a rule changes, so that tags cached under the old rules are not used.
const RULES_VERSION: u32 = 1;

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
    /// Text that is equal for two settings only if they give a recording the same tags.
    pub fn cache_key(&self) -> String {
        let mut declassified: Vec<_> = self.declassify.iter().collect();
        declassified.sort();
        declassified.dedup();
        format!("{RULES_VERSION} {:?} {} {declassified:?}", self.sources.to_string(), self.policy)
    }
}
