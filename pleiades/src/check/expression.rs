//! Constants and operators.

use std::sync::Arc;

use lang_c::ast::{
    BinaryOperator, BinaryOperatorExpression, CompoundLiteral, ConditionalExpression, Constant, Expression, FloatBase,
    Initializer, Integer, IntegerBase, OffsetMember, OffsetOfExpression, UnaryOperator, UnaryOperatorExpression,
};
use lang_c::span::Node;

use super::Checker;
use super::conversion::{converted, is_null};
use crate::error::{Checked, Place, refuse};
use crate::program::{Binary, Expr, Op, Type, Unary, Value};
use crate::syntax::unescape;

pub(super) fn text(bytes: Vec<u8>, place: Place) -> Expr {
    let ty = Type::Array(Arc::new(Type::CHAR), Some(bytes.len() + 1));
    Expr::new(Op::Text(bytes), [], ty, place)
}

/// Evaluates them in order, for the value of the last.
pub(super) fn sequence(all: Vec<Expr>, place: Place) -> Expr {
    let ty = all.last().map_or(Type::Void, |last| last.ty.clone());
    Expr::new(Op::Comma, all, ty, place)
}

impl Checker<'_> {
    /// An expression whose value is used.
    pub(super) fn value(&mut self, node: &Node<Expression>) -> Checked<Expr> {
        let value = self.expression(node)?;
        self.decayed(value)
    }

    pub(super) fn condition(&mut self, node: &Node<Expression>) -> Checked<Expr> {
        let value = self.value(node)?;
        self.check_scalar(value)
    }

    pub(super) fn integer_constant(&mut self, node: &Node<Expression>) -> Checked<i128> {
        let value = self.value(node)?;
        let number = value.constant().filter(|_| value.ty.is_integer());
        number.map(|it| it.integer()).ok_or_else(|| value.place.mistake("a constant integer is needed here"))
    }

    pub(super) fn type_of(&mut self, node: &Node<Expression>) -> Checked<Type> {
        let was_unevaluated = std::mem::replace(&mut self.is_unevaluated, true);
        let value = self.expression(node);
        self.is_unevaluated = was_unevaluated;
        Ok(value?.ty)
    }

    pub(super) fn expression(&mut self, node: &Node<Expression>) -> Checked<Expr> {
        let place = Place::of(node);
        let size =
            |checker: &Self, ty| Ok(Expr::integer(checker.object_size(&ty, place)? as i128, Type::UNSIGNED, place));
        match &node.node {
            Expression::Identifier(_) | Expression::Member(_) | Expression::Call(_) => self.postfix(node),
            Expression::BinaryOperator(it) if it.node.operator.node == BinaryOperator::Index => self.postfix(node),
            Expression::BinaryOperator(it) => self.binary_operator(&it.node),
            Expression::UnaryOperator(it) => self.unary_operator(&it.node, place),
            Expression::Constant(it) => constant(&it.node, place),
            Expression::StringLiteral(parts) => {
                let parts = parts.node.iter().map(|part| unescape(part).map_err(|cause| place.mistake(cause)));
                Ok(text(parts.collect::<Checked<Vec<_>>>()?.concat(), place))
            }
            Expression::CompoundLiteral(it) => self.compound_literal(&it.node, place),
            Expression::SizeOfTy(it) => self.type_name(&it.node.0).and_then(|ty| size(self, ty)),
            Expression::SizeOfVal(it) => self.type_of(&it.node.0).and_then(|ty| size(self, ty)),
            Expression::AlignOf(_) => Ok(Expr::integer(1, Type::UNSIGNED, place)),
            Expression::OffsetOf(it) => self.offset_of(&it.node, place),
            Expression::Cast(it) => {
                let (ty, value) = (self.type_name(&it.node.type_name)?, self.value(&it.node.expression)?);
                self.cast(value, &ty).map(|value| Expr { place, ..value })
            }
            Expression::Conditional(it) => self.conditional(&it.node, place),
            Expression::Comma(all) => Ok(sequence(all.iter().map(|it| self.value(it)).collect::<Checked<_>>()?, place)),
            Expression::GenericSelection(_) => refuse!(place, "_Generic is not supported"),
            Expression::VaArg(_) => refuse!(place, "va_arg is not supported"),
            Expression::Statement(_) => {
                refuse!(place, "a statement in an expression is not supported; write a function")
            }
        }
    }

    fn compound_literal(&mut self, literal: &CompoundLiteral, place: Place) -> Checked<Expr> {
        let ty = self.type_name(&literal.type_name)?;
        let id = self.temporary("literal", ty, place)?;
        let assignments = self.initialize(id, &Initializer::List(literal.initializer_list.clone()), place)?;
        let (mut steps, ty) = (self.local_initialization(id, assignments, place), self.program[id].ty.clone());
        steps.push(self.program.name(id, place).wrap(Op::Address, ty.pointer()));
        Ok(sequence(steps, place).wrap(Op::Dereference, ty))
    }

    fn offset_of(&mut self, of: &OffsetOfExpression, place: Place) -> Checked<Expr> {
        let (mut ty, mut offset) = (self.type_name(&of.type_name)?, 0);
        let first = OffsetMember::Member(of.designator.node.base.clone());
        for step in [&first].into_iter().chain(of.designator.node.members.iter().map(|it| &it.node)) {
            match (step, ty.clone()) {
                (OffsetMember::Member(name), _) => {
                    for index in self.field_path(&ty, name)? {
                        let field = &self.program.types.fields(&ty)[index];
                        (offset, ty) = (offset + field.offset as i128, field.ty.clone());
                    }
                }
                (OffsetMember::Index(index), Type::Array(element, _)) => {
                    ty = (*element).clone();
                    offset += self.integer_constant(index)? * self.program.types.size(&ty) as i128;
                }
                _ => refuse!(place, "offsetof takes members and indexes of arrays"),
            }
        }
        Ok(Expr::integer(offset & 0xffff, Type::UNSIGNED, place))
    }

    fn conditional(&mut self, node: &ConditionalExpression, place: Place) -> Checked<Expr> {
        let condition = self.condition(&node.condition)?;
        let (then, otherwise) = (self.value(&node.then_expression)?, self.value(&node.else_expression)?);
        let ty = match (&then.ty, &otherwise.ty) {
            (Type::Void, _) | (_, Type::Void) => Type::Void,
            (a, b) if a.is_arithmetic() && b.is_arithmetic() => a.common(b),
            (_, b) if is_null(&then) && !b.is_arithmetic() => b.clone(),
            (a, _) => a.clone(),
        };
        let convert = |arm| if ty == Type::Void { Ok(converted(arm, &ty)) } else { self.assignable(arm, &ty) };
        Ok(Expr::new(Op::Conditional, [condition, convert(then)?, convert(otherwise)?], ty, place))
    }

    pub(super) fn dereference(&self, pointer: Expr, place: Place) -> Checked<Expr> {
        match pointer.ty.pointee().cloned() {
            Some(Type::Function(_)) => Ok(pointer),
            Some(ty) if ty != Type::Void => Ok(Expr::new(Op::Dereference, [pointer], ty, place)),
            _ => refuse!(place, "{} does not point to a value", self.show(&pointer.ty)),
        }
    }

    fn unary_operator(&mut self, node: &UnaryOperatorExpression, place: Place) -> Checked<Expr> {
        let operand = self.expression(&node.operand)?;
        let one = Expr::integer(1, Type::INT, place);
        let operator = match node.operator.node {
            UnaryOperator::PostIncrement => return self.update(Binary::Add, operand, one, true, place),
            UnaryOperator::PostDecrement => return self.update(Binary::Subtract, operand, one, true, place),
            UnaryOperator::PreIncrement => return self.update(Binary::Add, operand, one, false, place),
            UnaryOperator::PreDecrement => return self.update(Binary::Subtract, operand, one, false, place),
            UnaryOperator::Address if matches!(operand.op, Op::Function(_)) => return Ok(operand),
            UnaryOperator::Address if !operand.is_lvalue() => refuse!(place, "this has no address"),
            UnaryOperator::Address => {
                let ty = operand.ty.pointer();
                return Ok(Expr::new(Op::Address, [operand], ty, place));
            }
            UnaryOperator::Indirection => return self.dereference(self.decayed(operand)?, place),
            UnaryOperator::Negate => {
                let operand = self.check_scalar(self.decayed(operand)?)?;
                return Ok(Expr::new(Op::Unary(Unary::Not), [operand], Type::INT, place));
            }
            UnaryOperator::Plus => None,
            UnaryOperator::Minus => Some(Unary::Negate),
            UnaryOperator::Complement => Some(Unary::Complement),
        };
        let ty = operand.ty.promoted();
        if !ty.is_arithmetic() || ty == Type::Float && operator == Some(Unary::Complement) {
            refuse!(place, "this operator does not take {}", self.show(&ty));
        }
        let op = operator.map_or(Op::Convert { is_written: true }, Op::Unary);
        Ok(Expr::new(op, [converted(operand, &ty)], ty, place))
    }

    fn binary_operator(&mut self, node: &BinaryOperatorExpression) -> Checked<Expr> {
        use BinaryOperator as C;
        let (left, right) = (self.expression(&node.lhs)?, self.value(&node.rhs)?);
        let place = Place::of(&node.operator);
        let (operator, assigns) = match node.operator.node {
            C::Assign => {
                self.check_writable(&left)?;
                let right = self.assignable(right, &left.ty)?;
                return Ok(left.assign(right));
            }
            C::LogicalAnd | C::LogicalOr => {
                let op = if node.operator.node == C::LogicalAnd { Op::And } else { Op::Or };
                let (place, left) = (left.place, self.decayed(left)?);
                return Ok(Expr::new(op, [self.check_scalar(left)?, self.check_scalar(right)?], Type::INT, place));
            }
            C::Multiply => (Binary::Multiply, false),
            C::Divide => (Binary::Divide, false),
            C::Modulo => (Binary::Remainder, false),
            C::Plus | C::Index => (Binary::Add, false),
            C::Minus => (Binary::Subtract, false),
            C::ShiftLeft => (Binary::ShiftLeft, false),
            C::ShiftRight => (Binary::ShiftRight, false),
            C::Less => (Binary::Less, false),
            C::Greater => (Binary::Greater, false),
            C::LessOrEqual => (Binary::AtMost, false),
            C::GreaterOrEqual => (Binary::AtLeast, false),
            C::Equals => (Binary::Equal, false),
            C::NotEquals => (Binary::Unequal, false),
            C::BitwiseAnd => (Binary::And, false),
            C::BitwiseXor => (Binary::Xor, false),
            C::BitwiseOr => (Binary::Or, false),
            C::AssignMultiply => (Binary::Multiply, true),
            C::AssignDivide => (Binary::Divide, true),
            C::AssignModulo => (Binary::Remainder, true),
            C::AssignPlus => (Binary::Add, true),
            C::AssignMinus => (Binary::Subtract, true),
            C::AssignShiftLeft => (Binary::ShiftLeft, true),
            C::AssignShiftRight => (Binary::ShiftRight, true),
            C::AssignBitwiseAnd => (Binary::And, true),
            C::AssignBitwiseXor => (Binary::Xor, true),
            C::AssignBitwiseOr => (Binary::Or, true),
        };
        if assigns {
            self.update(operator, left, right, false, place)
        } else {
            self.binary(operator, left, right, place)
        }
    }

    fn update(&self, operator: Binary, target: Expr, value: Expr, is_postfix: bool, place: Place) -> Checked<Expr> {
        self.check_writable(&target)?;
        let mut result = self.binary(operator, target.clone(), value, place)?;
        if result.ty.pointee() != target.ty.pointee() {
            refuse!(place, "the result is {}, and the target is {}", self.show(&result.ty), self.show(&target.ty));
        }
        let (ty, place) = (target.ty.clone(), target.place);
        let value = result.operands.remove(1);
        Ok(Expr::new(Op::Update { operator, within: result.ty, is_postfix }, [target, value], ty, place))
    }

    /// `place` is the operator's.
    pub(super) fn binary(&self, operator: Binary, left: Expr, right: Expr, place: Place) -> Checked<Expr> {
        let (start, left) = (left.place, self.decayed(left)?);
        let (a, b) = (left.ty.clone(), right.ty.clone());
        let takes_floats = operator.is_comparison() || matches!(operator.syntax().0, "*" | "/" | "+" | "-");
        let is_equality = matches!(operator, Binary::Equal | Binary::Unequal);
        let is_reference = |ty: &Type| ty.pointee().is_some() || *ty == Type::Node && is_equality;
        let (operands, ty) = match operator {
            _ if a.is_integer() && b.is_integer() || takes_floats && a.is_arithmetic() && b.is_arithmetic() => {
                let ty = if operator.is_shift() { a.promoted() } else { a.common(&b) };
                let right = converted(right, &if operator.is_shift() { b.promoted() } else { ty.clone() });
                if let Some(Err(cause)) =
                    right.constant().map(|it| Value::Integer(0).convert(&ty).binary(operator, it, &ty))
                {
                    refuse!(place, "{cause}");
                }
                ([converted(left, &ty), right], ty)
            }
            Binary::Add | Binary::Subtract if a.pointee().is_some() && b.is_integer() => ([left, right], a),
            Binary::Add if a.is_integer() && b.pointee().is_some() => ([right, left], b),
            Binary::Subtract if a.pointee().is_some() && a == b => ([left, right], Type::INT),
            _ if operator.is_comparison() && is_null(&left) && is_reference(&b) => {
                ([self.assignable(left, &b)?, right], b)
            }
            _ if operator.is_comparison() && is_reference(&a) => ([left, self.assignable(right, &a)?], a),
            _ => {
                let hint = if a == Type::Node || b == Type::Node { "; node_id(n) gives a node's number" } else { "" };
                refuse!(place, "`{}` does not take {} and {}{hint}", operator.syntax().0, self.show(&a), self.show(&b))
            }
        };
        if let (Some(element), false) =
            (operands[0].ty.pointee().filter(|it| **it != Type::Void), operator.is_comparison())
        {
            self.object_size(element, place)?;
        }
        Ok(Expr::new(Op::Binary(operator), operands, if operator.is_comparison() { Type::INT } else { ty }, start))
    }
}

