//! What the iterations of each cfor share, and so which locks each instruction needs.

use std::collections::BTreeMap;

use super::effects::{Effects, References, add_reference};
use super::graph::{Action, Graph};
use super::pointers::Variables;
use crate::error::{Checked, refuse};
use crate::program::{Program, Storage, VariableId};
use crate::syntax::Sources;

/// How an iteration comes by a central variable that is not private to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// No iteration writes it.
    Copied,
    Locked,
    Loose,
}

/// What a lock protects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Output,
    Variable(VariableId),
}

/// For each lock, whether it is needed for writing.
pub type Locks = BTreeMap<Resource, bool>;

pub fn add_locks(locks: &mut Locks, more: &Locks) {
    more.iter().for_each(|(&resource, &is_exclusive)| *locks.entry(resource).or_default() |= is_exclusive);
}

/// What a task does, together with the cfors in it.
#[derive(Debug, Default)]
pub struct Usage {
    /// The central variables that can change and that it accesses, but for those private to its cfors.
    pub accessed: Variables,
    written: Variables,
    pub shared: BTreeMap<VariableId, Sharing>,
    pub references: References,
    prints: bool,
    /// The node-local variables that it accesses elsewhere than at the node of its iteration.
    pub remote: Variables,
    /// For each lock that it needs, the level of the thread that has it without asking.
    pub lock_levels: BTreeMap<Resource, usize>,
}

impl Usage {
    pub fn writes_nodelocal(&self, variable: VariableId) -> bool {
        self.references.iter().any(|(reference, access)| reference.variable == variable && access.writes)
    }
}

/// For each task.
pub fn usages(program: &Program, graph: &Graph, effects: &[Effects], live: &[Variables]) -> Vec<Usage> {
    let mut changing: Variables = effects.iter().flat_map(|it| &it.writes).copied().collect();
    // The runtime finds the node of a reference in the thread's frame.
    changing.extend(effects.iter().flat_map(|it| it.references.keys()).map(|it| it.node));
    let mut usages: Vec<_> = graph.tasks.iter().map(|_| Usage::default()).collect();
    for (instruction, effects) in graph.instructions.iter().zip(effects) {
        let usage = &mut usages[instruction.task];
        usage.accessed.extend(effects.reads.intersection(&changing).chain(&effects.writes));
        usage.accessed.extend(if let Action::Fork { breaker, .. } = instruction.action { Some(breaker) } else { None });
        usage.written.extend(&effects.writes);
        for task in graph.ancestry(instruction.task) {
            usages[task].prints |= effects.prints;
            effects
                .references
                .iter()
                .for_each(|(&it, &access)| add_reference(&mut usages[task].references, it, access));
        }
    }
    for (index, task) in graph.tasks.iter().enumerate().rev() {
        let (Some(cfor), (earlier, [usage, ..])) = (task.cfor, usages.split_at_mut(index)) else { continue };
        // What no iteration leaves for another, or for the code after the cfor, is as if it were declared in the body.
        let is_shared =
            |id| id != cfor.iterator && [task.begin, graph.after(cfor)].iter().any(|&it| live[it].contains(&id));
        for &id in usage.accessed.iter().filter(|&&id| is_shared(id)) {
            let is_written = usage.written.contains(&id);
            let if_written = if program[id].is_loose { Sharing::Loose } else { Sharing::Locked };
            usage.shared.insert(id, if is_written { if_written } else { Sharing::Copied });
            earlier[cfor.parent].accessed.insert(id);
            earlier[cfor.parent].written.extend(is_written.then_some(id));
        }
        // A cfor within may reuse the iterator, but then assigns it at its end.
        let own = Some(cfor.iterator).filter(|it| !usage.written.contains(it) && !is_reused(graph, index, *it));
        usage.remote = usage.references.keys().filter(|it| Some(it.node) != own).map(|it| it.variable).collect();
    }
    for task in (0..graph.tasks.len()).filter(|&task| graph.tasks[task].level > 0) {
        usages[task].lock_levels = lock_levels(program, graph, &usages, task);
    }
    usages
}

