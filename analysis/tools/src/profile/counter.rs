//! The probe that counts.

use rustc_hash::FxHashMap;
use sysemu_core::{Control, Event, Interest, Probe, State, Step};

use sysemu_guest::Cpu;

use super::paths::PathCounter;
use super::report::Work;
use crate::scope::Tool;
use sysemu_guest::tracker::{Code, CodeGeneration, Node, ProcessId, Threads, Tracker};

/// An instruction, in one call stack of one process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct SampleKey {
    pub process: ProcessId,
    pub generation: CodeGeneration,
    pub node: Node,
    pub address: u64,
}

pub(super) struct Sample {
    pub code: Code,
    pub work: Work,
    /// How often the instruction itself ran. The work at a handler's first address includes entering it.
    pub runs: u64,
}

pub(super) struct Counter {
    pub tracker: Tracker,
    pub samples: FxHashMap<SampleKey, Sample>,
    pub paths: Option<PathCounter>,
}

impl Counter {
    pub fn new(tracker: Tracker, paths: Option<String>) -> Self {
        Self { tracker, samples: FxHashMap::default(), paths: paths.map(PathCounter::new) }
    }

    fn count(&mut self, step: &Step<'_>, state: &State, address: u64) {
        let (threads, is_instruction) = (&mut self.tracker.threads, matches!(step.event, Event::Instruction { .. }));
        if !threads.is_chosen() {
            return;
        }
        let (process, node) = (threads.current.process, threads.current.stack.node());
        let key = SampleKey { process, generation: threads.code_generation(), node, address };
        let new = || Sample { code: threads.code(state, address), work: Work::default(), runs: 0 };
        let sample = self.samples.entry(key).or_insert_with(new);
        sample.work += Work { cycles: state.counts.ticks - step.counts.ticks, instructions: 1 };
        sample.runs += u64::from(is_instruction);
        if let (Some(paths), Event::Instruction { kind, length, .. }) = (&mut self.paths, step.event) {
            paths.step(&self.tracker.threads, sample.code, length, kind, Cpu::at(step, state));
        }
    }
}

impl Probe for Counter {
    fn interest(&self, _: usize) -> Interest {
        Interest { every_instruction: true, ..self.tracker.interest() }
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        self.tracker.before(step, state);
        Control::Continue
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        if let Event::Instruction { .. } = step.event {
            self.count(step, state, step.pc);
            self.tracker.after(step, state);
        } else {
            self.tracker.after(step, state);
            self.count(step, state, Cpu::at(step, state).pc());
        }
        Control::Continue
    }
}

impl Tool for Counter {
    fn threads(&self) -> &Threads {
        &self.tracker.threads
    }
}
