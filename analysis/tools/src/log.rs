//! A log of what compiled code does, for the analyses that must see all of it.
//!
//! Showing a probe an instruction costs as much as running a hundred. Under this pass, jumps and accesses add entries to
//! a list instead. The probe reads it whenever it is next shown anything, and so before another thread runs. The jump of
//! an instruction that runs alone is not logged, since the probe is shown that instruction.

use sysemu_core::{Form, Interest, LOG_ENTRIES, Pass, Privilege, State, Subject};
use sysemu_guest::tracker::Transfer;
use sysemu_ir::{Address, Builder, Cond, Kind, Next, Op, Reg, Space, Value, Width};
use sysemu_x86::registers::FOR_PROBE;

use crate::copier::{Base, Copier, hides_accesses};

const LENGTH: Reg = FOR_PROBE[0];
/// With this many entries, an instruction runs alone, so that they are read.
const FULL: usize = LOG_ENTRIES / 2;
/// That is asked at each jump, and once in so many bytes of code. Those cannot fill the other half.
const CHECKED_BYTES: u64 = 64;
const KINDS: [Kind; 4] = [Kind::Plain, Kind::Call, Kind::Return, Kind::IndirectJump];

/// What is logged. It needs instructions of one tick each, and addresses of 48 bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LogPass {
    /// Every jump that is taken.
    Jumps,
    /// The calls and returns of user code. In the alternate form, its accesses and unconditional jumps too. An
    /// instruction that [hides its accesses](hides_accesses) then runs alone.
    Accesses,
}

/// The instruction, its tick, a target or an address, and a place on the stack.
#[derive(Clone, Copy)]
pub(crate) struct Entry([u64; 4]);

pub(crate) enum Logged {
    Jump(Transfer),
    Access { address: u64, bytes: u64, write: bool },
}

/// The low bits of an entry's first word. The instruction's address is above them.
mod bits {
    pub const LENGTH: u64 = 0xf;
    pub const KIND_AT: u32 = 4;
    /// The width of the access or the return address, as a power of two.
    pub const WIDTH_AT: u32 = 6;
    pub const ACCESS: u64 = 1 << 9;
    pub const WRITE: u64 = 1 << 10;
    pub const PC_AT: u32 = 16;
}

impl Entry {
    #[inline]
    pub fn pc(self) -> u64 {
        (self.0[0] as i64 >> bits::PC_AT) as u64
    }

    #[inline]
    pub fn length(self) -> u8 {
        (self.0[0] & bits::LENGTH) as u8
    }

    #[inline]
    pub fn ticks(self) -> u64 {
        self.0[1]
    }

    #[inline]
    pub fn logged(self) -> Logged {
        let [head, _, address, slot] = self.0;
        let bytes = 1 << (head >> bits::WIDTH_AT & 7);
        if head & bits::ACCESS != 0 {
            return Logged::Access { address, bytes, write: head & bits::WRITE != 0 };
        }
        let (kind, pc) = (KINDS[(head >> bits::KIND_AT & 3) as usize], self.pc());
        let next = pc.wrapping_add(self.length().into());
        Logged::Jump(Transfer { kind, pc, next, target: address, top: slot, word_bytes: bytes as usize })
    }
}

/// The entries since the log was last [cleared](clear_log).
#[inline]
pub(crate) fn read_log(state: &State) -> impl ExactSizeIterator<Item = Entry> {
    state.log()[..state.registers().get(LENGTH) as usize].iter().copied().map(Entry)
}

#[inline]
pub(crate) fn clear_log(state: &mut State) {
    state.registers_mut().set(LENGTH, 0);
}

/// What a probe that reads the log must be shown, beyond what it `wants` itself.
pub(crate) fn interest_with_log(mut wants: Interest) -> Interest {
    wants.kinds.retain(|kind| !KINDS.contains(kind));
    Interest { interrupts: true, lone_instructions: true, ..wants }
}

