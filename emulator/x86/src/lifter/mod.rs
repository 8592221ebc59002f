//! What every instruction family builds on: the decoded instruction, its operands, the flags and control flow.

mod control;
mod flags;
mod memory;
mod operands;
mod privilege;

use iced_x86::Instruction;
use sysemu_core::Revision;
use sysemu_ir::{Builder, Function, Kind, Next, TagRule, Value, Width};

pub(crate) use self::memory::Intent;
pub(crate) use self::operands::Place;
use crate::exception::Exception;
use crate::level::CpuLevel;
use crate::mode::Mode;

static UNTAGGED: Function =
    Function { name: "untagged", eval: |args| (args[0], 0), result: Width::W64, tags: TagRule::Cut };

/// Lifts one instruction. Whatever can fault must come before the first write to a register.
pub(crate) struct Lifter<'a> {
    pub ir: &'a mut Builder,
    pub instruction: &'a Instruction,
    pub mode: Mode,
    pub level: CpuLevel,
    pub revision: Revision,
    pub kind: Kind,
    pub next: Next,
}

impl<'a> Lifter<'a> {
    pub fn new(
        ir: &'a mut Builder,
        instruction: &'a Instruction,
        mode: Mode,
        level: CpuLevel,
        revision: Revision,
    ) -> Self {
        Self { ir, instruction, mode, level, revision, kind: Kind::Plain, next: Next::Continue }
    }

    /// Raises `exception`, with an error code of 0 if it has one.
    pub fn fault(&mut self, exception: Exception) {
        self.fault_if(Value::ONE, exception);
        // What follows may not be code, so the block ends here.
        self.next = Next::PollIf(Value::ONE);
    }

    /// Raises `exception` if `condition` is not zero.
    pub fn fault_if(&mut self, condition: Value, exception: Exception) {
        self.ir.fault_if(condition, exception as u8);
    }

    /// Raises `exception` if `condition` is zero.
    pub fn fault_unless(&mut self, condition: Value, exception: Exception) {
        let failed = self.ir.is_zero(condition);
        self.fault_if(failed, exception);
    }

    /// The scalar `value` without its tags, for state that only steers the CPU.
    pub fn untagged(&mut self, value: Value) -> Value {
        self.ir.apply(&UNTAGGED, &[value])
    }
}
