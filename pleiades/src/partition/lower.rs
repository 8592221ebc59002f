//! From statements to the [`Graph`], inlining the functions that use the network.

use std::collections::BTreeMap;

use super::calls::Calls;
use super::graph::{Action, Graph, Instruction, Iteration, Task};
use crate::error::{Checked, Place, refuse};
use crate::program::{
    Binary, Builtin, Cfor, Expr, FunctionId, Label, Op, Program, Statement, Storage, Type, Unary, Variable,
};

/// More would not fit the flash.
const MAX_INSTRUCTIONS: usize = 20_000;
const MAX_INLINING_DEPTH: usize = 32;
/// A packet names each iteration that encloses its sender.
const MAX_LEVEL: usize = 8;

/// One inlined call.
struct Instance {
    function: FunctionId,
    labels: BTreeMap<Label, usize>,
    result: Option<Expr>,
    exit: usize,
}

struct Lowering<'a> {
    program: &'a mut Program,
    calls: &'a Calls,
    graph: Graph,
    /// The instruction that falls through to the next one.
    previous: Option<usize>,
    place: Place,
    task: usize,
    nesting: usize,
    loops: Vec<usize>,
    instances: Vec<Instance>,
    /// `None` leaves a cfor.
    break_targets: Vec<Option<usize>>,
    continue_targets: Vec<usize>,
}

/// This adds temporary variables to the program.
pub fn lower(program: &mut Program, calls: &Calls) -> Checked<Graph> {
    let modules = program.modules.clone();
    let task =
        |(module, &id): (_, &FunctionId)| Task { place: program[id].place, module, level: 0, begin: 0, cfor: None };
    let graph = Graph { instructions: Vec::new(), tasks: modules.iter().enumerate().map(task).collect() };
    let mut lowering = Lowering {
        program,
        calls,
        graph,
        previous: None,
        place: Place::default(),
        task: 0,
        nesting: 0,
        loops: Vec::new(),
        instances: Vec::new(),
        break_targets: Vec::new(),
        continue_targets: Vec::new(),
    };
    for (task, id) in modules.into_iter().enumerate() {
        (lowering.task, lowering.place) = (task, lowering.program[id].place);
        lowering.graph.tasks[task].begin = lowering.append(Action::Begin);
        lowering.inline(id, Vec::new(), None)?;
        lowering.finish(Action::End);
    }
    Ok(lowering.graph.prune())
}

