//! One stay in generated code: what that works on, and how long it may run.
#![allow(unsafe_code)]

use sysemu_core::{Code, Context, Interception, Interceptor};

use super::abi::{Counter, JUMP_TABLE_BYTES, ROUTINE_BYTES, Scratch};
use super::assembler::Position;
use super::float_flags::FloatFlags;
use super::output::Compiled;
use super::space::CodeSpace;

pub struct Session<'a, 'b> {
    pub context: &'a mut Context<'b>,
    pub space: &'a CodeSpace,
    pub exits: Exits,
    pub counter: Counter,
    pub float_flags: FloatFlags,
    /// Whether ports may be accessed in place.
    pub uses_ports: bool,
    /// The tick at which the counter reaches zero.
    pub last_tick: u64,
    /// That of the blocks that run.
    pub jump_table: Position,
    pub interceptions: Option<Interceptions<'a>>,
}

/// The routines that a session sends code to.
#[derive(Clone, Copy)]
pub struct Exits {
    /// Leaves for the address in `rax`, as a jump.
    pub leave_by_jump: Position,
    /// Leaves before the instruction at the address in `rax`, which must run alone.
    pub leave_by_step: Position,
    /// One byte for each jump table, where a return is taken as unforeseen. When an interception changes the family of
    /// the blocks, that of the old one goes on the stack, to keep the new one's returns from the old one's calls.
    pub barriers: Position,
}

/// What a session needs to go on after an interception.
pub struct Interceptions<'a> {
    pub interceptor: Interceptor<'a>,
    pub blocks: &'a [Compiled],
    /// The tick at which the session began.
    pub since: u64,
}

impl Session<'_, '_> {
    /// Returns the counter with which code starts.
    #[inline]
    pub fn start(&mut self) -> u64 {
        self.set_scratch(Scratch::LastTick, 0, self.last_tick);
        self.set_scratch(Scratch::JumpTable, 0, (self.jump_table.0 - self.exits.leave_by_jump.0).into());
        self.ticks_left() << self.counter.tick_shift
    }

    /// Brings the processor up to date with code that has left this `counter`.
    #[inline]
    pub fn stop(&mut self, counter: u64) {
        let spent = self.counter.spent(self.ticks_left(), counter);
        self.context.state.counts += spent;
        self.float_flags.harvest(self.context.registers_mut());
    }

    /// Asks the interceptor, and returns where to go on.
    #[inline]
    pub fn intercept(&mut self) -> Position {
        let Some(Interceptions { interceptor, blocks, since }) = &mut self.interceptions else {
            return self.exits.leave_by_step;
        };
        let (old_table, now) = (self.jump_table, self.context.state.counts.ticks);
        let entry = match interceptor(self.context) {
            // The host's stack holds the calls of the whole session, so that stays within one counter's ticks.
            Interception::GoesOn(Code(index), ticks) if now - *since < Counter::MAX_TICKS / 2 => {
                let block = &blocks[index as usize];
                (self.last_tick, self.jump_table) =
                    (now + ticks.min(*since + Counter::MAX_TICKS - now), block.jump_table);
                block.entries.direct
            }
            Interception::GoesOn(..) | Interception::Leaves => self.exits.leave_by_jump,
            Interception::Refused => self.exits.leave_by_step,
        };
        for (index, table) in [old_table, self.jump_table].into_iter().enumerate() {
            let barrier = self.exits.barriers.0 + (table.0 - ROUTINE_BYTES as u32) / JUMP_TABLE_BYTES as u32;
            self.set_scratch(Scratch::Arguments, index, self.space.pointer(Position(barrier)).addr() as u64);
        }
        entry
    }

    #[inline]
    pub fn set_scratch(&mut self, field: Scratch, index: usize, value: u64) {
        // SAFETY: the pointer is to the frame, and no generated code is using that now.
        unsafe { (*self.context.state.frame_pointer()).scratch[field as usize + index] = value.into() };
    }

    #[inline]
    fn ticks_left(&self) -> u64 {
        self.last_tick - self.context.state.counts.ticks
    }
}
