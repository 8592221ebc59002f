//! The other three strategies, which run parts of the firmware from states that it may never reach by itself.

use std::ops::Range;

use sysemu_avr::map::{self, SRAM_ADDRESSES};
use sysemu_avr::registers::{self, PC, SP};
use sysemu_core::Nanos;
use sysemu_sparse::{Graph, Way};

use super::bench::{Bench, Values};
use super::samples::Samples;
use crate::execution::{Stopped, Stops};

/// How often a function or a block is tried, and how many operations a try may take.
const FUNCTION_TRIES: (usize, usize) = (48, 1500);
const BLOCK_TRIES: (usize, usize) = (96, 40);
const LONGEST_TRY: Nanos = Nanos(2_000_000);
/// Leaves room for what the middle of a function pops.
const STACK: u64 = SRAM_ADDRESSES.end as u64 - 64;
/// The registers that avr-gcc returns results in.
const RESULTS: Range<u8> = 18..26;

pub struct Fragments<'a, 'b> {
    pub bench: &'a mut Bench,
    pub samples: &'a mut Samples<'b>,
    pub values: &'a mut Values,
    pub graph: &'a Graph<'a>,
    /// As a whole run left it.
    pub ram: &'a [u8],
}

impl Fragments<'_, '_> {
    /// Calls each function that has code still to learn, with free arguments and variables. With `stubs`, what it
    /// calls returns at once with a free result. Returns the number of runs.
    pub fn call_functions(&mut self, stubs: bool) -> usize {
        let functions: Vec<_> = self.graph.program.functions().collect();
        functions.into_iter().map(|function| self.try_until_known(function, stubs, FUNCTION_TRIES)).sum()
    }

    /// Likewise from the start of each such block, with every register and flag free.
    pub fn enter_blocks(&mut self) -> usize {
        let graph = self.graph;
        let end = |leader: u32| {
            let is_last =
                |(_, flow): &(&u32, &sysemu_sparse::Flow)| flow.way != Way::On || graph.leaders.contains(&flow.next);
            graph.instructions.range(leader..).find(is_last).map_or(leader, |(_, flow)| flow.next)
        };
        graph
            .leaders
            .iter()
            .map(|&leader| self.try_until_known(leader..end(leader).max(leader), false, BLOCK_TRIES))
            .sum()
    }

    fn try_until_known(&mut self, code: Range<u32>, stubs: bool, (tries, length): (usize, usize)) -> usize {
        for done in 0..tries {
            if !self.graph.instructions.range(code.clone()).any(|(&pc, _)| self.samples.lacks(pc)) {
                return done;
            }
            self.run(code.start, stubs, length);
        }
        tries
    }

    fn free_registers(&mut self, numbers: Range<u8>) {
        let alike = self.values.byte();
        for number in numbers.step_by(2) {
            let pair = match self.values.random.u8(..6) {
                0 => self.values.random.u16(SRAM_ADDRESSES).to_le_bytes(),
                1 => [self.values.byte(), 0],
                // Or no two registers would ever be equal.
                2 => [alike; 2],
                3 => [0; 2],
                _ => [self.values.byte(), self.values.byte()],
            };
            for (number, value) in (number..).zip(pair) {
                self.bench.state().registers_mut().set(registers::general(number), value.into());
            }
        }
    }

    fn run(&mut self, start: u32, stubs: bool, mut length: usize) {
        // A copy of a few made-up bytes is as good as many, and much faster.
        let (mut ram, made_up) = (self.ram.to_vec(), [(); 61].map(|()| self.values.byte()));
        let spacing = [1, 2, 7, ram.len()][self.values.random.usize(..4)];
        ram.iter_mut().step_by(spacing).zip(made_up.iter().cycle()).for_each(|(byte, &value)| *byte = value);
        self.bench.reset(&ram);
        self.free_registers(2..32);
        let (flags, state) = (self.values.random.u8(..0x80), self.bench.state().registers_mut());
        registers::set_sreg(state, flags);
        state.set(SP, STACK);
        state.set(PC, start.into());
        loop {
            let mut tracer = self.bench.tracer(Stops {
                after_call: stubs,
                length: Some(length),
                stack: Some(STACK),
                ..Stops::default()
            });
            self.bench.run(LONGEST_TRY, &mut tracer);
            length = length.saturating_sub(tracer.execution.operations.len());
            self.samples.end_run();
            self.samples.add(tracer.execution);
            if tracer.stopped != Some(Stopped::Call) || self.skip_call().is_none() {
                return;
            }
        }
    }

    fn skip_call(&mut self) -> Option<()> {
        let state = self.bench.state();
        let pointer = state.registers().get(SP) as u16;
        let &pushed = state.memory.bytes().get(map::sram(pointer.checked_add(1)?)?.0 as usize..)?.first_chunk()?;
        state.registers_mut().set(PC, 2 * u64::from(u16::from_be_bytes(pushed)));
        state.registers_mut().set(SP, u64::from(pointer) + 2);
        self.free_registers(RESULTS);
        Some(())
    }
}
