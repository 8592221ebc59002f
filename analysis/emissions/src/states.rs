//! The code graph with a state for each cycle: a branch has one row of states for each way that it can go.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use sysemu_avr::decode::Instruction;
use sysemu_sparse::{Graph, VECTORS, Way};

use crate::execution::Operation;
use crate::leakage::{Activity, activities};

const INTERRUPT_CYCLES: u32 = 4;

/// Where an edge leads.
#[derive(Clone, Copy)]
pub enum Next {
    To(u32),
    /// A target of `None` is computed.
    Call {
        target: Option<u32>,
        back: u32,
    },
    Computed,
    Return,
}

/// One way through an operation.
pub struct Edge {
    pub operation: Operation,
    pub states: Range<u32>,
    pub next: Next,
    /// Whether the clock may stop after it.
    pub may_idle: bool,
}

#[derive(Default)]
pub struct States {
    pub edges: Vec<Edge>,
    /// The edge of each state.
    pub owners: Vec<u32>,
    by_operation: FxHashMap<Operation, Range<u32>>,
    /// The first state of each interrupt that has a handler of its own.
    pub interrupts: Vec<u32>,
    /// Where computed jumps may go.
    pub entry_points: Vec<u32>,
    /// For each return, the places after the calls that it can end.
    pub return_sites: FxHashMap<u32, Vec<u32>>,
}

impl States {
    pub fn new(graph: &Graph<'_>) -> Self {
        let mut states = Self { entry_points: graph.entry_points.iter().copied().collect(), ..Self::default() };
        let vectors = (0..VECTORS).filter_map(|vector| Some((4 * vector, graph.program.flow(4 * vector)?)));
        let code: BTreeMap<_, _> = vectors.chain(graph.instructions.iter().map(|(&pc, &flow)| (pc, flow))).collect();
        let mut returns = BTreeMap::new();
        for (&pc, flow) in &code {
            let (operation, cycles) = (Operation::Instruction(pc), u32::from(flow.instruction.cycles()));
            let may_idle = flow.instruction == Instruction::Sleep || flow.cycles > cycles;
            let next = match flow.way {
                Way::On | Way::Either { .. } => Next::To(flow.next),
                Way::Jump(target) => target.map_or(Next::Computed, Next::To),
                Way::Call(target) => Next::Call { target, back: flow.next },
                Way::Return => Next::Return,
            };
            states.add(operation, cycles, next, may_idle);
            match flow.way {
                Way::Either { target, cycles } => states.add(operation, cycles, Next::To(target), false),
                Way::Call(Some(target)) => {
                    for &exit in returns.entry(target).or_insert_with(|| graph.returns_of(target)).iter() {
                        states.return_sites.entry(exit).or_default().push(flow.next);
                    }
                }
                _ if may_idle => states.add(Operation::Idle(flow.next), 1, Next::To(flow.next), true),
                _ => {}
            }
        }
        let sharers = |vector| (0..VECTORS).filter(|&other| graph.handler(other) == graph.handler(vector)).count();
        // The unused vectors share one handler.
        for vector in (1..VECTORS).filter(|&vector| sharers(vector) < VECTORS as usize / 4) {
            states.interrupts.push(states.owners.len() as u32);
            states.add(Operation::Interrupt(vector as u8), INTERRUPT_CYCLES, Next::To(4 * vector), false);
        }
        states
    }

    fn add(&mut self, operation: Operation, cycles: u32, next: Next, may_idle: bool) {
        let (edge, first) = (self.edges.len() as u32, self.owners.len() as u32);
        self.by_operation.entry(operation).or_insert(edge..edge).end = edge + 1;
        self.owners.extend((0..cycles).map(|_| edge));
        self.edges.push(Edge { operation, states: first..first + cycles, next, may_idle });
    }

    pub fn ways(&self, operation: Operation) -> &[Edge] {
        self.by_operation.get(&operation).map_or(&[], |edges| &self.edges[edges.start as usize..edges.end as usize])
    }

    /// The number of the edge by which `operation` takes so many cycles.
    pub fn find(&self, operation: Operation, cycles: u32) -> Option<usize> {
        let fits = |edge: &&Edge| edge.states.len() == cycles as usize || matches!(operation, Operation::Idle(_));
        self.ways(operation).iter().find(fits).map(|edge| self.owners[edge.states.start as usize] as usize)
    }

    pub fn edge_of(&self, state: u32) -> &Edge {
        &self.edges[self.owners[state as usize] as usize]
    }

    /// For each state, what the code says about it. An idle one has none.
    pub fn activities(&self, flash: &[u8]) -> Vec<Option<Activity>> {
        let of_edge = |edge: &Edge| {
            let next =
                if let Next::To(next) | Next::Call { target: Some(next), .. } = edge.next { Some(next) } else { None };
            let pc = if let Operation::Instruction(pc) = edge.operation { Some(pc) } else { None };
            let is_awake = !matches!(edge.operation, Operation::Idle(_));
            activities(flash, pc, next, edge.states.len() as u32).map(move |activity| is_awake.then_some(activity))
        };
        self.edges.iter().flat_map(of_edge).collect()
    }
}
