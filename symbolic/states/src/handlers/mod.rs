//! The graph of a nesC module, whose events are its handlers.
//!
//! Each handler is summarised once. A node is then only which of the handlers' guards hold, and which handlers can come.

mod summary;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use anyhow::Result;
use rustc_hash::FxHashMap;
use sysemu_solver::{Answer, Constraint, Expr, Model, Op, Program, Solver};
use sysemu_symbolic::Limits;

use self::summary::{Effect, Summariser};
use crate::abstraction::{MAX_PREDICATES, as_predicate};
use crate::condition::FIRST_INPUT;
use crate::firmware::Firmware;
use crate::graph::{Edge, Graph, Label, Node, Predicate};
use crate::nesc::Module;

/// An effect, in terms of the predicates.
struct Rule {
    event: u8,
    /// The predicates that it needs, each with its value.
    guards: Vec<(usize, bool)>,
    /// Those that it may change, each with its formula afterwards.
    changes: Vec<(usize, Expr)>,
    /// Those that say something about the variables of these formulas.
    premises: Vec<usize>,
    effect: Effect,
    label: Label,
}

pub fn graph_of_module(firmware: &Firmware, module: &Module, limits: Limits) -> Result<Graph> {
    let (mut graph, mut solver, mut effects) = (Graph::default(), Solver::default(), Vec::new());
    let mut summariser =
        Summariser { firmware, module, limits, solver: &mut solver, cache: Default::default(), inputs: 0 };
    for trigger in firmware.triggers(u64::MAX) {
        let Some(summary) = summariser.summarise(trigger)? else { return Ok(Graph { has_timed_out: true, ..graph }) };
        graph.gaps.extend(summary.gaps.into_iter().map(|(gap, pc)| (gap.to_string(), pc)));
        effects.extend(summary.effects.into_iter().map(|(effect, label)| (trigger.event, effect, label)));
    }
    graph.predicates = predicates(effects.iter().map(|it| &it.1));
    graph.counters = counters(module, effects.iter().map(|it| &it.1));
    let rules: Vec<_> = effects.into_iter().map(|it| Rule::new(&graph.predicates, it)).collect();

    let at_boot = |predicate: &Predicate| {
        let mut value = |it: sysemu_solver::Variable| Expr::constant(8, firmware.data[it.id as usize]);
        predicate.condition.substitute(&mut value).value() != 0
    };
    graph.nodes.push(Node { valuation: graph.predicates.iter().map(at_boot).collect(), enabled: firmware.enabled });
    let (mut ids, mut known) = (BTreeMap::from([(graph.nodes[0].clone(), 0)]), FxHashMap::default());
    while let Some(node) = graph.nodes.get(graph.expanded).cloned() {
        if Instant::now() >= limits.deadline {
            return Ok(Graph { has_timed_out: true, ..graph });
        }
        for (number, rule) in rules.iter().enumerate().filter(|(_, rule)| rule.applies_to(&node)) {
            let key = (number, Vec::from_iter(rule.premises.iter().map(|&index| node.valuation[index])));
            if !known.contains_key(&key) {
                known.insert(key.clone(), rule.outcomes(&graph.predicates, &node, &mut solver, limits)?);
            }
            let left = module.after_entry(node.enabled, rule.event);
            let enabled =
                BTreeSet::from([left, left & !(module.one_shot & 1 << rule.event)].map(|it| it | rule.effect.starts));
            for (outcome, &enabled) in
                known[&key].iter().flat_map(|outcome| enabled.iter().map(move |it| (outcome, it)))
            {
                let mut next = Node { enabled, ..node.clone() };
                rule.changes.iter().zip(outcome).for_each(|((index, _), &holds)| next.valuation[*index] = holds);
                let entry = module.handlers[usize::from(rule.event)].entries.first().copied().unwrap_or_default();
                if !ids.contains_key(&next) && graph.has_room(entry) {
                    ids.insert(next.clone(), graph.nodes.len());
                    graph.nodes.push(next.clone());
                }
                let Some(&to) = ids.get(&next) else { continue };
                let edge = Edge { from: graph.expanded, event: rule.event, to, writes: rule.effect.writes.clone() };
                graph.add_edge(edge, &rule.label);
            }
        }
        graph.expanded += 1;
    }
    Ok(graph)
}

/// The guards. Where a variable that they test is a copy of another, they count for that one too.
fn predicates<'a>(effects: impl Iterator<Item = &'a Effect> + Clone) -> Vec<Predicate> {
    fn add(all: &mut Vec<Predicate>, condition: &Expr, pc: u64) {
        let new = as_predicate(condition).filter(|new| all.iter().all(|it| it.condition != *new));
        all.extend(new.map(|condition| Predicate { condition, pc }));
    }
    let mut all = Vec::new();
    effects.clone().flat_map(|it| &it.guards).for_each(|(guard, pc)| add(&mut all, guard, *pc));
    // A copy that gets none can have any value, so this limit leaves no edge out.
    for index in 0..MAX_PREDICATES {
        let Some(Predicate { condition, pc }) = all.get(index).cloned() else { break };
        for effect in effects.clone() {
            let is_copy = |id: u64| matches!(effect.updates.get(&(id as u16)), Some(Some(it)) if it.depth() == 1);
            if condition.variables().iter().all(|it| is_copy(it.id)) {
                add(&mut all, &after(&condition, effect), pc);
            }
        }
    }
    all
}

