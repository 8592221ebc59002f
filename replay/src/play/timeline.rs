//! Quick steps backwards, by way of snapshots that are dense near the present and thin with distance.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::path::Path;

use sysemu_core::Machine;

use super::replayer::{Location, Replayer};
use super::restore::Snapshot;
use crate::error::ReplayError;
use crate::moment::Point;
use crate::tags::Rules;

/// Running this many instructions costs about as much as a snapshot.
const NEAR: u64 = 20_000;

/// On the way to a target, each snapshot is this many times nearer to it than the one before.
const APPROACH: u64 = 4;

/// A [`Replayer`] for moving to and fro around one processor's instructions, as a debugger does.
///
/// Going back by `n` instructions costs, on average, a small multiple of `n`. It holds at most one snapshot for each
/// power of two of distance on either side, and snapshots share the pages that did not change between them.
pub struct Timeline {
    replayer: Replayer,
    processor: usize,
    /// By instruction count.
    snapshots: BTreeMap<u64, Snapshot>,
}

impl Timeline {
    /// Counts the instructions of `processor`.
    pub fn new(replayer: Replayer, processor: usize) -> Self {
        Self { replayer, processor, snapshots: BTreeMap::new() }
    }

    /// The processor's instruction count now.
    pub fn now(&self) -> u64 {
        self.replayer.moment(self.processor).instructions
    }

    /// Moves to the first instant at which the processor has completed `count` instructions.
    pub fn seek_instruction(&mut self, count: u64) -> Result<(), ReplayError> {
        let point = self.point(count);
        self.replayer.recording().require(point)?;
        if self.replayer.location == Location::At(point) {
            return Ok(());
        }
        self.return_to_before(count)?;
        while count.saturating_sub(self.now()) > NEAR {
            let nearer = count - (count - self.now()) / APPROACH;
            self.replayer.run_to(self.point(nearer), None)?;
            if self.now() < nearer {
                break;
            }
            self.snapshots.insert(nearer, self.replayer.snapshot());
        }
        self.replayer.run_to(point, None)?;
        self.thin(count);
        Ok(())
    }

    /// Keeps a snapshot of the present, so that going back a little is quick after a long run under a probe.
    pub fn remember(&mut self) {
        let now = self.now();
        if self.replayer.location == Location::At(self.point(now)) {
            self.snapshots.insert(now, self.replayer.snapshot());
            self.thin(now);
        }
    }

    /// The machine, to change and run at will. The next seek puts it back on the recording.
    pub fn diverge(&mut self) -> &mut dyn Machine {
        self.remember();
        self.replayer.location = Location::Nowhere;
        &mut *self.replayer.driver.machine
    }

    /// The last count before `count` to which a seek needs no replay. A search backwards can go from one to the next.
    pub fn stop_before(&self, count: u64) -> u64 {
        let recording = self.replayer.recording();
        let checkpoint = &recording.checkpoints()[recording.checkpoint_before(self.point(count))];
        let snapshot = self.snapshots.range(..count).next_back().map_or(0, |(&count, _)| count);
        snapshot.max(checkpoint.position.instructions(self.processor))
    }

    /// How many snapshots are held.
    pub fn snapshot_count(&self) -> usize {
        self.snapshots.len()
    }

    /// Changes the rules, as [`Replayer::set_rules`] does, and drops the snapshots, whose tags are of the old ones.
    pub fn set_rules(&mut self, rules: Rules, cache: Option<&Path>) {
        self.snapshots.clear();
        self.replayer.set_rules(rules, cache);
    }

    fn point(&self, count: u64) -> Point {
        Point::Instruction { processor: self.processor, count }
    }

    /// Goes to the latest known state from which a run reaches `count`.
    fn return_to_before(&mut self, count: u64) -> Result<(), ReplayError> {
        let number = self.replayer.recording().checkpoint_before(self.point(count));
        let checkpoint = self.replayer.recording().checkpoints()[number].position.instructions(self.processor);
        let snapshot = self.snapshots.range(..=count).next_back().filter(|&(&at, _)| at > checkpoint);
        let best = snapshot.map_or(checkpoint, |(&at, _)| at);
        match snapshot {
            _ if self.replayer.location != Location::Nowhere && (best..count).contains(&self.now()) => Ok(()),
            Some((_, snapshot)) => self.replayer.load(snapshot),
            None => self.replayer.restore(number),
        }
    }

    fn thin(&mut self, present: u64) {
        // Of those at about the same distance, the earliest stays: it serves every target that the others do.
        let mut last_class = None;
        self.snapshots.retain(|&at, _| {
            let class = Some((at > present, at.abs_diff(present).max(1).ilog2()));
            std::mem::replace(&mut last_class, class) != class
        });
    }
}

impl Deref for Timeline {
    type Target = Replayer;

    fn deref(&self) -> &Replayer {
        &self.replayer
    }
}

impl DerefMut for Timeline {
    fn deref_mut(&mut self) -> &mut Replayer {
        &mut self.replayer
    }
}
