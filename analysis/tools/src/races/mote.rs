//! A mote's races. A byte races if code touches it that can be interrupted, a handler or another task touches it too,
//! and one of the two writes. No interrupt has to fall between them: it is enough that one could, unless a queue
//! has always put them in order.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use sysemu_core::{Control, Event, Interest, Probe, State, Step};
use sysemu_guest::tracker::{Code, Context, ModuleId, Node, Threads, Tracker};
use sysemu_guest::{Cpu, FreeRtos, Guest, InterruptMasks, Isa, Site, Tasks, attached_programs};
use sysemu_replay::{Recording, ReplayError};

use super::clock::ThreadIndex;
use super::flags::Flags;
use super::queues::Queues;
use super::report::{Race, RaceKind, RacingAccess, Variable};
use crate::scope::Tool;

/// A pop or a return reads so many bytes that are below the stack afterwards.
const POPPED_BYTES: u64 = 2;

/// The first access of its kind to a byte.
struct Touch {
    kind: TouchKind,
    mutexes: BTreeSet<u16>,
    site: Site,
    node: Node,
    /// The time of the latest such access, on its party's clock.
    latest: u32,
    /// The other touches of the byte that have come before one such access, with nothing to order them.
    unordered: BTreeSet<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct TouchKind {
    vector: Option<u8>,
    /// 0 for the main program, and for a handler.
    task: usize,
    write: bool,
    interruptible: bool,
    /// The vectors whose own bits were enabled.
    unmasked: u64,
    /// Whether the scheduler would let another task run.
    preemptible: bool,
    /// Whether it is FreeRTOS's own, which keeps order by means of its own.
    in_kernel: bool,
}

/// Handlers come first, by their vectors.
fn party(vector: Option<u8>, task: usize) -> ThreadIndex {
    const VECTORS: usize = 35;
    vector.map_or(VECTORS + task, usize::from)
}

fn writes(pair: &[&Touch; 2]) -> usize {
    pair.iter().filter(|touch| touch.kind.write).count()
}

pub(super) struct InterruptWatch {
    tracker: Tracker,
    processor: usize,
    tasks: Tasks,
    queues: Queues,
    flags: Flags,
    masks: InterruptMasks,
    /// The vectors that each handler and each task has enabled. What the main program does alone is left out.
    unmaskers: BTreeMap<(Option<u8>, usize), u64>,
    /// Whether the code at an address is FreeRTOS's.
    kernel_code: FxHashMap<u64, bool>,
    /// The first address after the variables.
    variables_end: u64,
    /// By virtual address.
    touches: BTreeMap<u64, Vec<Touch>>,
    vectors: BTreeSet<u8>,
}

impl InterruptWatch {
    pub fn new(tracker: Tracker, guest: &Guest, processor: usize, cpu: Cpu, masks: InterruptMasks) -> Self {
        let variables_end = guest.unguarded_stack(processor, cpu).map_or(u64::MAX, |layout| layout.variables_end);
        let tasks = Tasks::new(&tracker.threads, cpu).expect("only a mote's concurrency is that of interrupts");
        let (queues, flags, unmaskers, kernel_code, touches, vectors) = Default::default();
        Self {
            tracker,
            processor,
            tasks,
            queues,
            flags,
            masks,
            unmaskers,
            kernel_code,
            variables_end,
            touches,
            vectors,
        }
    }

    pub fn handlers(&self) -> usize {
        self.vectors.len()
    }

    /// This mote, if some accesses race unless a kernel that is not known keeps them apart.
    pub fn doubtful_mote(&self) -> Option<&Context> {
        let is_doubtful = |(&address, touches): (&u64, &Vec<Touch>)| {
            self.conflicts(touches).any(|pair| self.depends_on_kernel(pair)) && self.variable(address).is_some()
        };
        let threads = &self.tracker.threads;
        self.touches.iter().any(is_doubtful).then(|| threads.context(threads.current.process))
    }

    /// Whether the instruction at `pc` is in one of FreeRTOS's functions, or runs on behalf of one.
    fn is_in_kernel(&mut self, pc: u64) -> bool {
        let threads = &self.tracker.threads;
        let sites = threads.call_tree.calls(threads.current.stack.node()).map(|call| call.site.address);
        let is_kernel = |address| {
            threads.modules[ModuleId::RESIDENT]
                .symbol_at(address)
                .is_some_and(|it| FreeRtos::is_kernel_function(it.name))
        };
        self.tasks.freertos.is_some()
            && sites.chain([pc]).any(|address| *self.kernel_code.entry(address).or_insert_with(|| is_kernel(address)))
    }