/// The cells of each scalar that gets input or is computed with. A flag only has its bits set and cleared.
fn counters<'a>(module: &Module, effects: impl Iterator<Item = &'a Effect>) -> BTreeSet<u16> {
    fn computes(value: &Expr, cell: u16, seen: &mut BTreeSet<u128>) -> bool {
        match value.op() {
            Some(Op::Add | Op::Sub | Op::Mul) => true,
            Some(Op::Variable(id)) => id != u64::from(cell),
            _ => seen.insert(value.digest()) && value.operands().iter().any(|it| computes(it, cell, seen)),
        }
    }
    let updates = effects.flat_map(|effect| &effect.updates);
    let computed = updates.filter(|&(&cell, value)| value.as_ref().is_none_or(|it| computes(it, cell, &mut [].into())));
    let computed: BTreeSet<u16> = computed.map(|(&cell, _)| cell).collect();
    module.scalars.iter().filter(|&cells| computed.range(cells.clone()).next().is_some()).cloned().flatten().collect()
}

/// What `condition` comes to after an effect, in terms of the values before it.
fn after(condition: &Expr, effect: &Effect) -> Expr {
    condition.substitute(&mut |it| match effect.updates.get(&(it.id as u16)) {
        Some(Some(value)) => value.clone(),
        Some(None) => Expr::variable(FIRST_INPUT + it.id, it.width, &Model::new()),
        None => Expr::variable(it.id, it.width, &Model::new()),
    })
}

impl Rule {
    fn new(predicates: &[Predicate], (event, effect, label): (u8, Effect, Label)) -> Self {
        let guard = |(guard, _): &(Expr, u64)| {
            let (general, condition) = (after(guard, &Effect::default()), as_predicate(guard)?);
            Some((predicates.iter().position(|it| it.condition == condition)?, general == condition))
        };
        let guards = effect.guards.iter().filter_map(guard).collect();
        let formulas = predicates.iter().map(|it| after(&it.condition, &effect)).enumerate();
        let changes: Vec<_> = formulas.filter(|(index, formula)| *formula != predicates[*index].condition).collect();
        let variables: BTreeSet<_> = changes.iter().flat_map(|(_, formula)| formula.variables()).collect();
        let is_premise =
            |&index: &usize| predicates[index].condition.variables().iter().any(|it| variables.contains(it));
        Self { event, guards, changes, premises: (0..predicates.len()).filter(is_premise).collect(), effect, label }
    }

    fn applies_to(&self, node: &Node) -> bool {
        node.enabled >> self.event & 1 != 0 && self.guards.iter().all(|&(index, holds)| node.valuation[index] == holds)
    }

    /// The values that the changed predicates can have together. What the solver cannot decide is taken to be possible.
    fn outcomes(
        &self,
        predicates: &[Predicate],
        node: &Node,
        solver: &mut Solver,
        limits: Limits,
    ) -> Result<Vec<Vec<bool>>> {
        let way = |formula: &Expr, holds: bool| if holds { formula.clone() } else { formula.not() };
        let premises = self.premises.iter().map(|&index| (&predicates[index].condition, Some(node.valuation[index])));
        let mut cases = vec![(Vec::<Expr>::new(), Model::new(), Vec::new())];
        for (formula, required) in premises.chain(self.changes.iter().map(|(_, formula)| (formula, None))) {
            for (known, model, outcome) in std::mem::take(&mut cases) {
                let path: Vec<_> = known.iter().cloned().map(Constraint::new).collect();
                for holds in [false, true].into_iter().filter(|&holds| required.is_none_or(|it| it == holds)) {
                    let (goal, mut known, mut model) = (way(formula, holds), known.clone(), model.clone());
                    let left = limits.deadline.saturating_duration_since(Instant::now()).min(limits.solver_time);
                    let answer = match Program::satisfies(&model, [&goal]) {
                        true => Answer::Satisfiable(Model::new()),
                        false => solver.solve(&path, &goal, &model, left)?,
                    };
                    match answer {
                        Answer::Unsatisfiable => continue,
                        Answer::Satisfiable(changes) => {
                            model.extend(changes);
                            known.push(goal);
                        }
                        Answer::Unknown => {}
                    }
                    let outcome = outcome.iter().copied().chain(required.is_none().then_some(holds)).collect();
                    cases.push((known, model, outcome));
                }
            }
        }
        Ok(cases.into_iter().map(|(.., outcome)| outcome).collect())
    }
}
