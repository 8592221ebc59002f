//! Encodes x86-64 instructions whose width and operand kinds are known only at run time.

mod operands;

use sysemu_ir::{Cond, Width};

pub use self::operands::*;

/// The eight classic operations, in the order of their encodings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Alu {
    Add,
    Or,
    Adc,
    Sbb,
    And,
    Sub,
    Xor,
    Cmp,
}

/// Shifts, by their opcode extensions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rotation {
    Ror = 1,
    Shl = 4,
    Shr = 5,
    Sar = 7,
}

/// A VEX opcode, written as the manual's legacy bytes: `0x66_0f38_00` is `66 0F 38 00`, `0x66_0f00_ef` is `66 0F EF`.
#[derive(Clone, Copy)]
pub struct Vex {
    pub bytes: u32,
    pub wide: bool,
    /// Whether it works on 256 bits.
    is_long: bool,
}

pub const fn vex(bytes: u32) -> Vex {
    vex_wide(bytes, false)
}

pub const fn vex_wide(bytes: u32, wide: bool) -> Vex {
    Vex { bytes, wide, is_long: false }
}

/// Only filling tags uses the upper halves, and it [clears](Assembler::clear_upper_halves) them afterwards.
pub const fn vex_long(bytes: u32) -> Vex {
    Vex { is_long: true, ..vex(bytes) }
}

/// Stands for the register that a VEX instruction does not use.
pub const UNUSED: HostReg = HostReg(0);

/// Code on its way to a known position.
#[derive(Default)]
pub struct Assembler {
    pub origin: Position,
    pub bytes: Vec<u8>,
    /// A bit for each register that may have changed since [`watch`](Self::watch).
    changed: u32,
}

impl Assembler {
    pub fn here(&self) -> Position {
        Position(self.origin.0 + self.bytes.len() as u32)
    }

    /// Begins to note whether `reg` may change. An instruction that changes it unnamed must be [noted](Self::note_change).
    pub fn watch(&mut self, reg: HostReg) {
        self.changed &= !(1 << reg.0);
    }

    pub fn note_change(&mut self, reg: HostReg) {
        self.changed |= 1 << reg.0;
    }

    pub fn may_have_changed(&self, reg: HostReg) -> bool {
        self.changed >> reg.0 & 1 != 0
    }

