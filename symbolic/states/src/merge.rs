//! From the graph's nodes to the component's states.

use std::collections::{BTreeMap, BTreeSet};

use crate::condition::{Condition, Describer};
use crate::devices::register_name;
use crate::firmware::Firmware;
use crate::graph::{Edge, Graph, Label};
use crate::minimise::{Arrow, dead_ends, number, refine};

pub fn state_id(state: usize) -> String {
    format!("S{state}")
}

pub struct Merged {
    /// The state of each node.
    pub states: Vec<usize>,
    /// For each state, whether the time limit has left one of its nodes unexplored.
    pub is_open: Vec<bool>,
    pub arrows: Vec<Arrow>,
    /// What each arrow calls.
    pub calls: Vec<BTreeSet<u64>>,
    /// The predicates that are conditions of edges, and tell no states apart.
    pub guards: Vec<usize>,
    /// The events that may or may not be able to come in one state.
    pub folded_events: u64,
}

pub struct Merger<'a, 'd> {
    pub firmware: &'a Firmware,
    pub graph: &'a Graph,
    pub describer: &'a mut Describer<'d>,
    pub keeps_incoming_apart: bool,
}

/// For each guard, the value that it has in all of some nodes, if it has one.
type Agreement = Vec<Option<bool>>;

fn agree(known: &mut Agreement, other: &Agreement) {
    known.iter_mut().zip(other).for_each(|(own, other)| *own = own.filter(|_| own == other));
}

impl Merger<'_, '_> {
    /// The minimal machine. While it has more than `most` states, it folds in the waiting tasks, and then the counters.
    pub fn merge(&mut self, most: usize) -> Merged {
        let Graph { predicates, counters, .. } = self.graph;
        let (handled, tasks) = (self.graph.handled_events(), self.firmware.module.as_ref().map_or(0, |it| it.tasks));
        let counts = |&index: &usize| {
            predicates[index].condition.variables().iter().any(|it| counters.contains(&(it.id as u16)))
        };
        let on_counters: Vec<_> = (0..predicates.len()).filter(counts).collect();

        // A dead end stays apart from the other states, whatever is folded.
        let exact = self.with_states(self.project(&[], handled), &[], 0);
        let (_, is_dead) = dead_ends(&exact.is_open, &exact.arrows);
        let is_dead: Vec<_> = exact.states.iter().map(|&state| is_dead[state]).collect();
        let mut best = self.minimise(exact, &is_dead);
        for (guards, events) in [(&[][..], tasks), (&on_counters[..], tasks)] {
            if best.is_open.len() > most && (guards.len(), events) != (best.guards.len(), best.folded_events) {
                let states = number(self.project(guards, handled & !events).into_iter().zip(&is_dead));
                let folded = self.with_states(states, guards, events);
                best = self.minimise(folded, &is_dead);
            }
        }
        best
    }

    /// Numbers the nodes alike that differ only in `guards`, and in other events than these.
    fn project(&self, guards: &[usize], events: u64) -> Vec<usize> {
        number(self.graph.nodes.iter().map(|node| {
            let kept = node.valuation.iter().enumerate().filter(|(index, _)| !guards.contains(index));
            (Vec::from_iter(kept.map(|(_, &holds)| holds)), node.enabled & events)
        }))
    }

    /// `is_dead` is for each node.
    fn minimise(&mut self, merged: Merged, is_dead: &[bool]) -> Merged {
        let by_state = BTreeMap::from_iter(merged.states.iter().zip(is_dead));
        let classes = refine(number(by_state.values()), &merged.arrows, self.keeps_incoming_apart);
        let states = merged.states.iter().map(|&state| classes[state]).collect();
        self.with_states(states, &merged.guards, merged.folded_events)
    }

    /// Edges that mean nothing to the component are left out.
    fn with_states(&mut self, states: Vec<usize>, guards: &[usize], folded_events: u64) -> Merged {
        let (Self { firmware, graph, describer, .. }, count) = (self, states.iter().max().map_or(0, |last| last + 1));
        let mut is_open = vec![false; count];
        states[graph.expanded..].iter().for_each(|&state| is_open[state] = true);

        let values: Vec<Agreement> =
            graph.nodes.iter().map(|node| guards.iter().map(|&index| Some(node.valuation[index])).collect()).collect();
        // A guard or a test says something only if the event can also come without it.
        let mut usual = BTreeMap::<(usize, u8), Agreement>::new();
        let mut edges = BTreeMap::<Edge, (Label, Agreement)>::new();
        for (edge, label) in &graph.edges {
            let (own, edge) =
                (&values[edge.from], Edge { from: states[edge.from], to: states[edge.to], ..edge.clone() });
            agree(usual.entry((edge.from, edge.event)).or_insert_with(|| own.clone()), own);
            let (known, agreement) = edges.entry(edge).or_insert_with(|| (label.clone(), own.clone()));
            known.widen(label);
            agree(agreement, own);
        }
        let mut usual_tests = BTreeMap::<(usize, u8), Condition>::new();
        for (edge, (label, _)) in &edges {
            usual_tests
                .entry((edge.from, edge.event))
                .or_insert_with(|| label.condition.clone())
                .widen(&label.condition);
        }
        edges.retain(|edge, (label, _)| label.touches_component || edge.from != edge.to);

        let write = |(&address, value): (&u16, &Option<u8>)| {
            let name = register_name(address).map_or_else(|| format!("[{address:#x}]"), String::from);
            value.map_or(name.clone(), |value| format!("{name}={value:#04x}"))
        };
        let arrow = |(Edge { from, event, to, writes }, (label, agreement)): (Edge, (Label, Agreement))| {
            let telling = guards.iter().zip(agreement).zip(&usual[&(from, event)]).filter(|(_, usual)| usual.is_none());
            let guard =
                describer.all_of(telling.filter_map(|((&index, holds), _)| Some(graph.predicates[index].test(holds?))));
            let texts = [
                describer.text(&guard),
                describer.text(&label.condition.without_tests_of(&usual_tests[&(from, event)])),
            ];
            let condition = Vec::from_iter(texts.into_iter().filter(|it| !it.is_empty())).join(" && ");
            let commands = if firmware.module.is_some() { label.calls.clone() } else { BTreeSet::new() };
            (Arrow { from, to, event, condition, writes: writes.iter().map(write).collect(), commands }, label.calls)
        };
        let (arrows, calls) = edges.into_iter().map(arrow).unzip();
        Merged { states, is_open, arrows, calls, guards: guards.into(), folded_events }
    }
}
