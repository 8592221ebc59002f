//! The runtime's memory for one program: frames, slots for threads, lock numbers and undo entries.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::Error;
use crate::network::Network;
use crate::partition::{Partition, Resource, Sharing, Variables};
use crate::program::{Program, Storage, Type, VariableId};

/// A lock's number leaves a bit for its mode, and 0xff means none.
const MAX_LOCKS: usize = 127;
/// Motes whose numbers differ by this share the lock of a node-local variable. That can delay an iteration, and no more.
const MAX_STRIPES: usize = 16;
/// A module with more live bytes stays on the first mote. A move would seldom pay, and its buffers would fill the RAM.
const MAX_MOVING_BYTES: usize = 320;
/// The first mote keeps the running modules in a set of nodes, which may have only one byte.
const MAX_MODULES: usize = 8;

#[derive(Default)]
pub struct Frame {
    /// With their offsets. An iteration's first is its iterator.
    pub variables: Vec<(VariableId, usize)>,
    pub size: usize,
    pub stays_on_first_mote: bool,
}

impl Frame {
    pub fn offset_of(&self, id: VariableId) -> Option<usize> {
        self.variables.iter().find(|it| it.0 == id).map(|it| it.1)
    }
}

#[derive(Clone, Copy)]
pub enum SlotUse {
    Any,
    /// For an iteration that runs on its coordinator's mote, as its own is dead or full. So every cfor can proceed.
    ChildOf(usize),
    /// For the iteration whose node is this mote.
    Own,
}

pub struct Slot {
    pub module: usize,
    pub level: usize,
    pub usage: SlotUse,
    pub frame_bytes: usize,
    /// The size of its table of locks, if it can coordinate.
    pub lock_count: Option<usize>,
}

/// The numbers of the locks, which an outermost cfor shares with all in it.
#[derive(Clone, Default)]
pub struct LockNumbers {
    pub first: BTreeMap<Resource, usize>,
    pub count: usize,
}

pub struct Layout {
    /// For each task.
    pub frames: Vec<Frame>,
    pub locks: Vec<LockNumbers>,
    pub stripes: usize,
    pub slots: Vec<Slot>,
    /// The node-local variables in use.
    pub nodelocals: Vec<VariableId>,
    /// A variable, a module and a level.
    pub undos: BTreeSet<(VariableId, usize, usize)>,
}

impl Layout {
    pub fn of(program: &Program, partition: &Partition, network: &Network) -> Result<Self, Error> {
        let Partition { graph, usages, nodecuts, .. } = partition;
        let frames: Vec<_> = (0..graph.tasks.len()).map(|task| frame(program, partition, task)).collect();
        let (locks, stripes) = lock_numbers(program, partition, network)?;
        let nodelocals: Variables = nodecuts.iter().flat_map(|it| it.references.keys()).map(|it| it.variable).collect();
        let mut undos = BTreeSet::new();
        for (task, usage) in graph.tasks.iter().zip(usages).filter(|it| it.0.level > 0) {
            let written = nodelocals.iter().filter(|&&id| usage.writes_nodelocal(id) && !program[id].is_loose);
            undos.extend(written.map(|&id| (id, task.module, task.level)));
        }
        let mut layout =
            Self { frames, locks, stripes, slots: Vec::new(), nodelocals: Vec::from_iter(nodelocals), undos };
        (0..program.modules.len()).for_each(|module| layout.add_slots(partition, module));

        let most_variables = layout.frames.iter().map(|it| it.variables.len()).max().unwrap_or(0);
        let most_references = nodecuts.iter().map(|it| it.references.len()).max().unwrap_or(0);
        let counts = [
            (program.modules.len(), MAX_MODULES, "modules"),
            (graph.tasks.len(), 255, "modules and cfors"),
            (layout.slots.len(), 255, "threads on one mote"),
            (layout.nodelocals.len(), 255, "nodelocal variables"),
            (layout.undos.len(), 255, "nodelocal variables to undo"),
            (most_variables, 255, "central variables in one thread"),
            (most_references, 255, "different uses of `@` in one nodecut"),
        ];
        match counts.into_iter().find(|(count, limit, _)| count > limit) {
            Some((count, limit, what)) => {
                Err(Error::TooLarge(format!("it has {count} {what}, and {limit} is the limit")))
            }
            None => Ok(layout),
        }
    }

