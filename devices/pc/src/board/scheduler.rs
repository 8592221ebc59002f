//! Decides which CPU runs. It is part of the machine, so a run in which CPUs take turns needs no log.
//!
//! A turn ends when its CPU halts or pauses, and otherwise at the next of a fixed series of moments. Nothing here
//! remembers a decision, so asking more often changes none.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use sysemu_core::{Schedule, State, Turn};
use sysemu_x86::registers::CR3;
use sysemu_x86::{setup, turns};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::interrupts::Interrupts;
use crate::apic::Startup;

/// Between CPUs that run different programs, turns are so many times as long: a switch swaps most of the TLB.
const SEPARATE_TURNS: u64 = 24;
/// How long `pause` takes. A CPU that spins then costs the host little.
const PAUSE: u64 = 2_000;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Scheduler {
    turn_nanoseconds: u32,
    seed: u64,
    /// By CPU, the tick before which it does nothing.
    stalled_until: Vec<u64>,
    /// What is left of a [`Schedule::Order`]: each CPU, and the tick up to which it runs.
    order: VecDeque<(u8, u64)>,
}

impl Scheduler {
    pub fn new(cpus: u8, seed: u64) -> Self {
        // One CPU has no turns, and restores its scheduler without knowing the seed.
        let seed = if cpus > 1 { seed } else { 0 };
        Self {
            turn_nanoseconds: Schedule::USUAL_TURN,
            seed,
            stalled_until: vec![0; cpus.into()],
            order: VecDeque::new(),
        }
    }

    pub fn cpus(&self) -> usize {
        self.stalled_until.len()
    }

    /// One CPU that was never stalled simply runs.
    pub fn is_needed(&self) -> bool {
        self.stalled_until != [0] || self.follows_order()
    }

    pub fn is_valid(&self, cpus: usize) -> bool {
        self.cpus() == cpus && self.turn_nanoseconds > 0 && self.order.iter().all(|&(cpu, _)| usize::from(cpu) < cpus)
    }

    /// No CPU is interrupted meanwhile.
    #[inline]
    pub fn follows_order(&self) -> bool {
        !self.order.is_empty()
    }

    #[inline]
    pub fn advance(&mut self, now: u64) {
        while self.order.pop_front_if(|&mut (_, end)| end <= now).is_some() {}
    }

    pub fn pause(&mut self, cpu: usize, now: u64) {
        self.stalled_until[cpu] = now + PAUSE;
    }

    pub fn input(&mut self, schedule: Schedule, mut running: usize, now: u64) {
        self.order.clear();
        match schedule {
            Schedule::Order(stints) => {
                let (mut end, cpus) = (now, self.cpus());
                for (cpu, ticks) in stints.into_iter().filter(|&(cpu, _)| usize::from(cpu) < cpus) {
                    let is_switch = std::mem::replace(&mut running, cpu.into()) != running;
                    end += u64::from(is_switch) + u64::from(ticks);
                    self.order.push_back((cpu, end));
                }
                self.advance(now);
            }
            Schedule::Stall(nanoseconds) => self.stalled_until[running] = now + u64::from(nanoseconds),
            Schedule::Turns { .. } if self.cpus() == 1 => {}
            Schedule::Turns { nanoseconds, seed } => (self.turn_nanoseconds, self.seed) = (nanoseconds.max(1), seed),
        }
    }

    pub fn decide(&mut self, state: &mut State, interrupts: &mut Interrupts) -> Turn {
        let (now, running) = (state.counts.ticks, state.cpu());
        if let Some(&(cpu, end)) = self.order.front() {
            let cpu = usize::from(cpu);
            if cpu != running {
                return pass_to(cpu, state, interrupts);
            } else if !turns::is_halted(state.registers()) {
                return Turn::Until(end);
            }
            // The run has left the recording whose order this is.
            self.order.clear();
        }
        let startup = interrupts.apics.startups[running];
        if startup == Startup::Running && turns::is_in_shadow(state.registers(), now) {
            return Turn::Until(now + 1);
        }
        let can_run = |cpu| self.can_run(cpu, state, interrupts);
        let next = (running + 1..self.cpus()).chain(0..running).find(|&cpu| can_run(cpu));
        let wake = self.stalled_until.iter().copied().filter(|&until| until > now).min().unwrap_or(u64::MAX);
        let are_separate = || (0..self.cpus()).all(|cpu| cpu == running || !can_run(cpu) || is_separate(cpu, state));
        match (can_run(running), next) {
            (true, _) if startup != Startup::Running => pass_to(running, state, interrupts),
            (true, None) => Turn::Until(wake),
            (true, Some(_))
                if let end = self.end_of_turn(now, are_separate())
                    && end > now =>
            {
                Turn::Until(end.min(wake))
            }
            (_, Some(next)) => {
                turns::preempt(state);
                pass_to(next, state, interrupts)
            }
            // The poll will say so.
            (false, None) if startup == Startup::Running && has_stopped(state, interrupts) => Turn::Until(u64::MAX),
            (false, None) => Turn::IdleUntil(wake),
        }
    }

    #[inline]
    pub fn can_run(&self, cpu: usize, state: &State, interrupts: &Interrupts) -> bool {
        let registers = state.registers_of(cpu);
        self.stalled_until[cpu] <= state.counts.ticks
            && match interrupts.apics.startups[cpu] {
                Startup::Waiting => false,
                Startup::Signalled(_) => true,
                Startup::Running => {
                    !turns::is_halted(registers) || turns::is_interrupted(registers, interrupts.pending(cpu))
                }
            }
    }

    /// The first moment from `now` on at which a turn ends. There is one in each span, where the seed puts it.
    pub fn end_of_turn(&self, now: u64, are_separate: bool) -> u64 {
        let span = u64::from(self.turn_nanoseconds) * if are_separate { SEPARATE_TURNS } else { 1 };
        let within = |index: u64| index * span + xxh3_64_with_seed(&index.to_le_bytes(), self.seed) % span;
        Some(within(now / span)).filter(|&end| end >= now).unwrap_or_else(|| within(now / span + 1))
    }
}

/// Whether `cpu` runs another program than the CPU whose turn it is.
pub(super) fn is_separate(cpu: usize, state: &State) -> bool {
    let registers = state.registers_of(cpu);
    registers.get(CR3) != state.registers().get(CR3) && !turns::is_halted(registers)
}

fn pass_to(cpu: usize, state: &mut State, interrupts: &mut Interrupts) -> Turn {
    if let Startup::Signalled(page) = interrupts.apics.startups[cpu] {
        setup::start_at(state.registers_of_mut(cpu), page);
        state.flush_tlb();
        interrupts.apics.startups[cpu] = Startup::Running;
    }
    Turn::PassTo(cpu)
}

/// Whether every CPU that was started has halted with interrupts disabled.
fn has_stopped(state: &State, interrupts: &Interrupts) -> bool {
    let mut started = (0..state.cpu_count()).filter(|&cpu| interrupts.apics.startups[cpu] != Startup::Waiting);
    started.all(|cpu| turns::is_halted(state.registers_of(cpu)) && !turns::allows_interrupts(state.registers_of(cpu)))
}
