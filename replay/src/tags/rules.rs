//! Everything that decides the tags of a run.

use std::ops::Range;
use std::sync::Arc;

use sysemu_checkpoints::{Digest, encoding};
use sysemu_core::{Pass, Probe, RestoreError, Section};
use sysemu_taint::{Cut, Settings, TaintPass};

use crate::build::build_identity;

/// A probe that changes tags, as `--declassify` does. It runs wherever tags are derived, from the first tainted input
/// on, and its state is part of each checkpoint of tags.
pub trait TagEditor: Probe + Send {
    /// What it has to remember, such as the calls that are under way.
    fn save(&self) -> Section;

    /// Returns to what [`save`](Self::save) gave.
    fn restore(&mut self, saved: &Section) -> Result<(), RestoreError>;
}

/// Makes a [`TagEditor`] that has seen nothing yet.
pub type NewEditor = Arc<dyn Fn() -> Box<dyn TagEditor> + Send + Sync>;

/// A user's settings, with their names resolved against the guest. The default tracks nothing.
#[derive(Clone, Default)]
pub struct Rules {
    /// The sources, the policy and the declassified functions.
    pub settings: Settings,
    /// Where tags stop.
    pub cuts: Vec<Cut>,
    /// What it does must follow from `settings` and `cuts`, which key the cache.
    pub editor: Option<NewEditor>,
    /// What is tainted at power-on. It too must follow from `settings`.
    pub initial: Vec<InitialTag>,
}

/// Bytes of a processor's memory that a source names.
#[derive(Clone, Debug)]
pub struct InitialTag {
    /// The processor's index.
    pub processor: usize,
    /// Physical addresses.
    pub range: Range<u64>,
    /// The source's tag.
    pub tag: u8,
}

impl Rules {
    /// Rules with no editor.
    pub fn new(settings: Settings, cuts: Vec<Cut>) -> Self {
        Self { settings, cuts, editor: None, initial: Vec::new() }
    }

    /// Whether anything can be tainted.
    pub fn tracks(&self) -> bool {
        !self.settings.sources.is_empty()
    }

    pub(crate) fn pass(&self) -> Option<Arc<dyn Pass>> {
        self.tracks().then(|| Arc::new(TaintPass::new(self.settings.policy, &self.cuts)) as Arc<dyn Pass>)
    }

    pub(crate) fn new_editor(&self) -> Option<Box<dyn TagEditor>> {
        self.editor.as_ref().filter(|_| self.tracks()).map(|new| new())
    }

    /// Equal for two rules only if they give a recording the same tags, which another build may not.
    pub(crate) fn digest(&self) -> Digest {
        let key = (build_identity(), self.settings.cache_key(), &self.cuts, self.editor.is_some());
        Digest::of(&encoding::encode(&key))
    }
}
