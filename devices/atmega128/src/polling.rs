//! Skips the rounds of a loop that only waits for a bit of an I/O register.
//!
//! Such a register changes only at a deadline, and each round leaves the core as it was, so only the counters
//! have to move.

use sysemu_avr::decode::{self, Instruction, Place, Skip};
use sysemu_avr::{map, registers};
use sysemu_core::{Limit, State, Tagged};

use crate::byte::Byte;

/// The opcode of an `rjmp` that goes back by some words is this, less their number.
const JUMP_BACK: u16 = 0xd000;
const JUMP_CYCLES: u64 = 2;

/// What reading a register gives, with no further effect, until the next deadline.
#[derive(Clone, Copy)]
pub(crate) struct SteadyRead {
    pub address: u16,
    pub byte: Byte,
}

/// `sbis; rjmp`, or `in` or `lds` followed by `sbrs; rjmp`, or the same with the opposite skip.
struct Loop {
    /// The addresses of the read and of the `rjmp`.
    start: u32,
    jump: u32,
    /// The register that the read loads, and the cycles that it takes, unless the skip itself reads.
    load: Option<(u8, u64)>,
}

impl SteadyRead {
    /// Looking for a loop pays only if the register stays as it is for this many cycles.
    pub const WORTHWHILE_CYCLES: u64 = 8;
    /// The cycles of `lds; sbrs; rjmp`.
    pub const LONGEST_ROUND: u64 = 5;

    /// If the core is in such a loop, takes it to where running would stop for `limit`.
    pub fn skip_rounds(self, state: &mut State, limit: Limit) {
        let mut pc = state.registers().get(registers::PC) as u32;
        let Some(Loop { start, jump, load }) = self.find_loop(state, pc) else { return };
        let (ticks, mut counts) = (limit.ticks.min(u64::MAX / 4), state.counts);
        let (cycles, instructions) = load.map_or((1 + JUMP_CYCLES, 2), |(_, cycles)| (cycles + 1 + JUMP_CYCLES, 3));
        while counts.ticks < ticks && counts.instructions < limit.instructions {
            if pc == start {
                // The last round is left to the steps below, so that its load is made.
                let rounds = ((ticks - counts.ticks - 1) / cycles)
                    .min((limit.instructions - counts.instructions - 1) / instructions);
                counts.ticks += rounds * cycles;
                counts.instructions += rounds * instructions;
                counts.branches += rounds;
            }
            let (next, spent) = match load {
                Some((register, cycles)) if pc == start => {
                    state.registers_mut().set_tagged(registers::general(register), self.tagged());
                    (jump - 2, cycles)
                }
                _ if pc == jump => (start, JUMP_CYCLES),
                _ => (jump, 1),
            };
            counts.ticks += spent;
            counts.instructions += 1;
            counts.branches += u64::from(pc == jump);
            pc = next;
        }
        state.counts = counts;
        state.registers_mut().set(registers::PC, pc.into());
    }

    fn tagged(self) -> Tagged {
        Tagged::byte(self.byte.value, self.byte.tag)
    }

    /// The loop that `pc` is in, if it reads this register and goes round.
    fn find_loop(self, state: &State, pc: u32) -> Option<Loop> {
        let flash = &state.memory.bytes()[..map::FLASH_BYTES as usize];
        let word = |address: u32| Some(u16::from_le_bytes(*flash.get(address as usize..)?.first_chunk()?));
        let decode = |address: u32| Instruction::decode(address, [word(address)?, word(address + 2)?]);
        let (start, jump) = (pc..pc + 8).step_by(2).find_map(|jump| {
            let words = JUMP_BACK.checked_sub(word(jump)?).filter(|words| (2..=4).contains(words))?;
            Some(((jump + 2).checked_sub(2 * u32::from(words))?, jump))
        })?;
        let (read, test) = (decode(start)?, jump - 2);
        let (address, bit, skips_if_set, load) = match read {
            Instruction::Skip(Skip::IoBit { address, bit, set }) if start == test => (address, bit, set, None),
            Instruction::Load(loaded, Place::Io(address) | Place::Direct(address)) => {
                let Instruction::Skip(Skip::RegisterBit { register, bit, set }) = decode(test)? else { return None };
                let is_stale = pc == test && state.registers().get_tagged(registers::general(loaded)) != self.tagged();
                if register != loaded || start + u32::from(decode::length(word(start)?)) != test || is_stale {
                    return None;
                }
                (address, bit, set, Some((register, read.cycles().into())))
            }
            _ => return None,
        };
        let goes_round = (self.byte.value >> bit & 1 != 0) != skips_if_set;
        (address == self.address && goes_round && [start, test, jump].contains(&pc)).then_some(Loop {
            start,
            jump,
            load,
        })
    }
}
