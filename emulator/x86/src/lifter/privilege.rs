//! The system flags, and checks that depend on control registers.

use sysemu_ir::Width::{W32, W64};
use sysemu_ir::{Cond, Reg, Value};

use super::Lifter;
use crate::bits::rflags;
use crate::exception::Exception::GeneralProtection;
use crate::registers as reg;

impl Lifter<'_> {
    /// The bits of `register` that are in `mask`.
    pub fn bits_of(&mut self, register: Reg, mask: u64) -> Value {
        let value = self.ir.get(register);
        self.ir.and_imm(W64, value, mask)
    }

    /// Sets or clears `mask` in the system flags.
    pub fn change_system_flags(&mut self, mask: u64, set: bool) {
        let old = self.ir.get(reg::SYSTEM_FLAGS);
        let new = if set { self.ir.or_imm(W32, old, mask) } else { self.ir.and_imm(W32, old, !mask) };
        self.ir.put(reg::SYSTEM_FLAGS, new);
    }

    /// Loads the status flags, and the system flags in `mask`, from an image of RFLAGS. Clears the others.
    pub fn set_rflags(&mut self, image: Value, mask: u64) {
        let (packed, steering) = (self.pack_flags(image), self.untagged(image));
        let system = self.ir.and_imm(W32, steering, rflags::SYSTEM & mask);
        self.set_flags(packed);
        self.ir.put(reg::SYSTEM_FLAGS, system);
    }

    /// Not zero if IOPL keeps this ring from changing IF.
    pub fn lacks_io_privilege(&mut self) -> Value {
        if self.mode.cpl() == 0 {
            return Value::ZERO;
        }
        let level = self.bits_of(reg::SYSTEM_FLAGS, rflags::IOPL);
        self.ir.compare_imm(Cond::Below, W32, level, u64::from(self.mode.cpl()) << rflags::IOPL.trailing_zeros())
    }

    /// If `condition` is not zero, no interrupt comes between this instruction and the next.
    pub fn shadow_next_instruction(&mut self, condition: Value) {
        let now = self.ir.now();
        let next = self.ir.add_imm(W64, now, 1);
        let tick = self.ir.select(condition, next, Value::ZERO);
        self.ir.put(reg::SHADOW_TICK, tick);
    }

    /// Raises #GP outside ring 0 if `bit` is set in CR4.
    pub fn restrict_to_kernel_if(&mut self, bit: u64) {
        if self.mode.cpl() != 0 {
            let restricted = self.bits_of(reg::CR4, bit);
            self.fault_if(restricted, GeneralProtection);
        }
    }

    /// Raises #GP unless the top 17 bits of `address` are equal.
    pub fn require_canonical(&mut self, address: Value) {
        // Adding 1 to the top 17 bits leaves 0 or 1 if they are all alike. Unlike 1 << 47, that fits an immediate.
        let top = self.ir.rotate_right_imm(W64, address, 47);
        let sum = self.ir.add_imm(W32, top, 1);
        let excess = self.ir.and_imm(W32, sum, 0x1_fffe);
        self.fault_if(excess, GeneralProtection);
    }
}
