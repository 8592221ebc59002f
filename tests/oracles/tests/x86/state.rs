//! The user-mode machine that every CPU under test presents, and its state.
//!
//! There is a page of code, two writable pages and a read-only one. The code is surrounded by `int3`, so every
//! run ends in an exception: a breakpoint where control arrived, or the instruction's own fault.

use std::array;

use iced_x86::{Decoder, DecoderOptions, Instruction, MemorySize, Register};
use sysemu_oracles::little_endian;

pub const PAGE: u64 = 4096;
pub const CODE: u64 = 0x1000_0000;
/// Mid-page, so that backward branches also land on a breakpoint.
pub const ENTRY: u64 = CODE + 0x400;
pub const DATA: u64 = 0x2000_0000;
pub const READ_ONLY: u64 = DATA + 2 * PAGE;
pub const READ_ONLY_FILL: u8 = 0x5a;
pub const UNMAPPED: u64 = READ_ONLY + PAGE;
pub const GS_BASE: u64 = 0x1_2340;

pub const BREAKPOINT: u8 = 3;
pub const INVALID_OPCODE: u8 = 6;
pub const STACK_FAULT: u8 = 12;
pub const PROTECTION_FAULT: u8 = 13;
pub const PAGE_FAULT: u8 = 14;

/// The part of an `fxsave` image that holds registers.
pub const FXSAVE_SIZE: usize = 416;

/// An `xsave` image of the x87, SSE and AVX state.
pub const XSAVE_SIZE: u64 = 832;

pub fn is_xsave_area(size: MemorySize) -> bool {
    matches!(size, MemorySize::Xsave | MemorySize::Xsave64)
}

/// The x87, MMX and SSE registers.
#[derive(Clone, PartialEq)]
pub struct Fpu {
    pub control: u16,
    pub status: u16,
    /// One bit for each physical register that is not empty.
    pub valid: u8,
    /// In stack order, 80 bits each.
    pub st: [u128; 8],
    pub mxcsr: u32,
    pub xmm: [u128; 16],
}

impl Fpu {
    pub fn top(&self) -> usize {
        usize::from(self.status >> 11 & 7)
    }

    pub fn to_fxsave(&self) -> [u8; FXSAVE_SIZE] {
        let mut image = [0; FXSAVE_SIZE];
        image[0..2].copy_from_slice(&self.control.to_le_bytes());
        image[2..4].copy_from_slice(&self.status.to_le_bytes());
        image[4] = self.valid;
        image[24..28].copy_from_slice(&self.mxcsr.to_le_bytes());
        for (slot, value) in image[32..].chunks_mut(16).zip(self.st.iter().chain(&self.xmm)) {
            slot.copy_from_slice(&value.to_le_bytes());
        }
        image
    }

    pub fn from_fxsave(image: &[u8]) -> Self {
        Self {
            control: little_endian(&image[0..2]) as u16,
            status: little_endian(&image[2..4]) as u16,
            valid: image[4],
            mxcsr: little_endian(&image[24..28]) as u32,
            st: array::from_fn(|i| little_endian(&image[32 + 16 * i..][..10])),
            xmm: array::from_fn(|i| little_endian(&image[160 + 16 * i..][..16])),
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct State {
    pub gpr: [u64; 16],
    pub rip: u64,
    pub rflags: u64,
    pub fpu: Fpu,
    pub ymm_high: [u128; 16],
    /// The two pages at [`DATA`].
    pub memory: Vec<u8>,
}

impl State {
    /// The whole 64-bit register that `register` is a part of.
    pub fn gpr(&self, register: Register) -> u64 {
        self.gpr[register.full_register().number()]
    }

    pub fn gpr_mut(&mut self, register: Register) -> &mut u64 {
        &mut self.gpr[register.full_register().number()]
    }

    /// Stores those of `bytes` that fall in writable memory.
    pub fn write(&mut self, address: u64, bytes: &[u8]) {
        for (index, &byte) in bytes.iter().enumerate() {
            if let Some(slot) = self.memory.get_mut(address.wrapping_sub(DATA).wrapping_add(index as u64) as usize) {
                *slot = byte;
            }
        }
    }

    /// The address of the explicit memory operand.
    pub fn address(&self, instruction: &Instruction, operand: u32) -> Option<u64> {
        instruction.virtual_address(operand, 0, |register, _, _| match register {
            Register::GS => Some(GS_BASE),
            _ if register.is_segment_register() => Some(0),
            _ => register.is_gpr().then(|| self.gpr(register)),
        })
    }
}

/// Code to run at [`ENTRY`], and the state to run it from.
pub struct Case {
    pub code: Vec<u8>,
    pub state: State,
}

impl Case {
    pub fn code_page(&self) -> [u8; PAGE as usize] {
        let mut page = [0xcc; PAGE as usize];
        page[(ENTRY - CODE) as usize..][..self.code.len()].copy_from_slice(&self.code);
        page
    }

    pub fn instructions(&self) -> impl Iterator<Item = Instruction> {
        Decoder::with_ip(64, &self.code, ENTRY, DecoderOptions::NO_INVALID_CHECK).into_iter()
    }
}

/// The exception that ended a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Exception {
    pub vector: u8,
    /// `None` where the oracle cannot tell.
    pub error_code: Option<u64>,
    /// Of a page fault.
    pub address: Option<u64>,
}

#[derive(Clone, PartialEq)]
pub struct Outcome {
    pub exception: Exception,
    pub state: State,
}
