//! Each instruction, as IR.

mod arithmetic;
mod control;
mod transfer;

use sysemu_core::LiftError;
use sysemu_ir::Width::{W8, W32};
use sysemu_ir::{Builder, Kind, Lifted, Next, Space, Value};

use crate::decode::{self, Instruction};
use crate::map::FLASH_BYTES;
use crate::{link, registers, status};

struct Lifter<'a> {
    ir: &'a mut Builder,
    /// The byte address of the next instruction.
    after: u32,
    cycles: u16,
    kind: Kind,
    next: Next,
}

pub(crate) fn instruction(ir: &mut Builder, pc: u32, code: &[u8]) -> Result<Lifted, LiftError> {
    let word = |at: usize| code.get(at..at + 2).map(|bytes| u16::from_le_bytes([bytes[0], bytes[1]]));
    let (opcode, following) = (word(0).ok_or(LiftError::Truncated)?, word(2).ok_or(LiftError::Truncated)?);
    let instruction = Instruction::decode(pc, [opcode, following])
        .ok_or_else(|| LiftError::Unsupported(format!("opcode {opcode:#06x}, which the ATmega128 does not have,")))?;
    let (length, cycles) = (decode::length(opcode), instruction.cycles());
    let after = (pc + u32::from(length)) % FLASH_BYTES;
    let mut lifter = Lifter { ir, after, cycles, kind: Kind::Plain, next: Next::Continue };
    if pc == 0 && matches!(instruction, Instruction::Jump(_) | Instruction::Binary(..) | Instruction::SetStatus { .. })
    {
        let nothing = lifter.ir.constant(0);
        lifter.signal(link::START, nothing);
    }
    lifter.lift(instruction, following);
    if after < pc {
        lifter.wrap_around();
    }
    Ok(Lifted { length, ticks: cycles, kind: lifter.kind, next: lifter.next })
}

impl Lifter<'_> {
    fn lift(&mut self, instruction: Instruction, following: u16) {
        match instruction {
            Instruction::Binary(op, d, source) => self.binary(op, d, source),
            Instruction::Unary(op, d) => self.unary(op, d),
            Instruction::Multiply(op, d, r) => self.multiply(op, d, r),
            Instruction::Adiw(d, amount) => self.add_to_pair(d, amount.into()),
            Instruction::Sbiw(d, amount) => self.add_to_pair(d, -i64::from(amount)),
            Instruction::Movw(d, r) => {
                for half in 0..2 {
                    let value = self.get(r + half);
                    self.put(d + half, value);
                }
            }
            Instruction::Load(d, place) => self.load(d, place),
            Instruction::Store(place, r) => self.store(place, r),
            Instruction::LoadProgram { register, extended, increment } => {
                self.load_program(register, extended, increment);
            }
            Instruction::Spm => self.store_program(),
            Instruction::SetIo { address, bit, set } => self.set_io_bit(address, bit, set),
            Instruction::Jump(target) => self.jump(target),
            Instruction::Call(target) => self.call(target),
            Instruction::Ret => self.ret(false),
            Instruction::Reti => self.ret(true),
            Instruction::Branch { bit, set, target } => {
                let condition = status::test(self.ir, bit, set);
                self.next = Next::Branch { condition, target: target.into(), extra_ticks: 1 };
            }
            Instruction::Skip(condition) => self.skip(condition, following),
            Instruction::SetStatus { bit, set } => {
                status::set(self.ir, bit, set);
                if bit == status::I && set {
                    self.interrupts_enabled_if(Value::ONE);
                }
            }
            Instruction::Bst(d, bit) => {
                let source = self.get(d);
                let value = self.bit(W32, source, bit);
                self.ir.put(status::TRANSFER, value);
            }
            Instruction::Bld(d, bit) => {
                let (old, transfer) = (self.get(d), self.ir.get(status::TRANSFER));
                let (kept, placed) = (self.ir.and_imm(W8, old, !(1 << bit)), self.ir.shl_imm(W8, transfer, bit.into()));
                let value = self.ir.or(W8, kept, placed);
                self.put(d, value);
            }
            Instruction::Nop | Instruction::Break => {}
            Instruction::Sleep => {
                let interrupts = self.ir.get(status::INTERRUPTS);
                self.signal(link::SLEEP, interrupts);
            }
            Instruction::Wdr => self.signal(link::WATCHDOG, Value::ZERO),
        }
    }

    fn signal(&mut self, port: u64, value: Value) {
        let port = self.ir.constant(port);
        self.ir.store_to(Space::Port, W8, port, value);
    }

    fn get(&mut self, number: u8) -> Value {
        self.ir.get(registers::general(number))
    }

    fn put(&mut self, number: u8, value: Value) {
        self.ir.put(registers::general(number), value);
    }

    fn get_pair(&mut self, number: u8) -> Value {
        let (low, high) = (self.get(number), self.get(number + 1));
        self.ir.insert(W8, 1, low, high)
    }

    fn put_pair(&mut self, number: u8, value: Value) {
        let high = self.ir.shr_imm(W32, value, 8);
        self.put(number, value);
        self.put(number + 1, high);
    }
}
