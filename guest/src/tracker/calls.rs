//! What happens at a breakpoint: followed functions are entered and left.

use smallvec::SmallVec;
use sysemu_core::{Event, Privilege, State, Step};
use sysemu_ir::Kind;

use super::allocators::HeapFunction;
use super::dispatch::Tracker;
use super::heap::HeapCall;
use super::modules::Code;
use super::open_calls::Callee;
use super::subscription::{Call, Family, GuestEvent, HeapTracking, Subscription};
use super::symbols::{Breakpoints, Entry};
use crate::abi::Cpu;

/// What an instruction means to the allocator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AllocatorStep {
    Enter,
    /// It is the first of a function that the allocator has called itself.
    Inner,
    Return,
}

impl Tracker {
    /// Takes the place of [`before`](Self::before) and [`after`](Self::after), under [`HeapTracking::Checked`], for an
    /// instruction that does nothing but enter the allocator or leave it. For any other it does nothing.
    pub fn intercept(&mut self, step: &Step<'_>, state: &State) -> Option<(AllocatorStep, Vec<GuestEvent>)> {
        let (cpu, Event::Instruction { kind, .. }) = (Cpu::at(step, state), step.event) else { return None };
        self.follow_cpu(state);
        let Subscription { heap: HeapTracking::Checked, stacks: false, .. } = self.subscription else { return None };
        let breakpoints = &self.threads.process().breakpoints;
        if step.privilege != Privilege::User
            || !self.is_in_user_code()
            || self.threads.current.entering.is_some()
            || breakpoints.return_addresses.contains(&step.pc)
        {
            return None;
        }
        match (kind, breakpoints.entries.get(&step.pc).map(Vec::as_slice)) {
            (Kind::Return, None) => {
                let return_address = cpu.convention().return_address(cpu)?;
                let call = self.threads.current.calls.leave_allocator(cpu.stack_top(), return_address)?;
                let mut events = std::mem::take(&mut self.spare_events);
                self.leave(call, cpu, &mut events);
                Some((AllocatorStep::Return, events))
            }
            (Kind::Plain | Kind::Call | Kind::IndirectJump, Some(entries @ &[Entry::Heap(function, family), ..]))
                if entries.iter().all(|entry| matches!(entry, Entry::Heap(..))) =>
            {
                if self.is_in_allocator(cpu) {
                    return Some((AllocatorStep::Inner, std::mem::take(&mut self.spare_events)));
                }
                let return_address = cpu.convention().return_address(cpu)?;
                let mut events = std::mem::take(&mut self.spare_events);
                let call = Callee::Allocator(self.begin_heap_call((function, family), cpu, &mut events));
                self.threads.current.calls.open(cpu.stack_top(), return_address, call, |_| false);
                Some((AllocatorStep::Enter, events))
            }
            _ => None,
        }
    }

    /// Takes back the events of an interception, which spares the next one an allocation.
    #[inline]
    pub fn reuse(&mut self, mut events: Vec<GuestEvent>) {
        events.clear();
        self.spare_events = events;
    }

    /// Whether a followed function, or an inlined copy of one, begins at `pc` for the current thread.
    pub fn is_function_entry(&self, pc: u64, privilege: Privilege) -> bool {
        let entries = self.breakpoints(privilege).entries.get(&pc);
        entries.into_iter().flatten().any(|entry| matches!(entry, Entry::Function(_)))
    }

    /// Whether the current thread runs its allocator's own code.
    pub fn is_in_allocator(&self, cpu: Cpu) -> bool {
        let call = self.threads.current.calls.allocator_above(cpu.stack_top());
        call.is_some_and(|(top, return_address)| is_under_way(cpu, top, return_address))
    }

    /// Reports the return of a call that is under way in the current thread's user code. Its `return_address` lies at
    /// `stack_top`.
    pub fn await_return(&mut self, stack_top: u64, return_address: u64) {
        self.has_new_interest |= self.threads.process_mut().breakpoints.return_addresses.insert(return_address);
        let is_same = |callee: &Callee| matches!(callee, Callee::Awaited(_));
        self.threads.current.calls.open(stack_top, return_address, Callee::Awaited(stack_top), is_same);
    }

    pub(super) fn breakpoints(&self, privilege: Privilege) -> &Breakpoints {
        if self.threads.is_in_process(privilege) { &self.threads.process().breakpoints } else { &self.resident }
    }

    /// Is called before the instruction at a breakpoint.
    pub(super) fn reach(&mut self, cpu: Cpu, events: &mut Vec<GuestEvent>) {
        let (pc, stack_top) = (cpu.pc(), cpu.stack_top());
        self.finish_calls(cpu, events);
        let entries = self.breakpoints(cpu.privilege()).entries.get(&pc);
        let entries = SmallVec::<[Entry; 4]>::from_slice(entries.map_or(&[], Vec::as_slice));
        // An instruction that faults is shown again.
        if entries.is_empty() || self.threads.current.entering.replace((pc, stack_top)) == Some((pc, stack_top)) {
            return;
        }
        for entry in entries {
            match entry {
                Entry::Function(function) => self.enter_function(function, cpu, events),
                Entry::Resolver => _ = self.open(cpu, Callee::Resolver(pc), |_| false),
                Entry::NewHasFailed => {
                    if self.is_in_allocator(cpu) && self.threads.current.calls.fail_new(stack_top) {
                        events.push(GuestEvent::NewHasFailed);
                    }
                }
                Entry::Heap(function, family) => self.enter_allocator((function, family), cpu, events),
            }
        }
    }

