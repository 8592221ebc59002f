//! How tagged memory was written between two checkpoints, which spares a search for writers most of its replaying.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sysemu_checkpoints::PageId;
use sysemu_core::{Machine, Nanos, PhysAddr, TaggedStore};

use crate::pages::{page_id, take_deposits};

/// The tagged stores that a machine logs between two checkpoints. So many slow it by a few milliseconds.
const MAX_STORES: usize = 30_000;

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

/// Gathers [`Touches`] as a machine runs.
pub(crate) struct Scribe {
    pages: BTreeMap<PageId, Touch>,
    /// Whether it began after the last checkpoint, and so has not seen every store since.
    came_late: bool,
    /// While stores are not logged, how many more stretches must pass without a touch before they are again.
    rest: u32,
    /// It doubles each time, since starting and stopping the log discards all compiled code.
    next_rest: u32,
}

impl Scribe {
    pub fn start(machine: &mut dyn Machine, came_late: bool) -> Self {
        restart_logs(machine, true);
        Self { pages: BTreeMap::new(), came_late, rest: 0, next_rest: 1 }
    }

    /// Takes the pages whose tags have been dirtied by now.
    pub fn note(&mut self, machine: &mut dyn Machine, dirty: &[PageId]) {
        if !dirty.is_empty() {
            let deposits = take_deposits(machine, dirty);
            dirty.iter().zip(deposits).for_each(|(&id, has_deposit)| self.touch(id, machine.now(), has_deposit));
        }
    }

    /// Takes pages that hold tags of unknown origin.
    pub fn note_unexplained(&mut self, pages: &[PageId], now: Nanos) {
        pages.iter().for_each(|&id| self.touch(id, now, true));
    }

    fn touch(&mut self, id: PageId, until: Nanos, has_deposit: bool) {
        let touch = self.pages.entry(id).or_default();
        *touch = Touch { until, has_deposit: touch.has_deposit || has_deposit };
    }

    /// Ends a stretch, and starts the next.
    pub fn turn_page(&mut self, machine: &mut dyn Machine) -> Touches {
        let (pages, was_logging) = (std::mem::take(&mut self.pages), self.rest == 0);
        if was_logging && machine.processors().iter().any(|processor| !processor.logs_stores()) {
            (self.rest, self.next_rest) = (self.next_rest, self.next_rest.saturating_mul(2));
        } else if pages.is_empty() {
            self.rest = self.rest.saturating_sub(1);
        }
        let stores = restart_logs(machine, self.rest == 0);
        Touches { pages, stores: if std::mem::take(&mut self.came_late) { Vec::new() } else { stores } }
    }
}

fn restart_logs(machine: &mut dyn Machine, logs: bool) -> Vec<Option<Vec<TaggedStore>>> {
    let processors = machine.processors_mut();
    let room = logs.then_some(MAX_STORES / processors.len());
    processors.into_iter().map(|processor| processor.restart_store_log(room)).collect()
}
