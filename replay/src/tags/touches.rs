//! How tagged memory was written between two checkpoints, which spares a search for writers most of its replaying.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sysemu_checkpoints::PageId;
use sysemu_core::{Machine, Nanos, PhysAddr, TaggedStore};

use crate::pages::{page_id, take_deposits};

/// The tagged stores that a machine logs between two checkpoints, which slow it by about two milliseconds, and the
/// least share of each processor.
const MAX_STORES: usize = 10_000;
const MIN_SHARE: usize = 1_000;

/// What is known of the writes to tagged memory between two checkpoints.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Touches {
    pages: BTreeMap<PageId, Touch>,
    /// By processor, unless there were too many.
    stores: Vec<Option<Vec<TaggedStore>>>,
}

/// A page in which a tag or a tagged byte may have been written. Tags that instructions soon removed again may be
/// overlooked.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Touch {
    /// None was after this time.
    pub until: Nanos,
    /// Whether something other than an instruction, such as a device, wrote a tag.
    pub has_deposit: bool,
}

impl Touches {
    /// That of the page of `address` in a processor's memory, unless it was not written.
    pub fn page(&self, processor: usize, address: PhysAddr) -> Option<Touch> {
        self.pages.get(&page_id(processor, address)).copied()
    }

    /// Every change that a processor's instructions made and that left a tag, in order, if those were logged.
    pub fn stores(&self, processor: usize) -> Option<&[TaggedStore]> {
        self.stores.get(processor)?.as_deref()
    }

    /// How many pages and stores it lists.
    pub(crate) fn weight(&self) -> usize {
        self.pages.len() + self.stores.iter().flatten().map(Vec::len).sum::<usize>()
    }

    pub(crate) fn page_ids(&self) -> Vec<PageId> {
        self.pages.keys().copied().collect()
    }
}

/// Gathers [`Touches`] as a machine runs. Those of a stretch do not depend on what it has seen before.
pub(crate) struct WriteTracker(BTreeMap<PageId, Touch>);

impl WriteTracker {
    /// `machine` must be at a checkpoint.
    pub fn start(machine: &mut dyn Machine) -> Self {
        restart_logs(machine);
        Self(BTreeMap::new())
    }

    /// Takes the pages whose tags have been dirtied by now.
    pub fn note(&mut self, machine: &mut dyn Machine, dirty: &[PageId]) {
        if dirty.is_empty() {
            return;
        }
        for (&id, has_deposit) in dirty.iter().zip(take_deposits(machine, dirty)) {
            let touch = self.0.entry(id).or_default();
            *touch = Touch { until: machine.now(), has_deposit: touch.has_deposit || has_deposit };
        }
    }

    /// Ends a stretch, and starts the next.
    pub fn end_stretch(&mut self, machine: &mut dyn Machine) -> Touches {
        Touches { pages: std::mem::take(&mut self.0), stores: restart_logs(machine) }
    }
}

fn restart_logs(machine: &mut dyn Machine) -> Vec<Option<Vec<TaggedStore>>> {
    let processors = machine.processors_mut();
    let room = (MAX_STORES / processors.len()).max(MIN_SHARE);
    processors.into_iter().map(|processor| processor.restart_store_log(room)).collect()
}
