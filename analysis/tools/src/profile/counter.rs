//! The probe that counts.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use sysemu_core::{Architecture, Control, Counts, Event, Interest, Mode, Probe, State, Step, split_at_pages};
use sysemu_guest::Cpu;
use sysemu_guest::tracker::{Code, CodeGeneration, Node, ProcessId, Threads, Tracker};
use sysemu_ir::{Builder, Kind};

use super::paths::PathCounter;
use super::work::Work;
use crate::log::{Logged, clear_log, interest_with_log, read_log};
use crate::recent::Recent;
use crate::scope::Tool;

const LONGEST_INSTRUCTION: u64 = 15;

type Owner = (ProcessId, CodeGeneration);

/// Instructions of one process that follow one another in memory. One with none is the entry into a handler.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct RunKey {
    process: ProcessId,
    generation: CodeGeneration,
    start: u64,
    length: u32,
}

pub(super) struct Run {
    pub process: ProcessId,
    pub instructions: SmallVec<[Code; 1]>,
    /// Whether it is only the entry into the handler that begins there.
    pub is_entry: bool,
}

/// Where the code that has not been counted begins.
#[derive(Clone, Copy)]
struct Uncounted {
    pc: u64,
    counts: Counts,
    mode: Mode,
}

pub(super) struct Counter {
    pub tracker: Tracker,
    pub runs: Vec<Run>,
    /// A call stack, the index of a run, and the work of each of its instructions there.
    pub samples: Vec<(Node, u32, Work)>,
    pub paths: Option<PathCounter>,
    run_indexes: FxHashMap<RunKey, u32>,
    sample_indexes: FxHashMap<(Node, u32), u32>,
    recent_samples: Recent<(Node, RunKey), u32>,
    /// `None` if every instruction is shown.
    uncounted: Option<Uncounted>,
    scratch: Builder,
}

impl Uncounted {
    fn at(cpu: Cpu) -> Self {
        Self { pc: cpu.pc(), counts: cpu.state.counts, mode: cpu.architecture.mode(cpu.state.registers()) }
    }
}

impl Counter {
    pub fn new(tracker: Tracker, paths: Option<String>, reads_log: bool, cpu: Cpu) -> Self {
        let (runs, samples, run_indexes, sample_indexes, recent_samples, scratch) = Default::default();
        let (paths, uncounted) = (paths.map(PathCounter::new), reads_log.then(|| Uncounted::at(cpu)));
        Self { tracker, runs, samples, paths, run_indexes, sample_indexes, recent_samples, uncounted, scratch }
    }

    /// The work of each instruction of each run, in all call stacks together.
    pub fn totals(&self) -> impl Iterator<Item = (&Run, Work)> {
        let mut totals = vec![Work::default(); self.runs.len()];
        self.samples.iter().for_each(|&(_, index, work)| totals[index as usize] += work);
        self.runs.iter().zip(totals)
    }

    /// Counts what has run unseen, until the instruction count was `end`.
    pub fn catch_up(&mut self, end: u64, cpu: Cpu) {
        let Some(Uncounted { mut pc, counts, mode }) = self.uncounted else { return };
        let (mut done, owner) = (counts.instructions, self.owner());
        for entry in read_log(cpu.state) {
            let Logged::Jump(transfer) = entry.logged() else { continue };
            let after = counts.instructions + (entry.ticks() - counts.ticks) + 1;
            self.count(owner, pc, after - done, 1, mode, cpu);
            if transfer.kind != Kind::Plain {
                self.tracker.threads.follow_past_transfer(transfer, mode.privilege, after, cpu);
            }
            (pc, done) = (transfer.target, after);
        }
        if end > done {
            self.count(owner, pc, end - done, 1, mode, cpu);
        }
        self.uncounted = Some(Uncounted::at(cpu));
    }

    fn drain_log(&mut self, end: u64, architecture: &dyn Architecture, state: &mut State) {
        if self.uncounted.is_some() {
            self.catch_up(end, Cpu { architecture, state });
            clear_log(state);
        }
    }

    /// That of the running code, if it is chosen.
    fn owner(&self) -> Option<Owner> {
        let threads = &self.tracker.threads;
        threads.is_chosen().then(|| (threads.current.process, threads.code_generation()))
    }

