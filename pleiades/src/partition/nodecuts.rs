//! Cutting the graph into nodecuts: pieces with one entry, at which the node of each `@` in them is already known.
//!
//! This is the algorithm of Kothari et al., "Reliable and Efficient Programming Abstractions for Wireless Sensor
//! Networks" (PLDI 2007). Each task starts as one nodecut. Where a definition of `n` reaches `v@n` within a nodecut, a
//! new one starts at an instruction that dominates the use and post-dominates those definitions.

use std::collections::BTreeSet;

use super::calls::closure;
use super::effects::{Effects, References, add_reference};
use super::graph::{Action, Graph};
use super::pointers::Variables;
use super::sharing::{Locks, add_locks};
use crate::program::VariableId;

#[derive(Debug)]
pub struct Nodecut {
    pub entry: usize,
    /// In the order of the source, with the entry.
    pub instructions: Vec<usize>,
    pub task: usize,
    pub references: References,
    pub locks: Locks,
    pub prints: bool,
    /// A module waits, coordinates and ends on the first mote, so that the death of another cannot take it along.
    pub needs_first_mote: bool,
    /// Whether a jump to its own entry can do without the runtime.
    pub repeats_in_place: bool,
}

pub struct Cutter<'a> {
    pub graph: &'a Graph,
    pub effects: &'a [Effects],
    pub locks: &'a [Locks],
    /// The node-local variables that are devices.
    pub devices: Variables,
    /// For each module, those that may change although no lock is taken.
    pub volatile: Vec<Variables>,
}

/// The nodecuts so far.
struct Regions {
    predecessors: Vec<Vec<usize>>,
    reverse_postorder: Vec<usize>,
    is_entry: Vec<bool>,
    /// For each instruction, the entry of its nodecut.
    entry_of: Vec<usize>,
}

impl Regions {
    fn new(graph: &Graph) -> Self {
        let count = graph.instructions.len();
        let mut predecessors = vec![Vec::new(); count];
        for (index, instruction) in graph.instructions.iter().enumerate() {
            instruction.successors.iter().for_each(|&successor| predecessors[successor].push(index));
        }
        let (mut order, mut is_seen) = (Vec::new(), vec![false; count]);
        let mut waiting: Vec<_> = graph.tasks.iter().map(|task| (task.begin, false)).collect();
        while let Some((index, is_done)) = waiting.pop() {
            if is_done {
                order.push(index);
            } else if !std::mem::replace(&mut is_seen[index], true) {
                waiting.push((index, true));
                waiting.extend(graph.instructions[index].successors.iter().map(|&it| (it, false)));
            }
        }
        order.reverse();
        Self { predecessors, reverse_postorder: order, is_entry: vec![false; count], entry_of: vec![0; count] }
    }

    /// Where paths from two nodecuts meet, another starts.
    fn cut(&mut self, entries: impl IntoIterator<Item = usize>) {
        let mut entries: Vec<_> = entries.into_iter().filter(|&it| !self.is_entry[it]).collect();
        while !entries.is_empty() {
            entries.into_iter().for_each(|it| self.is_entry[it] = true);
            self.entry_of.fill(usize::MAX);
            for &index in &self.reverse_postorder {
                let mut earlier =
                    self.predecessors[index].iter().map(|&it| self.entry_of[it]).filter(|&it| it != usize::MAX);
                let first = earlier.next().unwrap_or(index);
                self.is_entry[index] |= earlier.any(|other| other != first);
                self.entry_of[index] = if self.is_entry[index] { index } else { first };
            }
            let is_entered =
                |&index: &usize| self.predecessors[index].iter().any(|&it| self.entry_of[it] != self.entry_of[index]);
            entries = Vec::from_iter(
                self.reverse_postorder.iter().copied().filter(|&it| !self.is_entry[it]).find(is_entered),
            );
        }
    }

    /// What may run before an instruction in the same run of its nodecut, from the last visit of `start` on.
    fn before(&self, index: usize, start: usize) -> BTreeSet<usize> {
        let earlier =
            |it: usize| if it == start || self.is_entry[it] { Vec::new() } else { self.predecessors[it].clone() };
        closure(earlier(index), earlier)
    }

    fn members(&self, entry: usize) -> impl Iterator<Item = usize> {
        (0..self.entry_of.len()).filter(move |&it| self.entry_of[it] == entry)
    }
}

