//! Flags and conditions, kept in the host's flags wherever the plan allows.

use sysemu_ir::{Cond, FlagsOp, Op, Value, Width, flags};

use super::Emitter;
use super::operands::Operand;
use crate::x64::assembler::{Alu, HostReg, RAX, RDX, UNUSED, Vex, XMM0, XMM1, vex};
use crate::x64::patterns::{BitTest, FlagsSource};
use crate::x64::plan::Task;

pub const TEST_BITS: Vex = vex(0x660f_3817);

impl Emitter<'_> {
    /// Makes the host's flags those of the `Flags` operation `value`.
    pub(super) fn set_host_flags(&mut self, task: &Task, value: Value) {
        let Some(Op::Flags { op, width, a, b, carry }) = self.block.definition(value) else {
            unreachable!("only flags are planned for the host's flags")
        };
        if task.flags == FlagsSource::Host {
            return;
        }
        let (a, b) = (self.operand(a), self.operand(b));
        if (op, carry) == (FlagsOp::Sub, Value::ZERO) {
            return match (a, b.as_imm(width)) {
                (Operand::Mem(mem, stored), Some(imm)) if stored >= width => {
                    self.asm().alu_imm(Alu::Cmp, width, mem, imm)
                }
                _ => {
                    let a = self.reg(a, RAX);
                    self.alu(Alu::Cmp, width, a, b, RDX);
                }
            };
        }
        self.move_to(RAX, a);
        if carry == Value::ZERO {
            return self.alu(Alu::Add, width, RAX, b, RDX);
        }
        let carry = self.reg(self.operand(carry), RDX);
        self.asm().op(Width::W32, 0x0fba, HostReg(4), carry); // bt carry, 0
        self.asm().raw(&[0]);
        self.alu(if op == FlagsOp::Add { Alu::Adc } else { Alu::Sbb }, width, RAX, b, RDX);
    }

    /// Packs the host's flags into `ax`.
    pub(super) fn capture_host_flags(&mut self) {
        self.asm().raw(&[0x9f, 0x0f, 0x90, 0xc0]); // lahf; seto al
    }

    pub(super) fn packed_flags(&mut self, task: &Task) {
        let result = Value::of_op(task.index);
        self.set_host_flags(task, result);
        let to = self.define(result, None);
        self.capture_host_flags();
        self.asm().load(Width::W16, to, RAX);
    }

    /// Sets the host's flags, and returns the condition under which the task's own holds.
    pub(super) fn condition(&mut self, task: &Task) -> Cond {
        let value = self.patterns.condition(self.block.ops[task.index]).expect("the operation has one");
        match self.patterns.bit_test(value).filter(|_| task.flags != FlagsSource::Host) {
            Some(test) => self.test_bits(test),
            None => self.test_value(task, value),
        }
    }

    fn test_bits(&mut self, BitTest { cond, width, a, b }: BitTest) -> Cond {
        let (a, b) = (self.operand(a), self.operand(b));
        if let Some(imm) = b.as_imm(width) {
            let a = self.rm(a, width, RAX);
            self.asm().test_imm(width, a, imm);
        } else {
            let b = if let Operand::Imm(mask) = b { Operand::Literal(mask.into()) } else { b };
            let (a, b) = (self.reg(a, RAX), self.rm(b, width, RDX));
            self.asm().test(width, a, b);
        }
        cond
    }

    /// Sets the host's flags, and returns the condition under which `value` is not zero.
    fn test_value(&mut self, task: &Task, value: Value) -> Cond {
        match self.block.definition(value) {
            Some(Op::Test { cond, flags }) if task.flags != FlagsSource::Packed => {
                self.set_host_flags(task, flags);
                return cond;
            }
            Some(Op::Test { cond, flags }) if cond as u8 >= Cond::Less as u8 => {
                self.move_to(RAX, self.operand(flags));
                let asm = self.asm();
                // Adding 0x7f overflows exactly if the packed overflow bit is set. `sahf` restores the others.
                asm.alu_imm(Alu::And, Width::W32, RAX, flags::ALL as i32);
                asm.alu_imm(Alu::Add, Width::W8, RAX, 0x7f);
                asm.raw(&[0x9e]);
                return cond;
            }
            Some(Op::Test { cond, flags }) => {
                let flags = self.reg(self.operand(flags), RAX);
                self.asm().test_imm(Width::W32, flags, cond.reads() as i32);
                return if cond.eval(0) { Cond::Equal } else { Cond::NotEqual };
            }
            Some(Op::AnyBit(vector)) if self.compared_tags.take() == Some(vector) => {}
            Some(Op::AnyBit(vector)) => self.test_vector(vector),
            _ => {
                let reg = self.reg(self.operand(value), RAX);
                self.asm().test(Width::W64, reg, reg);
            }
        }
        Cond::NotEqual
    }

    /// Sets the zero flag if no bit of `vector` is set.
    fn test_vector(&mut self, vector: Value) {
        let [a, b] = self.patterns.tested(vector).map(|it| self.operand(it));
        if let Operand::Mem(mem, stored) = a {
            let is_tested = |width: &Width| b == Operand::Literal(width.wide_mask()) || a == b && *width == stored;
            let widths = [Width::W8, Width::W16, Width::W32, Width::W64];
            if let Some(width) = widths.into_iter().find(is_tested) {
                return self.asm().alu_imm(Alu::Cmp, width.min(stored), mem, 0);
            }
        }
        let first = self.reg(a, XMM0);
        let second = if a == b { first.into() } else { self.rm(b, Width::W128, XMM1) };
        self.asm().vex(TEST_BITS, first, UNUSED, second);
    }

    /// A condition as the number 0 or 1.
    pub(super) fn truth(&mut self, task: &Task) {
        let result = Value::of_op(task.index);
        let cond = self.test_value(task, result);
        let to = self.define(result, None);
        self.asm().set_if(cond, RAX);
        self.asm().load(Width::W8, to, RAX);
    }

    pub(super) fn select(&mut self, task: &Task, then: Value, otherwise: Value) {
        let cond = self.condition(task);
        let (then, otherwise) = (self.operand(then), self.operand(otherwise));
        let to = self.define(Value::of_op(task.index), Some(otherwise));
        let (cond, then, otherwise) =
            if then == Operand::Reg(to) { (cond.opposite(), otherwise, then) } else { (cond, then, otherwise) };
        self.move_to(to, otherwise);
        if to.is_vector() {
            let skip = self.asm().jump_ahead(cond.opposite());
            self.move_to(to, then);
            self.asm().land(skip);
        } else {
            let then = self.rm(then, Width::W64, RAX);
            self.asm().move_if(cond, to, then);
        }
    }
}
