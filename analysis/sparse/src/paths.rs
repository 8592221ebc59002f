//! The paths and loops between two instructions.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::error::Error;
use crate::graph::Graph;
use crate::program::{Place, Way};

/// The number of paths doubles with each branch, so a listing has to end somewhere.
const MAX_PATHS: usize = 1000;
const MAX_STEPS: usize = 2_000_000;
const MAX_CALL_DEPTH: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Route {
    pub cycles: u32,
    /// Where it starts, and each basic block that it enters.
    pub blocks: Vec<Place>,
}

#[derive(Debug, Serialize)]
pub struct Routes {
    /// Each goes round no loop. Its cycles exclude those of the last instruction.
    pub paths: Vec<Route>,
    /// The loops that start on those paths, with the cycles of one round.
    pub loops: Vec<Route>,
    /// False if there were too many to list.
    pub complete: bool,
}

/// An instruction on the path being tried.
struct Visit {
    address: u32,
    /// The return addresses of the calls that it lies in.
    calls: Vec<u32>,
    cycles: u32,
    untried: Vec<(u32, u32)>,
}

/// Lists the ways from `from` to `to`. A return goes back to its own call, and to nowhere if that came before `from`.
pub fn routes(graph: &Graph<'_>, from: u32, to: u32) -> Result<Routes, Error> {
    // That nothing leads to an unused function is an answer. What leads on from one has not been explored.
    let ends_at_function = graph.program.functions().any(|function| function.start == to);
    for address in [from].into_iter().chain((!ends_at_function).then_some(to)) {
        if !graph.instructions.contains_key(&address) {
            return Err(Error::NotAnInstruction(graph.program.place(address).to_string()));
        }
    }
    let visit = |address, calls: Vec<u32>, cycles| {
        let untried = match graph.instructions.get(&address) {
            Some(flow) if flow.way == Way::Return => {
                calls.last().map(|&back| (back, flow.cycles)).into_iter().collect()
            }
            _ if calls.len() > MAX_CALL_DEPTH => Vec::new(),
            _ => graph.edges(address),
        };
        Visit { address, calls, cycles, untried }
    };
    let route = |visits: &[Visit], end: u32| {
        let entered = visits.iter().skip(1).map(|it| it.address).filter(|address| graph.leaders.contains(address));
        let blocks = [visits[0].address].into_iter().chain(entered).map(|address| graph.program.place(address));
        Route { cycles: end - visits[0].cycles, blocks: blocks.collect() }
    };
    let (mut paths, mut loops, mut on_paths) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    let (mut trail, mut steps) = (vec![visit(from, Vec::new(), 0)], 0);
    while let Some(last) = trail.last_mut().filter(|_| paths.len() + loops.len() < MAX_PATHS && steps < MAX_STEPS) {
        let Some((next, cost)) = last.untried.pop() else {
            trail.pop();
            continue;
        };
        let (flow, mut calls, cycles) = (graph.instructions[&last.address], last.calls.clone(), last.cycles + cost);
        match flow.way {
            Way::Call(_) => calls.push(flow.next),
            Way::Return => _ = calls.pop(),
            _ => {}
        }
        steps += trail.len().div_ceil(64);
        if next == to {
            on_paths.extend(trail.iter().map(|it| it.address));
            paths.insert(route(&trail, cycles));
        } else if let Some(start) = trail.iter().position(|it| it.address == next && it.calls == calls) {
            loops.insert(route(&trail[start..], cycles));
        } else {
            trail.push(visit(next, calls, cycles));
        }
    }
    let loops = loops.into_iter().filter(|it: &Route| on_paths.contains(&it.blocks[0].address)).collect();
    Ok(Routes { paths: paths.into_iter().collect(), loops, complete: trail.is_empty() })
}
