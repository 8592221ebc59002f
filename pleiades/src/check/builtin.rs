//! Calls of the functions that are built into the compiler.

use lang_c::ast::Expression;
use lang_c::span::Node;

use super::Checker;
use super::conversion::converted;
use super::expression::sequence;
use crate::error::{Checked, Place, refuse};
use crate::program::{Builtin, Device, Expr, Format, Op, Storage, Type, Unary, Variable};

const MATH: [&str; 13] =
    ["sqrt", "fabs", "floor", "ceil", "round", "sin", "cos", "tan", "exp", "log", "pow", "atan2", "fmod"];

/// Each with its parameters and its result.
static PLAIN: [(&str, Builtin, &[Type], Type); 15] = [
    ("empty_nodeset", Builtin::EmptyNodeset, &[], Type::Nodeset),
    ("get_network_nodes", Builtin::NetworkNodes, &[], Type::Nodeset),
    ("get_neighbors", Builtin::Neighbors, &[Type::Node], Type::Nodeset),
    ("add_node", Builtin::AddNode, &[Type::Node, Type::Nodeset], Type::Nodeset),
    ("remove_node", Builtin::RemoveNode, &[Type::Node, Type::Nodeset], Type::Nodeset),
    ("get_first", Builtin::GetFirst, &[Type::Nodeset], Type::Node),
    ("get_next", Builtin::GetNext, &[Type::Nodeset], Type::Node),
    ("member", Builtin::Member, &[Type::Node, Type::Nodeset], Type::INT),
    ("count_nodes", Builtin::CountNodes, &[Type::Nodeset], Type::INT),
    ("node_id", Builtin::NodeId, &[Type::Node], Type::INT),
    ("node_with_id", Builtin::NodeWithId, &[Type::INT], Type::Node),
    ("hop_count", Builtin::HopCount, &[Type::Node, Type::Node], Type::INT),
    ("node_x", Builtin::NodeX, &[Type::Node], Type::LONG),
    ("node_y", Builtin::NodeY, &[Type::Node], Type::LONG),
    ("exit", Builtin::Exit, &[Type::INT], Type::Void),
];

pub(super) fn names<'a>() -> impl Iterator<Item = &'a str> {
    let special = ["empty", "wait", "local_time", "printf", "sprintf", "snprintf"];
    PLAIN.iter().map(|it| it.0).chain(MATH).chain(special)
}

