//! Arithmetic and comparison.

use sysemu_ir::Width::{W8, W16, W32};
use sysemu_ir::{Function, Value, VectorOp, flags};

use super::functions;
use super::stack::Stack;
use crate::fpu_registers::ST;
use crate::fpu_registers::status::{C0, C1, C2, C3, CONDITIONS};

const SIGN: u128 = 1 << 79;

impl Stack<'_, '_> {
    /// Combines the first operand, or ST(0) if the other is in memory, with the last.
    pub fn arithmetic(&mut self, function: &'static Function) {
        let target = if self.has_memory() { 0 } else { self.register_operand(0) };
        let (a, b) = (self.read(target), self.source());
        let result = self.apply(function, a, b);
        self.write(target, result);
    }

    /// Combines ST(`target`) with the other of the top two registers.
    pub fn combine_top_two(&mut self, target: usize, function: &'static Function) {
        let (a, b) = (self.read(target), self.read(1 - target));
        let result = self.apply(function, a, b);
        self.write(target, result);
    }

    pub fn remainder(&mut self, function: &'static Function) {
        self.conditions = CONDITIONS;
        self.combine_top_two(0, function);
        self.kept_conditions = self.l.ir.shr_imm(W32, self.status, functions::KEPT_SHIFT);
    }

    pub fn unary(&mut self, function: &'static Function) {
        let value = self.read(0);
        let result = self.apply(function, value, Value::ZERO);
        self.write(0, result);
    }

    /// Replaces ST(0) with one function of it, and pushes another.
    pub fn two_results(&mut self, replacing: &'static Function, pushed: &'static Function) {
        self.reserve();
        let value = self.read(0);
        let [first, second] = [replacing, pushed].map(|function| self.apply(function, value, Value::ZERO));
        self.write(0, first);
        self.push(second);
    }

    /// An angle out of range sets C2 and changes nothing else.
    pub fn trigonometric(&mut self, replacing: &'static Function, pushed: Option<&'static Function>) {
        match pushed {
            Some(pushed) => self.two_results(replacing, pushed),
            None => self.unary(replacing),
        }
        self.conditions |= C2;
        self.status = self.l.ir.select(self.fault, Value::ZERO, self.status);
        self.cancelled = self.l.ir.and_imm(W16, self.status, C2);
    }

    /// Flips the sign with `Xor`, or clears it with `AndNot`.
    pub fn change_sign(&mut self, op: VectorOp) {
        let (value, sign) = (self.read(0), self.l.ir.literal(SIGN));
        let result = self.l.ir.vector(op, W8, sign, value);
        self.write(0, result);
    }

    pub fn compare(&mut self, function: &'static Function) {
        let (a, b) = (self.read(0), self.source());
        self.conditions = CONDITIONS;
        self.apply(function, a, b);
    }

    pub fn compare_with_zero(&mut self) {
        let value = self.read(0);
        self.conditions = CONDITIONS;
        self.apply(&functions::COMPARE, value, Value::ZERO);
    }

    pub fn compare_into_flags(&mut self, function: &'static Function) {
        let (a, b) = (self.read(0), self.source());
        let order = self.apply(function, a, b);
        // The others are clear already. This shows that they are clean too.
        let packed = self.l.ir.and_imm(W16, order, flags::FILLER | flags::ZERO | flags::PARITY | flags::CARRY);
        self.conditions = 0;
        self.l.set_flags(packed);
    }

    pub fn examine(&mut self) {
        let (value, valid) = (self.l.ir.get(ST[0]), self.is_valid(0));
        self.conditions = CONDITIONS;
        self.apply(&functions::EXAMINE, value, Value::ZERO);
        let sign = self.l.ir.and_imm(W16, self.status, C1);
        let empty = self.l.ir.or_imm(W16, sign, C3 | C0);
        self.status = self.l.ir.select(valid, self.status, empty);
    }
}
