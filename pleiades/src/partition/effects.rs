//! What each instruction reads and writes, and which central variables are live before it.

use std::collections::BTreeMap;

use super::calls::Calls;
use super::graph::{Action, Graph};
use super::pointers::{Pointers, Variables};
use crate::error::Place;
use crate::program::{Builtin, Expr, Op, Program, Storage, VariableId};

/// `variable@node`
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub variable: VariableId,
    pub node: VariableId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub reads: bool,
    pub writes: bool,
    /// The first.
    pub place: Place,
}

pub type References = BTreeMap<Reference, Access>;

pub fn add_reference(references: &mut References, reference: Reference, access: Access) {
    let known = references.entry(reference).or_insert(access);
    (known.reads, known.writes) = (known.reads || access.reads, known.writes || access.writes);
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Effects {
    /// The central variables that it may read, and those that it may write.
    pub reads: Variables,
    pub writes: Variables,
    /// Those that it overwrites for certain.
    kills: Variables,
    /// Those that it, or a function that it calls, reaches without a pointer.
    named: Variables,
    pub references: References,
    /// Whether it may do what cannot be undone: print, or end the program.
    pub prints: bool,
}

struct Analysis<'a> {
    program: &'a Program,
    calls: &'a Calls,
    pointers: &'a Pointers<'a>,
    /// For each plain function.
    summaries: Vec<Effects>,
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Read,
    Write,
    Update,
    Address,
}

/// For each instruction.
pub fn effects(program: &Program, calls: &Calls, graph: &Graph, pointers: &Pointers) -> Vec<Effects> {
    let mut analysis =
        Analysis { program, calls, pointers, summaries: vec![Effects::default(); program.functions.len()] };
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for &id in &calls.plain {
            let mut summary = Effects::default();
            program.each_expression(id, &mut |it| analysis.visit(it, false, &mut summary));
            for set in [&mut summary.reads, &mut summary.writes, &mut summary.named] {
                set.retain(|&it| !calls.is_on_stack(program, it));
            }
            has_changed |= analysis.summaries[id.0] != summary;
            analysis.summaries[id.0] = summary;
        }
    }
    (0..graph.instructions.len()).map(|index| analysis.instruction(graph, index)).collect()
}

impl Analysis<'_> {
    fn instruction(&self, graph: &Graph, index: usize) -> Effects {
        let (instruction, mut effects) = (&graph.instructions[index], Effects::default());
        instruction.expression().into_iter().for_each(|it| self.visit(it, true, &mut effects));
        match instruction.action {
            Action::Begin => effects.kills.extend(graph.tasks[instruction.task].cfor.map(|it| it.iterator)),
            Action::Fork { breaker, .. } => drop(effects.kills.insert(breaker)),
            _ => {}
        }
        // So far `writes` holds a node-local variable only if it is written through a pointer.
        for (reference, access) in &mut effects.references {
            access.writes |= effects.writes.contains(&reference.variable);
            access.reads |= effects.writes.contains(&reference.variable);
        }
        for set in [&mut effects.reads, &mut effects.writes] {
            set.retain(|&it| {
                self.program[it].storage != Storage::Nodelocal && !self.calls.is_on_stack(self.program, it)
            });
        }
        effects
    }

    /// `is_certain` says whether the expression runs whenever its instruction does.
    fn visit(&self, expr: &Expr, is_certain: bool, effects: &mut Effects) {
        let mut operands = &expr.operands[..];
        let mut take_first = |how, effects: &mut Effects| {
            self.access(&operands[0], how, is_certain, effects);
            operands = &operands[1..];
        };
        match &expr.op {
            _ if expr.is_lvalue() => return self.access(expr, Use::Read, is_certain, effects),
            Op::Address | Op::Decay => take_first(Use::Address, effects),
            Op::Assign => take_first(Use::Write, effects),
            Op::Update { .. } => take_first(Use::Update, effects),
            Op::Clear(id) => self.access(&self.program.name(*id, expr.place), Use::Write, is_certain, effects),
            Op::Call => self.call(expr, effects),
            Op::Builtin(builtin) if builtin.changes_set() => {
                self.access(&operands[operands.len() - 1], Use::Update, is_certain, effects);
                operands = &operands[..operands.len() - 1];
            }
            Op::Builtin(builtin) => {
                effects.prints |= matches!(builtin, Builtin::Printf(_) | Builtin::Exit);
                for (index, text) in operands.iter().enumerate().filter(|it| it.1.ty.pointee().is_some()) {
                    let is_buffer = index == 0 && matches!(builtin, Builtin::Snprintf(_));
                    if is_buffer { &mut effects.writes } else { &mut effects.reads }
                        .extend(self.pointers.targets_of(text));
                }
            }
            _ => {}
        }
        let is_conditional = matches!(expr.op, Op::And | Op::Or | Op::Conditional);
        for (index, operand) in operands.iter().enumerate() {
            self.visit(operand, is_certain && (index == 0 || !is_conditional), effects);
        }
    }

    fn access(&self, lvalue: &Expr, how: Use, is_certain: bool, effects: &mut Effects) {
        let (mut whole, mut is_partial) = (lvalue, false);
        while matches!(whole.op, Op::Field(_) | Op::Element) {
            whole.operands[1..].iter().for_each(|index| self.visit(index, is_certain, effects));
            (whole, is_partial) = (&whole.operands[0], true);
        }
        whole.operands.iter().for_each(|it| self.visit(it, is_certain, effects));
        let writes = matches!(how, Use::Write | Use::Update);
        if let (Op::At(variable), Some(node)) = (&whole.op, whole.operands.first().and_then(Expr::variable)) {
            let access = Access { reads: how != Use::Write || is_partial, writes, place: whole.place };
            return add_reference(&mut effects.references, Reference { variable: *variable, node }, access);
        }
        let objects = self.pointers.objects(whole);
        effects.reads.extend(objects.iter().filter(|_| matches!(how, Use::Read | Use::Update)));
        effects.writes.extend(objects.iter().filter(|_| writes));
        effects.kills.extend(lvalue.variable().filter(|_| writes && is_certain));
        effects.named.extend(whole.variable());
    }

    /// A summary mixes all callers' pointers. This one's can reach only what its arguments and the globals lead to.
    fn call(&self, call: &Expr, effects: &mut Effects) {
        for id in self.calls.targets(call) {
            let summary = &self.summaries[id.0];
            let given = call.operands[1..].iter().flat_map(|it| self.pointers.targets_of(it));
            let reachable = self.pointers.reachable_from(given.chain(summary.named.iter().copied()).collect());
            effects.reads.extend(summary.reads.intersection(&reachable));
            effects.writes.extend(summary.writes.intersection(&reachable));
            effects.named.extend(&summary.named);
            effects.prints |= summary.prints;
        }
    }
}

/// For each instruction, the variables whose values may be read later, in any serial order.
pub fn liveness(graph: &Graph, effects: &[Effects]) -> Vec<Variables> {
    let mut live: Vec<_> = effects.iter().map(|it| it.reads.clone()).collect();
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for index in (0..live.len()).rev() {
            for successor in graph.serial_successors(index) {
                let is_new = |id: &&VariableId| !effects[index].kills.contains(id);
                let new: Vec<_> = live[successor].difference(&live[index]).filter(is_new).copied().collect();
                has_changed |= !new.is_empty();
                live[index].extend(new);
            }
        }
    }
    live
}
