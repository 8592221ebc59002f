//! From a checked program to nodecuts, and to what each of them needs: variables, motes and locks.

mod calls;
mod effects;
mod graph;
mod lower;
mod nodecuts;
mod pointers;
mod sharing;

pub use self::calls::Calls;
pub use self::effects::{Effects, Reference};
pub use self::graph::{Action, Graph};
pub use self::nodecuts::Nodecut;
pub use self::pointers::Variables;
pub use self::sharing::{Resource, Sharing, Usage};
use crate::error::Checked;
use crate::program::{Program, Storage, VariableId};
use crate::syntax::Sources;

pub struct Partition {
    pub calls: Calls,
    pub graph: Graph,
    /// For each instruction.
    pub effects: Vec<Effects>,
    pub live: Vec<Variables>,
    /// For each task.
    pub usages: Vec<Usage>,
    /// In the order of their entries.
    pub nodecuts: Vec<Nodecut>,
}

impl Partition {
    /// This adds temporary variables to the program.
    pub fn of(program: &mut Program, sources: &Sources) -> Checked<Self> {
        let calls = Calls::of(program)?;
        let graph = lower::lower(program, &calls)?;
        let effects = effects::effects(program, &calls, &graph, &pointers::Pointers::of(program, &calls, &graph)?);
        sharing::check_modules(program, sources, &graph, &effects)?;
        let live = effects::liveness(&graph, &effects);
        let usages = sharing::usages(program, &graph, &effects, &live);
        let locks: Vec<_> =
            effects.iter().enumerate().map(|(index, it)| sharing::locks(&graph, &usages, it, index)).collect();

        let nodelocals = || program.variable_ids().filter(|&id| program[id].storage == Storage::Nodelocal);
        let is_volatile = |module: usize, id: VariableId| {
            let mut writers = graph.tasks.iter().zip(&usages).filter(|it| it.1.writes_nodelocal(id));
            program[id].device.is_some()
                || writers.any(|(task, _)| task.module != module || task.level > 0 && program[id].is_loose)
        };
        let volatile = |module| nodelocals().filter(|&id| is_volatile(module, id)).collect();
        let cutter = nodecuts::Cutter {
            graph: &graph,
            effects: &effects,
            locks: &locks,
            devices: nodelocals().filter(|&id| program[id].device.is_some()).collect(),
            volatile: (0..program.modules.len()).map(volatile).collect(),
        };
        let nodecuts = cutter.nodecuts();
        Ok(Self { calls, graph, effects, live, usages, nodecuts })
    }

    /// The number of the nodecut that starts at an instruction.
    pub fn nodecut_at(&self, index: usize) -> Option<usize> {
        self.nodecuts.binary_search_by_key(&index, |it| it.entry).ok()
    }

    /// The nodecuts that a thread may run after this one.
    pub fn following(&self, nodecut: &Nodecut) -> Vec<usize> {
        let successors = nodecut.instructions.iter().flat_map(|&it| &self.graph.instructions[it].successors);
        let mut following: Vec<_> = successors.filter_map(|&it| self.nodecut_at(it)).collect();
        following.sort_unstable();
        following.dedup();
        following
    }
}
