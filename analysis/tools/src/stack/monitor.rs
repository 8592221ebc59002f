//! The first pass, which notices that something is wrong.

use sysemu_core::{Control, Event, Interest, PhysAddr, Privilege, Probe, State, Step};
use sysemu_guest::{Cpu, Guest, Instant, Isa, OpaqueRuntime, Site, Tasks, little_endian};
use sysemu_ir::Kind;

use super::callers::{Callers, LONG_JUMPS, Overwritten};
use super::depth::Depth;
use super::jumps::Transfer;
use super::report::{StackFinding, StackProblem};
use crate::scope::{OpaquePrograms, Tool};
use sysemu_guest::tracker::{
    Activation, Context, FramePosition, Function, GuestEvent, Slot, Subscription, Threads, Tracker,
};

/// A guest that has lost its way goes wrong without end, and only the beginning is of use.
const MAX_FINDINGS: usize = 32;
/// A return address that is further above the stack pointer is on another stack.
const FRAME_REACH: u64 = 8 << 20;

/// A finding that still lacks its time, and its cause.
pub(super) struct PendingFinding {
    pub finding: StackFinding,
    pub site: Site,
    pub damage: Option<Damage>,
    /// What makes two findings the same.
    key: (std::mem::Discriminant<StackProblem>, u64),
    /// When the activation that was counted last began.
    last_born: Option<u64>,
}

/// A return address that has changed since the instruction count `born`.
pub(super) struct Damage {
    pub slot: Slot,
    pub physical: PhysAddr,
    pub born: u64,
}

pub(super) struct Monitor {
    tracker: Tracker,
    depth: Option<Depth>,
    tasks: Option<Tasks>,
    transfer: Option<Transfer>,
    callers: Callers,
    pub returns_checked: u64,
    pub pending: Vec<PendingFinding>,
    pub is_complete: bool,
    pub opaque: OpaquePrograms,
}

impl Monitor {
    pub fn subscription() -> Subscription {
        let function = |name: &str| Function { name: name.into(), is_symbol: true, returns: false, in_kernel: false };
        Subscription { functions: LONG_JUMPS.map(function).into(), ..Subscription::default() }
    }

    pub fn new(tracker: Tracker, guest: &Guest, processor: usize, cpu: Cpu) -> Self {
        let depth = guest.unguarded_stack(processor, cpu).map(|layout| Depth::new(layout, cpu));
        let tasks = Tasks::new(&tracker.threads, cpu);
        Self {
            tracker,
            depth,
            tasks,
            transfer: None,
            callers: Callers::default(),
            returns_checked: 0,
            pending: Vec::new(),
            is_complete: true,
            opaque: OpaquePrograms::default(),
        }
    }

    /// This mote, if the depth of its stack cannot be checked.
    pub fn unmeasured_mote(&self) -> Option<&Context> {
        let threads = &self.tracker.threads;
        (self.tasks.is_some() && self.depth.is_none()).then(|| threads.context(threads.current.process))
    }

    /// The running function's activation, and its return address.
    fn innermost(&self, privilege: Privilege) -> Option<(Activation, Slot)> {
        let activation = *self.tracker.threads.current.stack.innermost().filter(|it| it.privilege == privilege)?;
        Some((activation, activation.slot?))
    }

    /// Checks the return address that a return has read. Returns whether it was overwritten.
    ///
    /// A return through any other place switches stacks, or ends an exception.
    fn check_return(&mut self, step: &Step<'_>, state: &State) -> bool {
        let (Some(read), Some((activation, slot))) = (step.accesses.first(), self.innermost(step.privilege)) else {
            return false;
        };
        self.returns_checked += u64::from(read.address.0 == slot.address);
        let found = little_endian(&read.bytes);
        let is_overwritten = read.address.0 == slot.address && found != slot.saved;
        if is_overwritten {
            self.note_damage(Site::of(step), Cpu::at(step, state), (activation, slot, found));
        }
        is_overwritten
    }

    /// Checks the return address of a function that makes a call. It may never use it: a stack protector aborts first.
    fn check_caller(&mut self, step: &Step<'_>, state: &State) {
        let Some((activation, slot)) = self.innermost(step.privilege) else { return };
        let cpu = Cpu::at(step, state);
        // An unwinder takes on the return address of the frame that it is about to resume.
        let is_unwinding = |found| self.tracker.threads.current.stack.returns_to(found);
        if slot.address.wrapping_sub(cpu.stack_top()) < FRAME_REACH
            && let Some(found) = cpu.read(slot.address, slot.length).filter(|&found| found != slot.saved)
            && !self.tracker.threads.has_moved_return_address(slot, step, cpu)
            && !is_unwinding(found)
        {
            self.note_damage(Site::of(step), cpu, (activation, slot, found));
        }
    }

    /// Checks the return addresses of all callers, where the code that runs may never come back to them.
    fn check_callers(&mut self, site: Site, cpu: Cpu, position: Option<FramePosition>, is_last: bool) {
        if self.tracker.threads.is_chosen()
            && (position.is_some() || cpu.isa() == Isa::Avr)
            && let Some(damaged) = self.callers.overwritten(&mut self.tracker.threads, cpu, position, is_last)
        {
            self.note_damage(site, cpu, damaged);
        }
    }

