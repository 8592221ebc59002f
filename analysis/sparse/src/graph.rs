//! The assembly code graph: instructions as vertices, and cycles as the costs of edges.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use sysemu_avr::decode::{Binary, Instruction, Place as Operand, Unary};

use crate::jump_targets::possible_targets;
use crate::profile::Profile;
use crate::program::{Flow, Place, Program, Way};

/// The ATmega128's vectors, reset included. Each takes four bytes.
pub const VECTORS: u32 = 35;
/// A loop of more instructions is not taken for a wait.
const LONGEST_WAIT: usize = 24;

pub struct Graph<'a> {
    pub program: &'a Program<'a>,
    pub instructions: BTreeMap<u32, Flow>,
    /// The first instruction of each basic block.
    pub leaders: BTreeSet<u32>,
    /// Where a computed jump may go.
    pub entry_points: BTreeSet<u32>,
    pub(crate) profile: Profile,
}

impl<'a> Graph<'a> {
    /// Follows the code from its vectors and from wherever a computed jump went or might go.
    pub fn new(program: &'a Program<'a>, profile: Profile) -> Self {
        let entry_points = profile.targets.values().flatten().copied().collect();
        let mut graph =
            Self { program, instructions: BTreeMap::new(), leaders: BTreeSet::new(), entry_points, profile };
        graph.explore((0..VECTORS).filter_map(|vector| graph.handler(vector)).collect());
        graph.explore(graph.entry_points.iter().copied().collect());
        if graph.instructions.values().any(|flow| flow.way.is_computed()) {
            graph.entry_points.extend(possible_targets(program));
            graph.explore(graph.entry_points.iter().copied().collect());
        }
        graph.leaders.retain(|leader| graph.instructions.contains_key(leader));
        graph.entry_points.retain(|entry| graph.leaders.contains(entry));
        graph
    }

    /// Where a vector jumps to.
    pub fn handler(&self, vector: u32) -> Option<u32> {
        match self.program.flow(4 * vector)?.way {
            Way::Jump(target) => target,
            _ => None,
        }
    }

    fn explore(&mut self, mut pending: Vec<u32>) {
        self.leaders.extend(&pending);
        while let Some(address) = pending.pop() {
            let Some(flow) = self.program.flow(address).filter(|_| !self.instructions.contains_key(&address)) else {
                continue;
            };
            self.instructions.insert(address, flow);
            let successors = match flow.way {
                Way::On => [Some(flow.next), None],
                Way::Jump(target) => [target, None],
                Way::Call(target) => [target, Some(flow.next)],
                Way::Return => [None, None],
                Way::Either { target, .. } => [Some(target), Some(flow.next)],
            };
            pending.extend(successors.into_iter().flatten());
            if flow.way != Way::On {
                self.leaders.extend(successors.into_iter().flatten());
            }
        }
    }

    pub fn instruction_count(&self) -> usize {
        self.instructions.len()
    }

    /// The start of each basic block.
    pub fn blocks(&self) -> Vec<Place> {
        self.leaders.iter().map(|&leader| self.program.place(leader)).collect()
    }

    /// The edges out of an instruction, each as its target and its cycles. A call leads into its function, and a
    /// return has none of its own.
    pub(crate) fn edges(&self, address: u32) -> Vec<(u32, u32)> {
        let Some(&Flow { next, cycles, way, .. }) = self.instructions.get(&address) else { return Vec::new() };
        match way {
            Way::On => vec![(next, cycles)],
            Way::Jump(Some(target)) | Way::Call(Some(target)) => vec![(target, cycles)],
            Way::Jump(None) | Way::Call(None) => {
                self.profile.targets.get(&address).into_iter().flatten().map(|&target| (target, cycles)).collect()
            }
            Way::Return => Vec::new(),
            Way::Either { target, cycles: taken } => vec![(next, cycles), (target, taken)],
        }
    }

    /// The two blocks that each branch or skip chooses between.
    pub(crate) fn choices(&self) -> impl Iterator<Item = (u32, [u32; 2])> {
        let choices = self.instructions.iter().filter_map(|(&address, flow)| match flow.way {
            Way::Either { target, .. } => Some((address, [flow.next, target])),
            _ => None,
        });
        choices.filter(|(_, sides)| sides.iter().all(|side| self.leaders.contains(side)))
    }

    /// The loops which only poll or count down: the instructions of each, and the block that follows it.
    pub fn waits(&self) -> impl Iterator<Item = (Vec<u32>, u32)> {
        let idle_step = |address: &u32| match self.instructions.get(address)? {
            Flow { way: Way::Jump(target), .. } => *target,
            Flow { way: Way::On, instruction, next, .. } => is_idle(*instruction).then_some(*next),
            _ => None,
        };
        let waits = move |branch, side| {
            let round: Vec<u32> = std::iter::successors(Some(side), idle_step).take(LONGEST_WAIT).collect();
            (round.last() == Some(&branch)).then_some(round)
        };
        self.choices().filter_map(move |(branch, [on, taken])| match (waits(branch, on), waits(branch, taken)) {
            (Some(round), None) => Some((round, taken)),
            (None, Some(round)) => Some((round, on)),
            _ => None,
        })
    }

    /// The returns that can end a call to `entry`.
    pub fn returns_of(&self, entry: u32) -> Vec<u32> {
        let (mut seen, mut pending, mut returns) = (BTreeSet::new(), vec![entry], Vec::new());
        while let Some(address) = pending.pop() {
            match self.instructions.get(&address).filter(|_| seen.insert(address)) {
                Some(Flow { way: Way::Return, .. }) => returns.push(address),
                Some(Flow { way: Way::Call(_), next, .. }) => pending.push(*next),
                Some(_) => pending.extend(self.edges(address).into_iter().map(|(target, _)| target)),
                None => {}
            }
        }
        returns
    }

    /// The graph in Graphviz's language. Dashed edges lead from each return to the calls that it matches.
    pub fn to_dot(&self) -> String {
        let mut dot = String::from("digraph firmware {\n  node [shape=box fontname=monospace];\n");
        let mut line = |text: String| writeln!(dot, "  {text};").expect("a string takes any text");
        for (&address, flow) in &self.instructions {
            let label = format!("{}  {:?}", self.program.place(address), flow.instruction);
            line(format!("n{address:x} [label={label:?}]"));
            for (target, cycles) in self.edges(address) {
                line(format!("n{address:x} -> n{target:x} [label={cycles}]"));
                for exit in if matches!(flow.way, Way::Call(_)) { self.returns_of(target) } else { Vec::new() } {
                    line(format!(
                        "n{exit:x} -> n{:x} [label={} style=dashed]",
                        flow.next, self.instructions[&exit].cycles
                    ));
                }
            }
        }
        dot + "}\n"
    }
}

/// Whether an instruction can be part of a wait: it neither writes, nor walks through memory, nor shifts.
fn is_idle(instruction: Instruction) -> bool {
    use Instruction::{Load, LoadProgram, Multiply, SetIo, Sleep, Store};
    !matches!(
        instruction,
        Store(..)
            | SetIo { .. }
            | Sleep
            | Multiply(..)
            | LoadProgram { .. }
            | Load(_, Operand::PostIncrement(_) | Operand::PreDecrement(_))
            | Instruction::Binary(Binary::Add | Binary::Adc, ..)
            | Instruction::Unary(Unary::Asr | Unary::Lsr | Unary::Ror, _)
    )
}
