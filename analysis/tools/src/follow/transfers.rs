//! What calls, returns, system calls and interrupts do to the running thread's shadow stack.

use sysemu_core::{Event, MemoryAccess, Privilege, State, Step};
use sysemu_ir::Kind;

use super::shadow::{Activation, Slot};
use super::threads::Threads;

impl Threads {
    /// Ends the activations that were already dead when `step` began. [`after`](Self::after) does this too.
    pub fn unwind(&mut self, step: &Step<'_>, state: &State) {
        let top = match (step.event, pushed_slot(step)) {
            (Event::Instruction { kind: Kind::Call, .. }, Some(slot)) => slot.address.wrapping_add(slot.length as u64),
            (Event::Instruction { kind: Kind::IndirectJump | Kind::SystemCall, .. }, _) => self.cpu.stack_top(state),
            (Event::Interrupt(_), Some(slot)) if self.cpu.is_avr() => slot.address + slot.length as u64,
            _ => return,
        };
        self.current.stack.unwind_to(top, step.privilege);
    }

    /// Updates the call stack. A tool calls this last after each instruction that it is shown.
    pub fn after(&mut self, step: &Step<'_>, state: &State) {
        self.unwind(step, state);
        let (is_avr, pc) = (self.cpu.is_avr(), self.cpu.pc(state));
        match step.event {
            Event::Instruction { kind: Kind::Call, length, .. }
                if self.will_return(step.pc.wrapping_add(length.into()), pc, state) =>
            {
                pushed_slot(step).into_iter().for_each(|slot| self.enter(step, state, Some(slot), None));
            }
            Event::Instruction { kind: Kind::SystemCall, .. } => {
                self.note_unmapping(state);
                self.current.entered_with = self.cpu.stack_top(state);
                self.enter(step, state, None, None);
            }
            Event::Instruction { kind: Kind::SystemReturn, .. } if !is_avr => match self.cpu.privilege(state) {
                Privilege::User => self.resume_user_code(state),
                _ => self.current.stack.leave_handler(),
            },
            Event::Instruction { kind: Kind::Return | Kind::SystemReturn, .. } => {
                let stack = &mut self.current.stack;
                if let Some(read) = step.accesses.first() {
                    stack.return_through(read.address.0, little_endian(&read.bytes));
                }
                stack.unwind_to(self.cpu.stack_top(state), step.privilege);
            }
            // A reset.
            Event::Interrupt(0) if is_avr => self.current.stack.truncate(0),
            Event::Interrupt(vector) => self.enter(step, state, pushed_slot(step).filter(|_| is_avr), Some(vector)),
            Event::Exception(_) => self.enter(step, state, None, None),
            Event::Instruction { .. } => {}
        }
    }

    /// Whether a call to `target` means to come back to `next`. One to `next` itself only fetches the program counter,
    /// and a retpoline's leaps over a trap for speculation, which begins with `pause` or `int3`.
    fn will_return(&self, next: u64, target: u64, state: &State) -> bool {
        const LONGEST_TRAP: u64 = 16;
        match target.wrapping_sub(next) {
            0 => false,
            1..=LONGEST_TRAP if !self.cpu.is_avr() => {
                let byte = |offset| self.cpu.read(state, next.wrapping_add(offset), 1);
                !matches!([byte(0), byte(1)], [Some(0xf3), Some(0x90)] | [Some(0xcc), _])
            }
            _ => true,
        }
    }

    fn enter(&mut self, step: &Step<'_>, state: &State, slot: Option<Slot>, vector: Option<u8>) {
        let (site, entry) = (self.code(state, step.pc), self.cpu.pc(state));
        let stack = &mut self.current.stack;
        stack.push(Activation {
            slot,
            site: step.pc,
            entry,
            born: state.counts.instructions,
            privilege: if slot.is_some() { step.privilege } else { Privilege::Supervisor },
            vector: vector.or(stack.innermost().and_then(|outer| outer.vector)),
            node: self.calls.push(stack.node(), site, entry),
        });
    }
}

/// The return address that a call or an AVR's interrupt has just pushed.
fn pushed_slot(step: &Step<'_>) -> Option<Slot> {
    let MemoryAccess { address, bytes, .. } = step.accesses.iter().rfind(|access| access.write && !access.port)?;
    Some(Slot { address: address.0, length: bytes.len().min(8), saved: little_endian(bytes) })
}

/// The first eight of `bytes` as a number.
pub(crate) fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
