//! Checking that a replay is the run that was recorded.

use sysemu_checkpoints::{Digest, PAGE_BYTES, PageId};
use sysemu_text::Escaped;

use super::parallel::Interval;
use super::plan::Replay;
use super::replayer::Replayer;
use crate::Point;
use crate::error::ReplayError;
use crate::file::Checkpoint;
use crate::pages::Layer;

/// What a successful [`Replay::verify`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verified {
    /// How many checkpoints agree. The first is where the replay starts.
    pub checkpoints: usize,
    /// How many instructions were run again.
    pub instructions: u64,
}

impl Replay {
    /// Checks every frame's checksum. Then replays from each checkpoint to the next, on every core, and compares all
    /// memory, registers and devices. The first difference is a [`ReplayError::Diverged`].
    pub fn verify(&self) -> Result<Verified, ReplayError> {
        self.verify_from(None)
    }

    /// Likewise, but from the last checkpoint that leads to `point`.
    pub fn verify_from(&self, point: Option<Point>) -> Result<Verified, ReplayError> {
        self.recording.check()?;
        let checkpoints = self.recording.checkpoints();
        let leading = checkpoints.partition_point(|it| point.is_some_and(|point| it.position.leads_to(point)));
        let first = leading.saturating_sub(1);
        // The last interval is the tail of an incomplete recording, and is empty in a complete one.
        let ends = checkpoints.iter().skip(1).map(|next| &next.position).chain([self.recording.end()]);
        let intervals: Vec<_> = (checkpoints.iter().zip(ends).enumerate().skip(first))
            .filter(|&(number, (start, end))| {
                number == first || number + 1 < checkpoints.len() || start.position != *end
            })
            .map(|(checkpoint, (start, end))| Interval { checkpoint, start: start.position.point(), end: end.point() })
            .collect();
        let mut from_file = self.clone();
        from_file.recording = from_file.recording.with_ram_copies(None);
        let instructions = from_file.in_parallel(&intervals, |replayer, interval| {
            let start = replayer.position().total().instructions;
            match checkpoints.get(interval.checkpoint + 1) {
                Some(next) => replayer.run_to_checkpoint(next).and_then(|()| replayer.compare(next))?,
                None => _ = replayer.run_to(interval.end, None)?,
            }
            Ok::<_, ReplayError>(replayer.position().total().instructions - start)
        })?;
        Ok(Verified { checkpoints: checkpoints.len() - first, instructions: instructions.iter().sum() })
    }
}

impl Replayer {
    /// Compares the machine, which has run from the checkpoint before, with `checkpoint`.
    fn compare(&mut self, checkpoint: &Checkpoint) -> Result<(), ReplayError> {
        let (recorded, sections) = (self.recording().sections(checkpoint)?, self.machine().save());
        let mut all = sections.iter().chain(&recorded);
        if let Some(section) = all.find(|section| !(recorded.contains(section) && sections.contains(section))) {
            return Err(self.diverged(format!("the state of `{}` is not the same", Escaped(&section.name))).into());
        }

        let before = self.values.pages.index();
        let after = before.moved_to(self.recording().reader(), checkpoint.image.table)?;
        let changed = self.values.changed(&mut *self.driver.machine).iter().copied();
        let memories = self.driver.machine.memories();
        let digest = |id| Layer::Values.page(&memories, id).map(|page| Digest::of_page(id, page));
        match changed.chain(before.differences(&after)).filter(|&id| digest(id) != Some(after.digest_of(id))).min() {
            None => Ok(()),
            Some(PageId { memory, number }) => {
                let address = u64::from(number) * PAGE_BYTES as u64;
                Err(self.diverged(format!("the page at {address:#x} of memory {memory} is not the same")).into())
            }
        }
    }
}
