//! How a recording is to be replayed.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sysemu_core::Nanos;
use sysemu_taint::Labels;

use crate::description::Engine;
use crate::entry::Entry;
use crate::error::ReplayError;
use crate::file::Recording;
use crate::tags::{PortState, Rules, TagCache, Touches};

/// Told of each further stretch of guest time that has been replayed, from any thread.
pub type Progress = Arc<dyn Fn(Nanos) + Send + Sync>;

/// A recording, with the engine and the rules to replay it under. Clones, and the replayers made from them, share the
/// tags that any of them derives.
#[derive(Clone)]
pub struct Replay {
    pub(super) recording: Recording,
    pub(super) engine: Engine,
    pub(super) rules: Rules,
    pub(super) progress: Option<Progress>,
    tags: Arc<Mutex<TagCache>>,
}

impl Replay {
    /// On the default engine, and without tags.
    pub fn new(recording: &Recording) -> Self {
        let rules = Rules::default();
        let tags = Arc::new(Mutex::new(TagCache::open(None, recording.identity(), &rules)));
        Self { recording: recording.clone(), engine: Engine::default(), rules, progress: None, tags }
    }

    /// Chooses the engine.
    pub fn engine(self, engine: Engine) -> Self {
        Self { engine, ..self }
    }

    /// Derives tags by `rules`. They are cached in the folder `cache`, or else only for as long as this value lives.
    pub fn rules(self, rules: Rules, cache: Option<&Path>) -> Self {
        let tags = Arc::new(Mutex::new(TagCache::open(cache, self.recording.identity(), &rules)));
        Self { rules, tags, ..self }
    }

    /// Reports progress.
    pub fn progress(self, progress: Progress) -> Self {
        Self { progress: Some(progress), ..self }
    }

    /// What is replayed.
    pub fn recording(&self) -> &Recording {
        &self.recording
    }

    /// What tags are derived by.
    pub fn taint_rules(&self) -> &Rules {
        &self.rules
    }

    /// The input log, with the tag that each entry's bytes get. It replays nothing.
    pub fn tagged_entries(&self) -> impl Iterator<Item = Result<(Entry, u8), ReplayError>> + use<> {
        let mut port = PortState::new(&self.rules);
        self.recording.entries().map(move |entry| {
            let entry = entry?;
            let tag = port.follow(&entry.action)?;
            Ok((entry, tag))
        })
    }

    /// Every label that the run names. It replays nothing.
    pub fn labels(&self) -> Result<Labels, ReplayError> {
        let mut port = PortState::new(&self.rules);
        for entry in self.recording.entries() {
            port.follow(&entry?.action)?;
        }
        Ok(port.tagger.labels().clone())
    }

    /// What was written between checkpoint `number` and the next, if the tags of that one have been derived.
    pub fn touches_after(&self, number: usize) -> Option<Arc<Touches>> {
        self.tag_cache().touches(number + 1)
    }

    /// The last checkpoint up to `number` before which no tag can exist, and the port's state there.
    pub(super) fn last_clean_checkpoint(&self, number: usize) -> Result<(usize, PortState), ReplayError> {
        let (mut port, mut log) = (PortState::new(&self.rules), self.recording.entries());
        let mut clean = (0, port.clone());
        for (index, checkpoint) in self.recording.checkpoints().iter().enumerate().take(number + 1) {
            while log.next < checkpoint.position.entries && !port.may_have_tags() {
                let Some(entry) = log.next() else { break };
                port.follow(&entry?.action)?;
            }
            if port.may_have_tags() {
                break;
            }
            clean = (index, port.clone());
        }
        Ok(clean)
    }

    pub(super) fn tag_cache(&self) -> MutexGuard<'_, TagCache> {
        self.tags.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
