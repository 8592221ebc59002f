//! Giving each input its tag.

use serde::{Deserialize, Serialize};
use sysemu_taint::{Source, Tagger, TaintError};

use super::rules::Rules;
use crate::entry::{Action, TaggedPlace};

/// What the input port knows about taint. It follows from the rules and the log alone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PortState {
    pub tagger: Tagger,
    /// How many tainted bytes have entered.
    pub delivered: u64,
    tracks: bool,
    /// Whether a source lies inside the machine, so that tags can appear without an entry in the log.
    inner_source: bool,
}

impl PortState {
    pub fn new(rules: &Rules) -> Self {
        let sources = &rules.settings.sources;
        let inner_source = sources
            .iter()
            .any(|listed| matches!(listed.source, Source::Radio | Source::Adc | Source::AdcOf(_) | Source::Symbol(_)));
        let delivered = rules.initial.iter().map(|initial| initial.range.end - initial.range.start).sum();
        Self { tagger: Tagger::new(sources), delivered, tracks: rules.tracks(), inner_source }
    }

    pub fn may_have_tags(&self) -> bool {
        self.delivered > 0 || self.inner_source
    }

    /// Takes note of `action`, and returns the tag of its bytes.
    pub fn follow(&mut self, action: &Action) -> Result<u8, TaintError> {
        let (source, bytes) = match action {
            Action::Input { source: Some(source), bytes, .. } => (source, bytes.len() as u64),
            Action::Tag { source, places } => (source, places.iter().map(size).fold(0, u64::saturating_add)),
            Action::TaintOn(label) => {
                return self.tagger.switch_on(label.as_deref().filter(|_| self.tracks)).map(|()| 0);
            }
            Action::TaintOff => {
                self.tagger.switch_off();
                return Ok(0);
            }
            Action::Input { source: None, .. } | Action::Mark(_) => return Ok(0),
        };
        let tag = self.tagger.tag(source);
        self.delivered = self.delivered.saturating_add(if tag == 0 { 0 } else { bytes });
        Ok(tag)
    }
}

fn size(place: &TaggedPlace) -> u64 {
    match place {
        TaggedPlace::Memory(range) => range.end.saturating_sub(range.start),
        TaggedPlace::Register(_) => size_of::<u64>() as u64,
    }
}
