//! The host's registers and addressing modes.

use serde::{Deserialize, Serialize};

/// 0 to 15 are general registers, and 16 to 31 vector registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostReg(pub u8);

impl HostReg {
    pub const fn xmm(number: u8) -> Self {
        Self(16 + number)
    }

    pub const fn is_vector(self) -> bool {
        self.0 >= 16
    }

    pub(super) const fn number(self) -> u8 {
        self.0 & 15
    }
}

pub const RAX: HostReg = HostReg(0);
pub const RCX: HostReg = HostReg(1);
pub const RDX: HostReg = HostReg(2);
pub const RBX: HostReg = HostReg(3);
pub const RSP: HostReg = HostReg(4);
pub const RBP: HostReg = HostReg(5);
pub const RSI: HostReg = HostReg(6);
pub const RDI: HostReg = HostReg(7);
pub const XMM0: HostReg = HostReg::xmm(0);
pub const XMM1: HostReg = HostReg::xmm(1);

/// A place in the code space, as an offset from its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position(pub u32);

/// `base + (index << shift) + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mem {
    pub base: HostReg,
    pub index: Option<(HostReg, u8)>,
    pub offset: i32,
}

impl Mem {
    pub const fn at(base: HostReg, offset: i32) -> Self {
        Self { base, index: None, offset }
    }

    pub const fn indexed(self, index: HostReg, shift: u8) -> Self {
        Self { index: Some((index, shift)), ..self }
    }

    pub const fn plus(self, offset: i32) -> Self {
        Self { offset: self.offset + offset, ..self }
    }
}

/// What a ModR/M byte can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rm {
    Reg(HostReg),
    Mem(Mem),
    /// Data in the code space.
    Relative(Position),
}

impl From<HostReg> for Rm {
    fn from(reg: HostReg) -> Self {
        Self::Reg(reg)
    }
}

impl From<Mem> for Rm {
    fn from(mem: Mem) -> Self {
        Self::Mem(mem)
    }
}
