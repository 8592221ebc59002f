//! The tables that describe a program to the runtime. `runtime/program.h` declares them.

use super::Emitter;
use super::layout::{SlotUse, is_striped};
use crate::partition::{Action, Nodecut, Resource, Sharing};
use crate::program::{Device, Type, VariableId};

/// In the pattern by which a loose variable merges, a byte whose bits merge one by one.
const BITS: usize = 255;

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|it| it.to_string()).collect::<Vec<_>>().join(", ")
}

fn bit_bytes(count: usize, is_set: impl Fn(usize) -> bool) -> String {
    let byte = |index: usize| {
        (0..8).filter(|bit| 8 * index + bit < count && is_set(8 * index + bit)).map(|bit| 1 << bit).sum::<u8>()
    };
    list((0..count.div_ceil(8)).map(|index| format!("{:#04x}", byte(index))))
}

fn table(out: &mut String, head: &str, rows: impl IntoIterator<Item = String>) {
    let rows: String = rows.into_iter().map(|row| format!("    {{{row}}},\n")).collect();
    *out += &format!("\n{head}[] = {{\n{rows}}};\n");
}

/// Defines an array in flash, and returns its name.
fn array(out: &mut String, ty: &str, name: String, contents: &str) -> String {
    *out += &format!("static const __flash {ty} {name}[] = {contents};\n");
    name
}

fn bytes(out: &mut String, name: String, contents: String) -> String {
    if contents.is_empty() { "0".into() } else { array(out, "pl_byte", name, &format!("{{{contents}}}")) }
}

