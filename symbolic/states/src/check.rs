//! Follows a recording through a machine, and reports the edges that the machine lacks.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use sysemu_avr::{decode, map, registers};
use sysemu_core::{Control, Event, Interest, Probe, State, Step};
use sysemu_guest::Cpu;
use sysemu_ir::Kind;
use sysemu_micaz::Network;
use sysemu_replay::{Recording, Replay};
use sysemu_solver::Program;
use sysemu_symbolic::InstructionCache;

use crate::firmware::{Firmware, flash, is_sleep, sleep_addresses};
use crate::graph::{Graph, Node};
use crate::merge::{Merged, state_id};
use crate::minimise::number;
use crate::nesc::Module;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Check {
    /// How many events were followed.
    pub events: u64,
    /// Each distinct one once.
    pub missing_edges: Vec<MissingEdge>,
}

#[derive(Clone, Debug, Serialize)]
pub struct MissingEdge {
    /// The states that the mote could be in.
    pub from: Vec<String>,
    pub event: String,
    /// The mote's instruction count when it was first taken.
    pub instruction: u64,
    pub count: u64,
}

pub struct Checker<'a> {
    firmware: &'a Firmware,
    processor: usize,
    watched: BTreeSet<u64>,
    /// The machine's state for each one here. A state whose edges have guards is one here for each outcome of those.
    shown: Vec<usize>,
    /// From, by an event, to.
    edges: BTreeSet<(usize, u8, usize)>,
    /// Each state, with each valuation of the predicates that it has.
    valuations: BTreeSet<(usize, &'a [bool])>,
    /// Each with whether memory shows it: an I/O register cannot be read here.
    predicates: Vec<(Program, bool)>,
    /// The states that the mote may be in, once it has booted.
    possible: Option<BTreeSet<usize>>,
    /// The last event since it last slept, and the states before that.
    last: Option<(u8, BTreeSet<usize>)>,
    /// The entries of handlers that a module's own code is about to come to, which are then no events.
    continued: BTreeSet<u64>,
    check: Check,
}

/// Each `sleep`, the entries of a module's handlers, and the module's instructions that may lead to one.
fn watched(firmware: &Firmware) -> BTreeSet<u64> {
    let (mut all, mut cache) = (BTreeSet::from_iter(sleep_addresses(&firmware.flash)), InstructionCache::default());
    let Some(module) = &firmware.module else { return all };
    let is_near_entry = |&pc: &u64| {
        firmware.instruction(&mut cache, pc).is_some_and(|it| {
            let is_entry = |pc| module.handler_at(pc).is_some();
            is_entry(pc) || is_entry(it.end) || it.target.map_or(!it.may_continue, is_entry)
        })
    };
    all.extend(module.code.iter().copied().filter(is_near_entry));
    all
}

impl<'a> Checker<'a> {
    pub fn new(firmware: &'a Firmware, graph: &'a Graph, merged: &Merged, processor: usize) -> Self {
        let guards = |node: &Node| Vec::from_iter(merged.guards.iter().map(|&index| node.valuation[index]));
        let states = number(merged.states.iter().zip(graph.nodes.iter().map(guards)));
        let shown = BTreeMap::from_iter(states.iter().zip(merged.states.iter().copied())).into_values().collect();
        let edges = graph.edges.keys().map(|edge| (states[edge.from], edge.event, states[edge.to])).collect();
        let valuations = graph.nodes.iter().zip(&states).map(|(node, &state)| (state, &node.valuation[..])).collect();
        let programs = graph.predicates.iter().map(|it| Program::new([&it.condition]));
        let is_shown = |program: &Program| program.variables().all(|it| !(0x20..0x100).contains(&it.id));
        let predicates = programs.map(|it| (is_shown(&it), it)).map(|(is_shown, it)| (it, is_shown)).collect();
        Self {
            firmware,
            processor,
            watched: watched(firmware),
            shown,
            edges,
            valuations,
            predicates,
            possible: None,
            last: None,
            continued: BTreeSet::new(),
            check: Check::default(),
        }
    }

    pub fn run(mut self, recording: &Recording) -> Result<Check> {
        let mut replayer = Replay::new(recording).replayer()?;
        replayer.restore(0)?;
        let network =
            Network::of(replayer.machine()).context("--check needs a recording of motes, and that is one of a PC")?;
        // The loader patches each mote's ID into its data.
        let code = ..self.firmware.binary.code_at(0).map_or(0, <[u8]>::len).min(map::FLASH_BYTES as usize);
        ensure!(
            flash(&network.motes[self.processor].chip.processor.state)[code] == self.firmware.flash[code],
            "the mote in {} runs other firmware; record it again, or choose another with --mote",
            recording.path().display()
        );
        replayer.run_to(recording.end().point(), Some(&mut self))?;
        Ok(self.check)
    }

