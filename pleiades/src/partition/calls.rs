//! Which functions use the network. Those are inlined, since a thread can move only between nodecuts and takes no stack
//! along. The others are plain: they stay functions.

use std::collections::BTreeSet;

use crate::error::{Checked, refuse};
use crate::program::{Builtin, Expr, FunctionId, Op, Program, Statement, Storage, VariableId};

pub struct Calls {
    inlined: BTreeSet<FunctionId>,
    /// The plain functions that can be called.
    pub plain: BTreeSet<FunctionId>,
    /// Those whose address is taken.
    pub addressed: BTreeSet<FunctionId>,
    pub recursive: BTreeSet<FunctionId>,
}

impl Calls {
    pub fn of(program: &Program) -> Checked<Self> {
        let mut named = vec![Vec::new(); program.functions.len()];
        let mut inlined: BTreeSet<_> = program.modules.iter().copied().collect();
        let mut calls_indirectly = BTreeSet::new();
        for id in program.function_ids() {
            program.each_expression(id, &mut |full| {
                name_functions(full, &mut named[id.0]);
                inlined.extend(full.any(&|it| matches!(it.op, Op::At(_) | Op::Builtin(Builtin::Sleep))).then_some(id));
                calls_indirectly.extend(full.any(&|it| it.op == Op::Call && it.callee().is_none()).then_some(id));
            });
            if let Some(body) = &program[id].body {
                body.walk(&mut |statement| inlined.extend(matches!(statement, Statement::Cfor(_)).then_some(id)));
            }
        }
        let mut in_data = Vec::new();
        program.variables.iter().flat_map(|it| &it.initial).for_each(|it| name_functions(it, &mut in_data));

        let mut callers = vec![Vec::new(); named.len()];
        for id in program.function_ids() {
            named[id.0].iter().filter(|it| it.is_called).for_each(|it| callers[it.id.0].push(id));
        }
        let inlined = closure(inlined, |id| callers[id.0].clone());
        let roots = program.modules.iter().copied().chain(in_data.iter().map(|it| it.id));
        let reachable = closure(roots, |id| named[id.0].iter().map(|it| it.id).collect());

        let mut addressed = BTreeSet::new();
        for mention in reachable.iter().flat_map(|id| &named[id.0]).chain(&in_data).filter(|it| !it.is_called) {
            if inlined.contains(&mention.id) {
                let name = &program[mention.id].name;
                refuse!(mention.expr.place, "`{name}` uses `@`, cfor or wait, so it has no address; call it by name");
            }
            addressed.insert(mention.id);
        }
        let callees = |id: FunctionId| -> Vec<_> {
            let indirect = addressed.iter().copied().filter(|_| calls_indirectly.contains(&id));
            named[id.0].iter().filter(|it| it.is_called).map(|it| it.id).chain(indirect).collect()
        };
        let plain = &reachable - &inlined;
        let recursive = plain.iter().copied().filter(|&id| closure(callees(id), callees).contains(&id)).collect();
        Ok(Self { inlined, plain, addressed, recursive })
    }

    pub fn is_inlined(&self, id: FunctionId) -> bool {
        self.inlined.contains(&id)
    }

    /// Whether it lives only during a call of a plain function.
    pub fn is_on_stack(&self, program: &Program, id: VariableId) -> bool {
        matches!(program[id].storage, Storage::Local(function) if !self.is_inlined(function))
    }

    /// The functions that a call may reach.
    pub fn targets(&self, call: &Expr) -> Vec<FunctionId> {
        call.callee().map_or_else(|| self.addressed.iter().copied().collect(), |id| vec![id])
    }
}

#[derive(Clone)]
struct Mention<'a> {
    id: FunctionId,
    is_called: bool,
    expr: &'a Expr,
}

fn name_functions<'a>(expr: &'a Expr, mentions: &mut Vec<Mention<'a>>) {
    let callee = expr.callee();
    if let Some(id) = callee.or(if let Op::Function(id) = expr.op { Some(id) } else { None }) {
        mentions.push(Mention { id, is_called: callee.is_some(), expr });
    }
    expr.operands.iter().skip(callee.is_some().into()).for_each(|it| name_functions(it, mentions));
}

/// `start`, and all that `next` leads to from there.
pub fn closure<T: Copy + Ord>(start: impl IntoIterator<Item = T>, next: impl Fn(T) -> Vec<T>) -> BTreeSet<T> {
    let (mut found, mut waiting) = (BTreeSet::new(), Vec::from_iter(start));
    while let Some(item) = waiting.pop() {
        if found.insert(item) {
            waiting.extend(next(item));
        }
    }
    found
}
