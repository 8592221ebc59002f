//! Derives the machine, and puts it into words.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use sysemu_replay::Recording;
use sysemu_symbolic::{Limits, Location, Worker};

use crate::check::{Check, Checker};
use crate::condition::{Condition, Describer};
use crate::firmware::Firmware;
use crate::graph::Graph;
use crate::handlers::graph_of_module;
use crate::interrupts::Builder;
use crate::merge::{Merged, Merger, state_id};
use crate::minimise::{Arrow, dead_ends, routes};
use crate::report::{State, StateMachine, Transition};

pub struct Options {
    /// Patterns for functions and source files. Without one, the component is the whole firmware.
    pub component: Vec<String>,
    /// FSMGen's rule: states that are entered on different conditions stay apart.
    pub keeps_incoming_apart: bool,
    /// With more states than this, tasks and then counters no longer tell them apart.
    pub fold_above: usize,
    /// Whether idle sleep starts a conversion, as noise reduction sleep does.
    pub idle_starts_adc: bool,
    pub limits: Limits,
    pub jobs: usize,
}

/// A machine, with what it takes to check a recording against it.
pub struct Derived {
    pub machine: StateMachine,
    firmware: Firmware,
    graph: Graph,
    merged: Merged,
}

pub fn derive(file: &Path, options: &Options) -> Result<Derived> {
    let firmware = Firmware::boot(file, &options.component)?;
    let mut describer = Describer::new(&firmware.binary, firmware.module.as_ref().map_or("", |it| &it.prefix));
    let Options { limits, idle_starts_adc, keeps_incoming_apart, .. } = *options;
    let graph = match &firmware.module {
        Some(module) => graph_of_module(&firmware, module, limits)?,
        None => {
            let workers = (0..options.jobs).map(|_| Worker::new(Default::default())).collect();
            Builder { firmware: &firmware, describer: &mut describer, workers, limits, idle_starts_adc }.build()?
        }
    };
    ensure!(
        !graph.nodes.is_empty() || graph.has_timed_out,
        "the firmware never waits for an interrupt, but only polls its devices; try `sysemu explore`"
    );
    let merged = Merger { firmware: &firmware, graph: &graph, describer: &mut describer, keeps_incoming_apart }
        .merge(options.fold_above);
    let machine = describe(&firmware, &graph, &merged, &mut describer);
    Ok(Derived { machine, firmware, graph, merged })
}

/// For each state, what holds in it and which operations are under way.
fn state_names(firmware: &Firmware, graph: &Graph, merged: &Merged, describer: &mut Describer) -> Vec<String> {
    let varies = |&index: &usize| graph.nodes.iter().any(|it| it.valuation[index] != graph.nodes[0].valuation[index]);
    let telling: Vec<_> = (0..graph.predicates.len()).filter(|it| !merged.guards.contains(it)).filter(varies).collect();
    let members = graph.nodes.iter().zip(&merged.states).map(|(node, &state)| {
        (state, Vec::from_iter(telling.iter().map(|&index| (index, node.valuation[index]))), node.enabled)
    });
    let mut facts = vec![None::<(Condition, u64)>; merged.is_open.len()];
    for (state, valuation, enabled) in BTreeSet::from_iter(members) {
        let own = describer.all_of(valuation.into_iter().map(|(index, holds)| graph.predicates[index].test(holds)));
        let (known, always) = facts[state].get_or_insert_with(|| (own.clone(), enabled));
        known.widen(&own);
        *always &= enabled;
    }
    let endings = graph.handled_events() & firmware.endings();
    let name = |(condition, enabled): (Condition, u64)| {
        let awaited = (0..64).filter(|event| (enabled & endings) >> event & 1 != 0);
        let awaited = awaited.map(|event| format!("awaiting {}", firmware.event_name(event)));
        let parts: Vec<_> =
            Some(describer.text(&condition)).filter(|it| !it.is_empty()).into_iter().chain(awaited).collect();
        if parts.is_empty() { "waiting".into() } else { parts.join(", ") }
    };
    facts.into_iter().flatten().map(name).collect()
}

fn describe(firmware: &Firmware, graph: &Graph, merged: &Merged, describer: &mut Describer) -> StateMachine {
    let Merged { arrows, is_open, .. } = merged;
    let transition = |(arrow, calls): (&Arrow, &BTreeSet<u64>)| Transition {
        from: state_id(arrow.from),
        to: state_id(arrow.to),
        event: firmware.event_name(arrow.event).into(),
        condition: arrow.condition.clone(),
        writes: arrow.writes.clone(),
        calls: BTreeSet::from_iter(calls.iter().filter_map(|&call| firmware.callee(call))).into_iter().collect(),
    };
    let transitions: Vec<_> = arrows.iter().zip(&merged.calls).map(transition).collect();
    let last = if is_open.is_empty() { Vec::new() } else { routes(is_open.len(), arrows) };
    let state = |(index, name): (usize, String)| {
        let route = std::iter::successors(last[index], |&arrow| last[arrows[arrow].from]);
        let mut events: Vec<_> = route.map(|arrow| transitions[arrow].trigger()).collect();
        events.reverse();
        State { id: state_id(index), name, events }
    };
    let states = state_names(firmware, graph, merged, describer).into_iter().enumerate().map(state).collect();

    let cells = |index: usize| graph.predicates[index].condition.variables().into_iter().map(|it| it.id as u16);
    let tested: BTreeSet<u16> = (0..graph.predicates.len()).flat_map(cells).collect();
    let races = graph.races.iter().filter(|(cell, _)| tested.contains(cell)).map(|(&cell, &(event, pc))| {
        let (event, variable) = (firmware.event_name(event), describer.variable(cell));
        (format!("{event} can write {variable} after a task has read it and before that writes it"), pc)
    });
    let gaps = graph.gaps.iter().cloned().chain(races);
    let limitations = gaps.map(|(what, pc)| format!("In {}, {what}", Location::of(&firmware.binary, pc)));
    let counters = merged.guards.iter().flat_map(|&index| cells(index)).filter(|it| graph.counters.contains(it));
    let tasks = (0..64).filter(|event| merged.folded_events >> event & 1 != 0).map(|it| firmware.event_name(it).into());
    let (idle, is_dead) = dead_ends(is_open, arrows);
    StateMachine {
        states,
        idle: state_id(idle),
        dead_ends: (0..is_dead.len()).filter(|&state| is_dead[state]).map(state_id).collect(),
        transitions,
        folded: distinct(counters.map(|cell| describer.variable(cell)).chain(tasks)),
        timed_out: graph.has_timed_out,
        omits_idle_conversions: graph.omits_idle_conversions,
        untried_branches: graph.pruned,
        races: distinct(graph.races.keys().map(|&cell| describer.variable(cell))),
        limitations: distinct(limitations),
        check: None,
    }
}

fn distinct(texts: impl Iterator<Item = String>) -> Vec<String> {
    BTreeSet::from_iter(texts).into_iter().collect()
}

impl Derived {
    /// Follows one mote of a recording through the machine.
    pub fn check(&self, recording: &Recording, processor: usize) -> Result<Check> {
        Checker::new(&self.firmware, &self.graph, &self.merged, processor).run(recording)
    }
}