    /// Ends the calls that have returned to where `cpu` is.
    pub(super) fn finish_calls(&mut self, cpu: Cpu, events: &mut Vec<GuestEvent>) {
        let Some(frame) = self.threads.current.calls.returning_to(cpu.pc(), cpu.stack_top()) else { return };
        while let Some(callee) = self.threads.current.calls.leave(frame) {
            self.leave(callee, cpu, events);
        }
    }

    fn enter_function(&mut self, function: usize, cpu: Cpu, events: &mut Vec<GuestEvent>) {
        let call = Call { function, entered: cpu.state.counts.instructions, stack_top: cpu.stack_top() };
        // A loop may lead back to the first instruction.
        let is_same = |callee: &Callee| matches!(callee, Callee::Function(other) if other.function == function);
        if !self.subscription.functions[function].returns || self.open(cpu, Callee::Function(call), is_same) {
            events.push(GuestEvent::Call(call));
        }
    }

    fn enter_allocator(&mut self, function: (HeapFunction, Family), cpu: Cpu, events: &mut Vec<GuestEvent>) {
        let tracking = self.subscription.heap;
        let is_paired = tracking >= HeapTracking::Blocks || !matches!(function.0, HeapFunction::Free(_));
        if is_paired && self.is_in_allocator(cpu) {
            return;
        }
        let call = self.begin_heap_call(function, cpu, events);
        if tracking == HeapTracking::Checked {
            let Some(return_address) = cpu.convention().return_address(cpu) else { return };
            self.threads.current.calls.open(cpu.stack_top(), return_address, Callee::Allocator(call), |_| false);
        } else if is_paired {
            self.open(cpu, Callee::Allocator(call), |_| false);
        }
    }

    fn begin_heap_call(
        &mut self,
        function: (HeapFunction, Family),
        cpu: Cpu,
        events: &mut Vec<GuestEvent>,
    ) -> HeapCall {
        let tracking = self.subscription.heap;
        let made_by = match tracking {
            HeapTracking::Checked if !self.subscription.skips_heap_stacks => self.threads.call_stack(cpu),
            HeapTracking::Blocks => (self.threads.code(cpu.state, cpu.pc()), self.threads.current.stack.node()),
            _ => (Code::unknown(cpu.pc()), self.threads.current.stack.node()),
        };
        let function = self.as_retried(function, cpu);
        self.threads.heap_mut().enter(function, tracking, made_by, cpu, events)
    }

    /// The `malloc` with which a failed `operator new` tries again makes a block of that one's family.
    fn as_retried(&self, (function, family): (HeapFunction, Family), cpu: Cpu) -> (HeapFunction, Family) {
        let retried = self.threads.current.calls.retried_at(cpu.stack_top()).filter(|&(_, top, return_address)| {
            matches!((function, family), (HeapFunction::Allocate(_) | HeapFunction::AllocateInto, Family::Malloc))
                && is_under_way(cpu, top, return_address)
        });
        (function, retried.map_or(family, |(family, ..)| family))
    }

    /// Awaits the return of the function that is being entered, unless that is done. Returns whether it is new.
    fn open(&mut self, cpu: Cpu, callee: Callee, is_same: impl Fn(&Callee) -> bool) -> bool {
        let Some(return_address) = cpu.convention().return_address(cpu) else { return false };
        let is_in_process = self.threads.is_in_process(cpu.privilege());
        let breakpoints = if is_in_process { &mut self.threads.process_mut().breakpoints } else { &mut self.resident };
        self.has_new_interest |= breakpoints.return_addresses.insert(return_address);
        self.threads.current.calls.open(cpu.stack_top(), return_address, callee, is_same)
    }

    fn leave(&mut self, callee: Callee, cpu: Cpu, events: &mut Vec<GuestEvent>) {
        match callee {
            Callee::Function(call) => events.push(GuestEvent::Return(call)),
            Callee::Awaited(stack_top) => events.push(GuestEvent::AwaitedReturn { stack_top }),
            Callee::FailedNew(..) => {}
            Callee::Resolver(resolver) => {
                let target = cpu.convention().result(cpu);
                if self.threads.process_mut().breakpoints.resolved.insert(resolver, target) != Some(target) {
                    self.locate(cpu.state);
                }
            }
            Callee::Allocator(call) => {
                let keeps_all = self.subscription.heap >= HeapTracking::Blocks;
                self.threads.heap_mut().leave(call, keeps_all, cpu, events);
            }
        }
    }
}

/// Whether a call still has its return address at `top`. An exception may have skipped the return.
fn is_under_way(cpu: Cpu, top: u64, return_address: u64) -> bool {
    cpu.read(top, cpu.convention().word_bytes()) == Some(return_address)
}
