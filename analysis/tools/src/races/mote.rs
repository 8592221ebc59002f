//! A mote's races. A byte races if a handler touches it, other code touches it with interrupts enabled, and one of
//! the two writes. No interrupt has to fall between them: it is enough that one could.

use std::collections::{BTreeMap, BTreeSet};

use sysemu_core::{Control, Event, Interest, Probe, State, Step};
use sysemu_guest::{Cpu, Guest, Isa, Site};
use sysemu_replay::Recording;

use super::report::{Race, RacingAccess, Variable};
use crate::scope::Tool;
use sysemu_guest::tracker::{Code, ModuleId, Node, Threads, Tracker};

/// A pop or a return reads so many bytes that are below the stack afterwards.
const POPPED_BYTES: u64 = 2;

/// The first access of its kind to a byte.
#[derive(Clone, Copy)]
struct Touch {
    kind: TouchKind,
    site: Site,
    node: Node,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct TouchKind {
    vector: Option<u8>,
    write: bool,
    interruptible: bool,
}

pub(super) struct InterruptWatch {
    tracker: Tracker,
    isa: Isa,
    /// The first address after the variables.
    variables_end: u64,
    /// By virtual address.
    touches: BTreeMap<u64, Vec<Touch>>,
    vectors: BTreeSet<u8>,
}

impl InterruptWatch {
    pub fn new(tracker: Tracker, guest: &Guest, processor: usize, cpu: Cpu) -> Self {
        let variables_end = guest.unguarded_stack(processor, cpu).map_or(u64::MAX, |layout| layout.variables_end);
        Self { tracker, isa: cpu.isa(), variables_end, touches: BTreeMap::new(), vectors: BTreeSet::new() }
    }

    pub fn handlers(&self) -> usize {
        self.vectors.len()
    }

    fn note(&mut self, step: &Step<'_>, state: &State) {
        let (stack, cpu) = (&self.tracker.threads.current.stack, Cpu::at(step, state));
        let vector = stack.innermost().and_then(|activation| activation.vector);
        let interruptible = cpu.takes_interrupts();
        if vector.is_none() && !interruptible {
            return;
        }
        let data = self.isa.data_start()..cpu.stack_top().saturating_sub(POPPED_BYTES);
        for access in step.accesses.iter().filter(|access| !access.port && data.contains(&access.address.0)) {
            let kind = TouchKind { vector, write: access.write, interruptible };
            let touches = self.touches.entry(access.address.0).or_default();
            if touches.iter().all(|touch| touch.kind != kind) {
                touches.push(Touch { kind, site: Site::of(step), node: stack.node() });
            }
        }
    }

    /// One race for each variable.
    pub fn races(&self, recording: &Recording) -> Vec<Race> {
        let (isa, module) = (self.isa, &self.tracker.threads.modules[ModuleId::RESIDENT]);
        let (mut races, mut previous): (Vec<Race>, Option<u64>) = Default::default();
        for (&address, touches) in &self.touches {
            let Some(mut pair) = conflict(touches) else { continue };
            let (known_as, in_file) = (isa.pointer_to(address), isa.to_elf(address));
            let variable = match module.symbol_at(in_file).filter(|_| address < self.variables_end) {
                Some(symbol) => Variable::global(known_as, symbol, in_file),
                None => Variable::unknown(known_as),
            };
            // Without a name, neighbouring bytes are taken for one variable.
            let is_adjacent = previous.replace(address) == Some(address - 1);
            if (variable.name.is_some() || is_adjacent)
                && races.last().is_some_and(|last| last.variable.name == variable.name)
            {
                continue;
            }
            pair.sort_by_key(|touch| touch.site.counts.instructions);
            let accesses = pair.map(|Touch { kind, site, node }| RacingAccess {
                write: kind.write,
                at: site.instant(recording),
                thread: None,
                interrupt: kind.vector,
                locks: Vec::new(),
                stack: self.tracker.threads.describe(Code { module: ModuleId::RESIDENT, address: site.pc }, node),
            });
            let context = self.tracker.threads.context(self.tracker.threads.current.process).clone();
            races.push(Race { variable, at: accesses[1].at, context, accesses });
        }
        races
    }
}

/// An interruptible access and a handler's that conflict. Of several, the pair with the most writes.
fn conflict(touches: &[Touch]) -> Option<[Touch; 2]> {
    let exposed = touches.iter().filter(|touch| touch.kind.interruptible);
    let pairs = exposed.flat_map(|&exposed| {
        let handlers =
            touches.iter().filter(move |it| it.kind.vector.is_some() && it.kind.vector != exposed.kind.vector);
        handlers.map(move |&handler| [exposed, handler])
    });
    let writes = |pair: &[Touch; 2]| pair.iter().filter(|touch| touch.kind.write).count();
    pairs.filter(|pair| writes(pair) > 0).max_by_key(writes)
}

impl Probe for InterruptWatch {
    fn interest(&self, _: usize) -> Interest {
        Interest { every_instruction: true, ..self.tracker.interest() }
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        match step.event {
            Event::Instruction { .. } => self.note(step, state),
            // Vector 0 is the reset.
            Event::Interrupt(vector) => self.vectors.extend((vector != 0).then_some(vector)),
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
