//! Calls of `memcpy` are the commonest of all, and matter only if source and destination overlap. Once a copier has been
//! seen, its breakpoint gives way to a comparison in compiled code.

use std::sync::{PoisonError, RwLock};

use rustc_hash::FxHashMap;
use sysemu_core::{Event, State, Step, Subject};
use sysemu_guest::tracker::Code;
use sysemu_ir::Width::W64;
use sysemu_ir::{Builder, Cond, Kind, Op, Reg, Value};
use sysemu_x86::registers::FOR_PROBE;

/// Shared libraries lie above, where no two files of a run have a function at one address. Their code has 64 bits.
const LIBRARIES_FROM: u64 = 1 << 40;

/// Where a call of `memmove` returns to, or zero.
const EXCUSED_CALL: Reg = FOR_PROBE[1];

/// By the address of each first instruction: that instruction, and whether the function is `memcpy` alone.
#[derive(Default)]
pub(super) struct GuardedCopiers(RwLock<FxHashMap<u64, (Code, bool)>>);

impl GuardedCopiers {
    /// Adds the copier that `step` enters, if it can. Returns whether it has.
    pub fn add(&self, step: &Step<'_>, code: Code, is_only_memcpy: bool) -> bool {
        can_be_guarded(step)
            && self.0.write().unwrap_or_else(PoisonError::into_inner).insert(step.pc, (code, is_only_memcpy)).is_none()
    }

    pub fn at(&self, pc: u64) -> Option<(Code, bool)> {
        (pc >= LIBRARIES_FROM).then(|| self.0.read().unwrap_or_else(PoisonError::into_inner).get(&pc).copied())?
    }

    /// Lets the first instruction of one run alone if the copy overlaps, unless the call is [excused](excuse).
    pub fn emit_guard(&self, subject: Subject<'_>, ir: &mut Builder) {
        if let (Some((_, is_only_memcpy)), &[to, from, length, ..]) =
            (self.at(subject.pc), &subject.layout.arguments[..])
        {
            let [to, from, mut length] = [to, from, length].map(|register| ir.get(register));
            if !is_only_memcpy {
                let [top, excused] = [subject.layout.stack_pointer, EXCUSED_CALL].map(|register| ir.get(register));
                let return_address = ir.load(W64, top);
                let is_excused = ir.compare(Cond::Equal, W64, return_address, excused);
                length = ir.select(is_excused, Value::ZERO, length);
            }
            for (start, other) in [(to, from), (from, to)] {
                let distance = ir.sub(W64, other, start);
                let overlaps = ir.compare(Cond::Below, W64, distance, length);
                ir.step_if(overlaps);
            }
        }
    }
}

/// Lets the call that returns to this address overlap unseen, in place of any other. It must be taken back whenever the
/// kernel has run, since other code may lie there then.
pub(super) fn excuse(state: &mut State, return_address: Option<u64>) {
    state.registers_mut().set(EXCUSED_CALL, return_address.unwrap_or(0));
}

/// Whether `step` enters a library's function, whose arguments outlast that instruction. The probe is shown it afterwards.
pub(super) fn can_be_guarded(step: &Step<'_>) -> bool {
    let (Event::Instruction { kind: Kind::Plain, ir, .. }, layout) = (step.event, step.architecture.layout()) else {
        return false;
    };
    let kept = || layout.arguments.iter().take(3).chain([&layout.stack_pointer]);
    let changes = |op: &Op| match op {
        Op::Put(register, _) => kept().any(|it| it.offset == register.offset),
        op => matches!(op, Op::Call { .. } | Op::Store { .. }),
    };
    step.pc >= LIBRARIES_FROM && !ir.ops.iter().any(changes)
}
