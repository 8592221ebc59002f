//! Where execution goes on. The engine's program counter is a linear address; the guest sees offsets in CS.

use iced_x86::OpKind;
use sysemu_ir::Width::{W16, W32, W64};
use sysemu_ir::{Cond, Next, Value};

use super::Lifter;
use crate::exception::Exception;
use crate::mode::Mode;
use crate::paging::is_canonical;
use crate::registers as reg;

impl Lifter<'_> {
    /// The offset in CS of the next instruction.
    pub fn next_offset(&mut self) -> Value {
        self.code_offset(W32, self.instruction.next_ip())
    }

    /// The offset in CS of the instruction's relative target.
    pub fn target_offset(&mut self) -> Value {
        let width = if self.instruction.op0_kind() == OpKind::NearBranch16 { W16 } else { W32 };
        self.code_offset(width, self.instruction.near_branch_target())
    }

    fn code_offset(&mut self, width: sysemu_ir::Width, address: u64) -> Value {
        let address = self.ir.constant(address);
        if !self.mode.has(Mode::SEGMENTED) {
            return address;
        }
        let base = self.ir.get(reg::CS.base);
        self.ir.sub(width, address, base)
    }

    /// The linear address of `offset` in CS, which must be within the limit if `condition` is not zero.
    pub fn code_address(&mut self, condition: Value, offset: Value) -> Value {
        if !self.mode.has(Mode::SEGMENTED) {
            return offset;
        }
        let (base, limit) = (self.ir.get(reg::CS.base), self.ir.get(reg::CS.limit));
        let beyond = self.ir.compare(Cond::Above, W64, offset, limit);
        let faults = self.ir.select(beyond, condition, Value::ZERO);
        self.fault_if(faults, Exception::GeneralProtection);
        self.ir.add(W32, base, offset)
    }

    /// Jumps to `offset` in CS. This may fault.
    pub fn jump(&mut self, offset: Value) {
        if self.mode.is_64_bit() && self.ir.block().constant(offset).is_none_or(|target| !is_canonical(target)) {
            self.require_canonical_target(offset);
        }
        self.next = Next::Jump(self.code_address(Value::ONE, offset));
    }

    /// Like [`require_canonical`](Self::require_canonical). Compiled code asks only whether the jump leaves its half of
    /// the address space, which is rare.
    fn require_canonical_target(&mut self, target: Value) {
        const TOP_BITS: u64 = u64::MAX << 47;
        let top = self.ir.and_imm(W64, target, TOP_BITS);
        let (leaves_half, misses_other) = match self.instruction.ip() & TOP_BITS {
            0 => (top, self.ir.xor_imm(W64, top, TOP_BITS)),
            _ => (self.ir.compare_imm(Cond::Below, W64, target, TOP_BITS), top),
        };
        let faults = self.ir.select(leaves_half, misses_other, Value::ZERO);
        self.fault_if(faults, Exception::GeneralProtection);
    }

    /// Jumps to the instruction's relative target if `condition` is not zero. This may fault.
    pub fn branch(&mut self, condition: Value) {
        let offset = self.target_offset();
        let address = self.code_address(condition, offset);
        self.next = match self.ir.block().constant(address) {
            Some(target) => Next::Branch { condition, target, extra_ticks: 0 },
            None => Next::Jump(self.address_or_next(condition, address)),
        };
    }

    /// Runs this instruction again if `condition` is not zero.
    pub fn repeat_if(&mut self, condition: Value) {
        self.next = Next::Branch { condition, target: self.instruction.ip(), extra_ticks: 0 };
    }

    /// Has the engine look again at interrupts and the mode after this instruction, wherever that leads.
    pub fn poll(&mut self) {
        self.next = match self.next {
            Next::Continue | Next::PollIf(_) => Next::PollIf(Value::ONE),
            Next::Jump(target) | Next::JumpAndPoll(target) => Next::JumpAndPoll(target),
            Next::Branch { condition, target, .. } => {
                let target = self.ir.constant(target);
                Next::JumpAndPoll(self.address_or_next(condition, target))
            }
        };
    }

    fn address_or_next(&mut self, condition: Value, address: Value) -> Value {
        let next = self.ir.constant(self.instruction.next_ip());
        self.ir.select(condition, address, next)
    }
}