    #[inline(always)]
    pub fn raw(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// An instruction with a ModR/M byte. Opcodes above 0xff are two bytes, and `reg` may be an opcode extension.
    pub fn op(&mut self, width: Width, opcode: u16, reg: HostReg, rm: impl Into<Rm>) {
        let rm = rm.into();
        if width == Width::W16 {
            self.bytes.push(0x66);
        }
        let rex = u8::from(width == Width::W64) << 3 | extension_bits(reg, rm);
        // Without a prefix, byte registers 4 to 7 would be AH to BH.
        if rex != 0 || width == Width::W8 && (reg.0 >= 4 || matches!(rm, Rm::Reg(HostReg(4..)))) {
            self.bytes.push(0x40 | rex);
        }
        if opcode > 0xff {
            self.bytes.push((opcode >> 8) as u8);
        }
        self.bytes.push(opcode as u8);
        self.mod_rm(reg, rm, 0);
    }

    /// The same for an opcode whose lowest bit is clear in its byte form.
    pub fn sized_op(&mut self, width: Width, opcode: u16, reg: HostReg, rm: impl Into<Rm>) {
        self.op(width, opcode | u16::from(width != Width::W8), reg, rm);
    }

    pub fn vex(&mut self, opcode: Vex, reg: HostReg, first: HostReg, rm: impl Into<Rm>) {
        self.vex_with(opcode, reg, first, rm.into(), &[]);
    }

    pub fn vex_imm(&mut self, opcode: Vex, reg: HostReg, first: HostReg, rm: impl Into<Rm>, imm: u8) {
        self.vex_with(opcode, reg, first, rm.into(), &[imm]);
    }

    /// Stores all 256 bits of a vector register.
    pub fn store_ymm(&mut self, to: Mem, from: HostReg) {
        self.vex(vex_long(0xf30f_007f), from, UNUSED, to);
    }

    pub fn clear_upper_halves(&mut self) {
        self.raw(&[0xc5, 0xf8, 0x77]);
    }

    fn vex_with(&mut self, Vex { bytes, wide, is_long }: Vex, reg: HostReg, first: HostReg, rm: Rm, imm: &[u8]) {
        let [prefix, _, escape, opcode] = bytes.to_be_bytes();
        let prefix = [0, 0x66, 0xf3, 0xf2].iter().position(|&known| known == prefix).unwrap_or(0) as u8;
        let map = [0, 0x38, 0x3a].iter().position(|&known| known == escape).unwrap_or(0) as u8 + 1;
        let (inverted, tail) =
            (!extension_bits(reg, rm) & 7, (!first.number() & 15) << 3 | u8::from(is_long) << 2 | prefix);
        if map == 1 && !wide && inverted & 3 == 3 {
            self.raw(&[0xc5, (inverted & 4) << 5 | tail, opcode]);
        } else {
            self.raw(&[0xc4, inverted << 5 | map, u8::from(wide) << 7 | tail, opcode]);
        }
        self.note_change(first);
        self.mod_rm(reg, rm, imm.len());
        imm.iter().for_each(|&byte| self.bytes.push(byte));
    }

    fn mod_rm(&mut self, reg: HostReg, rm: Rm, bytes_after: usize) {
        self.note_change(reg);
        let reg = (reg.0 & 7) << 3;
        match rm {
            Rm::Reg(rm) => {
                self.note_change(rm);
                self.bytes.push(0xc0 | reg | rm.0 & 7);
            }
            Rm::Relative(target) => {
                self.bytes.push(reg | 5);
                self.relative(Position(target.0.wrapping_sub(bytes_after as u32)));
            }
            Rm::Mem(Mem { base, index, offset }) => {
                let base = base.0 & 7;
                let (mode, len) = match i8::try_from(offset) {
                    Ok(0) if base != 5 => (0, 0),
                    Ok(_) => (0x40, 1),
                    Err(_) => (0x80, 4),
                };
                match index {
                    Some((index, shift)) => self.raw(&[mode | reg | 4, shift << 6 | (index.0 & 7) << 3 | base]),
                    None if base == 4 => self.raw(&[mode | reg | 4, 0x24]),
                    None => self.bytes.push(mode | reg | base),
                }
                self.low_bytes(offset, len);
            }
        }
    }

    fn relative(&mut self, target: Position) {
        self.raw(&displacement(self.here(), target));
    }

    fn imm(&mut self, width: Width, imm: i32) {
        self.low_bytes(imm, width.bytes().min(4));
    }

    /// Copying all four needs no call of `memcpy`.
    #[inline(always)]
    fn low_bytes(&mut self, number: i32, len: usize) {
        self.raw(&number.to_le_bytes());
        self.bytes.truncate(self.bytes.len() - 4 + len);
    }

    /// Loads `width` bits into a register of either kind, clearing the rest of it.
    pub fn load(&mut self, width: Width, to: HostReg, from: impl Into<Rm>) {
        match (to.is_vector(), width) {
            (false, Width::W8) => self.op(Width::W8, 0x0fb6, to, from),
            (false, Width::W16) => self.op(Width::W32, 0x0fb7, to, from),
            (false, _) => self.op(width, 0x8b, to, from),
            (true, Width::W8 | Width::W16) => {
                self.vex(vex(0x660f_00ef), to, to, to);
                self.insert_lane(width, to, to, from, 0);
            }
            (true, Width::W32 | Width::W64) => self.vex(vex_wide(0x660f_006e, width == Width::W64), to, UNUSED, from),
            (true, Width::W128) => self.vex(vex(0xf30f_006f), to, UNUSED, from),
        }
    }

    pub fn load_signed(&mut self, width: Width, to: HostReg, from: impl Into<Rm>) {
        self.op(Width::W64, [0x0fbe, 0x0fbf, 0x63, 0x8b][width as usize], to, from);
    }

    /// Stores the low `width` bits of a register of either kind.
    pub fn store(&mut self, width: Width, to: impl Into<Rm>, from: HostReg) {
        match (from.is_vector(), width) {
            (false, _) => self.sized_op(width, 0x88, from, to),
            (true, Width::W128) => self.vex(vex(0xf30f_007f), from, UNUSED, to),
            (true, _) => self.extract_lane(width, to, from, 0),
        }
    }

    /// Copies a whole register to another of its kind.
    pub fn copy(&mut self, to: HostReg, from: HostReg) {
        if to != from {
            self.load(if to.is_vector() { Width::W128 } else { Width::W64 }, to, from);
        }
    }

    pub fn insert_lane(&mut self, lane: Width, to: HostReg, vector: HostReg, part: impl Into<Rm>, index: u8) {
        let opcode = [0x660f_3a20, 0x660f_00c4, 0x660f_3a22, 0x660f_3a22][lane as usize];
        self.vex_imm(vex_wide(opcode, lane == Width::W64), to, vector, part, index);
    }

    pub fn extract_lane(&mut self, lane: Width, to: impl Into<Rm>, vector: HostReg, index: u8) {
        if index == 0 && lane >= Width::W32 {
            return self.vex(vex_wide(0x660f_007e, lane == Width::W64), vector, UNUSED, to);
        }
        let opcode = [0x660f_3a14, 0x660f_3a15, 0x660f_3a16, 0x660f_3a16][lane as usize];
        self.vex_imm(vex_wide(opcode, lane == Width::W64), vector, UNUSED, to, index);
    }

    /// Leaves the host's flags alone, as every move here does.
    pub fn load_imm(&mut self, to: HostReg, imm: u64) {
        match (u32::try_from(imm), i32::try_from(imm as i64)) {
            (Ok(imm), _) => {
                self.with_register(0, 0xb8, to);
                self.raw(&imm.to_le_bytes());
            }
            (_, Ok(imm)) => self.store_imm(Width::W64, to, imm),
            _ => {
                self.with_register(8, 0xb8, to);
                self.raw(&imm.to_le_bytes());
            }
        }
    }

    pub fn store_imm(&mut self, width: Width, to: impl Into<Rm>, imm: i32) {
        self.sized_op(width, 0xc6, HostReg(0), to);
        self.imm(width, imm);
    }

    pub fn lea(&mut self, width: Width, to: HostReg, address: impl Into<Rm>) {
        self.op(width, 0x8d, to, address);
    }

    pub fn alu(&mut self, alu: Alu, width: Width, to: HostReg, from: impl Into<Rm>) {
        self.sized_op(width, (alu as u16) << 3 | 2, to, from);
    }

    pub fn alu_imm(&mut self, alu: Alu, width: Width, to: impl Into<Rm>, imm: i32) {
        let short = width != Width::W8 && i8::try_from(imm).is_ok();
        match to.into() {
            Rm::Reg(RAX) if !short && width == Width::W64 => self.raw(&[0x48, (alu as u8) << 3 | 5]),
            to => self.sized_op(width, if short { 0x82 } else { 0x80 }, HostReg(alu as u8), to),
        }
        self.imm(if short { Width::W8 } else { width }, imm);
    }

    /// Always ends with four bytes of immediate, which can be patched.
    pub fn compare_imm32(&mut self, with: Mem, imm: u32) {
        self.op(Width::W32, 0x81, HostReg(Alu::Cmp as u8), with);
        self.raw(&imm.to_le_bytes());
    }

    pub fn test(&mut self, width: Width, a: HostReg, b: impl Into<Rm>) {
        self.sized_op(width, 0x84, a, b);
    }

    pub fn test_imm(&mut self, width: Width, a: impl Into<Rm>, imm: i32) {
        self.sized_op(width, 0xf6, HostReg(0), a);
        self.imm(width, imm);
    }

    pub fn shift_imm(&mut self, rotation: Rotation, width: Width, reg: HostReg, count: u32) {
        self.sized_op(width, 0xc0, HostReg(rotation as u8), reg);
        self.bytes.push(count as u8);
    }

    /// `rorx`, at 32 or 64 bits.
    pub fn rotate_into(&mut self, width: Width, to: HostReg, from: impl Into<Rm>, count: u32) {
        self.vex_imm(vex_wide(0xf20f_3af0, width == Width::W64), to, UNUSED, from, count as u8);
    }

    pub fn set_if(&mut self, cond: Cond, to: HostReg) {
        self.op(Width::W8, 0x0f90 | cond as u16, HostReg(0), to);
    }

    pub fn move_if(&mut self, cond: Cond, to: HostReg, from: impl Into<Rm>) {
        self.op(Width::W64, 0x0f40 | cond as u16, to, from);
    }

    pub fn push(&mut self, reg: HostReg) {
        self.with_register(0, 0x50, reg);
    }

    pub fn pop(&mut self, reg: HostReg) {
        self.with_register(0, 0x58, reg);
    }

    pub fn byte_swap(&mut self, reg: HostReg) {
        self.note_change(reg);
        self.raw(&[0x48 | reg.0 >> 3, 0x0f, 0xc8 | reg.0 & 7]);
    }

    fn with_register(&mut self, rex: u8, opcode: u8, reg: HostReg) {
        self.note_change(reg);
        if rex | reg.0 >> 3 != 0 {
            self.bytes.push(0x40 | rex | reg.0 >> 3);
        }
        self.bytes.push(opcode | reg.0 & 7);
    }

    /// Returns the position of the displacement.
    pub fn call(&mut self, target: Position) -> Position {
        self.changed = u32::MAX;
        self.bytes.push(0xe8);
        self.relative(target);
        Position(self.here().0 - 4)
    }

    pub fn call_register(&mut self, target: HostReg) {
        self.changed = u32::MAX;
        self.op(Width::W32, 0xff, HostReg(2), target);
    }

    pub fn jump_register(&mut self, target: HostReg) {
        self.op(Width::W32, 0xff, HostReg(4), target);
    }

    pub fn ret(&mut self) {
        self.bytes.push(0xc3);
    }

    /// Jumps, under a condition if there is one. Returns the position of the displacement.
    pub fn jump(&mut self, cond: Option<Cond>, target: Position) -> Position {
        match cond {
            Some(cond) => self.raw(&[0x0f, 0x80 | cond as u8]),
            None => self.bytes.push(0xe9),
        }
        self.relative(target);
        Position(self.here().0 - 4)
    }

    /// Jumps to where it is later made to [`land`](Self::land).
    pub fn jump_ahead(&mut self, cond: Cond) -> Position {
        self.jump(Some(cond), self.here())
    }

    /// Makes an earlier [`jump`](Self::jump) of this assembler land here.
    pub fn land(&mut self, jump: Position) {
        let bytes = displacement(jump, self.here());
        self.bytes[(jump.0 - self.origin.0) as usize..][..4].copy_from_slice(&bytes);
    }
}

/// The four bytes at `field` that lead to `target`.
pub fn displacement(field: Position, target: Position) -> [u8; 4] {
    target.0.wrapping_sub(field.0 + 4).to_le_bytes()
}

/// The R, X and B bits of a prefix.
fn extension_bits(reg: HostReg, rm: Rm) -> u8 {
    let high = |reg: HostReg| reg.number() >> 3;
    high(reg) << 2
        | match rm {
            Rm::Reg(rm) => high(rm),
            Rm::Mem(mem) => mem.index.map_or(0, |(index, _)| high(index) << 1) | high(mem.base),
            Rm::Relative(_) => 0,
        }
}
