//! Lets the host's MXCSR gather the guest's floating-point exception flags.
//!
//! While generated code runs, the host holds no flag that the guest has not raised. Whenever control passes to the
//! engine, or to a helper that may use floats, the guest takes the host's.
#![allow(unsafe_code)]

use std::arch::asm;

use serde::{Deserialize, Serialize};
use sysemu_core::Registers;
use sysemu_ir::{Block, Op, Reg};

const FLAGS: u32 = 0x3f;
/// Round to nearest, everything masked, no flags.
const DEFAULT: u32 = 0x1f80;

/// The guest register that takes the flags, once any block that raises some has been compiled.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct FloatFlags(Option<Reg>);

impl FloatFlags {
    /// The register that a block names, if any.
    pub fn of(block: &Block) -> Self {
        Self(block.ops.iter().find_map(|op| if let Op::Float { status, .. } = *op { Some(status) } else { None }))
    }

    pub fn adopt(&mut self, other: Self) {
        self.0 = self.0.or(other.0);
    }

    pub fn is_in_use(self) -> bool {
        self.0.is_some()
    }

    /// Comes before generated code runs or resumes.
    #[inline(always)]
    pub fn arm(self, registers: &Registers) {
        if let Some(status) = self.0
            && host_register() & !(registers.get(status) as u32 & FLAGS) != DEFAULT
        {
            // SAFETY: this is the mode that Rust assumes, and it makes no promise about the flags.
            unsafe { asm!("ldmxcsr [{}]", in(reg) &DEFAULT, options(nostack, readonly)) };
        }
    }

    /// Comes after generated code has run.
    #[inline(always)]
    pub fn harvest(self, registers: &mut Registers) {
        if let Some(status) = self.0 {
            registers.set(status, registers.get(status) | u64::from(host_register() & FLAGS));
        }
    }
}

#[inline]
fn host_register() -> u32 {
    let mut register = 0;
    // SAFETY: the instruction writes four bytes, to a local of that size.
    unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut register, options(nostack, preserves_flags)) };
    register
}
