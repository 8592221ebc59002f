//! Scalar arithmetic.

use sysemu_ir::{BinaryOp, Cond, FlagsOp, Op, UnaryOp, Value, Width};

use super::Emitter;
use super::operands::Operand;
use crate::x64::assembler::{Alu, HostReg, Mem, RAX, RCX, RDX, Rotation, vex_wide};
use crate::x64::plan::Task;
use Width::{W8, W16, W32, W64};

impl Emitter<'_> {
    pub(super) fn unary(&mut self, result: Value, op: UnaryOp, width: Width, a: Value) {
        let a = self.operand(a);
        let to = self.define(result, Some(a));
        self.extend_to(to, a, width, op == UnaryOp::SignExtend);
        let (asm, unused) = (self.asm(), 64 - width.bits());
        let mut count = |opcode, width| {
            asm.raw(&[0xf3]);
            asm.op(width, opcode, to, to);
        };
        match op {
            UnaryOp::ZeroExtend | UnaryOp::SignExtend => {}
            UnaryOp::CountOnes => count(0x0fb8, W64),
            UnaryOp::LeadingZeros => {
                count(0x0fbd, W64);
                asm.alu_imm(Alu::Sub, W32, to, unused as i32);
            }
            UnaryOp::TrailingZeros if width >= W32 => count(0x0fbc, width),
            UnaryOp::TrailingZeros => {
                asm.alu_imm(Alu::Or, W32, to, 1 << width.bits());
                asm.raw(&[0xf3]);
                asm.op(W32, 0x0fbc, to, to);
            }
            UnaryOp::ByteSwap if width == W16 => asm.shift_imm(Rotation::Ror, W16, to, 8),
            UnaryOp::ByteSwap => {
                asm.byte_swap(to);
                if unused != 0 {
                    asm.shift_imm(Rotation::Shr, W64, to, unused);
                }
            }
        }
    }

    pub(super) fn binary(&mut self, task: &Task, op: BinaryOp, width: Width, a: Value, b: Value) {
        use BinaryOp::*;
        let result = Value::of_op(task.index);
        if let Some(Op::Flags { op, a, b, .. }) = task.twin.and_then(|twin| self.block.definition(twin)) {
            return self.classic(result, if op == FlagsOp::Add { Alu::Add } else { Alu::Sub }, width, a, b);
        }
        if let Some((base, index, shift)) = self.patterns.scaled_sum(self.block.ops[task.index]) {
            return self.sum(result, width, base, index, shift);
        }
        match op {
            And if let Some(operands) = self.patterns.and_not(self.block.ops[task.index]) => {
                self.and_not(result, width, operands)
            }
            Add if width >= W32 => self.sum(result, width, a, b, 0),
            Add => self.classic(result, Alu::Add, width, a, b),
            Sub => self.classic(result, Alu::Sub, width, a, b),
            And => self.classic(result, Alu::And, width, a, b),
            Or => self.classic(result, Alu::Or, width, a, b),
            Xor => self.classic(result, Alu::Xor, width, a, b),
            Mul => self.multiply(result, width, a, b),
            MulHighUnsigned | MulHighSigned => self.multiply_high(result, width, op == MulHighSigned, a, b),
            DivUnsigned | DivSigned => self.divide(result, width, op == DivSigned, a, b),
            Shl => self.shift(result, Rotation::Shl, width, a, b),
            Shr => self.shift(result, Rotation::Shr, width, a, b),
            Sar => self.shift(result, Rotation::Sar, width, a, b),
            RotateRight => self.rotate(result, width, a, b),
        }
    }

    /// By `lea`, which leaves the host's flags alone.
    fn sum(&mut self, result: Value, width: Width, base: Value, index: Value, shift: u8) {
        let (base, index) = (self.operand(base), self.operand(index));
        let base_reg = self.reg(base, RAX);
        let address = match index.as_imm(width).filter(|_| shift == 0) {
            Some(offset) => Mem::at(base_reg, offset),
            None => Mem::at(base_reg, 0).indexed(self.reg(index, RDX), shift),
        };
        let to = self.define(result, Some(base));
        self.asm().lea(width, to, address);
    }

    fn and_not(&mut self, result: Value, width: Width, operands: [Value; 2]) {
        let [inverted, other] = operands.map(|it| self.operand(it));
        let to = self.define(result, Some(other));
        let (inverted, other) = (self.reg(inverted, RAX), self.rm(other, width, RDX));
        self.asm().vex(vex_wide(0x000f_38f2, width == W64), to, inverted, other);
    }

    /// A two-operand instruction at the true width, so that it leaves the true flags.
    fn classic(&mut self, result: Value, alu: Alu, width: Width, a: Value, b: Value) {
        let (mut first, mut second) = ((a, self.operand(a)), (b, self.operand(b)));
        let to = self.define(result, Some(first.1));
        if second.1 == Operand::Reg(to) && first.1 != second.1 {
            if alu == Alu::Sub {
                self.asm().copy(RDX, to);
                second.1 = Operand::Reg(RDX);
            } else {
                std::mem::swap(&mut first, &mut second);
            }
        }
        if first.1 != Operand::Reg(to) || width < W32 && !self.fits(first.0, width) {
            self.extend_to(to, first.1, width, false);
        }
        self.alu(alu, width, to, second.1, RDX);
    }

    fn multiply(&mut self, result: Value, width: Width, a: Value, b: Value) {
        let [most_a, most_b] = [a, b].map(|it| self.block.maybe_set(&self.maybe_set, it));
        let (a, b, wide) = (self.operand(a), self.operand(b), width.max(W32));
        let to = self.define(result, Some(a));
        let (a, b) = if b == Operand::Reg(to) { (b, a) } else { (a, b) };
        let b = self.rm(b, wide, RDX);
        self.move_to(to, a);
        self.asm().op(wide, 0x0faf, to, b);
        if most_a.saturating_mul(most_b) > width.mask() {
            self.narrow(to, width);
        }
    }

    fn multiply_high(&mut self, result: Value, width: Width, signed: bool, a: Value, b: Value) {
        let (a, b) = (self.operand(a), self.operand(b));
        let to = self.define(result, None);
        self.extend_to(RAX, a, width, signed);
        self.extend_to(RDX, b, width, signed);
        let asm = self.asm();
        if width == W64 {
            asm.op(W64, 0xf7, HostReg(4 + u8::from(signed)), RDX);
        } else {
            asm.op(W64, 0x0faf, RDX, RAX);
            asm.shift_imm(Rotation::Shr, W64, RDX, width.bits());
        }
        asm.load(width, to, RDX);
    }

    fn divide(&mut self, result: Value, width: Width, signed: bool, a: Value, b: Value) {
        let (a, b) = (self.operand(a), self.operand(b));
        let to = self.define(result, Some(b));
        self.extend_to(RAX, a, width, signed);
        self.extend_to(to, b, width, signed);
        let asm = self.asm();
        asm.test(W64, to, to);
        let by_zero = asm.jump_ahead(Cond::Equal);
        if signed {
            // Dividing by -1 can overflow on the host, so the dividend is negated and divided by 1 instead.
            asm.alu_imm(Alu::Cmp, W64, to, -1);
            let ordinary = asm.jump_ahead(Cond::NotEqual);
            [RAX, to].into_iter().for_each(|reg| asm.op(W64, 0xf7, HostReg(3), reg));
            asm.land(ordinary);
            asm.raw(&[0x48, 0x99]); // cqo
            asm.note_change(RDX);
            asm.op(W64, 0xf7, HostReg(7), to);
        } else {
            asm.load_imm(RDX, 0);
            asm.op(width.max(W32), 0xf7, HostReg(6), to);
        }
        asm.load(width, to, RAX);
        asm.land(by_zero);
    }

    fn shift(&mut self, result: Value, rotation: Rotation, width: Width, a: Value, b: Value) {
        let (a, b, wide, signed) = (self.operand(a), self.operand(b), width.max(W32), rotation == Rotation::Sar);
        let to = self.define(result, Some(a));
        if let Operand::Imm(count) = b {
            if a != Operand::Reg(to) || width < W32 || BinaryOp::shift_count(width, count) == 0 {
                self.extend_to(to, a, width, signed && width < W32);
            }
            self.asm().shift_imm(rotation, wide, to, BinaryOp::shift_count(width, count));
        } else {
            let count = self.reg(b, RDX);
            let from = if width < W32 {
                self.extend_to(RAX, a, width, signed);
                RAX.into()
            } else {
                self.rm(a, width, RAX)
            };
            let opcode = match rotation {
                Rotation::Shl => 0x660f_38f7,
                Rotation::Sar => 0xf30f_38f7,
                _ => 0xf20f_38f7,
            };
            self.asm().vex(vex_wide(opcode, width == W64), to, count, from);
        }
        if rotation != Rotation::Shr {
            self.narrow(to, width);
        }
    }

    fn rotate(&mut self, result: Value, width: Width, a: Value, b: Value) {
        let (a, b) = (self.operand(a), self.operand(b));
        let to = self.define(result, Some(a));
        if let (Operand::Imm(count), W32 | W64) = (b, width) {
            let from = self.rm(a, width, RAX);
            return self.asm().rotate_into(width, to, from, count as u32 % width.bits());
        }
        self.move_to(RAX, a);
        self.asm().copy(RDX, RCX);
        self.move_to(RCX, b);
        let asm = self.asm();
        asm.sized_op(width, 0xd2, HostReg(Rotation::Ror as u8), RAX);
        asm.copy(RCX, RDX);
        asm.load(width, to, RAX);
    }

    pub(super) fn insert(&mut self, result: Value, width: Width, at: u8, base: Value, part: Value) {
        let shift = u32::from(at) * 8;
        let is_on_top = self.block.maybe_set(&self.maybe_set, base) >> shift == 0 && self.fits(part, width);
        let (base, part) = (self.operand(base), self.operand(part));
        let to = self.define(result, Some(base));
        if is_on_top && shift != 0 {
            let (base, part) = (self.reg(base, RAX), self.rm(part, W64, RDX));
            self.asm().rotate_into(W64, RDX, part, 64 - shift);
            return self.asm().lea(W64, to, Mem::at(base, 0).indexed(RDX, 0));
        }
        let part = if part == Operand::Reg(to) || width > W16 {
            self.extend_to(RDX, part, width, false);
            RDX.into()
        } else {
            self.rm(part, width, RDX)
        };
        self.move_to(to, base);
        let asm = self.asm();
        if shift != 0 {
            asm.rotate_into(W64, to, to, shift);
        }
        match width {
            W8 | W16 => asm.sized_op(width, 0x8a, to, part),
            W32 => {
                asm.shift_imm(Rotation::Shr, W64, to, 32);
                asm.shift_imm(Rotation::Shl, W64, to, 32);
                asm.alu(Alu::Or, W64, to, part);
            }
            _ => asm.load(W64, to, part),
        }
        if shift != 0 {
            asm.rotate_into(W64, to, to, 64 - shift);
        }
    }

    /// Cuts a result that was computed at 32 bits down to `width`.
    fn narrow(&mut self, reg: HostReg, width: Width) {
        if width < W32 {
            self.asm().load(width, reg, reg);
        }
    }
}
