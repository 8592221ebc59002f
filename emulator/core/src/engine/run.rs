//! The run loop: poll, run blocks up to the next deadline, and run single instructions where blocks cannot.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use sysemu_ir::Cost;

use super::cache::{Body, Cache, Entry, Place, Variant};
use super::cpus::switch;
use super::tracking::Tracking;
use super::translate::Tagging;
use crate::address::VirtAddr;
use crate::architecture::{Architecture, Mode, Poll};
use crate::bus::{Bus, Turn};
use crate::clock::{Counts, Limit};
use crate::compiler::{Code, Left};
use crate::context::Context;
use crate::interest::{Interest, MemoryAccess};
use crate::interpreter::{Interpreter, Results, Tables};
use crate::probe::{Control, Event, Probe, Step};
use crate::state::State;
use crate::trap::{Halt, Trap};

/// A CPU that runs in parallel with others looks this often whether one of them has stopped.
const PARALLEL_STRIDE: u64 = 8192;

/// Why a run returned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    Limit,
    Probe,
    /// A device needs its board, or the host.
    Device,
    Halt(Halt),
}

pub(super) struct Run<'a> {
    pub processor: usize,
    pub architecture: &'a dyn Architecture,
    pub state: &'a mut State,
    pub bus: &'a mut dyn Bus,
    pub cache: &'a mut Cache,
    pub interpreter: &'a mut Interpreter,
    pub tracking: &'a mut Tracking,
    pub probe: Option<&'a mut dyn Probe>,
    pub accesses: Vec<MemoryAccess>,
    pub stay: Stay,
    /// A deadline inside a block. Blocks of one instruction lead up to it, so that no long one starts at each.
    pub short_blocks_until: u64,
    /// Whether the last block was interpreted. The next is then seldom among the recent ones, and a look there is slow.
    pub is_in_cold_code: bool,
}

/// How blocks run until the engine next chooses. An [interception](super::intercept) changes it on the way.
#[derive(Default)]
pub(super) struct Stay {
    pub tagging: Tagging,
    /// The tick that they must not pass.
    pub end: u64,
    /// How far an interception may move that, if compiled code may make one.
    deadline: Option<u64>,
    /// The tick of the last instruction that the probe has intercepted.
    pub intercepted_at: Option<u64>,
}

/// Where an instruction, or an entry into a handler, began.
#[derive(Clone, Copy)]
struct Origin {
    pc: u64,
    mode: Mode,
    counts: Counts,
}

/// Builds a [`Context`] without borrowing all of the [`Run`].
macro_rules! context {
    ($run:ident, $mode:expr, alone: $alone:expr) => {
        Context {
            state: &mut *$run.state,
            bus: &mut *$run.bus,
            addressing: $run.architecture,
            privilege: $mode.privilege,
            alone: $alone,
            log: ($alone && $run.probe.is_some()).then_some(&mut $run.accesses),
        }
    };
}
pub(super) use context;

