//! Names, and what follows them: members, indexes, calls and `@`.
//!
//! The operand of `@` ends as soon as it is a node. So `x@nodes[i]` indexes `nodes`, and `table@n[i]` indexes `table`.

use std::collections::VecDeque;

use lang_c::ast::{BinaryOperator, Expression, Identifier, MemberOperator};
use lang_c::span::Node;

use super::{Checker, Symbol, expression};
use crate::error::{Checked, Place, refuse};
use crate::program::{Binary, Expr, Op, Storage, Type, VariableId};
use crate::syntax::AT;

enum Suffix<'n> {
    At(Place),
    Member(&'n Node<Identifier>),
    Arrow(&'n Node<Identifier>),
    Index(&'n Node<Expression>),
    Call(&'n [Node<Expression>]),
}

type Suffixes<'n> = VecDeque<Suffix<'n>>;

fn split(mut node: &Node<Expression>) -> (&Node<Expression>, Suffixes<'_>) {
    let mut suffixes = Suffixes::new();
    loop {
        let (inner, suffix) = match &node.node {
            Expression::Member(member) => {
                let name = &member.node.identifier;
                let suffix = match member.node.operator.node {
                    MemberOperator::Direct if name.node.name == AT => Suffix::At(Place::of(name)),
                    MemberOperator::Direct => Suffix::Member(name),
                    MemberOperator::Indirect => Suffix::Arrow(name),
                };
                (&member.node.expression, suffix)
            }
            Expression::Call(call) => (&call.node.callee, Suffix::Call(&call.node.arguments)),
            Expression::BinaryOperator(it) if it.node.operator.node == BinaryOperator::Index => {
                (&it.node.lhs, Suffix::Index(&it.node.rhs))
            }
            _ => return (node, suffixes),
        };
        suffixes.push_front(suffix);
        node = inner;
    }
}

impl Checker<'_> {
    pub(super) fn postfix(&mut self, node: &Node<Expression>) -> Checked<Expr> {
        let (first, mut suffixes) = split(node);
        let first = match &first.node {
            Expression::Identifier(name) => self.name(name, &mut suffixes)?,
            _ => self.expression(first)?,
        };
        suffixes.into_iter().try_fold(first, |value, suffix| self.apply(value, suffix))
    }

    /// Takes the suffixes that the name cannot do without.
    fn name(&mut self, identifier: &Node<Identifier>, suffixes: &mut Suffixes) -> Checked<Expr> {
        let (name, place) = (identifier.node.name.as_str(), Place::of(identifier));
        match self.find(name) {
            Some(&Symbol::Variable(id)) if self.program[id].storage == Storage::Nodelocal => {
                self.at(id, place, suffixes)
            }
            Some(&Symbol::Variable(id)) => Ok(self.program.name(id, place)),
            Some(&Symbol::Constant(number)) => Ok(Expr::integer(number, Type::INT, place)),
            Some(&Symbol::Function(id)) => {
                Ok(Expr::new(Op::Function(id), [], Type::Function(self.program[id].signature.clone()).pointer(), place))
            }
            Some(Symbol::Type { .. }) => refuse!(place, "`{name}` is a type, and a value is needed here"),
            None => match (suffixes.front(), &self.body) {
                (_, Some(body)) if name == "__func__" => {
                    Ok(expression::text(self.program[body.function].name.clone().into(), place))
                }
                (Some(&Suffix::Call(arguments)), _) if !self.defined.contains(name) => {
                    suffixes.pop_front();
                    self.builtin(name, arguments, place)
                }
                _ => Err(self.undeclared(name, place)),
            },
        }
    }

    fn at(&mut self, id: VariableId, place: Place, suffixes: &mut Suffixes) -> Checked<Expr> {
        let Some(position) = suffixes.iter().position(|it| matches!(it, Suffix::At(_))) else {
            if self.is_unevaluated {
                return Ok(self.program.name(id, place));
            }
            refuse!(place, "`{0}` is nodelocal, so it needs a node: `{0}@n`", self.program[id].name)
        };
        let before: Vec<_> = suffixes.drain(..position).collect();
        suffixes.pop_front();
        let mut node = match suffixes.pop_front() {
            Some(Suffix::Call([operand])) => self.value(operand)?,
            Some(Suffix::Member(name)) => self.name(name, suffixes)?,
            _ => refuse!(place, "one node must follow `@`"),
        };
        while !node.ty.is_arithmetic()
            && node.ty != Type::Node
            && let Some(suffix) = suffixes.pop_front()
        {
            node = self.apply(node, suffix)?;
        }
        let node = self.decayed(node).and_then(|node| self.assignable(node, &Type::Node))?;
        let value = Expr::new(Op::At(id), [node], self.program[id].ty.clone(), place);
        before.into_iter().try_fold(value, |value, suffix| self.apply(value, suffix))
    }

    fn apply(&mut self, value: Expr, suffix: Suffix) -> Checked<Expr> {
        let place = value.place;
        match suffix {
            Suffix::At(sign) => match value.whole().variable() {
                Some(id) => {
                    refuse!(place, "`{}` is central, so it takes no `@`; declare it nodelocal", self.program[id].name)
                }
                None => refuse!(sign, "only a nodelocal variable can stand before `@`"),
            },
            Suffix::Member(name) => {
                Ok(self.field_path(&value.ty, name)?.into_iter().fold(value, |value, index| self.field(value, index)))
            }
            Suffix::Arrow(name) => {
                let record = self.dereference(self.decayed(value)?, place)?;
                self.apply(record, Suffix::Member(name))
            }
            Suffix::Index(index) => {
                let index = self.value(index)?;
                match value.ty.clone() {
                    Type::Array(element, _) if index.ty.is_integer() => {
                        Ok(Expr::new(Op::Element, [value, index], (*element).clone(), place))
                    }
                    Type::Array(..) => self.assignable(index, &Type::INT).and_then(|it| {
                        refuse!(it.place, "an index must be an integer");
                    }),
                    Type::Pointer(_) => self.dereference(self.binary(Binary::Add, value, index, place)?, place),
                    ty => refuse!(place, "{} has no elements", self.show(&ty)),
                }
            }
            Suffix::Call(arguments) => {
                let Some(Type::Function(signature)) = value.ty.pointee().cloned() else {
                    refuse!(place, "{} cannot be called", self.show(&value.ty))
                };
                let name = if let Op::Function(id) = value.op { self.program[id].name.clone() } else { "*".into() };
                let operands = [vec![value], self.arguments(&name, arguments, &signature.parameters, place)?].concat();
                Ok(Expr::new(Op::Call, operands, signature.result.clone(), place))
            }
        }
    }

    pub(super) fn arguments(
        &mut self,
        function: &str,
        arguments: &[Node<Expression>],
        types: &[Type],
        place: Place,
    ) -> Checked<Vec<Expr>> {
        if arguments.len() != types.len() {
            let plural = if types.len() == 1 { "" } else { "s" };
            refuse!(place, "`{function}` takes {} argument{plural}, not {}", types.len(), arguments.len());
        }
        arguments.iter().zip(types).map(|(it, ty)| self.value(it).and_then(|it| self.assignable(it, ty))).collect()
    }

    pub(super) fn field(&self, record: Expr, index: usize) -> Expr {
        let ty = self.program.types.fields(&record.ty)[index].ty.clone();
        record.wrap(Op::Field(index), ty)
    }

    /// The indexes that lead to a member, through anonymous structures and unions.
    pub(super) fn field_path(&self, ty: &Type, name: &Node<Identifier>) -> Checked<Vec<usize>> {
        self.find_field(ty, &name.node.name).ok_or_else(|| {
            let hint = if ty.pointee().is_some() { "; use `->`" } else { "" };
            Place::of(name).mistake(format!("{} has no member `{}`{hint}", self.show(ty), name.node.name))
        })
    }

    fn find_field(&self, ty: &Type, name: &str) -> Option<Vec<usize>> {
        self.program.types.fields(ty).iter().enumerate().find_map(|(index, field)| match &field.name {
            Some(own) => (own == name).then(|| vec![index]),
            None => Some([vec![index], self.find_field(&field.ty, name)?].concat()),
        })
    }
}
