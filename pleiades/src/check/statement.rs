//! Statements, and where a jump may lead.

use std::collections::BTreeMap;

use lang_c::ast::{self, BlockItem, Expression, ForInitializer, ForStatement, LabeledStatement, SwitchStatement};
use lang_c::span::Node;

use super::Checker;
use super::conversion::converted;
use crate::error::{Checked, Place, refuse};
use crate::program::{Binary, Builtin, Cfor, Expr, FunctionId, Label, Op, Statement, Type, Value, VariableId};

/// What `break`, `continue` and `case` can belong to.
enum Enclosing {
    Loop,
    Cfor(Place),
    Switch { ty: Type, cases: Vec<(i128, Label)>, default: Option<Label> },
}

/// What is known of the function that is being checked.
pub(super) struct Body {
    pub function: FunctionId,
    pub is_in_cfor_step: bool,
    enclosing: Vec<Enclosing>,
    label_count: usize,
    labels: BTreeMap<String, Label>,
    /// The innermost cfor around each label, and around each goto.
    defined: BTreeMap<String, Option<Place>>,
    gotos: Vec<(String, Option<Place>, Place)>,
}

impl Body {
    pub fn new(function: FunctionId) -> Self {
        let (labels, defined) = Default::default();
        Self {
            function,
            is_in_cfor_step: false,
            enclosing: Vec::new(),
            label_count: 0,
            labels,
            defined,
            gotos: Vec::new(),
        }
    }

    fn cfor(&self) -> Option<Place> {
        self.enclosing.iter().rev().find_map(|it| if let Enclosing::Cfor(place) = it { Some(*place) } else { None })
    }

    fn new_label(&mut self) -> Label {
        self.label_count += 1;
        Label(self.label_count)
    }

    fn label(&mut self, name: &str) -> Label {
        let unused = self.new_label();
        *self.labels.entry(name.into()).or_insert(unused)
    }
}

