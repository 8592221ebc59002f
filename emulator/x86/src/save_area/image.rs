//! A copy of a save area, with its tags.

use std::ops::Range;

use sysemu_core::{Context, Registers, Tagged, Trap, VirtAddr};
use sysemu_ir::Reg;

use crate::fpu_registers::{EXCEPTIONS, MXCSR, X87_CONTROL};

/// The largest area: that of `xsave` with AVX.
const LARGEST: usize = 832;

/// The bytes of an x87 register.
pub(super) const EXTENDED_BYTES: usize = 10;

pub(super) struct Image {
    bytes: [u8; LARGEST],
    tags: [u8; LARGEST],
}

impl Image {
    pub fn zeroed() -> Self {
        Self { bytes: [0; LARGEST], tags: [0; LARGEST] }
    }

    /// Fetches `range` from the area at `address`.
    pub fn read(&mut self, context: &mut Context<'_>, address: u64, range: Range<usize>) -> Result<(), Trap> {
        context.read(VirtAddr(address) + range.start as u64, &mut self.bytes[range.clone()], &mut self.tags[range])
    }

    /// Stores `range` in the area at `address`.
    pub fn write(&self, context: &mut Context<'_>, address: u64, range: Range<usize>) -> Result<(), Trap> {
        context.write(VirtAddr(address) + range.start as u64, &self.bytes[range.clone()], &self.tags[range])
    }

    /// A field of up to 16 bytes.
    #[inline(always)]
    pub fn get(&self, offset: usize, length: usize) -> Tagged {
        let [value, tags] = [&self.bytes, &self.tags].map(|source| {
            let mut field = [0; 16];
            field[..length].copy_from_slice(&source[offset..][..length]);
            u128::from_le_bytes(field)
        });
        Tagged { value, tags }
    }

    #[inline(always)]
    pub fn set(&mut self, offset: usize, length: usize, field: Tagged) {
        self.bytes[offset..][..length].copy_from_slice(&field.value.to_le_bytes()[..length]);
        self.tags[offset..][..length].copy_from_slice(&field.tags.to_le_bytes()[..length]);
    }

    /// A field of up to 8 bytes, without its tags.
    #[inline(always)]
    pub fn number(&self, offset: usize, length: usize) -> u64 {
        self.get(offset, length).value as u64
    }

    /// Sets a field of up to 8 bytes, and cleans it.
    #[inline(always)]
    pub fn set_number(&mut self, offset: usize, length: usize, number: u64) {
        self.set(offset, length, Tagged::clean(number));
    }
}

/// Sets registers that only steer the CPU, and cleans them.
pub(super) fn set_clean(registers: &mut Registers, values: impl IntoIterator<Item = (Reg, u64)>) {
    for (register, value) in values {
        registers.set_tagged(register, Tagged::clean(value));
    }
}

/// Runs `change`, and returns 1 if it altered something that code is lifted under.
pub(super) fn watching_mode(registers: &mut Registers, change: impl FnOnce(&mut Registers)) -> u64 {
    let modes = |registers: &Registers| (registers.get(X87_CONTROL) & EXCEPTIONS, registers.get(MXCSR) & !EXCEPTIONS);
    let before = modes(registers);
    change(registers);
    (modes(registers) != before).into()
}