impl Pass for LogPass {
    fn rewrite(&self, subject: Subject<'_>, ir: &mut Builder, values: &mut Vec<Value>) {
        let Subject { ir: source, lifted, form, privilege, layout, .. } = subject;
        let is_followed = *self == Self::Jumps || privilege == Privilege::User;
        let logs_accesses = *self == Self::Accesses && is_followed && form != Form::Usual;
        let has_helper = source.ops.iter().any(|&op| hides_accesses(source, op));
        // A jump that polls may change the mode.
        if is_followed && matches!(lifted.next, Next::JumpAndPoll(_)) || logs_accesses && has_helper {
            ir.step_if(Value::ONE);
        }
        let is_last_of_line = subject.pc % CHECKED_BYTES + u64::from(lifted.length) >= CHECKED_BYTES;
        let may_log = logs_accesses || *self == Self::Jumps || is_followed && lifted.kind != Kind::Plain;
        if may_log && (is_last_of_line && logs_accesses || !matches!(lifted.next, Next::Continue)) {
            let length = ir.get(LENGTH);
            let is_full = ir.compare_imm(Cond::AboveOrEqual, Width::W64, length, FULL as u64);
            ir.step_if(is_full);
        }
        let (mut out, mut accesses) = (Copier::new(subject, ir, values), Vec::new());
        for &op in &source.ops {
            let value = match out.translated(op) {
                Op::Put(register, value) => {
                    out.puts.push((register, value));
                    Value::ZERO
                }
                copy => out.append(copy),
            };
            out.push(value, None);
            if let Op::Load { width, space, address } | Op::Store { width, space, address, .. } = op {
                accesses.extend((space != Space::Port).then_some((address, width, matches!(op, Op::Store { .. }))));
            }
        }
        // What is pushed and popped is a thread's own.
        let moves_stack = out.puts.iter().any(|&(register, _)| register == layout.stack_pointer);
        for &(address, width, write) in accesses.iter().filter(|_| logs_accesses && !has_helper) {
            if !(moves_stack && out.base_of(address) == Base::StackPointer) {
                let (address, flags) = (out.address(address), bits::ACCESS | if write { bits::WRITE } else { 0 });
                emit(&mut out, flags, width, [address, Value::ZERO], Value::ONE);
            }
        }
        let logs_jump = match self {
            Self::Jumps => true,
            Self::Accesses if logs_accesses => matches!(lifted.next, Next::Jump(_)),
            Self::Accesses => is_followed && lifted.kind != Kind::Plain,
        };
        if logs_jump && form != Form::Alone {
            log_jump(&mut out, &accesses);
        }
        out.finish();
    }

    fn makes_tags(&self) -> bool {
        true
    }
}

fn log_jump(out: &mut Copier, accesses: &[(Address, Width, bool)]) {
    let Subject { lifted, layout, .. } = out.subject;
    let Some(kind) = KINDS.iter().position(|&kind| kind == lifted.kind) else { return };
    let flags = (kind as u64) << bits::KIND_AT;
    match lifted.next {
        Next::Branch { condition, target, .. } => {
            let (target, condition) = (out.ir.constant(target), out.value(condition));
            let is_skipped = out.ir.is_zero(condition);
            let is_taken = out.ir.is_zero(is_skipped);
            emit(out, flags, Width::W8, [target, Value::ZERO], is_taken);
        }
        Next::Jump(target) => {
            let (top, width) = match (lifted.kind, accesses) {
                (Kind::Call, &[.., (slot, width, _)]) | (Kind::Return, &[(slot, width, _), ..]) => {
                    (out.address(slot), width)
                }
                _ => (out.ir.get(layout.stack_pointer), Width::W8),
            };
            let target = out.value(target);
            emit(out, flags, width, [target, top], Value::ONE);
        }
        _ => {}
    }
}

/// The entry stays if `count` is 1, and not if it is 0.
fn emit(out: &mut Copier, flags: u64, width: Width, [third, fourth]: [Value; 2], count: Value) {
    let Subject { pc, lifted, .. } = out.subject;
    let head =
        pc << bits::PC_AT | flags | u64::from(width.bytes().ilog2()) << bits::WIDTH_AT | u64::from(lifted.length);
    let (head, now, length) = (out.ir.constant(head), out.ir.now(), out.ir.get(LENGTH));
    out.ir.log(length, [head, now, third, fourth]);
    let length = out.ir.add(Width::W64, length, count);
    out.ir.put(LENGTH, length);
}