impl Checker<'_> {
    fn body(&mut self) -> &mut Body {
        self.body.as_mut().expect("statements stand in functions")
    }

    pub(super) fn function_body(&mut self, node: &Node<ast::Statement>) -> Checked<Statement> {
        let statement = match &node.node {
            ast::Statement::Compound(items) => self.block(items)?,
            _ => self.statement(node)?,
        };
        let body = self.body();
        for (name, cfor, place) in &body.gotos {
            match body.defined.get(name) {
                None => refuse!(place, "there is no label `{name}`"),
                Some(other) if other != cfor => {
                    refuse!(place, "a goto cannot enter or leave a cfor; use break or continue")
                }
                Some(_) => {}
            }
        }
        Ok(statement)
    }

    fn block(&mut self, items: &[Node<BlockItem>]) -> Checked<Statement> {
        let mut statements = Vec::new();
        for item in items {
            match &item.node {
                BlockItem::Declaration(it) => statements.extend(self.declaration(it)?.into_iter().map(Statement::Expr)),
                BlockItem::StaticAssert(it) => self.static_assert(it)?,
                BlockItem::Statement(it) => statements.push(self.statement(it)?),
            }
        }
        Ok(Statement::Block(statements))
    }

    fn statement(&mut self, node: &Node<ast::Statement>) -> Checked<Statement> {
        use ast::Statement as C;
        let place = Place::of(node);
        Ok(match &node.node {
            C::Compound(items) => self.in_scope(|checker| checker.block(items))?,
            C::Expression(None) => Statement::Block(Vec::new()),
            C::Expression(Some(it)) => {
                let value = self.value(it)?;
                if matches!(value.op, Op::Builtin(Builtin::With | Builtin::Without)) {
                    refuse!(place, "this has no effect, as the set is not a variable that can change");
                }
                Statement::Expr(value)
            }
            C::If(it) => {
                let (condition, then) = (self.condition(&it.node.condition)?, self.statement(&it.node.then_statement)?);
                let otherwise = it.node.else_statement.as_ref().map(|it| self.statement(it)).transpose()?;
                Statement::If(condition, Box::new(then), Box::new(otherwise.unwrap_or(Statement::Block(Vec::new()))))
            }
            C::While(it) => {
                let condition = self.condition(&it.node.expression)?;
                let body = Box::new(self.within(Enclosing::Loop, &it.node.statement)?.0);
                Statement::Loop { condition, step: None, body, tests_first: true }
            }
            C::DoWhile(it) => {
                let body = Box::new(self.within(Enclosing::Loop, &it.node.statement)?.0);
                Statement::Loop {
                    condition: self.condition(&it.node.expression)?,
                    step: None,
                    body,
                    tests_first: false,
                }
            }
            C::For(it) => self.in_scope(|checker| checker.for_loop(&it.node, place))?,
            C::Switch(it) => self.switch(&it.node)?,
            C::Labeled(it) => self.labeled(&it.node, place)?,
            C::Goto(name) => {
                let body = self.body();
                body.gotos.push((name.node.name.clone(), body.cfor(), place));
                Statement::Goto(body.label(&name.node.name))
            }
            C::Continue if self.body().enclosing.iter().all(|it| matches!(it, Enclosing::Switch { .. })) => {
                refuse!(place, "`continue` must stand in a loop")
            }
            C::Continue => Statement::Continue,
            C::Break if self.body().enclosing.is_empty() => refuse!(place, "`break` must stand in a loop or a switch"),
            C::Break => Statement::Break(place),
            C::Return(value) => self.return_statement(value.as_deref(), place)?,
            C::Asm(_) => refuse!(place, "assembly is not supported"),
        })
    }

    fn within(&mut self, enclosing: Enclosing, node: &Node<ast::Statement>) -> Checked<(Statement, Option<Enclosing>)> {
        self.body().enclosing.push(enclosing);
        Ok((self.statement(node)?, self.body().enclosing.pop()))
    }

    fn return_statement(&mut self, value: Option<&Node<Expression>>, place: Place) -> Checked<Statement> {
        if self.body().cfor().is_some() {
            refuse!(place, "`return` cannot leave a cfor; set a variable, and use break");
        }
        let function = self.body().function;
        let (result, value) = (self.program[function].signature.result.clone(), value.map(|it| self.value(it)));
        match value.transpose()? {
            None if result == Type::Void || self.program.modules.contains(&function) => Ok(Statement::Return(None)),
            None => refuse!(place, "`{}` must return {}", self.program[function].name, self.show(&result)),
            Some(value) if result != Type::Void => Ok(Statement::Return(Some(self.assignable(value, &result)?))),
            Some(value) if value.ty == Type::Void => {
                Ok(Statement::Block(vec![Statement::Expr(value), Statement::Return(None)]))
            }
            Some(value) => refuse!(value.place, "`{}` is void, so it returns no value", self.program[function].name),
        }
    }

    fn switch(&mut self, node: &SwitchStatement) -> Checked<Statement> {
        let value = self.value(&node.expression)?;
        let ty = value.ty.promoted();
        if !ty.is_integer() {
            refuse!(value.place, "a switch needs an integer, and this is {}", self.show(&ty));
        }
        let value = converted(value, &ty);
        let (body, switch) =
            self.within(Enclosing::Switch { ty, cases: Vec::new(), default: None }, &node.statement)?;
        let Some(Enclosing::Switch { cases, default, .. }) = switch else { unreachable!("it was pushed last") };
        Ok(Statement::Switch { value, cases, default, body: Box::new(body) })
    }

    fn labeled(&mut self, node: &LabeledStatement, place: Place) -> Checked<Statement> {
        let label = match &node.label.node {
            ast::Label::Identifier(name) => {
                let (body, name) = (self.body(), &name.node.name);
                if body.defined.insert(name.clone(), body.cfor()).is_some() {
                    refuse!(place, "there is already a label `{name}`");
                }
                body.label(name)
            }
            ast::Label::Case(value) => self.integer_constant(value).and_then(|it| self.case(Some(it), place))?,
            ast::Label::Default => self.case(None, place)?,
            ast::Label::CaseRange(_) => refuse!(place, "ranges of cases are not supported"),
        };
        Ok(Statement::Block(vec![Statement::Label(label), self.statement(&node.statement)?]))
    }

    fn case(&mut self, value: Option<i128>, place: Place) -> Checked<Label> {
        let label = self.body().new_label();
        let innermost = self.body().enclosing.iter_mut().rfind(|it| !matches!(it, Enclosing::Loop));
        let Some(Enclosing::Switch { ty, cases, default }) = innermost else {
            refuse!(place, "this must stand in a switch")
        };
        match value.map(|it| Value::Integer(it).convert(ty).integer()) {
            Some(value) if cases.iter().all(|case| case.0 != value) => cases.push((value, label)),
            None if default.is_none() => *default = Some(label),
            _ => refuse!(place, "the switch has this case already"),
        }
        Ok(label)
    }

    fn for_loop(&mut self, node: &ForStatement, place: Place) -> Checked<Statement> {
        let start = match &node.initializer.node {
            ForInitializer::Empty => Vec::new(),
            ForInitializer::Expression(it) => vec![self.value(it)?],
            ForInitializer::Declaration(it) => self.declaration(it)?,
            ForInitializer::StaticAssert(it) => self.static_assert(it).map(|()| Vec::new())?,
        };
        let always = Ok(Expr::integer(1, Type::INT, place));
        let condition = node.condition.as_ref().map_or(always, |it| self.condition(it))?;
        let tolerated_percent = self.syntax.cfors.get(&place).copied();
        self.body().is_in_cfor_step = tolerated_percent.is_some();
        let step = node.step.as_ref().map(|it| self.value(it)).transpose()?;
        self.body().is_in_cfor_step = false;
        let Some(tolerated_percent) = tolerated_percent else {
            let body = self.within(Enclosing::Loop, &node.statement)?.0;
            return Ok(Statement::Block(plain_loop(start, condition, step, body)));
        };

        let assigned =
            |it: &Expr| it.operands.first().filter(|_| it.op == Op::Assign && it.ty == Type::Node)?.variable();
        let mut parts =
            start.iter().flat_map(|it| if it.op == Op::Comma { &it.operands } else { std::slice::from_ref(it) });
        let Some(iterator) = parts.find_map(assigned) else {
            refuse!(place, "a cfor starts by assigning a central node variable, as in `cfor (n = get_first(set); ...`")
        };
        let (mut statements, nodes) = match iterated_set(iterator, &start, &condition, step.as_ref()) {
            Some(set) => (Vec::new(), set.clone()),
            None => self.gather_nodes(iterator, start, condition, step, place)?,
        };
        let body = self.within(Enclosing::Cfor(place), &node.statement)?.0;
        statements.push(Statement::Cfor(Box::new(Cfor { place, iterator, nodes, tolerated_percent, body })));
        Ok(Statement::Block(statements))
    }

    /// Any other header runs as a plain loop first, which collects the nodes that it visits.
    fn gather_nodes(
        &mut self,
        iterator: VariableId,
        mut start: Vec<Expr>,
        condition: Expr,
        step: Option<Expr>,
        place: Place,
    ) -> Checked<(Vec<Statement>, Expr)> {
        let loses_position =
            |it: &Expr| it.op == Op::Builtin(Builtin::GetNext) && self.check_writable(&it.operands[0]).is_err();
        if step.as_ref().is_some_and(|step| step.any(&loses_position)) {
            refuse!(place, "get_next keeps its position in the set, so the set must be a variable");
        }
        let id = self.temporary("cfor_nodes", Type::Nodeset, place)?;
        let [node, nodes] = [iterator, id].map(|it| self.program.name(it, place));
        start.push(Expr::new(Op::Clear(id), [], Type::Void, place));
        let add = Expr::new(Op::Builtin(Builtin::AddNode), [node, nodes.clone()], Type::Nodeset, place);
        Ok((plain_loop(start, condition, step, Statement::Expr(add)), nodes))
    }
}