fn is_reused(graph: &Graph, task: usize, iterator: VariableId) -> bool {
    let reuses = |child: usize| graph.tasks[child].cfor.is_some_and(|it| it.iterator == iterator);
    graph.children(task).any(|child| reuses(child) || is_reused(graph, child, iterator))
}

fn lock_levels(program: &Program, graph: &Graph, usages: &[Usage], task: usize) -> BTreeMap<Resource, usize> {
    let usage = &usages[task];
    let mut levels = BTreeMap::from([(Resource::Output, 0)]);
    for (&id, _) in usage.shared.iter().filter(|it| *it.1 == Sharing::Locked) {
        let owner = graph.ancestry(task).find(|&it| !usages[it].shared.contains_key(&id));
        levels.insert(Resource::Variable(id), owner.map_or(0, |it| graph.tasks[it].level));
    }
    for id in usage.references.keys().map(|it| it.variable).filter(|&id| !program[id].is_loose) {
        // Iterations that only read it, or that each keep to their own mote, cannot conflict.
        let may_conflict = |&it: &usize| usages[it].writes_nodelocal(id) && usages[it].remote.contains(&id);
        let outermost = graph.ancestry(task).filter(may_conflict).last();
        levels.extend(outermost.map(|it| (Resource::Variable(id), graph.tasks[it].level - 1)));
    }
    levels
}

/// The locks that an instruction needs.
pub fn locks(graph: &Graph, usages: &[Usage], effects: &Effects, index: usize) -> Locks {
    let instruction = &graph.instructions[index];
    let usage = &usages[instruction.task];
    let mut needed: Vec<_> = effects.reads.iter().map(|&id| (Resource::Variable(id), false)).collect();
    needed.extend(effects.writes.iter().map(|&id| (Resource::Variable(id), true)));
    needed.extend(effects.references.iter().map(|(it, access)| (Resource::Variable(it.variable), access.writes)));
    if let Action::Fork { task, .. } = instruction.action {
        let copied = usages[task].shared.iter().filter(|it| *it.1 == Sharing::Copied);
        needed.extend(copied.map(|(&id, _)| (Resource::Variable(id), false)));
    }
    // A break cancels the other iterations, and must not cancel one that has printed.
    if effects.prints || matches!(instruction.action, Action::Break) && usage.prints {
        needed.push((Resource::Output, true));
    }
    let mut locks = Locks::new();
    for (resource, is_exclusive) in needed.into_iter().filter(|it| usage.lock_levels.contains_key(&it.0)) {
        *locks.entry(resource).or_default() |= is_exclusive;
    }
    locks
}

/// A central variable travels with one thread, so two modules would each change their own.
pub fn check_modules(program: &Program, sources: &Sources, graph: &Graph, effects: &[Effects]) -> Checked<()> {
    let modules =
        || graph.instructions.iter().zip(effects).map(|(it, effects)| (graph.tasks[it.task].module, it.place, effects));
    let writers: BTreeMap<_, _> =
        modules().flat_map(|(module, _, it)| it.writes.iter().map(move |&id| (id, module))).collect();
    for (module, place, effects) in modules() {
        for &id in effects.reads.union(&effects.writes) {
            let is_global = program[id].storage == Storage::Static && !sources.is_in_library(program[id].place);
            if let Some(&writer) = writers.get(&id).filter(|&&writer| is_global && writer != module) {
                let (name, [user, writer]) =
                    (&program[id].name, [module, writer].map(|it| &program[program.modules[it]].name));
                refuse!(
                    place,
                    "`{user}` uses `{name}`, which `{writer}` changes; modules share only nodelocal variables"
                );
            }
        }
    }
    Ok(())
}
