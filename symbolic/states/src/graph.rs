//! Every state that the firmware gets into and every event from there, before any are merged.

use std::collections::{BTreeMap, BTreeSet};

use sysemu_solver::Expr;

use crate::condition::Condition;

/// Reaching it is reported as a gap.
const MAX_NODES: usize = 50_000;

/// A condition on variables that the component tests.
#[derive(Clone, PartialEq)]
pub struct Predicate {
    pub condition: Expr,
    pub pc: u64,
}

impl Predicate {
    /// That it holds or that it does not, with where it is tested.
    pub fn test(&self, holds: bool) -> (Expr, u64) {
        (if holds { self.condition.clone() } else { self.condition.not() }, self.pc)
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node {
    /// Which of the predicates hold.
    pub valuation: Vec<bool>,
    /// The events that can come, with a bit for each.
    pub enabled: u64,
}

/// The component's writes to I/O registers, with the value if that is one constant.
pub type Writes = BTreeMap<u16, Option<u8>>;

pub fn note_write(writes: &mut Writes, address: u16, value: &Expr) {
    let constant = value.is_constant().then(|| value.low() as u8);
    writes.entry(address).and_modify(|it| *it = it.filter(|_| *it == constant)).or_insert(constant);
}

/// All the ways in which one event leads from one node to another with the same writes.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    pub from: usize,
    pub event: u8,
    pub to: usize,
    pub writes: Writes,
}

#[derive(Clone, Default)]
pub struct Label {
    pub condition: Condition,
    /// As [`Firmware::callee`](crate::firmware::Firmware::callee) takes them.
    pub calls: BTreeSet<u64>,
    pub touches_component: bool,
}

impl Label {
    pub fn widen(&mut self, other: &Self) {
        self.condition.widen(&other.condition);
        self.calls.extend(&other.calls);
        self.touches_component |= other.touches_component;
    }
}

#[derive(Default)]
pub struct Graph {
    pub predicates: Vec<Predicate>,
    /// The cells that count or hold input, and so are no flags.
    pub counters: BTreeSet<u16>,
    /// The first is where the boot ends.
    pub nodes: Vec<Node>,
    pub edges: BTreeMap<Edge, Label>,
    /// How many of the nodes have had all their events.
    pub expanded: usize,
    /// Why edges may be missing, with the code that is to blame.
    pub gaps: BTreeSet<(String, u64)>,
    pub has_timed_out: bool,
    /// How many branches loop pruning has left alone.
    pub pruned: usize,
    pub omits_idle_conversions: bool,
    /// The cells that a task reads and then writes, while an interrupt that also writes them can come in between.
    /// Each has that interrupt, and the task's write.
    pub races: BTreeMap<u16, (u8, u64)>,
}

impl Graph {
    /// Returns whether the edge is new.
    pub fn add_edge(&mut self, edge: Edge, label: &Label) -> bool {
        let count = self.edges.len();
        self.edges.entry(edge).and_modify(|known| known.widen(label)).or_insert_with(|| label.clone());
        self.edges.len() > count
    }

    /// The events in which the component runs.
    pub fn handled_events(&self) -> u64 {
        self.edges.iter().filter(|(_, label)| label.touches_component).fold(0, |all, (edge, _)| all | 1 << edge.event)
    }

    /// Whether another node fits. If not, the code at `pc` is blamed.
    pub fn has_room(&mut self, pc: u64) -> bool {
        if self.nodes.len() >= MAX_NODES {
            self.gaps.insert((format!("there are more than {MAX_NODES} states; narrow --component"), pc));
        }
        self.nodes.len() < MAX_NODES
    }
}