    fn add_slots(&mut self, partition: &Partition, module: usize) {
        let tasks = &partition.graph.tasks;
        let at = |level| (0..tasks.len()).filter(move |&it| (tasks[it].module, tasks[it].level) == (module, level));
        let mut usages = vec![SlotUse::Any];
        for level in 0.. {
            let Some(frame_bytes) = at(level).map(|it| self.frames[it].size).max() else { break };
            let (first, lock_count) = (self.slots.len(), at(level + 1).map(|it| self.locks[it].count).max());
            self.slots.extend(usages.iter().map(|&usage| Slot { module, level, usage, frame_bytes, lock_count }));
            usages = [SlotUse::Own].into_iter().chain((first..self.slots.len()).map(SlotUse::ChildOf)).collect();
        }
    }
}

fn frame(program: &Program, partition: &Partition, task: usize) -> Frame {
    let Partition { graph, usages, nodecuts, live, effects, .. } = partition;
    let (usage, iterator) = (&usages[task], graph.tasks[task].cfor.map(|it| it.iterator));
    let own_nodecuts = || nodecuts.iter().filter(|it| it.task == task);
    let live_sets: Vec<_> = own_nodecuts().map(|it| &live[it.entry] & &usage.accessed).collect();
    let bytes = |set: &Variables| set.iter().map(|&id| program.size_of(id)).sum::<usize>();
    let stays_on_first_mote = iterator.is_none() && live_sets.iter().any(|it| bytes(it) > MAX_MOVING_BYTES);

    let mut kept: Variables = live_sets.into_iter().flatten().collect();
    if stays_on_first_mote {
        // What no other thread touches can stay at its address. The runtime looks for nodes in the frame.
        let others = graph.instructions.iter().zip(effects).filter(|it| it.0.task != task);
        let needed: Variables = others.flat_map(|(_, it)| it.reads.union(&it.writes)).copied().collect();
        kept.retain(|id| needed.contains(id) || program[*id].ty == Type::Node);
    }
    kept.extend(graph.children(task).chain([task]).flat_map(|it| usages[it].shared.keys()));
    let mut frame = Frame { stays_on_first_mote, ..Frame::default() };
    for id in iterator.into_iter().chain(kept.into_iter().filter(|&id| Some(id) != iterator)) {
        frame.variables.push((id, frame.size));
        frame.size += program.size_of(id) * if usage.shared.get(&id) == Some(&Sharing::Loose) { 2 } else { 1 };
    }
    frame
}

fn lock_numbers(
    program: &Program,
    partition: &Partition,
    network: &Network,
) -> Result<(Vec<LockNumbers>, usize), Error> {
    let Partition { graph, usages, .. } = partition;
    let outermost = |task: usize| graph.ancestry(task).find(|&it| graph.tasks[it].level == 1);
    let mut resources = BTreeMap::<_, BTreeSet<Resource>>::new();
    for (task, usage) in usages.iter().enumerate() {
        resources.entry(outermost(task)).or_default().extend(usage.lock_levels.keys());
    }
    let number = |resources: &BTreeSet<Resource>, stripes: usize| {
        let mut numbers = LockNumbers::default();
        for &resource in resources {
            numbers.first.insert(resource, numbers.count);
            numbers.count += if is_striped(program, resource) { stripes } else { 1 };
        }
        numbers
    };
    let fits = |&stripes: &usize| resources.values().all(|it| number(it, stripes).count <= MAX_LOCKS);
    let stripes = (1..=network.motes.len().min(MAX_STRIPES)).rev().find(fits);
    let stripes =
        stripes.ok_or_else(|| Error::TooLarge(format!("a cfor locks more than {} variables", MAX_LOCKS - 1)))?;
    Ok(((0..usages.len()).map(|task| number(&resources[&outermost(task)], stripes)).collect(), stripes))
}

/// Whether it has a lock for each stripe of motes.
pub fn is_striped(program: &Program, resource: Resource) -> bool {
    matches!(resource, Resource::Variable(id) if program[id].storage == Storage::Nodelocal)
}
