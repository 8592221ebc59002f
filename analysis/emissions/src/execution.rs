//! What a mote ran, and what each of its cycles drew.

use sysemu_core::{Control, Event, Interest, Probe, State, Step};
use sysemu_micaz::Network;
use sysemu_replay::{Point, Replay};

use crate::error::Error;
use crate::leakage::{Leakage, activities};

/// Reading this register ends a reading of the ADC.
const ADCH: u64 = 0x25;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// At this address.
    Instruction(u32),
    Interrupt(u8),
    /// The clock stands still, before the instruction at this address.
    Idle(u32),
}

#[derive(Default)]
pub struct Execution {
    /// Each with its cycles.
    pub(crate) operations: Vec<(Operation, u32)>,
    /// One for each cycle that is not idle.
    pub(crate) levels: Vec<f32>,
}

impl Execution {
    /// That of one mote of a recording, from its start to `end`.
    pub fn of_recording(replay: &Replay, end: Point, processor: usize, leakage: Leakage) -> Result<Self, Error> {
        let mut replayer = replay.replayer()?;
        Network::of(replayer.machine()).ok_or(Error::NotMotes)?;
        replayer.restore(0)?;
        let mut tracer = Tracer::new(processor, leakage, &replayer.machine().processors()[processor].state);
        replayer.run_to(end, Some(&mut tracer))?;
        tracer.idle_until(replayer.machine().processors()[processor].state.counts.ticks);
        Ok(tracer.execution)
    }

    pub fn cycles(&self) -> u64 {
        self.operations.iter().map(|&(_, cycles)| u64::from(cycles)).sum()
    }

    pub fn awake_cycles(&self) -> u64 {
        self.levels.len() as u64
    }

    /// The level of every cycle.
    pub(crate) fn all_levels(&self) -> impl Iterator<Item = f32> {
        let mut awake = self.levels.iter().copied();
        let idles = self
            .operations
            .iter()
            .flat_map(|&(it, cycles)| std::iter::repeat_n(matches!(it, Operation::Idle(_)), cycles as usize));
        idles.map(move |is_idle| if is_idle { 0.0 } else { awake.next().unwrap_or(0.0) })
    }
}

/// Why a tracer stops a run.
#[derive(Clone, Copy, Default)]
pub struct Stops {
    pub after_adc_reading: bool,
    pub after_call: bool,
    /// After so many operations.
    pub length: Option<usize>,
    /// When a return leaves the stack pointer above this.
    pub stack: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stopped {
    AdcReading,
    Call,
    End,
}

pub struct Tracer {
    pub execution: Execution,
    pub stops: Stops,
    pub stopped: Option<Stopped>,
    processor: usize,
    leakage: Leakage,
    /// As the last operation left them.
    registers: [u8; 32],
    ticks: u64,
    pc: u32,
}

fn general_registers(state: &State) -> [u8; 32] {
    state.registers().bytes().first_chunk().copied().unwrap_or_default()
}

impl Tracer {
    pub fn new(processor: usize, leakage: Leakage, state: &State) -> Self {
        let (execution, stops, stopped) = Default::default();
        let (registers, ticks) = (general_registers(state), state.counts.ticks);
        let pc = state.registers().get(sysemu_avr::registers::PC) as u32;
        Self { execution, stops, stopped, processor, leakage, registers, ticks, pc }
    }

    fn idle_until(&mut self, ticks: u64) {
        while self.ticks < ticks {
            let cycles = u32::try_from(ticks - self.ticks).unwrap_or(u32::MAX);
            self.execution.operations.push((Operation::Idle(self.pc), cycles));
            self.ticks += u64::from(cycles);
        }
    }

    fn reason_to_stop(&self, step: &Step<'_>, state: &State) -> Option<Stopped> {
        let Stops { after_adc_reading, after_call, length, stack } = self.stops;
        // Only calls and returns move two bytes of the stack at once.
        let pair = step.accesses.first().filter(|access| !access.port && access.bytes.len() == 2);
        let has_returned =
            |top| pair.is_some_and(|it| !it.write) && state.registers().get(sysemu_avr::registers::SP) > top;
        if length.is_some_and(|most| self.execution.operations.len() >= most) || stack.is_some_and(has_returned) {
            Some(Stopped::End)
        } else if after_call && pair.is_some_and(|access| access.write) && u64::from(self.pc) != step.pc + 2 {
            Some(Stopped::Call)
        } else {
            let is_reading =
                after_adc_reading && step.accesses.iter().any(|it| it.port && !it.write && it.address.0 == ADCH);
            is_reading.then_some(Stopped::AdcReading)
        }
    }
}

impl Probe for Tracer {
    fn interest(&self, index: usize) -> Interest {
        let is_own = index == self.processor;
        Interest { every_instruction: is_own, interrupts: is_own, ..Interest::default() }
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        self.idle_until(step.counts.ticks);
        let (operation, pc) = match step.event {
            Event::Interrupt(vector) => (Operation::Interrupt(vector), None),
            _ => (Operation::Instruction(step.pc as u32), Some(step.pc as u32)),
        };
        let (cycles, before) = (state.counts.ticks.saturating_sub(step.counts.ticks) as u32, self.registers);
        (self.registers, self.ticks) = (general_registers(state), state.counts.ticks);
        self.pc = state.registers().get(sysemu_avr::registers::PC) as u32;
        let flipped = before.as_chunks().0.iter().zip(self.registers.as_chunks().0);
        let moved = step.accesses.iter().flat_map(|access| &access.bytes).map(|byte| byte.count_ones());
        let data_bits: u32 = flipped
            .map(|(&old, &new)| (u64::from_le_bytes(old) ^ u64::from_le_bytes(new)).count_ones())
            .chain(moved)
            .sum();
        // The result is written in the last cycle.
        let activities = (1..).zip(activities(state.memory.bytes(), pc, Some(self.pc), cycles));
        let levels = activities
            .map(|(cycle, activity)| self.leakage.level(activity, if cycle == cycles { data_bits } else { 0 }));
        self.execution.levels.extend(levels);
        self.execution.operations.push((operation, cycles));
        self.stopped = self.reason_to_stop(step, state);
        if self.stopped.is_some() { Control::Stop } else { Control::Continue }
    }
}
