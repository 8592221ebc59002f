//! Decides when CPUs run on several host threads, and turns each such run into the order that a replay follows.

use std::ops::RangeInclusive;

use sysemu_core::{Bus, Counts, CpuThreads, OwnInput, Processor, Schedule, Stint};

use super::chipset::Chipset;

/// A switch of CPUs, as the engine counts it.
const SWITCH: Counts = Counts { ticks: 1, instructions: 1, branches: 1 };
/// A shorter run is not begun.
const SHORTEST_RUN: u64 = 50_000;
/// While runs last until their end, they go past deadlines, by up to this much for all CPUs together. Interrupts are
/// then late, as on a busy virtual machine, but each would stop every CPU.
const MAX_OVERRUN: u64 = 10_000_000;
/// Beginning and ending a run costs about as much as this many instructions.
const RUN_COST: i64 = 25_000;
/// Runs go on until they have lost this much, and what they have gained counts up to as much.
const MAX_BALANCE: i64 = 40 * RUN_COST;
/// The guest time for which one thread then does all the work. It doubles while that keeps happening.
const BACKOFF: RangeInclusive<u64> = 2_000_000..=256_000_000;
/// The machine's own thread is never late, so its CPU gets ahead. After this many instructions, another has it.
const MAX_LEAD: i64 = 24_000_000;

pub(super) struct Parallel {
    /// How many threads are worth having, besides the machine's own.
    wanted_threads: usize,
    threads: Option<CpuThreads>,
    next_try: u64,
    /// The instructions that other threads have run, less what the runs have cost.
    balance: i64,
    backoff: u64,
    /// How long the next run may be for all CPUs together, whatever the deadline.
    overrun: u64,
    /// Whether every thread came in time for the last run. A busy host may leave one asleep.
    is_attended: bool,
    /// A bit for each CPU that was handed the turn since the last run, to get through the kernel.
    hurried: u32,
    /// By CPU, the tick at which it last took part.
    last_run: Vec<u64>,
    lead: i64,
    /// How often the CPUs have changed threads for that.
    rotations: usize,
}