fn plain_loop(start: Vec<Expr>, condition: Expr, step: Option<Expr>, body: Statement) -> Vec<Statement> {
    let repeated = Statement::Loop { condition, step, body: Box::new(body), tests_first: true };
    start.into_iter().map(Statement::Expr).chain([repeated]).collect()
}

/// The set of `n = get_first(set); n != NULL; n = get_next(set)`. Such a header only reads it, and so needs no
/// exclusive lock.
fn iterated_set<'e>(
    iterator: VariableId,
    start: &'e [Expr],
    condition: &Expr,
    step: Option<&'e Expr>,
) -> Option<&'e Expr> {
    let is_iterator = |it: &Expr| it.variable() == Some(iterator);
    let set_of = |assignment: &'e Expr, builtins: &[Builtin]| match (&assignment.op, &assignment.operands[..]) {
        (Op::Assign, [target, Expr { op: Op::Builtin(builtin), operands, .. }]) if builtins.contains(builtin) => {
            is_iterator(target).then(|| &operands[0])
        }
        _ => None,
    };
    let [start] = start else { return None };
    let (first, next) = (set_of(start, &[Builtin::GetFirst, Builtin::First])?, set_of(step?, &[Builtin::GetNext])?);
    let tests_for_null = condition.op == Op::Binary(Binary::Unequal)
        && condition.operands.iter().any(is_iterator)
        && condition.operands.iter().any(|it| it.op == Op::Integer(0));
    ((tests_for_null || is_iterator(condition)) && first.is_like(next) && !first.any(&is_iterator)).then_some(first)
}