impl Emitter<'_> {
    pub(super) fn tables(&self, out: &mut String) {
        self.nodelocal_tables(out);
        let tasks: Vec<_> = (0..self.partition.graph.tasks.len()).map(|task| self.task_row(out, task)).collect();
        table(out, "const __flash struct pl_task pl_tasks", tasks);
        let nodecuts: Vec<_> =
            self.partition.nodecuts.iter().enumerate().map(|(number, it)| self.nodecut_row(out, number, it)).collect();
        table(out, "const __flash struct pl_nodecut pl_nodecuts", nodecuts);
        self.slot_table(out);

        let motes = &self.network.motes;
        let rows = motes.iter().zip(&self.network.hops).map(|(mote, hops)| {
            let (neighbors, [x, y]) = (bit_bytes(motes.len(), |it| mote.neighbors.contains(&it)), mote.position);
            format!(
                ".id = {}, .x = {x}, .y = {y}, .neighbors = {{{{{neighbors}}}}}, .hops = {{{}}}",
                mote.id,
                list(hops)
            )
        });
        table(out, "const __flash struct pl_mote pl_motes", rows);
    }

    fn nodelocal_number(&self, id: VariableId) -> usize {
        self.layout.nodelocals.partition_point(|&it| it < id)
    }

    fn nodelocal_tables(&self, out: &mut String) {
        let names = &self.names.variables;
        let rows = self.layout.nodelocals.iter().map(|&id| {
            let (variable, name) = (&self.program[id], &names[id.0]);
            let fallback = variable.default.map_or("0".into(), |it| format!("&{}", names[it.0]));
            let source = match variable.device {
                Some(Device::Adc(channel)) => channel.to_string(),
                Some(Device::Clock) => "PL_CLOCK".into(),
                None if variable.is_unreliable => "PL_UNRELIABLE".into(),
                None => "PL_MEMORY".into(),
            };
            format!("&{name}, sizeof {name}, .fallback = {fallback}, .source = {source}")
        });
        table(out, "const __flash struct pl_nodelocal pl_nodelocals", rows);
        let rows = self.layout.undos.iter().map(|&(id, module, level)| {
            let (number, name) = (self.nodelocal_number(id), &names[id.0]);
            format!("{number}, .module = {module}, .level = {level}, .value = (pl_byte[sizeof {name}]){{}}")
        });
        table(out, "const __flash struct pl_undo pl_undos", rows);
    }

    /// The sizes of the parts that merge as one. An array repeats its element's.
    fn merge_units(&self, ty: &Type, is_outermost: bool) -> Vec<usize> {
        let types = &self.program.types;
        match ty {
            Type::Nodeset => [vec![BITS; types.set_bytes], vec![1]].concat(),
            Type::Array(element, _) if is_outermost => self.merge_units(element, true),
            Type::Array(element, length) => self.merge_units(element, false).repeat(length.unwrap_or(0)),
            Type::Record(index) if !types.records[*index].is_union => {
                types.fields(ty).iter().flat_map(|field| self.merge_units(&field.ty, false)).collect()
            }
            _ => (0..types.size(ty)).step_by(BITS - 1).map(|start| (types.size(ty) - start).min(BITS - 1)).collect(),
        }
    }

    fn lock_number(&self, task: usize, resource: Resource) -> String {
        let is_needed = self.partition.usages[task].lock_levels.contains_key(&resource);
        if is_needed { self.layout.locks[task].first[&resource].to_string() } else { "PL_NO_LOCK".into() }
    }

    fn task_row(&self, out: &mut String, index: usize) -> String {
        let (graph, usage, frames) = (&self.partition.graph, &self.partition.usages[index], &self.layout.frames);
        let (task, numbers) = (&graph.tasks[index], &self.layout.locks[index]);
        let module = &self.program[self.program.modules[task.module]].name;
        let what = if task.cfor.is_some() { "cfor" } else { module };
        *out += &format!("\n/* Task {index} */\n");
        let place = array(out, "char", format!("pl_task_{index}_place"), &self.place_text(task.place, what));

        let mut rows = Vec::new();
        for &(id, offset) in &frames[index].variables {
            let (name, sharing) = (&self.names.variables[id.0], usage.shared.get(&id));
            // In place of its iterator, the parent gets the node that broke out.
            let parent_offset = task.cfor.and_then(|cfor| match graph.instructions[cfor.fork].action {
                Action::Fork { breaker, .. } if id == cfor.iterator => frames[cfor.parent].offset_of(breaker),
                _ => sharing.and(frames[cfor.parent].offset_of(id)),
            });
            let parent_offset = parent_offset.map_or("PL_NOWHERE".into(), |it| it.to_string());
            let lock = self.lock_number(index, Resource::Variable(id));
            let sharing = match sharing {
                None => "PL_PRIVATE".into(),
                Some(Sharing::Copied) => "PL_COPIED".into(),
                Some(Sharing::Locked) => "PL_LOCKED".into(),
                Some(Sharing::Loose) => {
                    let units = list(self.merge_units(&self.program[id].ty, true).into_iter().chain([0]));
                    format!("PL_LOOSE, .units = {}", bytes(out, format!("pl_task_{index}_units_{name}"), units))
                }
            };
            rows.push(format!(
                "&{name}, sizeof {name}, {offset}, {parent_offset}, .lock = {lock}, .sharing = {sharing}"
            ));
        }
        table(out, &format!("static const __flash struct pl_central pl_task_{index}_variables"), rows);

        let level_of = |lock: usize| {
            let (resource, _) = numbers.first.iter().rfind(|it| *it.1 <= lock)?;
            usage.lock_levels.get(resource).copied()
        };
        let levels = bytes(
            out,
            format!("pl_task_{index}_lock_levels"),
            list((0..numbers.count).map(|it| level_of(it).unwrap_or(0))),
        );
        let stays_home = usage.remote.is_empty() && graph.children(index).next().is_none();
        format!(
            "{place}, pl_task_{index}_variables, {}, .entry = {}, .tolerated_percent = {}, .stays_home = {}, \
             .lock_count = {}, .lock_levels = {levels}",
            frames[index].variables.len(),
            self.partition.nodecut_at(task.begin).unwrap_or_default(),
            task.cfor.map_or(0, |it| it.tolerated_percent),
            u8::from(stays_home),
            numbers.count,
        )
    }

    fn nodecut_row(&self, out: &mut String, number: usize, nodecut: &Nodecut) -> String {
        let (partition, task, frame) = (self.partition, nodecut.task, &self.layout.frames[nodecut.task]);
        *out += &format!("\n/* Nodecut {number} */\n");
        let is_live = |index: usize| partition.live[nodecut.entry].contains(&frame.variables[index].0);
        // An iteration's first instruction counts as the definition of its iterator, which the fork has brought.
        let is_entry = nodecut.entry == partition.graph.tasks[task].begin;
        let live = bit_bytes(frame.variables.len(), |index| is_live(index) || is_entry && index == 0);
        let live = bytes(out, format!("pl_nodecut_{number}_live"), live);

        let central = nodecut.locks.iter().filter(|it| !is_striped(self.program, *it.0));
        let mode = |is_exclusive| if is_exclusive { " | PL_EXCLUSIVE" } else { "" };
        let locks: Vec<_> =
            central.map(|(&it, &is_exclusive)| self.lock_number(task, it) + mode(is_exclusive)).collect();
        let (lock_count, locks) = (locks.len(), bytes(out, format!("pl_nodecut_{number}_locks"), list(locks)));

        let mut rows = Vec::new();
        for (index, (reference, access)) in nodecut.references.iter().enumerate() {
            let place = self.place_text(access.place, &self.program[reference.variable].name);
            let place = array(out, "char", format!("pl_nodecut_{number}_place_{index}"), &place);
            let mode = ["0", "PL_READ", "PL_WRITE", "PL_READ | PL_WRITE"]
                [usize::from(access.reads) + 2 * usize::from(access.writes)];
            let offset = frame.offset_of(reference.node).expect("a node is live where its nodecut starts");
            let (variable, lock) = (reference.variable, self.lock_number(task, Resource::Variable(reference.variable)));
            rows.push(format!(
                "{place}, {}, .node_offset = {offset}, {mode}, .lock = {lock}",
                self.nodelocal_number(variable)
            ));
        }
        let references = if rows.is_empty() { "0".into() } else { format!("pl_nodecut_{number}_references") };
        if !rows.is_empty() {
            table(out, &format!("static const __flash struct pl_reference {references}"), rows);
        }

        let following = partition.following(nodecut);
        let returns =
            !following.is_empty() && following.iter().all(|&it| self.needs_first_mote(&partition.nodecuts[it]));
        format!(
            "pl_nodecut_{number}, .task = {task}, {}, .trips_to_first_mote = {}, {live}, {references}, {}, {locks}, {lock_count}",
            if self.needs_first_mote(nodecut) { "PL_ON_FIRST_MOTE" } else { "PL_CHEAPEST_MOTE" },
            u8::from(nodecut.prints) + u8::from(returns),
            nodecut.references.len(),
        )
    }

    fn slot_table(&self, out: &mut String) {
        let rows = self.layout.slots.iter().map(|slot| {
            let usage = match slot.usage {
                SlotUse::Any => "PL_FOR_ANY".into(),
                SlotUse::Own => "PL_FOR_OWN".into(),
                SlotUse::ChildOf(parent) => format!("PL_FOR_CHILD, .parent = {parent}"),
            };
            let tables = slot
                .lock_count
                .map(|count| format!(", (struct pl_child[PL_MOTES]){{}}, (struct pl_lock[{count}]){{}}"));
            let (module, level, frame_bytes) = (slot.module, slot.level, slot.frame_bytes.max(1));
            format!(
                ".module = {module}, .level = {level}, {usage}, .frame = (pl_byte[{frame_bytes}]){{}}{}",
                tables.unwrap_or_default()
            )
        });
        table(out, "const __flash struct pl_slot pl_slots", rows);
    }
}