impl Parallel {
    pub fn new(cpus: u8) -> Self {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            wanted_threads: if cpus > 1 { cores().min(cpus.into()) - 1 } else { 0 },
            threads: None,
            next_try: 0,
            balance: 0,
            backoff: *BACKOFF.start(),
            overrun: 0,
            is_attended: false,
            hurried: 0,
            last_run: vec![0; cpus.into()],
            lead: 0,
            rotations: 0,
        }
    }

    /// The tick from which a parallel run is worth trying, if one ever is.
    pub fn next_try(&self) -> Option<u64> {
        (self.wanted_threads > 0).then_some(self.next_try)
    }

    /// Comes when the CPU that runs is in user code, and another can run too. It goes no further than tick `limit`.
    pub fn run(&mut self, processor: &mut Processor, chipset: &mut Chipset, limit: u64) -> Option<OwnInput> {
        let (state, counts, pc) = (&processor.state, processor.state.counts, processor.pc());
        let runnable = (0..state.cpu_count()).filter(|&cpu| chipset.scheduler.can_run(cpu, state, &chipset.interrupts));
        let (mut ready, in_kernel): (Vec<_>, Vec<_>) = runnable.partition(|&cpu| chipset.is_in_user_code(cpu, state));
        if let Some(cpu) = in_kernel.into_iter().find(|cpu| self.hurried >> cpu & 1 == 0) {
            self.hurried |= 1 << cpu;
            let schedule = Schedule::Order(vec![(cpu as u8, 0)]);
            chipset.scheduler.input(schedule.clone(), state.cpu(), counts.ticks);
            return Some(OwnInput { counts, pc, input: schedule.to_input() });
        }
        self.hurried = 0;
        ready.sort_by_key(|&cpu| self.last_run[cpu]);
        ready.truncate(self.wanted_threads + 1);
        // A CPU that keeps its thread finds its pages and its code there.
        ready.sort_unstable();
        let first = self.rotations % ready.len().max(1);
        ready.rotate_left(first);
        let share = |end: u64| end.saturating_sub(counts.ticks + 1) / ready.len() as u64;
        let deadline = chipset.advance(counts.ticks, &mut processor.state.memory);
        let longest = if self.is_attended { u32::MAX } else { Schedule::USUAL_TURN };
        let ticks = share(deadline.max(counts.ticks + self.overrun))
            .clamp(SHORTEST_RUN, longest.into())
            .min(share(limit).saturating_sub(1));
        if ready.len() < 2 || ticks < SHORTEST_RUN {
            self.next_try = limit.min(chipset.scheduler.end_of_turn(counts.ticks + 1, false)) + 1;
            return None;
        }
        if self.threads.is_none() {
            self.threads = CpuThreads::new(processor, self.wanted_threads);
            self.wanted_threads = self.threads.as_ref().map_or(0, CpuThreads::count);
        }
        let threads = self.threads.as_mut()?;
        if ready[0] != processor.state.cpu() {
            processor.switch_cpu(ready[0]);
            processor.state.counts += SWITCH;
        }
        let stints = threads.run(processor, &ready[1..], ticks);
        let order = join(processor, &stints);
        let now = processor.state.counts.ticks;
        chipset.interrupts.cpu = processor.state.cpu();
        // A replay stops at each deadline on the way.
        let mut time = counts.ticks;
        while time <= now {
            time = chipset.advance(time, &mut processor.state.memory).max(time + 1);
        }
        ready.iter().for_each(|&cpu| self.last_run[cpu] = now);
        self.weigh(&stints, now);
        Some(OwnInput { counts, pc, input: Schedule::Order(order).to_input() })
    }

    fn weigh(&mut self, stints: &[Stint], now: u64) {
        let ticks = || stints.iter().map(|stint| stint.counts.ticks as i64);
        self.is_attended = stints.iter().all(|stint| stint.has_begun);
        // A CPU whose thread stays away would starve, so running without it counts as a loss. Turns are fair.
        let gain = match self.is_attended {
            true => ticks().sum::<i64>() - ticks().max().unwrap_or(0),
            false => -(stints[0].counts.ticks as i64),
        };
        self.balance = (self.balance + gain - RUN_COST).min(MAX_BALANCE);
        self.lead += stints[0].counts.ticks as i64 - ticks().skip(1).min().unwrap_or(0);
        self.lead = self.lead.max(-MAX_LEAD);
        if self.lead > MAX_LEAD {
            (self.lead, self.rotations) = (-MAX_LEAD, self.rotations + 1);
        }
        // The CPU that is blocked must get past its instruction first.
        let is_blocked = stints.iter().any(|stint| stint.is_blocked);
        self.next_try = now + u64::from(is_blocked);
        self.overrun = if is_blocked { self.overrun / 2 } else { (2 * self.overrun + SHORTEST_RUN).min(MAX_OVERRUN) };
        if self.balance == MAX_BALANCE {
            self.backoff = *BACKOFF.start();
        } else if self.balance < -MAX_BALANCE {
            (self.next_try, self.balance) = (now + self.backoff, 0);
            self.backoff = (2 * self.backoff).min(*BACKOFF.end());
        }
    }
}

/// Puts the stints one after the other, and gives the turn to a CPU that is blocked.
fn join(processor: &mut Processor, stints: &[Stint]) -> Vec<(u8, u32)> {
    let (first, mut last) = (stints[0], stints[0].cpu);
    let mut order = vec![(first.cpu as u8, first.counts.ticks as u32)];
    for stint in stints[1..].iter().filter(|stint| stint.counts.ticks > 0) {
        processor.state.counts += SWITCH;
        processor.state.counts += stint.counts;
        order.push((stint.cpu as u8, stint.counts.ticks as u32));
        last = stint.cpu;
    }
    let next = stints.iter().rfind(|stint| stint.is_blocked).map_or(first.cpu, |stint| stint.cpu);
    if next != last {
        processor.state.counts += SWITCH;
        order.push((next as u8, 0));
    }
    processor.switch_cpu(next);
    order
}