impl Checker<'_> {
    pub(super) fn builtin(&mut self, name: &str, arguments: &[Node<Expression>], place: Place) -> Checked<Expr> {
        if let Some((_, builtin, parameters, result)) = PLAIN.iter().find(|it| it.0 == name) {
            let operands = self.arguments(name, arguments, parameters, place)?;
            let is_stored = operands.last().is_some_and(|set| self.check_writable(set).is_ok());
            let builtin = match builtin {
                Builtin::AddNode if !is_stored => Builtin::With,
                Builtin::RemoveNode if !is_stored => Builtin::Without,
                Builtin::GetFirst if !is_stored => Builtin::First,
                Builtin::GetNext if !is_stored && !self.body.as_ref().is_some_and(|it| it.is_in_cfor_step) => {
                    refuse!(place, "get_next keeps its position in the set, so the set must be a variable")
                }
                other => other.clone(),
            };
            return Ok(Expr::new(Op::Builtin(builtin), operands, result.clone(), place));
        }
        if let Some(function) = MATH.into_iter().find(|it| *it == name) {
            let count = 1 + usize::from(matches!(name, "pow" | "atan2" | "fmod"));
            let operands = self.arguments(name, arguments, &vec![Type::Float; count], place)?;
            return Ok(Expr::new(Op::Builtin(Builtin::Math(function)), operands, Type::Float, place));
        }
        match name {
            "empty" => {
                let set = self.arguments(name, arguments, &[Type::Nodeset], place)?;
                Ok(Expr::new(Op::Builtin(Builtin::First), set, Type::Node, place)
                    .wrap(Op::Unary(Unary::Not), Type::INT))
            }
            "wait" => self.wait(arguments, place),
            "local_time" => {
                let node = self.arguments(name, arguments, &[Type::Node], place)?;
                let clock = Variable::new(name, Type::UNSIGNED_LONG, place, Storage::Nodelocal);
                let clock = Variable { device: Some(Device::Clock), is_const: true, ..clock };
                let clock = *self.clock.get_or_insert_with(|| self.program.add(clock));
                Ok(Expr::new(Op::At(clock), node, Type::UNSIGNED_LONG, place))
            }
            "printf" => self.print(name, arguments, &[], place),
            "sprintf" => self.print(name, arguments, &[Type::CHAR.pointer()], place),
            "snprintf" => self.print(name, arguments, &[Type::CHAR.pointer(), Type::UNSIGNED], place),
            _ => Err(self.undeclared(name, place)),
        }
    }

    fn wait(&mut self, arguments: &[Node<Expression>], place: Place) -> Checked<Expr> {
        let [argument] = arguments else { refuse!(place, "`wait` takes one sensor or timer") };
        let mut target = self.value(argument)?;
        let sampled = if let Op::At(id) = target.op { self.program[id].sampled } else { None };
        let Some(device) = sampled else {
            let period = self.assignable(target, &Type::UNSIGNED_LONG)?;
            return Ok(Expr::new(Op::Builtin(Builtin::Sleep), [period], Type::Void, place));
        };
        let mut steps = Vec::new();
        if target.operands[0].variable().is_none() {
            let node = self.temporary("sensing_node", Type::Node, place)?;
            let node = self.program.name(node, place);
            steps.push(node.clone().assign(std::mem::replace(&mut target.operands[0], node)));
        }
        let reading = Expr { op: Op::At(device), ..target.clone() };
        steps.push(target.assign(reading));
        Ok(sequence(steps, place))
    }

    /// `leading` are the parameters before the format.
    fn print(&mut self, name: &str, arguments: &[Node<Expression>], leading: &[Type], place: Place) -> Checked<Expr> {
        let Some((before, [format, values @ ..])) = arguments.split_at_checked(leading.len()) else {
            refuse!(place, "`{name}` needs a format")
        };
        let mut operands = self.arguments(name, before, leading, place)?;
        if name == "sprintf" {
            operands.push(Expr::integer(i16::MAX.into(), Type::UNSIGNED, place));
        }
        let Op::Text(text) = self.expression(format)?.op else {
            refuse!(Place::of(format), "the format must be a string literal; print other text with \"%s\"")
        };
        let format = Format::parse(&text).map_err(|cause| Place::of(format).mistake(cause))?;
        if format.conversions().count() != values.len() {
            refuse!(place, "the format has {} conversions, for {} values", format.conversions().count(), values.len());
        }
        for (conversion, value) in format.conversions().zip(values) {
            let (ty, letter, value) = (conversion.ty(), conversion.letter, self.value(value)?);
            let is_too_wide = self.program.types.size(&value.ty) > self.program.types.size(&ty.promoted());
            if value.ty.is_arithmetic() && (is_too_wide || value.ty.is_integer() != ty.is_integer()) {
                let hint = if is_too_wide && value.ty.is_integer() {
                    format!("; %l{letter} prints a long")
                } else {
                    String::new()
                };
                refuse!(value.place, "%{letter} prints {}, and this is {}{hint}", self.show(&ty), self.show(&value.ty));
            }
            // Nothing converts the arguments after a format but a cast.
            let value = if value.ty.promoted() == ty || ty.pointee().is_some() {
                self.assignable(value, &ty)?
            } else {
                let value = self.assignable(value, &ty)?;
                converted(value.wrap(Op::Convert { is_written: true }, ty.clone()), &ty.promoted())
            };
            operands.push(value);
        }
        let builtin = if leading.is_empty() { Builtin::Printf(format) } else { Builtin::Snprintf(format) };
        Ok(Expr::new(Op::Builtin(builtin), operands, Type::INT, place))
    }
}
