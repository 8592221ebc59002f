//! The status flags, and their conversion to and from RFLAGS.

use iced_x86::ConditionCode;
use sysemu_ir::Width::{W16, W32};
use sysemu_ir::{Cond, FlagsOp, Value, Width, flags};

use super::Lifter;
use crate::bits::rflags;
use crate::registers as reg;

/// The status flags in the low byte of RFLAGS, which the packed form keeps in its high byte.
const LOW_STATUS: u64 = rflags::STATUS & !rflags::OF;

impl Lifter<'_> {
    /// The packed status flags.
    pub fn flags(&mut self) -> Value {
        self.ir.get(reg::FLAGS)
    }

    pub fn set_flags(&mut self, packed: Value) {
        self.ir.put(reg::FLAGS, packed);
    }

    /// SF, ZF and PF of `result`, with the other flags clear.
    pub fn result_flags(&mut self, width: Width, result: Value) -> Value {
        self.ir.flags(FlagsOp::Sub, width, result, Value::ZERO)
    }

    /// The current flags, with those in `mask` replaced by `bits`, which holds no others.
    pub fn flags_with(&mut self, mask: u64, bits: Value) -> Value {
        let old = self.flags();
        let kept = self.ir.and_imm(W16, old, flags::ALL & !mask);
        self.ir.or(W16, kept, bits)
    }

    /// Sets ZF to `condition`, which is 0 or 1, and keeps the other flags.
    pub fn set_zero_flag(&mut self, condition: Value) {
        let zero = self.bit_as_flag(condition, 0, flags::ZERO);
        let packed = self.flags_with(flags::ZERO, zero);
        self.set_flags(packed);
    }

    /// Bit `bit` of `value`, moved to where the one-bit `flag` is.
    pub fn bit_as_flag(&mut self, value: Value, bit: u32, flag: u64) -> Value {
        let width = if bit < 32 { W32 } else { Width::W64 };
        let moved = match bit.checked_sub(flag.ilog2()) {
            Some(down) => self.ir.shr_imm(width, value, down.into()),
            None => self.ir.shl_imm(width, value, (flag.ilog2() - bit).into()),
        };
        self.ir.and_imm(W32, moved, flag)
    }

    /// 1 if `cond` holds of the current flags, else 0.
    pub fn test(&mut self, cond: Cond) -> Value {
        let packed = self.flags();
        self.ir.test(cond, packed)
    }

    /// 1 if the instruction's condition code holds, or it has none.
    pub fn condition(&mut self) -> Value {
        match self.instruction.condition_code() {
            ConditionCode::None => Value::ONE,
            // The decoder and the IR both list conditions in the order of their x86 encodings.
            code => self.test(Cond::ALL[code as usize - 1]),
        }
    }

    /// RFLAGS as software sees it.
    pub fn rflags(&mut self) -> Value {
        let packed = self.flags();
        let low = self.ir.shr_imm(W32, packed, 8);
        let low = self.ir.and_imm(W32, low, LOW_STATUS);
        let overflow = self.bit_as_flag(packed, 0, rflags::OF);
        let status = self.ir.or(W32, low, overflow);
        let system = self.ir.get(reg::SYSTEM_FLAGS);
        let system = self.ir.or_imm(W32, system, rflags::FIXED);
        self.ir.or(W32, status, system)
    }

    /// The status flags in an image of RFLAGS, packed.
    pub fn pack_flags(&mut self, image: Value) -> Value {
        let low = self.ir.and_imm(W32, image, LOW_STATUS);
        let low = self.ir.shl_imm(W32, low, 8);
        let overflow = self.bit_as_flag(image, rflags::OF.ilog2(), flags::OVERFLOW);
        self.ir.or(W32, low, overflow)
    }
}
