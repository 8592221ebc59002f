//! The graph of a whole firmware, whose events are its interrupts. It runs every event from every state.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use anyhow::Result;
use sysemu_avr::registers::{PC, SP};
use sysemu_symbolic::{DecisionKind, Gap, InstructionCache, Limits, Model, Novelty, Path, Worker, search};

use crate::abstraction::{Abstraction, ChipState, MAX_PREDICATES, MAX_VALUES, as_predicate, has_input};
use crate::chip::{Chip, Effect, Setting};
use crate::condition::Describer;
use crate::firmware::{Firmware, Owner, Trigger};
use crate::graph::{Edge, Graph, Label, Node, Predicate};

/// With more nodes than this, the cell that has the most values becomes free.
const MANY_NODES: usize = 1000;
/// Reaching it is reported as a gap.
const MAX_RUNS: u64 = 5000;

pub struct Builder<'a, 'd> {
    pub firmware: &'a Firmware,
    pub describer: &'a mut Describer<'d>,
    pub workers: Vec<Worker<InstructionCache>>,
    pub limits: Limits,
    pub idle_starts_adc: bool,
}

/// One attempt at the graph, and what it learns for the next.
#[derive(Default)]
struct Attempt {
    graph: Graph,
    next: Abstraction,
    ids: BTreeMap<ChipState, usize>,
    /// For each node, the chip's state and values for the free cells that fit it.
    states: Vec<(ChipState, Model)>,
    values: BTreeMap<u16, BTreeSet<u8>>,
    tested: BTreeSet<u128>,
    /// For each cell, the interrupts whose handlers write it.
    writers: BTreeMap<u16, u64>,
    /// For each cell that a task updates, and each place where it does, the interrupts that can come meanwhile.
    updates: BTreeMap<(u16, u64), u64>,
}

impl Builder<'_, '_> {
    pub fn build(&mut self) -> Result<Graph> {
        let (mut abstraction, mut best) = (Abstraction::default(), Graph::default());
        loop {
            let mut attempt = Attempt { next: abstraction.clone(), ..Attempt::default() };
            let (registers, pending) = (&self.firmware.registers, self.firmware.pending);
            let (pc, stack, node) = (registers.get(PC), registers.get(SP), Node { valuation: Vec::new(), enabled: 0 });
            let boot = ChipState { pc, stack, pending, cells: BTreeMap::new(), node };
            self.expand(&mut attempt, &abstraction, (usize::MAX, &boot), None)?;
            while attempt.next.free == abstraction.free && !attempt.graph.has_timed_out {
                let index = attempt.graph.expanded;
                let Some((state, _)) = attempt.states.get(index).cloned() else { break };
                for trigger in self.firmware.triggers(state.node.enabled) {
                    self.expand(&mut attempt, &abstraction, (index, &state), Some(trigger))?;
                }
                attempt.graph.expanded += usize::from(!attempt.graph.has_timed_out);
                attempt.widen();
            }
            let races = attempt.races();
            let Attempt { graph, next, .. } = attempt;
            let (is_stable, has_timed_out) = (next == abstraction, graph.has_timed_out);
            if !has_timed_out || graph.expanded >= best.expanded {
                best = Graph { predicates: abstraction.predicates, counters: abstraction.free, races, ..graph };
            }
            if is_stable || has_timed_out {
                return Ok(Graph { has_timed_out, ..best });
            }
            abstraction = next;
        }
    }

