//! The debug registers, and what surrounds each instruction while the guest debugs.

use iced_x86::{Mnemonic, Register};
use sysemu_core::Revision;
use sysemu_ir::Width::{W16, W32};
use sysemu_ir::{Kind, Next, Reg, Value};

use super::control::require;
use crate::bits::{cr4, dr6, dr7, rflags};
use crate::breakpoints::{self, Trigger};
use crate::cpu::helper;
use crate::exception::Exception::{self, InvalidOpcode};
use crate::lifter::Lifter;
use crate::registers as reg;

// The error code of #DB is not pushed. It carries the bits for DR6.
helper!(BEFORE_INSTRUCTION, |cpu, [address, ..]| {
    let (flags, due) = (cpu.get(reg::SYSTEM_FLAGS), cpu.get(reg::DEBUG_TRAP));
    let hits = if flags & rflags::RF == 0 {
        breakpoints::hits(|field| cpu.get(field), Trigger::Execute, address, 1)
    } else {
        0
    };
    if due | hits != 0 {
        return Err(Exception::Debug.with_code(if due != 0 { due } else { hits } as u32));
    }
    cpu.set(reg::DEBUG_HITS, breakpoints::single_step(flags) | cpu.get(reg::DEBUG_DEFERRED));
    Ok(0)
});
helper!(CHECK_ACCESS, |cpu, _| match cpu.get(reg::DR7) & dr7::GD {
    0 => Ok(0),
    _ => Err(Exception::Debug.with_code(dr6::BD as u32)),
});
helper!(WRITE_STATUS, |cpu, [value, ..]| {
    require(value >> 32 == 0)?;
    cpu.set(reg::DR6, value & (dr6::HITS | dr6::BD | dr6::BS | dr6::BT) | dr6::FIXED);
    Ok(0)
});
helper!(WRITE_CONTROL, |cpu, [value, ..]| {
    require(value >> 32 == 0)?;
    cpu.set(reg::DR7, value & 0xffff_23ff | dr7::FIXED);
    Ok(0)
});

/// Raises the trap of the instruction before, or a breakpoint on this one.
pub fn before_instruction(l: &mut Lifter) {
    let address = l.ir.constant(l.instruction.ip());
    l.ir.call(&BEFORE_INSTRUCTION, &[address]);
}

/// Makes the trap that this instruction earned due, and lets RF expire.
pub fn after_instruction(l: &mut Lifter) {
    let instruction = l.instruction;
    let (hits, mnemonic) = (l.ir.get(reg::DEBUG_HITS), instruction.mnemonic());
    let loads_ss = matches!(mnemonic, Mnemonic::Mov | Mnemonic::Pop) && instruction.op0_register() == Register::SS;
    if loads_ss {
        // No trap comes between a load of SS and the next instruction.
        let watchpoints = l.ir.and_imm(W16, hits, dr6::HITS);
        l.ir.put(reg::DEBUG_DEFERRED, watchpoints);
    } else {
        l.ir.put(reg::DEBUG_DEFERRED, Value::ZERO);
        l.ir.put(reg::DEBUG_TRAP, hits);
    }
    if matches!(mnemonic, Mnemonic::Syscall | Mnemonic::Sysret | Mnemonic::Sysretq) {
        trap_by_new_flags(l);
    }
    if l.kind != Kind::SystemReturn {
        // An instruction that runs in parts meets its breakpoint once, and the one after a load of SS not at all.
        let passes_over = match l.next {
            Next::Branch { condition, .. } if instruction.is_string_instruction() || instruction.is_vsib() => condition,
            _ if loads_ss && l.revision >= Revision::Two => Value::ONE,
            _ => Value::ZERO,
        };
        let (others, resume) = (l.bits_of(reg::SYSTEM_FLAGS, !rflags::RF), l.ir.constant(rflags::RF));
        let resume = l.ir.select(passes_over, resume, Value::ZERO);
        let flags = l.ir.or(W32, others, resume);
        l.ir.put(reg::SYSTEM_FLAGS, flags);
    }
    l.poll();
}

/// `syscall` and `sysret` single-step by the TF that they leave, not by the one that they find.
pub fn trap_by_new_flags(l: &mut Lifter) {
    let flags = l.ir.get(reg::SYSTEM_FLAGS);
    let step = l.bit_as_flag(flags, rflags::TF.ilog2(), dr6::BS);
    let watchpoints = l.bits_of(reg::DEBUG_TRAP, dr6::HITS);
    let due = l.ir.or(W16, step, watchpoints);
    l.ir.put(reg::DEBUG_TRAP, due);
}

/// Checks that a debug register may be used, and says where it is. DR4 and DR5 are old names of DR6 and DR7.
fn access(l: &mut Lifter, register: Register) -> Reg {
    if matches!(register, Register::DR4 | Register::DR5) {
        let undefined = l.bits_of(reg::CR4, cr4::DE);
        l.fault_if(undefined, InvalidOpcode);
    }
    l.ir.call(&CHECK_ACCESS, &[]);
    [reg::DR0, reg::DR1, reg::DR2, reg::DR3, reg::DR6, reg::DR7, reg::DR6, reg::DR7][register.number() % 8]
}

pub fn read(l: &mut Lifter) {
    let register = access(l, l.instruction.op1_register());
    let value = l.ir.get(register);
    l.write(0, value);
}

pub fn write(l: &mut Lifter) {
    let (register, value) = (access(l, l.instruction.op0_register()), l.read(1));
    let value = l.ir.zero_extend(l.width(1), value);
    if register == reg::DR6 || register == reg::DR7 {
        l.ir.call(if register == reg::DR6 { &WRITE_STATUS } else { &WRITE_CONTROL }, &[value]);
        l.poll();
    } else {
        l.ir.put(register, value);
    }
}
