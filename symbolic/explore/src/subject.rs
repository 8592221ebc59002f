//! What a Linux program and a firmware have in common.

use std::time::Instant;

use anyhow::Result;
use sysemu_core::Machine;
use sysemu_replay::{Description, Engine};
use sysemu_symbolic::{Model, Path, Scratch, Snapshot};

use crate::image::Image;
use crate::input::InputSpec;
use crate::paths::Trace;

/// What one input has done.
#[derive(Clone)]
pub struct Outcome {
    pub trace: Trace,
    pub has_reached_goal: bool,
    /// In words, with the last instruction of the program itself.
    pub crash: Option<(String, u64)>,
    pub has_read_input: bool,
}

impl Outcome {
    pub fn new(image: &Image) -> Self {
        Self { trace: Trace::new(&image.paths), has_reached_goal: false, crash: None, has_read_input: false }
    }

    /// Notes an instruction that is about to run, and tells `path` where the program is.
    pub fn arrive(&mut self, image: &Image, pc: u64, path: &mut Path) {
        self.has_reached_goal |= image.goal.contains(&pc);
        if image.is_own(pc) {
            (path.origin, path.context) = (pc, self.trace.prefix.map_or(0, |prefix| prefix as u64));
        }
    }
}

/// One thread's machine, built when it is first needed.
#[derive(Default)]
pub struct MachineSlot(pub(crate) Option<Scratch>);

impl MachineSlot {
    pub(crate) fn restored(
        &mut self,
        description: &Description,
        engine: Engine,
        snapshot: &Snapshot,
    ) -> Result<&mut dyn Machine> {
        let scratch = self.0.take().map_or_else(|| description.build(engine).map(Scratch::new), Ok)?;
        self.0.insert(scratch).restore(snapshot)
    }
}

/// A whole program, ready to run on any input.
pub trait Subject: Sync {
    fn image(&self) -> &Image;

    fn input(&self) -> &InputSpec;

    /// Whether the input is all that varies, and runs end by themselves. Only then can a search prove anything.
    fn is_closed(&self) -> bool;

    fn run(&self, slot: &mut MachineSlot, model: &Model, deadline: Instant) -> Result<(Path, Outcome)>;
}