    fn note(&mut self, step: &Step<'_>, state: &State) {
        let (stack, cpu) = (&self.tracker.threads.current.stack, Cpu::at(step, state));
        let (vector, node) = (stack.innermost().and_then(|activation| activation.vector), stack.node());
        let (task, interruptible) = (if vector.is_some() { 0 } else { self.tasks.current() }, cpu.takes_interrupts());
        let newly_enabled = self.masks.follow(step);
        if newly_enabled != 0 && (vector.is_some() || self.tasks.all().len() > 1) {
            *self.unmaskers.entry((vector, task)).or_default() |= newly_enabled;
        }
        let may_race = vector.is_some() || interruptible || task > 0;
        self.flags.follow(step, state, may_race);
        let own_end = if self.tasks.current() == 0 { u64::MAX } else { self.tasks.stack_end() };
        let own_stack = cpu.stack_top().saturating_sub(POPPED_BYTES)..own_end;
        for access in step.accesses.iter().filter(|access| may_race && !access.port) {
            if access.address.0 < Isa::Avr.data_start() || own_stack.contains(&access.address.0) {
                continue;
            }
            let preemptible = interruptible && !self.tasks.freertos.as_ref().is_some_and(|it| it.is_suspended(cpu));
            let (in_kernel, unmasked) = (self.is_in_kernel(step.pc), self.masks.enabled);
            let kind = TouchKind { vector, task, write: access.write, interruptible, unmasked, preemptible, in_kernel };
            let (touches, (held, clock)) =
                (self.touches.entry(access.address.0).or_default(), self.queues.of(party(vector, task)));
            // With more mutexes, it can race with nothing new.
            let known = touches.iter().position(|touch| touch.kind == kind && touch.mutexes.is_subset(held));
            let own = known.unwrap_or_else(|| {
                let (mutexes, site, unordered) = (held.clone(), Site::of(step), BTreeSet::new());
                touches.push(Touch { kind, mutexes, site, node, latest: 0, unordered });
                touches.len() - 1
            });
            touches[own].latest = clock.get(party(vector, task));
            for other in 0..touches.len() {
                if touches[other].latest > clock.get(party(touches[other].kind.vector, touches[other].kind.task)) {
                    touches[own].unordered.insert(other);
                }
            }
        }
    }

    /// Whether `other` can come in the middle of what `exposed` is part of.
    fn can_intrude(&self, exposed: &Touch, other: &Touch) -> bool {
        let (own, theirs) = (exposed.kind, other.kind);
        match theirs.vector {
            _ if own.in_kernel && theirs.in_kernel => false,
            Some(vector) => own.interruptible && theirs.vector != own.vector && !self.stays_masked(vector, own),
            // What the main program does before it starts the tasks cannot come between.
            None if theirs.task == 0 && other.site.counts.instructions < self.tasks.first_switch() => false,
            None => {
                own.vector.is_none()
                    && own.preemptible
                    && own.task != theirs.task
                    && self.tasks.all()[own.task].is_preempted
                    && exposed.mutexes.is_disjoint(&other.mutexes)
            }
        }
    }

    /// Whether `vector` is masked during an access, and whatever can come in between leaves it so.
    fn stays_masked(&self, vector: u8, own: TouchKind) -> bool {
        let can_come_between = |&(handler, task): &(Option<u8>, usize)| match handler {
            Some(_) => handler != own.vector && handler != Some(vector),
            None => {
                own.vector.is_none() && own.preemptible && task != own.task && self.tasks.all()[own.task].is_preempted
            }
        };
        let others = self.unmaskers.iter().filter(|(party, _)| can_come_between(party));
        others.fold(own.unmasked, |all, (_, vectors)| all | vectors) >> vector & 1 == 0
    }

    /// Whether a task makes one of the two, under a kernel whose locks and queues are not known.
    fn depends_on_kernel(&self, pair: [&Touch; 2]) -> bool {
        self.tasks.freertos.is_none() && self.tasks.all().len() > 1 && pair.iter().any(|it| it.kind.vector.is_none())
    }

    /// Each two accesses that conflict.
    fn conflicts<'a>(&self, touches: &'a [Touch]) -> impl Iterator<Item = [&'a Touch; 2]> {
        let pairs = (0..touches.len()).flat_map(|exposed| (0..touches.len()).map(move |other| [exposed, other]));
        let pairs = pairs.filter(|&[a, b]| touches[a].unordered.contains(&b) || touches[b].unordered.contains(&a));
        let pairs = pairs.map(|pair| pair.map(|index| &touches[index]));
        pairs.filter(|pair| writes(pair) > 0 && self.can_intrude(pair[0], pair[1]))
    }