impl Lowering<'_> {
    fn add(&mut self, action: Action) -> usize {
        let Self { place, task, nesting, .. } = *self;
        let loops = self.loops.clone();
        self.graph.instructions.push(Instruction { action, successors: Vec::new(), place, task, nesting, loops });
        self.graph.instructions.len() - 1
    }

    fn labels<const COUNT: usize>(&mut self) -> [usize; COUNT] {
        std::array::from_fn(|_| self.add(Action::Nothing))
    }

    fn jump(&mut self, target: usize) {
        if let Some(previous) = self.previous.take() {
            self.graph.instructions[previous].successors.push(target);
        }
    }

    fn enter(&mut self, index: usize) {
        self.jump(index);
        self.previous = Some(index);
    }

    fn append(&mut self, action: Action) -> usize {
        let index = self.add(action);
        self.enter(index);
        index
    }

    fn finish(&mut self, action: Action) {
        self.append(action);
        self.previous = None;
    }

    fn instance(&mut self) -> &mut Instance {
        self.instances.last_mut().expect("statements stand in functions")
    }

    fn user_label(&mut self, label: Label) -> usize {
        let [unused] = self.labels();
        *self.instance().labels.entry(label).or_insert(unused)
    }

    fn temporary(&mut self, name: &str, ty: &Type) -> Expr {
        let storage = Storage::Local(self.instance().function);
        let id = self.program.add(Variable::new(name, ty.clone(), self.place, storage));
        self.program.name(id, self.place)
    }

    /// `expr` needs no more splitting.
    fn evaluate(&mut self, expr: Expr) {
        if !matches!(expr.op, Op::Integer(_) | Op::Variable(_)) {
            self.place = expr.place;
            self.append(Action::Evaluate(expr));
        }
    }

    fn inline(&mut self, function: FunctionId, arguments: Vec<Expr>, result: Option<Expr>) -> Checked<()> {
        let (place, name) = (self.place, &self.program[function].name);
        if self.instances.iter().any(|it| it.function == function) {
            refuse!(place, "`{name}` uses `@`, cfor or wait, so it cannot be recursive; use a loop");
        }
        if self.instances.len() > MAX_INLINING_DEPTH {
            refuse!(place, "calls of functions that use `@`, cfor or wait can nest {MAX_INLINING_DEPTH} deep at most");
        }
        for (parameter, argument) in self.program[function].parameters.clone().into_iter().zip(arguments) {
            self.evaluate(self.program.name(parameter, argument.place).assign(argument));
        }
        let [exit] = self.labels();
        self.instances.push(Instance { function, labels: BTreeMap::new(), result: result.clone(), exit });
        self.program[function].body.clone().map_or(Ok(()), |body| self.statement(&body))?;
        if let Some(id) = result.and_then(|it| it.variable()) {
            self.evaluate(Expr::new(Op::Clear(id), [], Type::Void, self.place));
        }
        self.instances.pop();
        self.enter(exit);
        Ok(())
    }

    fn nested(&mut self, lower: impl FnOnce(&mut Self) -> Checked<()>) -> Checked<()> {
        self.nesting += 1;
        lower(self)?;
        self.nesting -= 1;
        Ok(())
    }

    fn statement(&mut self, statement: &Statement) -> Checked<()> {
        if self.graph.instructions.len() > MAX_INSTRUCTIONS {
            refuse!(
                self.place,
                "the program is too large, as each call of a function that uses `@`, cfor or wait copies it"
            );
        }
        match statement {
            Statement::Expr(expr) => self.effect(expr, None)?,
            Statement::Block(statements) => statements.iter().try_for_each(|it| self.statement(it))?,
            Statement::If(condition, then, otherwise) => {
                self.choose(condition, &mut |this, is_true| this.statement(if is_true { then } else { otherwise }))?;
            }
            Statement::Loop { condition, step, body, tests_first } => {
                self.place = condition.place;
                let [test, start, next, exit] = self.labels();
                self.jump(if *tests_first { test } else { start });
                self.loops.push(test);
                self.nested(|this| {
                    this.enter(test);
                    this.branch(condition, [start, exit])?;
                    this.enter(start);
                    this.loop_body(body, Some(exit), next)?;
                    step.iter().try_for_each(|it| this.effect(it, None))
                })?;
                self.loops.pop();
                self.jump(test);
                self.enter(exit);
            }
            Statement::Switch { value, cases, default, body } => self.switch(value, cases, *default, body)?,
            Statement::Cfor(cfor) => self.cfor(cfor)?,
            Statement::Label(label) => {
                let label = self.user_label(*label);
                self.enter(label);
            }
            Statement::Goto(label) => {
                let label = self.user_label(*label);
                self.jump(label);
            }
            Statement::Break(place) => match self.break_targets[self.break_targets.len() - 1] {
                Some(target) => self.jump(target),
                None => {
                    self.place = *place;
                    self.finish(Action::Break);
                }
            },
            Statement::Continue => self.jump(self.continue_targets[self.continue_targets.len() - 1]),
            Statement::Return(value) => {
                let (result, exit) = (self.instance().result.clone(), self.instance().exit);
                value.iter().try_for_each(|it| self.effect(it, result.as_ref()))?;
                self.jump(exit);
            }
        }
        Ok(())
    }

    fn loop_body(&mut self, body: &Statement, exit: Option<usize>, next: usize) -> Checked<()> {
        self.break_targets.push(exit);
        self.continue_targets.push(next);
        self.statement(body)?;
        self.break_targets.pop();
        self.continue_targets.pop();
        self.enter(next);
        Ok(())
    }

    fn switch(
        &mut self,
        value: &Expr,
        cases: &[(i128, Label)],
        default: Option<Label>,
        body: &Statement,
    ) -> Checked<()> {
        let selector = self.temporary("selector", &value.ty);
        self.effect(value, Some(&selector))?;
        for &(number, label) in cases {
            let operands = [selector.clone(), Expr::integer(number, value.ty.clone(), value.place)];
            let ([other], case) = (self.labels(), self.user_label(label));
            self.branch(&Expr::new(Op::Binary(Binary::Equal), operands, Type::INT, value.place), [case, other])?;
            self.enter(other);
        }
        let [exit] = self.labels();
        let otherwise = default.map_or(exit, |label| self.user_label(label));
        self.jump(otherwise);
        self.break_targets.push(Some(exit));
        self.nested(|this| this.statement(body))?;
        self.break_targets.pop();
        self.enter(exit);
        Ok(())
    }

    fn cfor(&mut self, cfor: &Cfor) -> Checked<()> {
        let (&Cfor { place, iterator, tolerated_percent, .. }, parent) = (cfor, self.task);
        let Task { module, level, .. } = self.graph.tasks[parent];
        if level == MAX_LEVEL {
            refuse!(place, "cfors can nest {MAX_LEVEL} deep at most; make this one a for");
        }
        let nodes = self.value(&cfor.nodes)?;
        self.place = place;
        let storage = Storage::Local(self.instance().function);
        let (breaker, task) =
            (self.program.add(Variable::new("breaker", Type::Node, place, storage)), self.graph.tasks.len());
        let fork = self.append(Action::Fork { task, nodes, breaker });

        let outer_loops = std::mem::take(&mut self.loops);
        (self.task, self.previous) = (task, None);
        let (begin, [end]) = (self.append(Action::Begin), self.labels());
        let iteration = Iteration { parent, fork, iterator, tolerated_percent };
        self.graph.tasks.push(Task { place, module, level: level + 1, begin, cfor: Some(iteration) });
        self.loop_body(&cfor.body, None, end)?;
        self.finish(Action::End);

        (self.task, self.previous, self.loops) = (parent, Some(fork), outer_loops);
        self.evaluate(self.program.name(iterator, place).assign(self.program.name(breaker, place)));
        Ok(())
    }

    /// Whether the expression must not share an instruction with what is sequenced before it.
    fn needs_own_instruction(&self, expr: &Expr) -> bool {
        expr.any(&|it| {
            matches!(it.op, Op::At(_) | Op::Comma | Op::Builtin(Builtin::Sleep))
                || it.callee().is_some_and(|id| self.calls.is_inlined(id))
        })
    }

    fn choose(&mut self, condition: &Expr, arm: &mut dyn FnMut(&mut Self, bool) -> Checked<()>) -> Checked<()> {
        let [yes, no, exit] = self.labels();
        self.branch(condition, [yes, no])?;
        for (label, is_true) in [(yes, true), (no, false)] {
            self.enter(label);
            self.nested(|this| arm(this, is_true))?;
            self.jump(exit);
        }
        self.enter(exit);
        Ok(())
    }

    fn branch(&mut self, condition: &Expr, [yes, no]: [usize; 2]) -> Checked<()> {
        let operands = &condition.operands;
        match condition.op {
            Op::Unary(Unary::Not) => return self.branch(&operands[0], [no, yes]),
            Op::And | Op::Or if self.needs_own_instruction(&operands[1]) => {
                let [second] = self.labels();
                self.branch(&operands[0], if condition.op == Op::And { [second, no] } else { [yes, second] })?;
                self.enter(second);
                return self.nested(|this| this.branch(&operands[1], [yes, no]));
            }
            _ => {}
        }
        if let Some(value) = condition.constant() {
            self.jump(if value.is_true() { yes } else { no });
            return Ok(());
        }
        let value = self.value(condition)?;
        self.place = condition.place;
        let branch = self.append(Action::Branch(value));
        (self.graph.instructions[branch].successors, self.previous) = (vec![yes, no], None);
        Ok(())
    }

    /// Evaluates it, into `target` if there is one.
    fn effect(&mut self, expr: &Expr, target: Option<&Expr>) -> Checked<()> {
        if let (Some(function), None) = (expr.callee().filter(|&id| self.calls.is_inlined(id)), target) {
            return self.call(function, expr, None);
        }
        let value = self.value(expr)?;
        self.evaluate(match target {
            Some(target) => Expr { place: expr.place, ..target.clone() }.assign(value),
            None => value,
        });
        Ok(())
    }

    fn call(&mut self, function: FunctionId, call: &Expr, result: Option<Expr>) -> Checked<()> {
        let arguments = call.operands[1..].iter().map(|it| self.value(it)).collect::<Checked<_>>()?;
        self.place = call.place;
        self.inline(function, arguments, result)
    }

    /// Appends the parts of it that need instructions of their own, and returns the rest.
    fn value(&mut self, expr: &Expr) -> Checked<Expr> {
        let (Expr { op, operands, ty, .. }, place) = (expr, expr.place);
        self.place = place;
        let nothing = Expr::integer(0, Type::Void, place);
        let result = |this: &mut Self, name: &str| (*ty != Type::Void).then(|| this.temporary(name, ty));
        if let Some(function) = expr.callee().filter(|&id| self.calls.is_inlined(id)) {
            let name = format!("{}_result", self.program[function].name);
            let result = result(self, &name);
            return self.call(function, expr, result.clone()).map(|()| result.unwrap_or(nothing));
        }
        match op {
            Op::Comma => {
                operands[..operands.len() - 1].iter().try_for_each(|it| self.effect(it, None))?;
                self.value(&operands[operands.len() - 1])
            }
            Op::And | Op::Or if self.needs_own_instruction(&operands[1]) => {
                let truth = self.temporary("truth", ty);
                self.choose(expr, &mut |this, it| {
                    this.effect(&Expr::integer(it.into(), Type::INT, place), Some(&truth))
                })?;
                Ok(truth)
            }
            Op::Conditional if operands[1..].iter().any(|it| self.needs_own_instruction(it)) => {
                let chosen = result(self, "chosen");
                self.choose(&operands[0], &mut |this, it| {
                    this.effect(&operands[if it { 1 } else { 2 }], chosen.as_ref())
                })?;
                Ok(chosen.unwrap_or(nothing))
            }
            Op::Builtin(Builtin::Sleep) => {
                let period = self.value(&operands[0])?;
                self.append(Action::Sleep(period));
                Ok(nothing)
            }
            Op::At(_) if operands[0].variable().is_none() => {
                let node = self.temporary("node", &Type::Node);
                self.effect(&operands[0], Some(&node))?;
                Ok(Expr::new(op.clone(), [node], ty.clone(), place))
            }
            _ => {
                let operands = operands.iter().map(|it| self.value(it)).collect::<Checked<Vec<_>>>()?;
                Ok(Expr::new(op.clone(), operands, ty.clone(), place))
            }
        }
    }
}