fn constant(constant: &Constant, place: Place) -> Checked<Expr> {
    match constant {
        Constant::Integer(integer) => integer_literal(integer, place),
        Constant::Float(float) => {
            let is_plain = float.base == FloatBase::Decimal && !float.suffix.imaginary;
            match float.number.parse::<f32>() {
                Ok(number) if is_plain && number.is_finite() => {
                    Ok(Expr::new(Op::Float(number), [], Type::Float, place))
                }
                _ => refuse!(place, "this number is not supported; write a decimal that fits a float"),
            }
        }
        Constant::Character(literal) => match unescape(literal).map_err(|cause| place.mistake(cause))?[..] {
            [byte] => Ok(Expr::integer((byte as i8).into(), Type::INT, place)),
            _ => refuse!(place, "a character constant holds one byte; write a text in double quotes"),
        },
    }
}

fn integer_literal(Integer { base, number, suffix }: &Integer, place: Place) -> Checked<Expr> {
    let radix = match base {
        IntegerBase::Decimal => 10,
        IntegerBase::Octal => 8,
        IntegerBase::Hexadecimal => 16,
        IntegerBase::Binary => 2,
    };
    let number = i128::from_str_radix(&format!("0{number}"), radix).ok().filter(|_| !suffix.imaginary);
    let sizes = [2, 4, 8].into_iter().skip(suffix.size as usize);
    let types = sizes.flat_map(|bytes| [true, false].map(|is_signed| (bytes, is_signed)));
    let types =
        types.filter(|&(_, is_signed)| if is_signed { !suffix.unsigned } else { suffix.unsigned || radix != 10 });
    for ty in types.map(|(bytes, is_signed)| Type::Integer { bytes, is_signed }) {
        if let Some(number) = number.filter(|&it| Value::Integer(it).convert(&ty).integer() == it) {
            return Ok(Expr::integer(number, ty, place));
        }
    }
    refuse!(place, "this number fits no integer type")
}
