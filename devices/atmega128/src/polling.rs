//! Skips the rounds of a loop that only waits for a bit of an I/O register.
//!
//! Such a register changes only at a deadline, and each round leaves the core as it was, so only the counters
//! have to move. What a round does is read from its IR, once for each place and value.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use sysemu_avr::{map, registers};
use sysemu_core::{Architecture, Limit, Mode, State, Tagged};
use sysemu_ir::{Builder, Cost, Next, Op, Reg, Space, Value, Width};

use crate::byte::Byte;

/// A longer loop is left to run.
const MAX_INSTRUCTIONS: usize = 4;
/// More places and values than this are forgotten, and looked at again.
const MAX_KNOWN: usize = 1024;

/// What reading a register gives, with no further effect, until the next deadline.
#[derive(Clone, Copy)]
pub(crate) struct SteadyRead {
    pub address: u16,
    pub byte: Byte,
}

impl SteadyRead {
    /// Looking for a loop pays only if the register stays as it is for this many cycles.
    pub const WORTHWHILE_CYCLES: u64 = 8;
    /// It also takes two reads that are at most this many cycles apart.
    pub const LONGEST_ROUND: u64 = 5;
}

/// One instruction of a round.
struct Step {
    pc: u32,
    /// The bytes that it was lifted from, since flash can be written.
    code: [u8; 4],
    cost: Cost,
    next: u32,
    /// The register that it loads with the byte read.
    loads: Option<Reg>,
}

/// The way from an instruction back to it.
#[derive(Default)]
struct Round {
    steps: Vec<Step>,
    /// The registers that must hold the byte read already, for the round to go this way.
    needs: Vec<Reg>,
    ticks: u64,
    branches: u64,
}

/// What is known of one chip's loops. It is no part of the chip's state.
pub(crate) struct PollingLoops {
    architecture: Arc<dyn Architecture>,
    /// By program counter, I/O address and value.
    known: FxHashMap<(u32, u16, u8), Option<Round>>,
}

impl PollingLoops {
    pub fn new(architecture: Arc<dyn Architecture>) -> Self {
        Self { architecture, known: FxHashMap::default() }
    }

    /// If the core is in a loop that waits for `read` to change, takes it to where running would stop for `limit`.
    pub fn skip_rounds(&mut self, read: SteadyRead, state: &mut State, limit: Limit) {
        let pc = state.registers().get(registers::PC) as u32;
        let key = (pc, read.address, read.byte.value);
        let Some(known) = self.known.get(&key) else {
            if self.known.len() >= MAX_KNOWN {
                self.known.clear();
            }
            self.known.insert(key, Round::trace(&*self.architecture, state, pc, read));
            return self.skip_rounds(read, state, limit);
        };
        let (Some(round), byte) = (known, Tagged::byte(read.byte.value, read.byte.tag)) else { return };
        if round.steps.iter().any(|step| code_at(state, step.pc) != Some(step.code)) {
            self.known.remove(&key);
        } else if round.needs.iter().all(|&register| state.registers().get_tagged(register) == byte) {
            round.repeat(byte, state, limit);
        }
    }
}

impl Round {
    /// The round from `start`, if it does nothing but read and test the steady register.
    fn trace(architecture: &dyn Architecture, state: &State, start: u32, read: SteadyRead) -> Option<Self> {
        let (mut round, mut ir, mut pc) = (Self::default(), Builder::default(), start);
        while round.steps.len() < MAX_INSTRUCTIONS {
            let step = round.lift(architecture, &mut ir, pc, code_at(state, pc)?, read)?;
            round.ticks += u64::from(step.cost.ticks);
            round.branches += u64::from(step.cost.branches);
            pc = step.next;
            round.steps.push(step);
            if pc == start {
                return Some(round);
            }
        }
        None
    }

    /// Evaluates one instruction, with the byte read standing for every register that it looks at.
    fn lift(
        &mut self,
        cpu: &dyn Architecture,
        ir: &mut Builder,
        pc: u32,
        code: [u8; 4],
        read: SteadyRead,
    ) -> Option<Step> {
        ir.clear();
        let lifted = cpu.lift(ir, Mode::default(), pc.into(), &code).ok()?;
        // Given constants, a builder folds whatever is computed from them.
        let (source, mut folder, mut values, mut loads) = (ir.block(), Builder::default(), Vec::new(), None);
        let folded = |folder: &mut Builder, values: &[Value], value: Value| {
            source.constant(value).map_or_else(|| values[value.slot()], |number| folder.constant(number))
        };
        let is_read = |value| matches!(source.definition(value), Some(Op::Load { .. }));
        for mut op in source.ops.iter().copied() {
            match op {
                Op::Load { space: Space::Port, width: Width::W8, address }
                    if address.offset == 0 && source.constant(address.base) == Some(read.address.into()) => {}
                Op::Get(register) if register.width == Width::W8 => {
                    self.needs.extend(self.steps.iter().all(|step| step.loads != Some(register)).then_some(register));
                }
                Op::Put(register, value) if is_read(value) && loads.is_none() => loads = Some(register),
                Op::Unary { .. } | Op::Binary { .. } | Op::Flags { .. } | Op::Test { .. } => {
                    op.map_operands(|operand| *operand = folded(&mut folder, &values, *operand));
                    values.push(folder.append(source, op));
                    continue;
                }
                _ => return None,
            }
            values.push(folder.constant(read.byte.value.into()));
        }
        let mut number = |value| {
            let value = folded(&mut folder, &values, value);
            folder.block().constant(value)
        };
        let (next, extra_ticks, branches) = match lifted.next {
            Next::Jump(target) => (number(target)?, 0, 1),
            Next::Branch { condition, target, extra_ticks } if number(condition)? != 0 => (target, extra_ticks, 1),
            Next::Continue | Next::Branch { .. } => (u64::from(pc) + u64::from(lifted.length), 0, 0),
            Next::PollIf(_) | Next::JumpAndPoll(_) => return None,
        };
        let cost = Cost { ticks: lifted.ticks + extra_ticks, instructions: 1, branches };
        Some(Step { pc, code, cost, next: next as u32, loads })
    }

    fn repeat(&self, byte: Tagged, state: &mut State, limit: Limit) {
        let (ticks, mut counts, length) = (limit.ticks.min(u64::MAX / 4), state.counts, self.steps.len() as u64);
        if counts.ticks >= ticks || counts.instructions >= limit.instructions {
            return;
        }
        // The last round is left to the steps below, which stop within it.
        let rounds =
            ((ticks - counts.ticks - 1) / self.ticks).min((limit.instructions - counts.instructions - 1) / length);
        counts.ticks += rounds * self.ticks;
        counts.instructions += rounds * length;
        counts.branches += rounds * self.branches;
        for step in &self.steps {
            let runs = counts.ticks < ticks && counts.instructions < limit.instructions;
            if let Some(register) = step.loads.filter(|_| runs || rounds > 0) {
                state.registers_mut().set_tagged(register, byte);
            }
            if runs {
                counts.add(step.cost);
                state.registers_mut().set(registers::PC, step.next.into());
            }
        }
        state.counts = counts;
    }
}

fn code_at(state: &State, pc: u32) -> Option<[u8; 4]> {
    state.memory.bytes()[..map::FLASH_BYTES as usize].get(pc as usize..)?.first_chunk().copied()
}
