//! Which variables a pointer may lead to: Andersen's analysis, with a structure or an array taken as one.
//!
//! Integers count as well, since `memcpy` moves a pointer as bytes.

use std::collections::BTreeSet;

use super::calls::{Calls, closure};
use super::graph::Graph;
use crate::error::{Checked, refuse};
use crate::program::{Expr, Op, Program, Statement, Storage, Type, VariableId};

pub type Variables = BTreeSet<VariableId>;

pub struct Pointers<'a> {
    calls: &'a Calls,
    /// For each variable.
    targets: Vec<Variables>,
    /// For each function.
    returned: Vec<Variables>,
}

impl<'a> Pointers<'a> {
    pub fn of(program: &Program, calls: &'a Calls, graph: &Graph) -> Checked<Self> {
        let mut expressions: Vec<_> = graph.instructions.iter().filter_map(|it| it.expression()).collect();
        expressions.extend(program.variables.iter().flat_map(|it| &it.initial));
        let mut returns = Vec::new();
        for &id in &calls.plain {
            program.each_expression(id, &mut |it| expressions.push(it));
            program[id].body.iter().for_each(|body| {
                body.walk(&mut |it| {
                    returns.extend(if let Statement::Return(Some(it)) = it { Some((id, it)) } else { None })
                });
            });
        }
        let (targets, returned) =
            (vec![Variables::new(); program.variables.len()], vec![Variables::new(); program.functions.len()]);
        let mut pointers = Self { calls, targets, returned };
        let count = |it: &Self| it.targets.iter().chain(&it.returned).map(Variables::len).sum::<usize>();
        loop {
            let before = count(&pointers);
            expressions.iter().for_each(|full| full.walk(&mut |it| pointers.propagate(program, it)));
            for &(id, value) in &returns {
                let targets = pointers.targets_of(value);
                pointers.returned[id.0].extend(targets);
            }
            for id in program.variable_ids() {
                let targets = program[id].default.map(|it| pointers.targets[it.0].clone());
                pointers.targets[id.0].extend(targets.into_iter().flatten());
            }
            if count(&pointers) == before {
                return pointers.check_nodelocals(program).map(|()| pointers);
            }
        }
    }

    fn propagate(&mut self, program: &Program, expr: &Expr) {
        let mut flows = Vec::new();
        match expr.op {
            Op::Assign | Op::Update { .. } => {
                flows.extend(self.objects(&expr.operands[0]).into_iter().map(|it| (it, &expr.operands[1])))
            }
            Op::Call => {
                for id in self.calls.targets(expr) {
                    flows.extend(program[id].parameters.iter().copied().zip(&expr.operands[1..]));
                }
            }
            _ => {}
        }
        for (variable, value) in flows {
            let targets = self.targets_of(value);
            self.targets[variable.0].extend(targets);
        }
    }

    /// A nodecut works on a copy of a node-local variable, which is gone when the nodecut ends.
    fn check_nodelocals(&self, program: &Program) -> Checked<()> {
        for id in program.variable_ids().filter(|&id| !self.calls.is_on_stack(program, id)) {
            if let Some(&target) = self.targets[id.0].iter().find(|&&it| program[it].storage == Storage::Nodelocal) {
                refuse!(
                    program[id].place,
                    "`{}` may keep a pointer into the nodelocal `{}`; pass such a pointer only to a function that uses no \
                     `@`, cfor or wait, or copy the value",
                    program[id].name,
                    program[target].name
                );
            }
        }
        Ok(())
    }

    /// The variables that an lvalue may be part of.
    pub fn objects(&self, lvalue: &Expr) -> Variables {
        match lvalue.whole() {
            Expr { op: Op::Variable(id) | Op::At(id), .. } => [*id].into(),
            Expr { op: Op::Dereference, operands, .. } => self.targets_of(&operands[0]),
            _ => Variables::new(),
        }
    }

    /// The variables that a value may point into.
    pub fn targets_of(&self, value: &Expr) -> Variables {
        let operands = &value.operands;
        let sources = match value.op {
            _ if matches!(value.ty, Type::Void | Type::Bool | Type::Float | Type::Node | Type::Nodeset) => &[],
            _ if value.is_lvalue() => {
                return self.objects(value).iter().flat_map(|it| &self.targets[it.0]).copied().collect();
            }
            Op::Address | Op::Decay => return self.objects(&operands[0]),
            Op::Call => return self.calls.targets(value).iter().flat_map(|it| &self.returned[it.0]).copied().collect(),
            Op::Binary(_) | Op::Update { .. } if value.ty.pointee().is_some() => &operands[..1],
            Op::Binary(operator) if operator.is_comparison() || operands[0].ty.pointee().is_some() => &[],
            Op::Assign | Op::Conditional => &operands[1..],
            Op::And | Op::Or | Op::Builtin(_) => &[],
            _ => &operands[..],
        };
        sources.iter().flat_map(|it| self.targets_of(it)).collect()
    }

    /// These variables, and all that pointers in them lead to.
    pub fn reachable_from(&self, variables: Variables) -> Variables {
        closure(variables, |id| self.targets[id.0].iter().copied().collect())
    }
}