    fn all_states(&self) -> BTreeSet<usize> {
        self.valuations.iter().map(|&(state, _)| state).collect()
    }

    /// The states whose predicates hold now.
    fn observe(&mut self, state: &State) -> BTreeSet<usize> {
        let cell = |address: u16| match map::sram(address) {
            Some(physical) => state.memory.read_number(physical, 1).unwrap_or(0),
            None => state.registers().get(registers::general(address as u8)),
        };
        let evaluate = |(program, is_shown): &mut (Program, bool)| {
            program.load(&program.variables().map(|it| (it.id, cell(it.id as u16))).collect());
            is_shown.then(|| program.holds())
        };
        let seen: Vec<_> = self.predicates.iter_mut().map(evaluate).collect();
        let fits = |valuation: &[bool]| valuation.iter().zip(&seen).all(|(&own, seen)| seen.is_none_or(|it| it == own));
        self.valuations.iter().filter(|(_, valuation)| fits(valuation)).map(|&(state, _)| state).collect()
    }

    /// The handler that this instruction is the first of.
    fn entered(&mut self, module: &Module, step: &Step<'_>, kind: Kind, state: &State) -> Option<u8> {
        let handler = module.handler_at(step.pc).filter(|_| !self.continued.remove(&step.pc));
        if module.code.contains(&step.pc) && !matches!(kind, Kind::Return | Kind::SystemReturn) {
            let opcode = self.firmware.opcode(step.pc);
            let back = (kind == Kind::Call).then(|| step.pc + u64::from(decode::length(opcode)));
            let next = back.into_iter().chain([state.registers().get(registers::PC)]);
            self.continued.extend(next.filter(|&pc| module.handler_at(pc).is_some()));
        }
        handler
    }

    fn report(&mut self, event: u8, from: &BTreeSet<usize>, step: &Step<'_>) {
        let from: Vec<_> =
            BTreeSet::from_iter(from.iter().map(|&it| self.shown[it])).into_iter().map(state_id).collect();
        let event = self.firmware.event_name(event).into();
        let missing = &mut self.check.missing_edges;
        match missing.iter_mut().find(|it| it.from == from && it.event == event) {
            Some(known) => known.count += 1,
            None => missing.push(MissingEdge { from, event, instruction: step.counts.instructions, count: 1 }),
        }
    }
}

impl Probe for Checker<'_> {
    fn interest(&self, processor: usize) -> Interest {
        let interest = || Interest { addresses: self.watched.clone(), interrupts: true, ..Interest::default() };
        (processor == self.processor).then(interest).unwrap_or_default()
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        if !self.firmware.sleeps || !is_sleep(flash(state), step.pc) || !Cpu::at(step, state).takes_interrupts() {
            return Control::Continue;
        }
        let seen = self.observe(state);
        let mut both = self.possible.take().map_or(seen.clone(), |possible| &possible & &seen);
        if let Some((event, from)) = self.last.take().filter(|_| both.is_empty()) {
            self.report(event, &from, step);
        }
        if both.is_empty() {
            both = if seen.is_empty() { self.all_states() } else { seen };
        }
        self.possible = Some(both);
        Control::Continue
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let event = match (step.event, &self.firmware.module) {
            // After a reset it boots again.
            (Event::Interrupt(0), _) => self.possible.take().and(None),
            (Event::Interrupt(vector), None) => Some(vector),
            (Event::Instruction { kind, .. }, Some(module)) => self.entered(module, step, kind, state),
            _ => None,
        };
        let Some(event) = event else { return Control::Continue };
        let booted = self.possible.take().or_else(|| (!self.firmware.sleeps).then(|| [0].into()));
        let Some(from) = booted else { return Control::Continue };
        let edges = from.iter().flat_map(|&state| self.edges.range((state, event, 0)..=(state, event, usize::MAX)));
        let to: BTreeSet<_> = edges.map(|&(.., to)| to).collect();
        self.check.events += 1;
        if to.is_empty() {
            self.report(event, &from, step);
            (self.possible, self.last) = (Some(self.all_states()), None);
        } else {
            (self.possible, self.last) = (Some(to), Some((event, from)));
        }
        Control::Continue
    }
}
