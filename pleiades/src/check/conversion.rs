//! Which values convert to which types.

use super::Checker;
use crate::error::{Checked, refuse};
use crate::program::{Expr, Op, Type, Value};

pub(super) fn converted(value: Expr, to: &Type) -> Expr {
    if value.ty == *to { value } else { value.wrap(Op::Convert { is_written: false }, to.clone()) }
}

pub(super) fn is_null(value: &Expr) -> bool {
    (value.ty.is_integer() || value.ty == Type::Void.pointer()) && value.constant() == Some(Value::Integer(0))
}

fn hint(from: &Type, to: &Type) -> &'static str {
    match (from, to) {
        (Type::Node, Type::Integer { .. }) => "; node_id(n) gives a node's number",
        (Type::Integer { .. }, Type::Node) => "; node_with_id(i) gives the node with a number",
        (Type::Integer { .. }, Type::Pointer(_)) => "; an address made from a number would differ from mote to mote",
        _ => "",
    }
}

impl Checker<'_> {
    /// Arrays become pointers.
    pub(super) fn decayed(&self, value: Expr) -> Checked<Expr> {
        match value.ty.clone() {
            Type::Array(..) if !value.is_lvalue() => {
                refuse!(value.place, "store this structure before using its array")
            }
            Type::Array(element, _) => Ok(value.wrap(Op::Decay, element.pointer())),
            Type::Record(_) => self.object_size(&value.ty, value.place).map(|_| value),
            _ => Ok(value),
        }
    }

    /// Converts as an assignment does.
    pub(super) fn assignable(&self, value: Expr, to: &Type) -> Checked<Expr> {
        let is_allowed = match (&value.ty, to) {
            (_, Type::Node | Type::Pointer(_)) if is_null(&value) => {
                return Ok(Expr::integer(0, to.clone(), value.place));
            }
            (Type::Pointer(from), Type::Pointer(to)) => match (&**from, &**to) {
                (Type::Void, _) | (_, Type::Void) => true,
                (Type::Integer { bytes: a, .. }, Type::Integer { bytes: b, .. }) => a == b,
                (from, to) => from == to,
            },
            (from, Type::Bool) => from.is_scalar(),
            (_, Type::Void | Type::Array(..)) => false,
            (from, to) => from == to || from.is_arithmetic() && to.is_arithmetic(),
        };
        if !is_allowed {
            let (hint, from, to) = (hint(&value.ty, to), self.show(&value.ty), self.show(to));
            refuse!(value.place, "{to} is needed here, and this is {from}{hint}");
        }
        Ok(converted(value, to))
    }

    pub(super) fn cast(&self, value: Expr, to: &Type) -> Checked<Expr> {
        let value = match (&value.ty, to) {
            (_, Type::Node | Type::Pointer(_)) if is_null(&value) => return self.assignable(value, to),
            (_, Type::Void) | (Type::Pointer(_), Type::Pointer(_) | Type::Integer { .. }) => value,
            (from, to) if from.is_arithmetic() && to.is_arithmetic() => value,
            _ => self.assignable(value, to)?,
        };
        Ok(value.wrap(Op::Convert { is_written: true }, to.clone()))
    }

    pub(super) fn check_scalar(&self, value: Expr) -> Checked<Expr> {
        if !value.ty.is_scalar() {
            let hint = if value.ty == Type::Nodeset { "; use empty(set)" } else { "" };
            refuse!(value.place, "{} is neither true nor false{hint}", self.show(&value.ty));
        }
        Ok(value)
    }

    pub(super) fn check_writable(&self, target: &Expr) -> Checked<()> {
        match target.whole().op {
            Op::Variable(id) | Op::At(id) if self.program[id].is_const => {
                refuse!(target.place, "`{}` is a constant", self.program[id].name)
            }
            Op::Variable(_) | Op::At(_) | Op::Dereference if matches!(target.ty, Type::Array(..)) => {
                refuse!(target.place, "an array cannot be assigned; use memcpy")
            }
            Op::Variable(_) | Op::At(_) | Op::Dereference => self.object_size(&target.ty, target.place).map(drop),
            _ => refuse!(target.place, "this cannot be assigned to"),
        }
    }
}