    /// Adds the edges of one event, or else the nodes at which the boot can end.
    fn expand(
        &mut self,
        attempt: &mut Attempt,
        abstraction: &Abstraction,
        (from, start): (usize, &ChipState),
        trigger: Option<Trigger>,
    ) -> Result<()> {
        let Self { firmware, describer, idle_starts_adc, .. } = self;
        let setting = Setting { firmware, abstraction, idle_starts_adc: *idle_starts_adc };
        let at_boot =
            || abstraction.free.iter().map(|&cell| (cell.into(), firmware.data[usize::from(cell)].into())).collect();
        let seed: Model = attempt.states.get(from).map_or_else(at_boot, |(_, witness)| witness.clone());
        let run = |cache: &mut _, model: &Model| Ok(Chip::new(setting, start, model).run(trigger, cache));
        let judge = |_: &Model, path: &Path, mut effect: Effect| {
            attempt.learn(firmware, describer, path, &effect);
            let Some(to) = effect.end.take().and_then(|end| attempt.add_node(end)) else { return Novelty::Nothing };
            let Some(trigger) = trigger else { return Novelty::New };
            effect
                .written_by_handler
                .iter()
                .for_each(|&it| *attempt.writers.entry(it).or_default() |= 1 << trigger.event);
            effect
                .updated_by_task
                .into_iter()
                .for_each(|it| *attempt.updates.entry(it).or_default() |= start.node.enabled);
            let own = path.decisions.iter().skip(effect.branches.start);
            let own = own.filter(|it| it.pc == u64::MAX || firmware.owner(it.origin) == Owner::Component);
            let tests =
                own.filter(|it| it.kind != DecisionKind::Hint).map(|it| (it.constraint.condition().clone(), it.origin));
            let on_input = tests.filter(|(test, _)| has_input(test));
            let label = Label {
                condition: describer.all_of(on_input),
                calls: effect.calls,
                touches_component: effect.touches_component,
            };
            let edge = Edge { from, event: trigger.event, to, writes: effect.writes };
            if attempt.graph.add_edge(edge, &label) { Novelty::New } else { Novelty::Nothing }
        };
        let summary = search(&mut self.workers, seed, Limits { runs: Some(MAX_RUNS), ..self.limits }, run, judge)?;
        let (graph, handler) = (&mut attempt.graph, trigger.map_or(start.pc, |it| it.entry));
        graph.has_timed_out |= summary.has_timed_out || Instant::now() >= self.limits.deadline;
        graph.gaps.extend(summary.gaps.iter().map(|&(gap, at): &(Gap, u64)| (gap.to_string(), at)));
        graph.pruned += summary.untried;
        if summary.runs >= MAX_RUNS {
            let event = trigger.map_or("the boot", |it| firmware.event_name(it.event));
            graph.gaps.insert((format!("{event} has more paths than the {MAX_RUNS} that were run"), handler));
        }
        Ok(())
    }
}

impl Attempt {
    fn learn(&mut self, firmware: &Firmware, describer: &mut Describer, path: &Path, effect: &Effect) {
        self.graph.omits_idle_conversions |= effect.omits_conversion;
        self.next.read.extend(&effect.read);
        self.next.changed.extend(&effect.changed);
        let freed: Vec<_> = effect.freed.iter().filter(|&&cell| self.next.is_live(cell)).collect();
        self.next.free.extend(freed);
        let branches = path.decisions.get(effect.branches.clone()).unwrap_or_default().iter();
        for decision in
            branches.filter(|it| firmware.owner(it.origin) == Owner::Component && it.kind != DecisionKind::Hint)
        {
            let condition = decision.constraint.condition();
            let Some(condition) = self.tested.insert(condition.digest()).then(|| as_predicate(condition)).flatten()
            else {
                continue;
            };
            let values = describer.values(&condition);
            let is_same = |known: &Predicate| match (&values, describer.values(&known.condition)) {
                (Some((own, a)), Some((other, b))) => {
                    *own == other && a.iter().zip(b.iter()).all(|(x, y)| (x == y) == (a[0] == b[0]))
                }
                _ => known.condition == condition,
            };
            let is_trivial = values.as_ref().is_some_and(|(_, values)| values.iter().all(|&it| it == values[0]));
            if is_trivial || self.next.predicates.iter().any(is_same) {
                continue;
            }
            if self.next.predicates.len() < MAX_PREDICATES {
                self.next.predicates.push(Predicate { condition, pc: decision.origin });
            } else {
                let what = format!("a branch tells no states apart, as {MAX_PREDICATES} others do; narrow --component");
                self.graph.gaps.insert((what, decision.origin));
            }
        }
    }

    fn add_node(&mut self, (state, witness): (ChipState, Model)) -> Option<usize> {
        if let Some(&id) = self.ids.get(&state) {
            return Some(id);
        }
        self.graph.has_room(state.pc).then_some(())?;
        state.cells.iter().for_each(|(&cell, &value)| _ = self.values.entry(cell).or_default().insert(value));
        self.ids.insert(state.clone(), self.states.len());
        self.graph.nodes.push(state.node.clone());
        self.states.push((state, witness));
        Some(self.states.len() - 1)
    }

    /// See [`Graph::races`].
    fn races(&self) -> BTreeMap<u16, (u8, u64)> {
        let race = |(&(cell, pc), enabled): (&(u16, u64), &u64)| {
            let rivals = enabled & self.writers.get(&cell)?;
            (rivals != 0).then(|| (cell, (rivals.trailing_zeros() as u8, pc)))
        };
        self.updates.iter().filter_map(race).collect()
    }

    /// Frees the cells that take many values.
    fn widen(&mut self) {
        let varied = self.values.iter().filter(|(_, values)| values.len() >= MAX_VALUES);
        self.next.free.extend(varied.map(|(&cell, _)| cell));
        let most = self.values.iter().filter(|(_, values)| values.len() > 1).max_by_key(|(_, values)| values.len());
        self.next.free.extend(most.filter(|_| self.graph.nodes.len() > MANY_NODES).map(|(&cell, _)| cell));
    }
}