impl Run<'_> {
    pub fn until(mut self, limit: Limit) -> Stop {
        if self.probe.is_some() || !self.state.interest.is_empty() {
            self.adopt_interest();
        }
        self.review_tracking(true);
        let is_scheduled = self.bus.has_scheduler();
        loop {
            if let Break(stop) = self.poll_and_run(limit, is_scheduled) {
                return stop;
            }
        }
    }

    /// Runs user code for at most `ticks` beside other CPUs, or until `is_over`. It takes no interrupt. Returns whether
    /// it has stopped at something that needs the machine to itself.
    pub fn in_parallel(mut self, ticks: u64, is_over: &AtomicBool) -> bool {
        let (mode, end) = (self.origin().mode, self.state.counts.ticks + ticks);
        while !is_over.load(Ordering::Relaxed) {
            let ticks = (end - self.state.counts.ticks).min(PARALLEL_STRIDE);
            match self.run_block(mode, Variant::Long(Tagging::Plain), ticks) {
                Some(Left::Jump) => {}
                Some(Left::Trap(_)) if self.state.counts.ticks == end => break,
                Some(_) => return true,
                None => break,
            }
        }
        false
    }

    fn poll_and_run(&mut self, limit: Limit, is_scheduled: bool) -> ControlFlow<Stop> {
        let mut deadline = self.bus.advance(self.state.counts.ticks, &mut self.state.memory);
        self.state.follow_memory();
        if self.bus.needs_board() {
            return if self.bus.skip_waiting(self.state, limit) { Continue(()) } else { Break(Stop::Device) };
        }
        if limit.ticks_left(self.state.counts) == 0 {
            return Break(Stop::Limit);
        }
        if is_scheduled {
            let turn = self.bus.schedule(self.state);
            self.state.follow_memory();
            match turn {
                Turn::Until(end) => deadline = deadline.min(end),
                Turn::IdleUntil(end) => {
                    let until = limit.ticks.min(deadline.min(end).max(self.state.counts.ticks + 1));
                    return self.between_turns(|run| run.sleep(until));
                }
                Turn::PassTo(cpu) => {
                    self.between_turns(|run| {
                        switch(run.state, run.architecture, cpu);
                        run.state.counts.add(Cost { ticks: 1, instructions: 1, branches: 1 });
                        run.bus.begin_turn(run.state);
                    });
                    self.review_tracking(true);
                    return Continue(());
                }
                Turn::ToBoard => return Break(Stop::Device),
            }
        }
        let origin = self.origin();
        let limit = Limit { ticks: limit.ticks.min(deadline.max(origin.counts.ticks + 1)), ..limit };
        self.accesses.clear();
        match self.architecture.poll(&mut context!(self, origin.mode, alone: true)) {
            Ok(Poll::Run) => self.run_blocks(limit, origin.mode),
            Ok(Poll::RunOne) => self.step(origin.mode),
            Ok(Poll::Entered { vector, ticks }) => self.entered(origin, Event::Interrupt(vector), ticks),
            Ok(Poll::Sleep) => self.sleep(limit.ticks),
            Err(halt) => Break(Stop::Halt(halt)),
        }
    }

    fn between_turns<T>(&mut self, change: impl FnOnce(&mut Self) -> T) -> T {
        self.probe.iter_mut().for_each(|probe| probe.end_turn(self.processor, self.architecture, self.state));
        let result = change(self);
        self.probe.iter_mut().for_each(|probe| probe.begin_turn(self.processor, self.architecture, self.state));
        result
    }

    fn sleep(&mut self, until: u64) -> ControlFlow<Stop> {
        if until > u64::MAX / 2 {
            return Break(Stop::Limit);
        }
        self.state.counts.ticks = until;
        Continue(())
    }

    /// Runs blocks until something calls for a poll.
    fn run_blocks(&mut self, limit: Limit, mode: Mode) -> ControlFlow<Stop> {
        let intercepts_in_place = self.state.interest.lone_instructions && self.tracking.is_permanent;
        self.stay.intercepted_at = None;
        loop {
            self.review_tracking(false);
            let (now, ticks) = (self.state.counts.ticks, limit.ticks_left(self.state.counts));
            if ticks == 0 {
                return Continue(());
            }
            let short_ticks = self.short_blocks_until.saturating_sub(now);
            let (tagging, longest) = self.tracking.choose_tagging(self.state, mode);
            let (variant, allowed) = match short_ticks {
                0 if self.stay.intercepted_at == Some(now) => (Variant::Fallback(tagging), ticks.min(longest)),
                0 => (Variant::Long(tagging), ticks.min(longest)),
                _ => (Variant::Short(tagging), ticks.min(short_ticks)),
            };
            self.stay.deadline = (intercepts_in_place && short_ticks == 0).then_some(now + ticks);
            match self.run_block(mode, variant, allowed) {
                Some(Left::Jump | Left::Fallback) => {}
                Some(Left::Poll) => return Continue(()),
                None if short_ticks == 0 => self.short_blocks_until = now + allowed,
                Some(Left::Trap(_)) if self.intercept(mode) => {}
                Some(Left::Trap(Trap::Step)) if self.stay.tagging == Tagging::Untagged => {
                    self.stay.end = now + ticks;
                    let left = self.go_on(mode, Variant::Interpreted(Tagging::Tracked));
                    if let Left::Trap(_) = left {
                        return self.step(mode);
                    }
                    self.tracking.guessing.fail(self.state.counts.ticks);
                    if left == Left::Poll {
                        return Continue(());
                    }
                }
                // A fault recurs, where the probe can see it.
                Some(Left::Trap(_)) | None => return self.step(mode),
            }
        }
    }

    /// Runs the next block, and any that are linked to it. Returns `None` if it could take more than `ticks`.
    #[inline(always)]
    fn run_block(&mut self, mode: Mode, variant: Variant, ticks: u64) -> Option<Left> {
        (self.stay.tagging, self.stay.end) = (variant.tagging(), self.state.counts.ticks + ticks);
        let mut left = self.enter(mode, variant, ticks)?;
        while left == Left::Fallback {
            left = self.go_on(mode, Variant::Fallback(self.stay.tagging));
        }
        if std::mem::take(&mut self.state.needs_interpreter) && left == Left::Trap(Trap::Step) {
            left = self.go_on(mode, Variant::Interpreted(self.stay.tagging));
        }
        Some(left)
    }

    /// Runs another `variant` of the instruction that a block has given up on, if that fits in the stay.
    #[cold]
    fn go_on(&mut self, mode: Mode, variant: Variant) -> Left {
        self.enter(mode, variant, self.stay.end - self.state.counts.ticks).unwrap_or(Left::Trap(Trap::Step))
    }

    #[inline(always)]
    fn enter(&mut self, mode: Mode, variant: Variant, ticks: u64) -> Option<Left> {
        let pc = VirtAddr(self.state.pc());
        let mut context = context!(self, mode, alone: false);
        let is_hot = !std::mem::take(&mut self.is_in_cold_code);
        if is_hot && let Some(code) = self.cache.recent.code(Place::of(&context, mode, pc, variant), ticks) {
            return Some(self.run_compiled(code, mode, ticks));
        }
        let Ok((page, index, pool)) = self.cache.find(&mut context, mode, pc, variant) else {
            return Some(Left::Trap(Trap::Step));
        };
        let Entry { body, max_ticks, .. } = &page.blocks[index];
        match *body {
            Body::Probed => Some(Left::Trap(Trap::Step)),
            _ if u64::from(*max_ticks) > ticks => None,
            Body::Compiled(code) => Some(self.run_compiled(code, mode, ticks)),
            Body::Interpreted { .. } => {
                self.is_in_cold_code = true;
                self.tracking.interpreted += 1;
                Some(page.interpret(index, pool, self.interpreter, &mut context))
            }
        }
    }

    #[inline(always)]
    fn run_compiled(&mut self, code: Code, mode: Mode, ticks: u64) -> Left {
        match self.stay.deadline {
            Some(deadline) => self.run_intercepting(code, mode, deadline),
            None => self.cache.run(code, &mut context!(self, mode, alone: false), ticks),
        }
    }

    /// Runs the next instruction alone.
    fn step(&mut self, mode: Mode) -> ControlFlow<Stop> {
        let origin = Origin { pc: self.state.pc(), mode, counts: self.state.counts };
        self.accesses.clear();
        let mut context = context!(self, origin.mode, alone: true);
        let (block, head) = match self.cache.single(&mut context, origin.mode, VirtAddr(origin.pc)) {
            Ok(found) => found,
            Err(trap) => return self.trapped(origin, trap),
        };
        if context.log.is_none() {
            let left = self.interpreter.run(&Tables::of(block), &mut context);
            self.review_tracking(true);
            return if let Left::Trap(trap) = left { self.trapped(origin, trap) } else { Continue(()) };
        }

        let block = Arc::clone(block);
        let event = Event::Instruction { kind: head.kind, length: head.length, ir: &block };
        let wanted = self.state.interest.wants_instruction(origin.pc, head.kind, origin.mode.privilege);
        if wanted {
            self.show(origin, event, |probe, step, state| probe.before(step, state))?;
        }
        let left = self.interpreter.run(&Tables::of(&block), &mut context!(self, origin.mode, alone: true));
        self.review_tracking(true);
        match left {
            Left::Trap(trap) => self.trapped(origin, trap),
            _ => self.show_after(origin, event, wanted || self.state.interest.lone_instructions),
        }
    }

    fn trapped(&mut self, origin: Origin, trap: Trap) -> ControlFlow<Stop> {
        let fault = match trap {
            Trap::Fault(fault) => fault,
            Trap::Halt(halt) => return Break(Stop::Halt(*halt)),
            Trap::Step => unreachable!("the instruction already runs alone"),
        };
        match self.architecture.enter_exception(&mut context!(self, origin.mode, alone: true), fault) {
            Ok(ticks) => self.entered(origin, Event::Exception(fault), ticks),
            Err(halt) => Break(Stop::Halt(halt)),
        }
    }

    fn entered(&mut self, origin: Origin, event: Event<'_>, ticks: u16) -> ControlFlow<Stop> {
        self.state.counts.add(Cost { ticks: ticks.max(1), instructions: 1, branches: 1 });
        self.review_tracking(true);
        self.show_after(origin, event, self.state.interest.interrupts)
    }

    fn show_after(&mut self, origin: Origin, event: Event<'_>, wanted: bool) -> ControlFlow<Stop> {
        if wanted || self.accesses.iter().any(|access| self.state.interest.wants_access(access)) {
            self.show(origin, event, |probe, step, state| probe.after(step, state))?;
        }
        Continue(())
    }

    fn show(
        &mut self,
        Origin { pc, mode, counts }: Origin,
        event: Event<'_>,
        call: impl FnOnce(&mut dyn Probe, &Step<'_>, &mut State) -> Control,
    ) -> ControlFlow<Stop> {
        let Some(probe) = &mut self.probe else { return Continue(()) };
        let (processor, architecture, accesses) = (self.processor, self.architecture, &self.accesses);
        let (privilege, results) = (mode.privilege, Results(self.interpreter));
        let step = Step { processor, architecture, pc, privilege, counts, event, accesses, results };
        let control = call(&mut **probe, &step, self.state);
        self.state.follow_memory();
        self.review_tracking(true);
        match control {
            Control::Continue => {}
            Control::Reconsider => self.adopt_interest(),
            Control::Stop => return Break(Stop::Probe),
        }
        Continue(())
    }

    /// Asks the probe what it wants, and drops the blocks and translations that would hide it.
    fn adopt_interest(&mut self) {
        let new = self.probe.as_ref().map(|probe| probe.interest(self.processor)).unwrap_or_default();
        let old = std::mem::take(&mut self.state.interest);
        let shape = |it: &Interest| (it.every_instruction, it.privilege);
        if shape(&old) != shape(&new) || old.kinds != new.kinds {
            self.cache.clear(self.state);
        }
        for &address in old.addresses.symmetric_difference(&new.addresses) {
            self.cache.discard(self.state, VirtAddr(address));
        }
        if old.watches != new.watches || old.tagged_memory != new.tagged_memory {
            self.state.flush_tlb();
        }
        if old.tagged_memory != new.tagged_memory {
            self.state.memory.outside_writes = new.tagged_memory.then(Vec::new);
        }
        self.state.interest = new;
    }

    #[inline]
    pub(super) fn review_tracking(&mut self, exposed: bool) {
        if self.cache.translator.pass.is_some() {
            self.tracking.review(self.state, exposed);
        }
    }

    #[inline(always)]
    fn origin(&self) -> Origin {
        Origin { pc: self.state.pc(), mode: self.architecture.mode(self.state.registers()), counts: self.state.counts }
    }
}
