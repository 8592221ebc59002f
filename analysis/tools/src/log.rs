//! A log of what compiled code does, for the analyses that must see all of it.
//!
//! Showing a probe an instruction costs as much as running a hundred. Under this pass, jumps and accesses add entries to
//! a list instead. The probe reads it whenever it is next shown anything, and so before another thread runs. The jump of
//! an instruction that runs alone is not logged, since the probe is shown that instruction.

use std::cell::RefCell;
use std::hint::black_box;

use sysemu_core::{Context, Form, Helper, HelperTags, Interest, Pass, Privilege, Subject, Trap};
use sysemu_guest::tracker::Transfer;
use sysemu_ir::{Address, Builder, Kind, Next, Op, Space, Value, Width};

use crate::copier::{Base, Copier, hides_accesses};

/// With this many entries, the next instruction that can runs alone, so that they are read.
const FULL: usize = 4096;
const KINDS: [Kind; 4] = [Kind::Plain, Kind::Call, Kind::Return, Kind::IndirectJump];

thread_local! {
    /// A helper runs on the thread of the replay, and can reach nothing else of its probe's.
    static ENTRIES: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
}

/// What is logged. It needs instructions of one tick each, and addresses of 48 bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LogPass {
    /// Every jump that is taken.
    Jumps,
    /// The calls and returns of user code. In the alternate form, its accesses and unconditional jumps too. An
    /// instruction that [hides its accesses](hides_accesses) then runs alone.
    Accesses,
}

/// A helper's arguments, as they came: the instruction, its tick, a target or an address, and a place on the stack.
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
    /// The last word is whether the jump is taken.
    pub const CONDITIONAL: u64 = 1 << 11;
    /// The instruction has had no effect yet, so it can still be abandoned.
    pub const RESTARTS: u64 = 1 << 12;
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

/// Hands `read` the entries since the last call.
#[inline]
pub(crate) fn read_log(read: impl FnOnce(&[Entry])) {
    ENTRIES.with_borrow_mut(|entries| {
        if !entries.is_empty() {
            read(entries);
            entries.clear();
        }
    });
}

/// What a probe that reads the log must be shown, beyond what it `wants` itself.
pub(crate) fn interest_with_log(mut wants: Interest) -> Interest {
    wants.kinds.retain(|kind| !KINDS.contains(kind));
    Interest { interrupts: true, lone_instructions: true, ..wants }
}

static LOG: Helper = Helper { name: "log", run: log, tags: HelperTags::Clean { writes: &[] } };

fn log(context: &mut Context<'_>, arguments: [u64; 4]) -> Result<u64, Trap> {
    if arguments[0] & bits::CONDITIONAL != 0 && arguments[3] == 0 {
        return Ok(0);
    }
    // They have just been stored one by one, so copying two at once would stall.
    let [head, ticks, address, slot] = arguments;
    ENTRIES.with_borrow_mut(|entries| {
        if entries.len() >= FULL && head & bits::RESTARTS != 0 {
            context.run_alone()?;
        }
        entries.push(Entry([black_box(head), black_box(ticks), black_box(address), black_box(slot)]));
        Ok(0)
    })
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
        let has_effect = source.ops.iter().any(|op| matches!(op, Op::Store { .. } | Op::Call { .. }));
        let mut first = if has_effect { 0 } else { bits::RESTARTS };
        // What is pushed and popped is a thread's own.
        let moves_stack = out.puts.iter().any(|&(register, _)| register == layout.stack_pointer);
        for &(address, width, write) in accesses.iter().filter(|_| logs_accesses && !has_helper) {
            if !(moves_stack && out.base_of(address) == Base::StackPointer) {
                let (address, flags) = (out.address(address), bits::ACCESS | if write { bits::WRITE } else { 0 });
                emit(&mut out, flags | std::mem::take(&mut first), width, address, Value::ZERO);
            }
        }
        let logs_jump = match self {
            Self::Jumps => true,
            Self::Accesses if logs_accesses => matches!(lifted.next, Next::Jump(_)),
            Self::Accesses => is_followed && lifted.kind != Kind::Plain,
        };
        if logs_jump && form != Form::Alone {
            log_jump(&mut out, first, &accesses);
        }
        out.finish();
    }

    fn makes_tags(&self) -> bool {
        true
    }
}

fn log_jump(out: &mut Copier, flags: u64, accesses: &[(Address, Width, bool)]) {
    let Subject { lifted, layout, .. } = out.subject;
    let Some(kind) = KINDS.iter().position(|&kind| kind == lifted.kind) else { return };
    let flags = flags | (kind as u64) << bits::KIND_AT;
    match lifted.next {
        Next::Branch { condition, target, .. } => {
            let (target, condition) = (out.ir.constant(target), out.value(condition));
            emit(out, flags | bits::CONDITIONAL, Width::W8, target, condition);
        }
        Next::Jump(target) => {
            let (top, width) = match (lifted.kind, accesses) {
                (Kind::Call, &[.., (slot, width, _)]) | (Kind::Return, &[(slot, width, _), ..]) => {
                    (out.address(slot), width)
                }
                _ => (out.ir.get(layout.stack_pointer), Width::W8),
            };
            let target = out.value(target);
            emit(out, flags, width, target, top);
        }
        _ => {}
    }
}

fn emit(out: &mut Copier, flags: u64, width: Width, third: Value, fourth: Value) {
    let Subject { pc, lifted, .. } = out.subject;
    let head =
        pc << bits::PC_AT | flags | u64::from(width.bytes().ilog2()) << bits::WIDTH_AT | u64::from(lifted.length);
    let (head, now) = (out.ir.constant(head), out.ir.now());
    out.ir.call(&LOG, &[head, now, third, fourth]);
}
