//! Reading a few bytes of many checkpoints without restoring them.

use sysemu_checkpoints::PageHistory;
use sysemu_core::PhysAddr;

use super::replayer::Replayer;
use crate::error::ReplayError;
use crate::pages::page_id;

/// A view of some places, each a memory's index and an address in it.
pub struct MemoryView {
    places: Vec<(usize, PhysAddr)>,
    values: PageHistory,
    tags: PageHistory,
}

impl MemoryView {
    /// A view of `places`.
    pub fn new(places: Vec<(usize, PhysAddr)>) -> Self {
        Self { values: trail(&places), tags: trail(&places), places }
    }

    /// The value and the tag that each place has at checkpoint `number`. `replayer` moves only if that checkpoint's
    /// tags have yet to be derived.
    pub fn peek(&mut self, replayer: &mut Replayer, number: usize) -> Result<Vec<(u8, u8)>, ReplayError> {
        let cached = replayer.replay.tag_cache().table(number);
        if cached.is_none_or(|(reader, table)| self.tags.move_to(&reader, table).is_err()) {
            self.tags = trail(&self.places);
            replayer.restore(number)?;
            let memories = replayer.machine().memories();
            let content = |&(memory, address): &(usize, PhysAddr)| {
                let memory = memories.get(memory)?;
                Some((memory.read(address, 1)?[0], memory.read_tags(address, 1)?[0]))
            };
            return Ok(self.places.iter().map(|place| content(place).unwrap_or_default()).collect());
        }
        let recording = replayer.recording();
        self.values.move_to(recording.reader(), recording.checkpoints()[number].image.table)?;
        let byte = |trail: &PageHistory, (memory, address)| trail.page(page_id(memory, address))[address.page_offset()];
        Ok(self.places.iter().map(|&place| (byte(&self.values, place), byte(&self.tags, place))).collect())
    }
}

fn trail(places: &[(usize, PhysAddr)]) -> PageHistory {
    PageHistory::new(places.iter().map(|&(memory, address)| page_id(memory, address)))
}