    /// The same before the next instruction.
    pub fn check_callers_here(&mut self, processor: usize, cpu: Cpu, is_last: bool) {
        let position = self.tracker.threads.is_in_process(cpu.privilege()).then(|| FramePosition::of(cpu));
        self.check_callers(Site { processor, counts: cpu.state.counts, pc: cpu.pc() }, cpu, position, is_last);
    }

    fn note_damage(&mut self, site: Site, cpu: Cpu, (activation, slot, found): Overwritten) {
        let problem = StackProblem::ReturnAddress {
            address: cpu.isa().pointer_to(slot.address),
            expected: cpu.isa().return_target(slot.saved),
            found: cpu.isa().return_target(found),
            overwrite: None,
            input: None,
            input_offset: None,
        };
        let damage = cpu.physical(slot.address).map(|physical| Damage { slot, physical, born: activation.born });
        self.note((site, activation.privilege), cpu.state, problem, activation.site, damage);
    }

    fn check_transfer(&mut self, transfer: Transfer, step: &Step<'_>, state: &State) {
        match transfer.kind {
            Kind::Return if self.check_return(step, state) => return,
            Kind::Call if matches!(step.event, Event::Instruction { .. }) => self.check_caller(step, state),
            _ => {}
        }
        if let Some(target) = transfer.tainted_target(&mut self.tracker.threads, step, state) {
            self.note((Site::of(step), step.privilege), state, StackProblem::TaintedJump { target }, step.pc, None);
        }
    }

    fn note(
        &mut self,
        (site, privilege): (Site, Privilege),
        state: &State,
        problem: StackProblem,
        place: u64,
        damage: Option<Damage>,
    ) {
        let in_process = self.tracker.threads.is_in_process(privilege);
        if in_process && self.opaque.holds(&self.tracker.threads, state, OpaqueRuntime::rewrites_stacks) {
            return;
        }
        let (key, context) = (
            (std::mem::discriminant(&problem), place),
            self.tracker.threads.context(self.tracker.threads.current.process),
        );
        let is_same = |it: &&mut PendingFinding| it.key == key && it.finding.context == *context;
        if let Some(known) = self.pending.iter_mut().find(is_same) {
            // One damaged return address may be seen at several calls, and then at the return.
            let born = |damage: &Option<Damage>| damage.as_ref().map(|damage| damage.born);
            known.finding.occurrences += u64::from(damage.is_none() || born(&damage) != known.last_born);
            known.last_born = born(&damage);
        } else if self.pending.len() < MAX_FINDINGS {
            let (context, code) = (context.clone(), self.tracker.threads.code(state, site.pc));
            let stack = self.tracker.threads.describe(code, self.tracker.threads.current.stack.node());
            let finding = StackFinding { problem, at: Instant::default(), context, stack, occurrences: 1 };
            let last_born = damage.as_ref().map(|damage| damage.born);
            self.pending.push(PendingFinding { finding, site, damage, key, last_born });
        } else {
            self.is_complete = false;
        }
    }
}

impl Probe for Monitor {
    fn interest(&self, _: usize) -> Interest {
        let mut interest = self.tracker.interest();
        self.depth.iter().for_each(|depth| depth.add_to(&mut interest));
        self.tasks.iter().for_each(|tasks| tasks.add_to(&mut interest));
        interest
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        self.tasks.iter_mut().for_each(|tasks| tasks.before(step, Cpu::at(step, state)));
        let is_jumping = self.tracker.before(step, state).iter().any(|event| matches!(event, GuestEvent::Call(_)));
        if is_jumping || matches!(step.event, Event::Instruction { kind: Kind::SystemCall, .. }) {
            self.check_callers_here(step.processor, Cpu::at(step, state), false);
        }
        self.transfer = Transfer::of(step, state).filter(|_| self.tracker.threads.is_chosen());
        self.tracker.control()
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        self.tracker.follow_cpu(state);
        self.tasks.iter_mut().for_each(|tasks| tasks.after(&mut self.tracker.threads, step, Cpu::at(step, state)));
        let (cpu, threads) = (Cpu::at(step, state), &mut self.tracker.threads);
        let in_process = threads.is_in_process(step.privilege) && threads.is_chosen();
        if let Some(damaged) = in_process.then(|| self.callers.follow(threads, step, cpu)).flatten() {
            self.note_damage(Site::of(step), cpu, damaged);
        }
        self.tracker.threads.unwind(step, cpu);
        // A mote's vector 0 is a reset.
        if matches!(step.event, Event::Exception(_) | Event::Interrupt(1..)) {
            let position = in_process.then(|| FramePosition::interrupted(step.pc, cpu)).flatten();
            self.check_callers(Site::of(step), cpu, position, false);
        }
        if let Some(transfer) = self.transfer.take().filter(|transfer| transfer.pc == step.pc) {
            self.check_transfer(transfer, step, state);
        }
        if let (Some(depth), Some(tasks)) = (&mut self.depth, &self.tasks)
            && let Some(overflow) = depth.check(&self.tracker.threads, tasks, step.pc, Cpu::at(step, state))
        {
            let task = tasks.current();
            self.note((Site::of(step), step.privilege), state, overflow, task as u64, None);
        }
        self.tracker.after(step, state);
        self.tracker.control()
    }
}

impl Tool for Monitor {
    fn threads(&self) -> &Threads {
        &self.tracker.threads
    }
}
