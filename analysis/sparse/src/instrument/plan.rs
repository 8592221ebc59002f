//! What the log of branches can leave out: the usual way of each branch, and all that lies between branches.

use std::collections::BTreeSet;

use sysemu_avr::decode::Instruction;

use crate::graph::Graph;
use crate::program::{Flow, Way};

#[derive(Debug)]
pub struct Plan {
    /// The branches and skips that are expected to be taken.
    pub taken: BTreeSet<u32>,
    /// The returns and jumps that count as hits. Without them a path could pass an instruction twice between two
    /// hits, and the log would not say which time an interrupt came.
    pub counted: BTreeSet<u32>,
}

impl Plan {
    pub fn new(graph: &Graph<'_>) -> Self {
        let after_waits: BTreeSet<(u32, u32)> =
            graph.waits().filter_map(|(round, after)| Some((*round.last()?, after))).collect();
        let is_taken = |&(branch, [on, target]): &(u32, [u32; 2])| match graph.profile.branches.get(&branch) {
            // A wait has fewer rounds once it is traced, but still must not log each.
            _ if after_waits.contains(&(branch, on)) => true,
            _ if after_waits.contains(&(branch, target)) => false,
            Some([went_on, taken]) => taken > went_on,
            None => target <= branch,
        };
        let mut starts: Vec<u32> = graph.entry_points.iter().copied().collect();
        let mut counted = BTreeSet::new();
        for (&address, flow) in &graph.instructions {
            match flow.way {
                Way::Call(target) => starts.extend(target.into_iter().chain([flow.next])),
                Way::Jump(Some(target)) if target <= address && straight_from(graph, target).contains(&address) => {
                    counted.insert(address);
                }
                _ => counted.extend((flow.instruction == Instruction::Reti).then_some(address)),
            }
        }
        let reached = starts.into_iter().flat_map(|start| straight_from(graph, start));
        counted.extend(reached.filter(|address| graph.instructions[address].way == Way::Return));
        Self { taken: graph.choices().filter(is_taken).map(|(branch, _)| branch).collect(), counted }
    }
}

/// The instructions of one function that follow `start` before any choice.
fn straight_from(graph: &Graph<'_>, start: u32) -> BTreeSet<u32> {
    let (mut passed, mut next) = (BTreeSet::new(), Some(start));
    while let Some((&address, flow)) = next.and_then(|it| graph.instructions.get_key_value(&it))
        && passed.insert(address)
    {
        next = match *flow {
            Flow { way: Way::On | Way::Call(_), next, .. } => Some(next),
            Flow { way: Way::Jump(target), .. } => target,
            _ => None,
        };
    }
    passed
}
