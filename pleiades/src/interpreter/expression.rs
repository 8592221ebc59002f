//! Evaluating expressions, from left to right.

use super::{Interpreter, Run};
use crate::error::Place;
use crate::program::{Binary, Device, Expr, FunctionId, Op, Type, Value};

const SENSOR_READING: i128 = 512;

impl Interpreter<'_> {
    pub(super) fn load(&mut self, address: usize, ty: &Type, place: Place) -> Run<Value> {
        let bytes = self.memory.bytes(address, self.program.types.size(ty), place)?;
        if !ty.is_scalar() {
            return Ok(Value::Bytes(bytes.to_vec()));
        }
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | i128::from(byte));
        Ok(if *ty == Type::Float {
            Value::Float(f32::from_bits(bits as u32))
        } else {
            Value::Integer(bits).convert(ty)
        })
    }

    pub(super) fn store(&mut self, address: usize, ty: &Type, value: Value, place: Place) -> Run<()> {
        let mut bytes = match value {
            Value::Integer(number) => number.to_le_bytes().to_vec(),
            Value::Float(number) => number.to_le_bytes().to_vec(),
            Value::Bytes(bytes) => bytes,
        };
        bytes.resize(self.program.types.size(ty), 0);
        self.memory.bytes(address, bytes.len(), place)?.copy_from_slice(&bytes);
        Ok(())
    }

    /// A value that is stored nowhere gets room until its function returns.
    pub(super) fn address(&mut self, expr: &Expr) -> Run<usize> {
        self.element_address(expr, false)
    }

    fn element_address(&mut self, expr: &Expr, may_be_past_end: bool) -> Run<usize> {
        let (program, operands, place) = (self.program, &expr.operands, expr.place);
        let size = program.types.size(&expr.ty);
        Ok(match expr.op {
            Op::Variable(id) => self.memory.address_of(id),
            Op::Text(ref text) => self.memory.address_of_text(text),
            Op::At(id) => {
                let node = self.evaluate(&operands[0])?.integer() as usize;
                if !(1..=self.network.motes.len()).contains(&node) {
                    return Err(place.mistake(format!("`{}` is accessed at NULL", program[id].name)).into());
                }
                let address = self.memory.address_of(id) + (node - 1) * size;
                if let Some(device) = program[id].device {
                    let reading = if device == Device::Clock { self.milliseconds.into() } else { SENSOR_READING };
                    self.store(address, &expr.ty, Value::Integer(reading), place)?;
                }
                address
            }
            Op::Field(index) => self.address(&operands[0])? + program.types.fields(&operands[0].ty)[index].offset,
            Op::Element => {
                let (array, index) = (self.address(&operands[0])?, self.evaluate(&operands[1])?.integer());
                let length = if let Type::Array(_, Some(length)) = operands[0].ty { length } else { 1 << 15 };
                if !(0..length as i128 + i128::from(may_be_past_end)).contains(&index) {
                    return Err(place.mistake(format!("the index {index} is outside the array")).into());
                }
                array + index as usize * size
            }
            Op::Dereference => self.evaluate(&operands[0])?.integer() as usize,
            _ => {
                let (value, address) = (self.evaluate(expr)?, self.memory.allocate(size, place)?);
                self.store(address, &expr.ty, value, place)?;
                address
            }
        })
    }

    pub(super) fn evaluate(&mut self, expr: &Expr) -> Run<Value> {
        let (Expr { op, operands, ty, .. }, place) = (expr, expr.place);
        self.count_step(place)?;
        Ok(match op {
            Op::Integer(number) => Value::Integer(*number),
            Op::Float(number) => Value::Float(*number),
            Op::Function(id) => Value::Integer(id.0 as i128 + 1),
            Op::Text(_) | Op::Variable(_) | Op::At(_) | Op::Field(_) | Op::Element | Op::Dereference => {
                let address = self.address(expr)?;
                self.load(address, ty, place)?
            }
            Op::Address | Op::Decay => Value::Integer(self.element_address(&operands[0], true)? as i128),
            Op::Convert { .. } => self.evaluate(&operands[0])?.convert(ty),
            Op::Unary(operator) => self.evaluate(&operands[0])?.unary(*operator, ty),
            Op::Binary(operator) => {
                let left = self.evaluate(&operands[0])?;
                let right = self.evaluate(&operands[1])?;
                self.binary(*operator, [left, right], expr, ty)?
            }
            Op::And => (self.is_true(&operands[0])? && self.is_true(&operands[1])?).into(),
            Op::Or => (self.is_true(&operands[0])? || self.is_true(&operands[1])?).into(),
            Op::Conditional => {
                let arm = if self.is_true(&operands[0])? { 1 } else { 2 };
                self.evaluate(&operands[arm])?
            }
            Op::Comma => operands.iter().try_fold(Value::Integer(0), |_, it| self.evaluate(it))?,
            Op::Assign => {
                let (address, value) = (self.address(&operands[0])?, self.evaluate(&operands[1])?);
                self.store(address, ty, value.clone(), place)?;
                value
            }
            Op::Update { operator, within, is_postfix } => {
                let (address, operand) = (self.address(&operands[0])?, self.evaluate(&operands[1])?);
                let old = self.load(address, ty, place)?;
                let new = self.binary(*operator, [old.clone().convert(within), operand], expr, within)?.convert(ty);
                self.store(address, ty, new.clone(), place)?;
                if *is_postfix { old } else { new }
            }
            Op::Clear(id) => {
                self.memory.bytes(self.memory.address_of(*id), self.program.size_of(*id), place)?.fill(0);
                Value::Integer(0)
            }
            Op::Call => {
                let mut values = operands.iter().map(|it| self.evaluate(it)).collect::<Run<Vec<_>>>()?;
                let index = (values.remove(0).integer() as usize).wrapping_sub(1);
                if index >= self.program.functions.len() {
                    return Err(place.mistake("this pointer leads to no function").into());
                }
                self.call(FunctionId(index), values, place)?
            }
            Op::Builtin(builtin) => self.builtin(builtin, operands, place)?,
        })
    }

    fn binary(&self, operator: Binary, [left, right]: [Value; 2], expr: &Expr, ty: &Type) -> Run<Value> {
        let stride = self.program.types.stride(&expr.operands[0].ty) as i128;
        let result = match [0, 1].map(|index| expr.operands[index].ty.pointee().is_some()) {
            [true, true] if operator == Binary::Subtract => {
                Ok(Value::Integer((left.integer() - right.integer()) / stride))
            }
            [true, false] => left.binary(operator, Value::Integer(right.integer() * stride), ty),
            _ => left.binary(operator, right, ty),
        };
        Ok(result.map_err(|cause| expr.place.mistake(cause))?)
    }
}
