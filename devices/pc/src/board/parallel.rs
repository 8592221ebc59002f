//! Decides when CPUs run on several host threads, and turns each such run into the order that a replay follows.

use std::ops::RangeInclusive;

use sysemu_core::{Bus, Counts, CpuThreads, OwnInput, Processor, Schedule, Stint};

use super::chipset::Chipset;
use super::scheduler::is_separate;

/// A switch of CPUs, as the engine counts it.
const SWITCH: Counts = Counts { ticks: 1, instructions: 1, branches: 1 };
/// A shorter run is not begun.
const SHORTEST_RUN: u64 = 50_000;
/// While runs last until their end, they go past deadlines, by up to this much for all CPUs together. Interrupts are
/// then late, as on a busy virtual machine, but each would stop every CPU.
const MAX_OVERRUN: u64 = 10_000_000;
/// Beginning and ending a run costs about as much as this many instructions.
const RUN_COST: i64 = 25_000;
/// Runs go on until they have lost 8 times that. What they have gained counts against it, up to a point.
const BALANCE: RangeInclusive<i64> = -8 * RUN_COST..=72 * RUN_COST;
/// The guest time for which one thread then does all the work. It doubles while that keeps happening.
const BACKOFF: RangeInclusive<u64> = 2_000_000..=256_000_000;
/// With fewer instructions than this between two polls, the kernel would end runs before they had repaid their cost.
const CALM: u64 = RUN_COST as u64 / 2;
/// Between different programs, each visit to the kernel for another thread's CPU also swaps the TLB twice.
const CALM_IF_SEPARATE: u64 = 4 * CALM;
/// That rate is taken over about so many instructions, in which CPUs that run different programs have each had a turn.
const RECENT: u64 = 32_000_000;
/// A busy host may leave a thread asleep, and its CPU would starve. After this many instructions without it, the CPUs
/// take turns for a while. That while does not grow, since trying again costs little.
const MAX_UNATTENDED: u64 = 2 * Schedule::USUAL_TURN as u64;
const UNATTENDED_BACKOFF: u64 = 10 * MAX_UNATTENDED;

pub(super) struct Parallel {
    /// How many threads are worth having, besides the machine's own.
    wanted_threads: usize,
    threads: Option<CpuThreads>,
    next_try: u64,
    /// Whether that may wait for a poll. Stopping at an exact tick costs blocks of one instruction.
    is_unhurried: bool,
    /// The instructions that other threads have run, less what the runs have cost.
    balance: i64,
    backoff: u64,
    /// How long the next run may be for all CPUs together, whatever the deadline.
    overrun: u64,
    /// The instructions that have run since every thread last came in time.
    unattended: u64,
    /// A bit for each CPU that was handed the turn since the last run, to get through the kernel.
    hurried: u32,
    /// By CPU, the tick at which it last took part.
    last_run: Vec<u64>,
    /// The tick and the count of polls when their rate was last taken.
    sampled: (u64, u64),
    recent_polls: u64,
}

impl Parallel {
    pub fn new(cpus: u8) -> Self {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            wanted_threads: if cpus > 1 { cores().min(cpus.into()) - 1 } else { 0 },
            threads: None,
            next_try: 0,
            is_unhurried: false,
            balance: 0,
            backoff: *BACKOFF.start(),
            overrun: 0,
            unattended: 0,
            hurried: 0,
            last_run: vec![0; cpus.into()],
            sampled: (0, 0),
            recent_polls: RECENT / CALM,
        }
    }

    /// The tick from which a parallel run is worth trying, if one ever is.
    pub fn next_try(&self) -> Option<u64> {
        (self.wanted_threads > 0).then_some(self.next_try)
    }

    pub fn is_unhurried(&self) -> bool {
        self.is_unhurried
    }

    /// Comes when the CPU that runs is in user code, and another can run too. It goes no further than tick `limit`.
    pub fn run(&mut self, processor: &mut Processor, chipset: &mut Chipset, limit: u64) -> Option<OwnInput> {
        let (state, counts, pc) = (&processor.state, processor.state.counts, processor.pc());
        let runnable =
            || (0..state.cpu_count()).filter(|&it| chipset.scheduler.can_run(it, state, &chipset.interrupts));
        // Even a run that is given up at once costs the TLB, so only the first tries between threads need no good signs.
        let between_polls = self.between_polls(counts.ticks, chipset.polls);
        self.is_unhurried = match runnable().all(|cpu| cpu == state.cpu() || is_separate(cpu, state)) {
            true => between_polls < CALM_IF_SEPARATE,
            false => between_polls < CALM && self.backoff > *BACKOFF.start(),
        };
        if self.is_unhurried {
            self.next_try = counts.ticks + *BACKOFF.start();
            return None;
        }
        let (mut ready, in_kernel): (Vec<_>, Vec<_>) = runnable().partition(|&cpu| chipset.is_in_user_code(cpu, state));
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
        let share = |end: u64| end.saturating_sub(counts.ticks + 1) / ready.len() as u64;
        let deadline = chipset.advance(counts.ticks, &mut processor.state.memory);
        let until_deadline = share(deadline).clamp(SHORTEST_RUN, Schedule::USUAL_TURN.into());
        let ticks = until_deadline.max(share(counts.ticks + self.overrun)).min(share(limit).saturating_sub(1));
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

    /// How many ticks have lately passed between two polls. One stretch says little, however long, and so weighs a quarter at most.
    fn between_polls(&mut self, now: u64, polls: u64) -> u64 {
        let (ticks, new_polls) = (now.abs_diff(self.sampled.0), polls.abs_diff(self.sampled.1));
        if ticks >= *BACKOFF.start() {
            let weight = ticks.min(RECENT / 4);
            self.recent_polls = self.recent_polls * (RECENT - weight) / RECENT + new_polls / ticks.div_ceil(weight);
            self.sampled = (now, polls);
        }
        RECENT / self.recent_polls.max(1)
    }

    fn weigh(&mut self, stints: &[Stint], now: u64) {
        let ticks = || stints.iter().map(|stint| stint.counts.ticks as i64);
        let gain = ticks().sum::<i64>() - ticks().max().unwrap_or(0);
        self.balance = (self.balance + gain - RUN_COST).min(*BALANCE.end());
        // The CPU that is blocked must get past its instruction first.
        let is_blocked = stints.iter().any(|stint| stint.is_blocked);
        self.next_try = now + u64::from(is_blocked);
        self.overrun = if is_blocked { self.overrun / 2 } else { (2 * self.overrun + SHORTEST_RUN).min(MAX_OVERRUN) };
        if stints.iter().all(|stint| stint.has_begun) {
            self.unattended = 0;
        } else {
            (self.unattended, self.overrun) = (self.unattended + stints[0].counts.ticks, 0);
        }
        if self.unattended >= MAX_UNATTENDED {
            (self.next_try, self.unattended) = (now + UNATTENDED_BACKOFF, 0);
        } else if self.balance == *BALANCE.end() {
            self.backoff = *BACKOFF.start();
        } else if self.balance < *BALANCE.start() {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_calm_stretch_does_not_hide_a_busy_kernel_but_many_do() {
        let (mut parallel, step, mut polls) = (Parallel::new(2), *BACKOFF.start(), 0);
        let verdicts: Vec<_> = (1..=100)
            .map(|index| {
                polls += if index <= 40 { step / 4_000 } else { step / 200_000 };
                parallel.between_polls(index * step, polls) < CALM
            })
            .collect();
        assert_eq!([39, 40, 44, 70, 99].map(|index| verdicts[index]), [true, true, true, false, false]);
    }
}
