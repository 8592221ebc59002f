//! Putting a replayer into a saved state: a checkpoint in the file, or a snapshot in memory.

use sysemu_checkpoints::StoreError;
use sysemu_core::{Nanos, Section};

use super::replayer::{Location, Replayer};
use crate::error::ReplayError;
use crate::file::Checkpoint;
use crate::moment::{Point, Position};
use crate::pages::{Layer, Pages};
use crate::tags::{PortState, TagCache, TagState, Touches, WriteTracker};

/// How finely, in guest nanoseconds, [`Touches`] are dated.
const TOUCH_RESOLUTION: u64 = 10_000_000;

/// A replayer's whole state. It shares pages with the file and with the snapshots before it.
pub(super) struct Snapshot {
    pub position: Position,
    location: Location,
    values: Pages,
    sections: Vec<Section>,
    tags: Pages,
    tag_state: TagState,
}

impl Replayer {
    /// Loads checkpoint `number` of [`Recording::checkpoints`](crate::Recording::checkpoints). If its tags are not in
    /// the cache, this first replays from the last one whose tags are, and fills the cache.
    pub fn restore(&mut self, number: usize) -> Result<(), ReplayError> {
        if !self.replay.rules.tracks() {
            return self.restore_with(number, Pages::default(), clean(PortState::new(&self.replay.rules)));
        }
        let replay = self.replay.clone();
        let mut cache = replay.tag_cache();
        self.restore_from(&mut cache, number).or_else(|error| {
            cache.discard();
            match error {
                ReplayError::Store(StoreError::Io { .. }) => cache.leave_folder(),
                ReplayError::Store(StoreError::Damaged { .. }) | ReplayError::Restore(_) => {}
                _ => return Err(error),
            }
            // Either the cache was at fault, or this fails in the same way.
            self.restore_from(&mut cache, number)
        })
    }

    fn restore_from(&mut self, cache: &mut TagCache, number: usize) -> Result<(), ReplayError> {
        if let Some((tags, state)) = cache.load(number, &self.tags.pages)? {
            return self.restore_with(number, tags, state);
        }
        let (last_clean, port) = self.replay.last_clean_checkpoint(number)?;
        let start = cache.latest(number).unwrap_or(0).max(last_clean);
        let (tags, state) = cache.load(start, &self.tags.pages)?.unwrap_or_else(|| (Pages::default(), clean(port)));
        self.restore_with(start, tags, state)?;
        if start == number {
            return Ok(());
        }
        let (recording, mut writer) = (self.recording().clone(), cache.writer(self.tags.pages.index())?);
        let mut write_tracker = self.start_write_tracker();
        for (index, checkpoint) in recording.checkpoints().iter().enumerate().take(number + 1).skip(start + 1) {
            let touches = self.run_with_write_tracker(checkpoint, &mut write_tracker)?;
            Layer::Tags.batches(self.machine(), &touches.page_ids()).try_for_each(|batch| writer.add(&batch))?;
            writer.commit(index, &self.driver.save_tags(), &touches)?;
        }
        cache.refresh()?;
        let (tags, state) = cache.load(number, &self.tags.pages)?.ok_or_else(|| recording.reader().truncated())?;
        self.restore_with(number, tags, state)
    }

    /// Follows a restore.
    pub(crate) fn start_write_tracker(&mut self) -> WriteTracker {
        WriteTracker::start(&mut *self.driver.machine)
    }

    fn run_with_write_tracker(
        &mut self,
        checkpoint: &Checkpoint,
        write_tracker: &mut WriteTracker,
    ) -> Result<Touches, ReplayError> {
        let mut note = |it: &mut Self| {
            let dirty = it.tags.take_dirty(&mut *it.driver.machine);
            write_tracker.note(&mut *it.driver.machine, &dirty);
        };
        let mut time = self.machine().now().0.saturating_add(TOUCH_RESOLUTION);
        while time < checkpoint.position.time.0 {
            self.run_to(Point::time(Nanos(time)), None)?;
            note(self);
            time = time.saturating_add(TOUCH_RESOLUTION);
        }
        self.run_to_checkpoint(checkpoint)?;
        note(self);
        Ok(write_tracker.end_stretch(&mut *self.driver.machine))
    }

    fn restore_with(&mut self, number: usize, tags: Pages, tag_state: TagState) -> Result<(), ReplayError> {
        let recording = self.recording();
        let checkpoint = &recording.checkpoints()[number];
        if self.values.is_new() {
            recording.prefetch_ram_copy(&checkpoint.position);
        }
        let snapshot = Snapshot {
            position: checkpoint.position.clone(),
            location: Location::At(checkpoint.position.point()),
            values: self.values.pages.stored(recording.reader(), checkpoint.image.table)?,
            sections: recording.sections(checkpoint)?,
            tags,
            tag_state,
        };
        self.load(&snapshot)?;
        if self.position() != snapshot.position {
            let at = self.recording().checkpoints()[number].state;
            return Err(self.recording().reader().damaged(at, "a checkpoint is not of the moment it claims").into());
        }
        Ok(())
    }

    pub(super) fn snapshot(&mut self) -> Snapshot {
        Snapshot {
            position: self.position(),
            location: self.location,
            values: self.values.capture(&mut *self.driver.machine),
            sections: self.machine().save(),
            tags: self.tags.capture(&mut *self.driver.machine),
            tag_state: self.driver.save_tags(),
        }
    }

    pub(super) fn load(&mut self, snapshot: &Snapshot) -> Result<(), ReplayError> {
        self.location = Location::Nowhere;
        let machine = &mut *self.driver.machine;
        let copy = self.values.is_new().then(|| self.replay.recording.ram_copy(&snapshot.position)).flatten();
        self.values.load(machine, snapshot.values.clone(), copy)?;
        self.tags.load(machine, snapshot.tags.clone(), None)?;
        machine.restore(&snapshot.sections)?;
        machine.take_output();
        self.driver.restore_tags(&self.replay.rules, &snapshot.tag_state)?;
        (self.log.next, self.location) = (snapshot.position.entries, snapshot.location);
        Ok(())
    }
}

fn clean(port: PortState) -> TagState {
    TagState { port, sections: None, editor: None }
}