    /// The one that holds a byte. `None` for a flag, which cannot race.
    fn variable(&self, address: u64) -> Option<Variable> {
        let (known_as, in_file) = (Isa::Avr.pointer_to(address), Isa::Avr.to_elf(address));
        match self.tracker.threads.modules[ModuleId::RESIDENT]
            .symbol_at(in_file)
            .filter(|_| address < self.variables_end)
        {
            Some(symbol) if symbol.size == 1 && self.flags.is_flag(address) => None,
            Some(symbol) => Some(Variable::global(known_as, symbol, in_file)),
            None => Some(Variable::unknown(known_as)),
        }
    }

    /// One race for each variable: the pair of accesses with the most writes.
    fn races(&self, recording: &Recording) -> Vec<Race> {
        let threads = &self.tracker.threads;
        let (mut races, mut previous): (Vec<Race>, Option<u64>) = Default::default();
        for (&address, touches) in &self.touches {
            let certain = self.conflicts(touches).filter(|&pair| !self.depends_on_kernel(pair));
            let Some(mut pair) = certain.max_by_key(writes) else { continue };
            let Some(variable) = self.variable(address) else { continue };
            // Without a name, neighbouring bytes are taken for one variable.
            let is_adjacent = previous.replace(address) == Some(address - 1);
            if (variable.name.is_some() || is_adjacent)
                && races.last().is_some_and(|last| last.variable.name == variable.name)
            {
                continue;
            }
            pair.sort_by_key(|touch| touch.site.counts.instructions);
            let accesses = pair.map(|Touch { kind, mutexes, site, node, .. }| RacingAccess {
                write: kind.write,
                at: site.instant(recording),
                thread: (kind.task > 0).then_some(kind.task as u32),
                interrupt: kind.vector,
                locks: mutexes.iter().map(|mutex| format!("{mutex:#x}")).collect(),
                stack: threads.describe(Code { module: ModuleId::RESIDENT, address: site.pc }, *node),
            });
            let context = threads.context(threads.current.process).clone();
            races.push(Race {
                kind: RaceKind::Race,
                variable,
                at: accesses[1].at,
                motes: Vec::from_iter(context.mote),
                other_order: None,
                context,
                accesses,
            });
        }
        races
    }
}

/// The races of all motes. Those of one variable in one firmware are one.
pub(super) fn merged_races(watches: &[InterruptWatch], recording: &Recording) -> Result<Vec<Race>, ReplayError> {
    let (programs, mut races) = (attached_programs(recording, Some)?, Vec::<(Option<&Vec<u8>>, Race)>::new());
    for watch in watches {
        let program = programs.get(watch.processor).and_then(Option::as_ref);
        for race in watch.races(recording) {
            let start = |Variable { address, offset, .. }: &Variable| address - offset.unwrap_or(0);
            // Without its file, a firmware is known by the instructions that race.
            let is_same = |(other, known): &&mut (_, Race)| {
                let places = |race: &Race| {
                    BTreeSet::from_iter(race.accesses.iter().filter_map(|it| Some(it.stack.first()?.address)))
                };
                start(&known.variable) == start(&race.variable)
                    && *other == program
                    && (program.is_some() || places(known) == places(&race))
            };
            match races.iter_mut().find(is_same) {
                Some((_, known)) => known.motes.extend(race.motes),
                None => races.push((program, race)),
            }
        }
    }
    Ok(races.into_iter().map(|(_, race)| race).collect())
}

impl Probe for InterruptWatch {
    fn interest(&self, _: usize) -> Interest {
        Interest { every_instruction: true, ..self.tracker.interest() }
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let (cpu, stack) = (Cpu::at(step, state), &self.tracker.threads.current.stack);
        self.tasks.before(step, cpu);
        let party = party(stack.innermost().and_then(|activation| activation.vector), self.tasks.current());
        if let Some(kernel) = &self.tasks.freertos {
            self.queues.follow(kernel, (party, stack.depth()), cpu);
        }
        Control::Continue
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        self.tasks.after(&mut self.tracker.threads, step, Cpu::at(step, state));
        match step.event {
            Event::Instruction { .. } => self.note(step, state),
            // The reset masks every interrupt.
            Event::Interrupt(0) => self.masks = InterruptMasks::default(),
            Event::Interrupt(vector) => _ = self.vectors.insert(vector),
            Event::Exception(_) => {}
        }
        self.tracker.after(step, state);
        Control::Continue
    }
}

impl Tool for InterruptWatch {
    fn threads(&self) -> &Threads {
        &self.tracker.threads
    }
}