    /// Counts a run of `length` instructions, each of so many `cycles`.
    #[inline(always)]
    fn count(&mut self, owner: Option<Owner>, start: u64, length: u64, cycles: u64, mode: Mode, cpu: Cpu) {
        let Some((process, generation)) = owner else { return };
        let (node, key) =
            (self.tracker.threads.current.stack.node(), RunKey { process, generation, start, length: length as u32 });
        let number = start ^ length << 9 ^ node.number().wrapping_mul(0x9e5);
        let index = self.recent_samples.get(number, (node, key)).unwrap_or_else(|| {
            let index = self.find_sample(node, key, mode, cpu);
            self.recent_samples.put(number, (node, key), index);
            index
        });
        self.samples[index as usize].2 += Work { cycles, instructions: 1 };
    }

    fn find_sample(&mut self, node: Node, key: RunKey, mode: Mode, cpu: Cpu) -> u32 {
        let run = self.run_indexes.get(&key).copied().unwrap_or_else(|| self.add_run(key, mode, cpu));
        *self.sample_indexes.entry((node, run)).or_insert_with(|| {
            self.samples.push((node, run, Work::default()));
            self.samples.len() as u32 - 1
        })
    }

    #[cold]
    fn add_run(&mut self, key: RunKey, mode: Mode, cpu: Cpu) -> u32 {
        let (mut instructions, mut pc) = (SmallVec::new(), key.start);
        for left in (0..key.length.max(1)).rev() {
            instructions.push(self.tracker.threads.code(cpu.state, pc));
            if left > 0 {
                pc = pc.wrapping_add(self.length_at(pc, mode, cpu).unwrap_or(0).into());
            }
        }
        self.run_indexes.insert(key, self.runs.len() as u32);
        self.runs.push(Run { process: key.process, instructions, is_entry: key.length == 0 });
        self.runs.len() as u32 - 1
    }

    fn length_at(&mut self, pc: u64, mode: Mode, cpu: Cpu) -> Option<u8> {
        let parts = split_at_pages(pc..pc.saturating_add(LONGEST_INSTRUCTION));
        let parts = parts.map_while(|it| cpu.state.memory.read(cpu.physical(it.start)?, (it.end - it.start) as usize));
        let code: SmallVec<[u8; 16]> = parts.flatten().copied().collect();
        self.scratch.clear();
        Some(cpu.architecture.lift(&mut self.scratch, mode, pc, &code).ok()?.length)
    }
}

impl Probe for Counter {
    fn interest(&self, _: usize) -> Interest {
        match self.uncounted {
            Some(_) => interest_with_log(self.tracker.interest()),
            None => Interest { every_instruction: true, ..self.tracker.interest() },
        }
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        self.drain_log(step.counts.instructions, step.architecture, state);
        self.tracker.before(step, state);
        Control::Continue
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        self.drain_log(step.counts.instructions, step.architecture, state);
        let (cpu, cycles) = (Cpu::at(step, state), state.counts.ticks - step.counts.ticks);
        let mode = cpu.architecture.mode(state.registers());
        if let Event::Instruction { kind, length, .. } = step.event {
            self.count(self.owner(), step.pc, 1, cycles, mode, cpu);
            if let Some(paths) = self.paths.as_mut().filter(|_| self.tracker.threads.is_chosen()) {
                let code = self.tracker.threads.code(state, step.pc);
                paths.step(&self.tracker.threads, code, length, kind, cpu);
            }
            self.tracker.after(step, state);
        } else {
            self.tracker.after(step, state);
            self.count(self.owner(), cpu.pc(), 0, cycles, mode, cpu);
        }
        Control::Continue
    }

    fn end_turn(&mut self, _: usize, architecture: &dyn Architecture, state: &mut State) {
        self.drain_log(state.counts.instructions, architecture, state);
    }

    fn begin_turn(&mut self, _: usize, architecture: &dyn Architecture, state: &mut State) {
        self.tracker.follow_cpu(state);
        self.uncounted = self.uncounted.map(|_| Uncounted::at(Cpu { architecture, state }));
    }
}

impl Tool for Counter {
    fn threads(&self) -> &Threads {
        &self.tracker.threads
    }
}