impl Cutter<'_> {
    pub fn nodecuts(&self) -> Vec<Nodecut> {
        let (graph, mut regions) = (self.graph, Regions::new(self.graph));
        let indexes = || 0..graph.instructions.len();
        let suspends =
            graph.instructions.iter().filter(|it| matches!(it.action, Action::Fork { .. } | Action::Sleep(_)));
        let sampling = indexes().filter(|&it| self.uses_any(it, &self.devices));
        regions
            .cut(graph.tasks.iter().map(|task| task.begin).chain(suspends.map(|it| it.successors[0])).chain(sampling));

        for index in indexes() {
            for reference in self.effects[index].references.keys() {
                regions.cut(self.entry_after_definitions(&regions, index, reference.node));
            }
        }
        for rule in [Self::polling_loop, Self::loop_exits, Self::arms_with_new_locks, Self::return_to_first_mote] {
            indexes().for_each(|index| regions.cut(rule(self, &regions, index)));
        }
        indexes()
            .filter(|&it| regions.is_entry[it])
            .map(|entry| self.describe(entry, regions.members(entry).collect()))
            .collect()
    }

    fn uses_any(&self, index: usize, variables: &Variables) -> bool {
        self.effects[index].references.keys().any(|it| variables.contains(&it.variable))
    }

    fn is_volatile(&self, index: usize) -> bool {
        self.uses_any(index, &self.volatile[self.graph.tasks[self.graph.instructions[index].task].module])
    }

    fn needs_first_mote(&self, index: usize) -> bool {
        let instruction = &self.graph.instructions[index];
        self.graph.tasks[instruction.task].level == 0
            && matches!(instruction.action, Action::Fork { .. } | Action::Sleep(_) | Action::End)
    }

    /// The least nested candidate keeps loops and conditionals whole, and the latest of those may serve other uses too.
    fn entry_after_definitions(&self, regions: &Regions, used: usize, node: VariableId) -> Option<usize> {
        let defines = |index: &usize| self.effects[*index].writes.contains(&node);
        let entry = regions.entry_of[used];
        let earlier = regions.before(used, entry);
        earlier.iter().any(defines).then(|| {
            let mut candidates: Vec<_> = earlier.into_iter().filter(|&it| it != entry).chain([used]).collect();
            candidates.sort_by_key(|&it| (self.graph.instructions[it].nesting, std::cmp::Reverse(it)));
            let separates = |&start: &usize| !regions.before(used, start).iter().any(|it| *it == entry || defines(it));
            candidates.into_iter().find(separates).unwrap_or(used)
        })
    }

    /// A nodecut fetches its values once, so a loop in it would never see one change.
    fn polling_loop(&self, regions: &Regions, index: usize) -> Vec<usize> {
        let polls = self.is_volatile(index) && regions.before(index, regions.entry_of[index]).contains(&index);
        Vec::from_iter(polls.then_some(index))
    }

    /// What follows a loop is not to be fetched or locked in each of its rounds.
    fn loop_exits(&self, regions: &Regions, index: usize) -> Vec<usize> {
        let (instructions, entry) = (&self.graph.instructions, regions.entry_of[index]);
        let is_inside = |it: usize| instructions[it].loops.starts_with(&instructions[entry].loops);
        if is_inside(index) || self.effects[index].references.is_empty() && self.locks[index].is_empty() {
            return Vec::new();
        }
        let is_exit = |&it: &usize| !is_inside(it) && regions.predecessors[it].iter().any(|&it| is_inside(it));
        regions.before(index, entry).into_iter().chain([index]).filter(is_exit).collect()
    }

    /// Locks are taken at the entry, so an arm that needs more of them starts a nodecut: iterations that do not take it
    /// then need not wait. But a variable that is tested and then written is locked for writing at once, as two
    /// iterations that both upgrade would deadlock.
    fn arms_with_new_locks(&self, regions: &Regions, index: usize) -> Vec<usize> {
        let (instructions, entry) = (&self.graph.instructions, regions.entry_of[index]);
        let branch = &instructions[index];
        if branch.successors.len() < 2 || branch.loops != instructions[entry].loops {
            return Vec::new();
        }
        let held = self.locks_of(regions.before(index, entry).into_iter().chain([index]));
        let is_in_arm = |&it: &usize| !regions.is_entry[it] && instructions[it].nesting > branch.nesting;
        let needs_cut = |&start: &usize| {
            let arm = closure([start], |it| instructions[it].successors.iter().copied().filter(is_in_arm).collect());
            let needed = self.locks_of(arm);
            let upgrades = needed.iter().any(|(it, &is_exclusive)| is_exclusive && held.get(it) == Some(&false));
            !upgrades && needed.keys().any(|it| !held.contains_key(it))
        };
        branch.successors.iter().copied().filter(is_in_arm).filter(needs_cut).collect()
    }

    /// Code that uses variables elsewhere, or that may lead to such, stays free to run there.
    fn return_to_first_mote(&self, regions: &Regions, index: usize) -> Vec<usize> {
        let instructions = &self.graph.instructions;
        let has_references = |it: usize| !self.effects[it].references.is_empty();
        let is_free = |it: usize| {
            !self.needs_first_mote(it)
                && (has_references(it) || instructions[it].successors.iter().any(|&it| regions.is_entry[it]))
        };
        if !self.needs_first_mote(index) || !regions.members(regions.entry_of[index]).any(is_free) {
            return Vec::new();
        }
        // What leads straight to it goes along, and so prints without a message.
        let earlier = |&it: &usize| match regions.predecessors[it][..] {
            [only] if !regions.is_entry[it] && instructions[only].successors.len() == 1 && !has_references(only) => {
                Some(only)
            }
            _ => None,
        };
        Vec::from_iter(std::iter::successors(Some(index), earlier).last())
    }

    fn locks_of(&self, indexes: impl IntoIterator<Item = usize>) -> Locks {
        let mut locks = Locks::new();
        indexes.into_iter().for_each(|it| add_locks(&mut locks, &self.locks[it]));
        locks
    }

    fn describe(&self, entry: usize, instructions: Vec<usize>) -> Nodecut {
        let effects = || instructions.iter().map(|&it| &self.effects[it]);
        let mut references = References::new();
        effects().flat_map(|it| &it.references).for_each(|(&it, &access)| add_reference(&mut references, it, access));
        let changes_node = references.keys().any(|reference| effects().any(|it| it.writes.contains(&reference.node)));
        Nodecut {
            entry,
            task: self.graph.instructions[entry].task,
            references,
            locks: self.locks_of(instructions.iter().copied()),
            prints: effects().any(|it| it.prints),
            needs_first_mote: instructions.iter().any(|&it| self.needs_first_mote(it)),
            repeats_in_place: !changes_node && !instructions.iter().any(|&it| self.is_volatile(it)),
            instructions,
        }
    }
}
