//! The tags of packed flags: one for each flag, in the order of [`EACH`].
//!
//! Five flags share a byte, and instructions set some while they keep or clear others. With one tag for that byte, a
//! carry that `clc` or `xor` has just cleared would taint the next `adc`.

use sysemu_ir::Width::{W8, W16, W64};
use sysemu_ir::flags::{ALL, EACH};
use sysemu_ir::{BinaryOp, Cond, Op, Value};

use super::instruction::Rewriter;
use super::shadow::Shadow;

impl Rewriter<'_> {
    /// The tags of the flags in `wanted`, of a value of the source.
    pub fn flag_tags(&mut self, value: Value, wanted: u64) -> Value {
        let wanted = wanted & self.maybe_set(value);
        let (Some(index), 1..) = (value.op_index(), wanted) else { return self.shadow.clean() };
        match self.source.ops[index] {
            Op::Get(reg) if Some(reg) == self.layout.flags => {
                let held = self.tags[index].expect("a register's tags are read with it");
                self.shadow.each_flag(held, wanted, |at| at)
            }
            Op::Flags { width, a, b, carry, .. } => {
                let [a, b, carry] = [a, b, carry].map(|operand| self.tags(operand));
                let operands = self.shadow.flag_operands(a, b, carry);
                let all = self.shadow.fold(width, operands);
                self.shadow.each_flag(all, wanted, |_| 0)
            }
            Op::Binary { op: op @ (BinaryOp::And | BinaryOp::Or | BinaryOp::Xor), a, b, .. } => {
                let forced = self.source.constant(b).filter(|_| op == BinaryOp::Or).unwrap_or(0);
                let [a, b] = [a, b].map(|operand| self.flag_tags(operand, wanted & !forced));
                self.shadow.union(a, b)
            }
            Op::Select { condition, then, otherwise, .. } => {
                let [then, otherwise] = [then, otherwise].map(|choice| self.flag_tags(choice, wanted));
                let condition = self.value(condition);
                self.shadow.ir.select(condition, then, otherwise)
            }
            _ => {
                let bytes = self.tags(value);
                self.shadow.each_flag(bytes, wanted, |at| EACH[at].ilog2() as usize / 8)
            }
        }
    }

    /// The tags of the `result` of asking `cond` of `flags`.
    pub fn test(&mut self, cond: Cond, flags: Value, result: Value) -> Value {
        let (by_flag, clean) = (self.flag_tags(flags, ALL), self.shadow.clean());
        let tags = (0..EACH.len()).filter(|&at| EACH[at] & cond.reads() != 0).fold(clean, |all, at| {
            let tag = self.shadow.gather(W8, by_flag, |_| Some(at));
            self.shadow.union(all, tag)
        });
        self.shadow.computed(W8, tags, result)
    }
}

impl Shadow<'_> {
    /// The union of the tags of the operands of an addition or a subtraction.
    pub fn flag_operands(&mut self, a: Value, b: Value, carry: Value) -> Value {
        let (operands, carry) = (self.union(a, b), self.ir.keep_low(W8, carry));
        self.union(operands, carry)
    }

    /// The tags of the two bytes of packed flags, as an instruction that saves them sees them.
    pub fn flag_bytes(&mut self, by_flag: Value) -> Value {
        let shared = self.gather(W64, by_flag, |at| (at + 1 < EACH.len()).then_some(at + 1));
        let shared = self.fold(W64, shared);
        let both = self.insert(W8, 1, by_flag, shared);
        self.ir.keep_low(W16, both)
    }

    /// The flag at each place takes the tag of byte `from(place)`, if it is `wanted`.
    fn each_flag(&mut self, tags: Value, wanted: u64, from: impl Fn(usize) -> usize) -> Value {
        self.gather(W64, tags, |at| EACH.get(at).filter(|&flag| flag & wanted != 0).map(|_| from(at)))
    }
}
