//! The probe of the memory check: it follows processes and threads, and hands on each instruction that is shown.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use sysemu_core::{Control, Event, Interest, PAGE_BYTES, Privilege, Probe, State, Step, VirtAddr, Watch};
use sysemu_guest::tracker::{
    AllocatorStep, Code, FramePosition, Function, GuestEvent, HeapTracking, Node, ProcessId, Subscription, Tracker,
};
use sysemu_guest::{Cpu, MemoryFault, Site};
use sysemu_ir::{Kind, Reg};
use sysemu_linux::{EFAULT, KERNEL_ALLOCATORS, Kernel, is_user_address};

use super::copiers::GuardedCopiers;
use super::error::Error;
use super::findings::Findings;
use super::guarded_strings::GuardedStrings;
use super::origins::{Origin, Origins};
use super::shadow::{Shadow, Target};
use super::tags::{Encoder, tags_of};
use super::{copiers, frames, returns, strings};
use crate::scope::{Obstacle, Unchecked};

/// These two follow the string functions in the subscription. They may be one and the same code.
pub(super) const COPIERS: [&str; 2] = ["memcpy", "memmove"];
/// Where the kernel's allocators begin in the subscription.
pub(super) const FIRST_ALLOCATOR: usize = strings::FUNCTIONS.len() + COPIERS.len();

#[derive(Clone)]
pub(super) struct Process {
    pub shadow: Shadow,
    /// Why it is not checked, if it is not.
    pub obstacle: Option<Obstacle>,
    /// Whether its program has yet to run an instruction.
    is_new: bool,
    /// Whether it has run user code, which the kernel's own threads never do.
    has_run: bool,
}

#[derive(Clone, Default)]
pub(super) struct Thread {
    /// The stack's top on entry to the allocator or the string function that it runs.
    pub trusted_from: Option<u64>,
    /// Whether a followed function has been called within that one, so that inner returns matter too.
    pub has_inner_call: bool,
    /// The tags at the two ends of the block that is being resized, where the allocator keeps its links once it is free.
    pub resized_ends: Vec<(u64, Vec<u8>)>,
    /// Where it was interrupted, and the tags of its flags. The kernel keeps those in a form with fewer tags.
    interrupted: Option<(u64, u128)>,
    /// Its stack pointer when it began.
    stack_base: Option<u64>,
    /// The address whose fault the kernel is handling for its user code.
    faulted_at: Option<u64>,
    /// The call stack of the system call that it is in.
    pub system_call: Option<(Code, Node)>,
    /// The last fault of that call on a process's memory.
    pub kernel_fault: Option<MemoryFault>,
    /// The fault that it has not come back from.
    pub last_fault: Option<(Site, (Code, Node), MemoryFault)>,
}

pub(super) struct Checker {
    pub tracker: Tracker,
    pub kernel: Arc<Kernel>,
    pub user_accesses: Arc<FxHashSet<u64>>,
    pub copiers: Arc<GuardedCopiers>,
    pub strings: Arc<GuardedStrings>,
    /// The string functions that were entered and cannot be guarded.
    pub unguarded: FxHashSet<Code>,
    /// Whether each call that has reached a copier names `memcpy`.
    pub memcpy_calls: FxHashMap<Code, bool>,
    pub processes: FxHashMap<ProcessId, Process>,
    pub threads: FxHashMap<u32, Thread>,
    /// The size that each open call of a kernel's allocator asks for, and its first instruction, by when it began.
    pub kernel_calls: FxHashMap<u64, (u64, u64)>,
    pub findings: Findings,
    pub origins: Option<Origins>,
    pub encoder: Encoder,
    pub unchecked: Vec<Unchecked>,
    pub programs: u64,
    pub allocations: u64,
    pub possibly_lost_bytes: u64,
    pub has_new_watches: bool,
}

impl Checker {
    /// `has_kernel_heap` says whether the kernel's blocks and pages begin undefined.
    pub fn subscription(has_kernel_heap: bool) -> Subscription {
        let names = strings::FUNCTIONS.iter().map(|&(name, ..)| name).chain(COPIERS);
        let function = |name: &str| Function { name: name.into(), is_symbol: true, returns: false, in_kernel: false };
        let allocator = |(name, _)| Function { returns: true, in_kernel: true, ..function(name) };
        let allocators = KERNEL_ALLOCATORS.into_iter().filter(|_| has_kernel_heap).map(allocator);
        let functions = names.map(function).chain(allocators).collect();
        let (heap, freed_pages) = (HeapTracking::Checked, has_kernel_heap);
        Subscription { exits: true, system_calls: true, functions, heap, freed_pages, ..Subscription::default() }
    }

    pub fn new(
        tracker: Tracker,
        kernel: Arc<Kernel>,
        user_accesses: Arc<FxHashSet<u64>>,
        origins: Option<Origins>,
        encoder: Encoder,
    ) -> Self {
        let (processes, threads, findings, unchecked, programs, allocations, possibly_lost_bytes) = Default::default();
        Self {
            tracker,
            kernel,
            user_accesses,
            copiers: Arc::default(),
            strings: Arc::default(),
            unguarded: FxHashSet::default(),
            memcpy_calls: FxHashMap::default(),
            processes,
            threads,
            kernel_calls: FxHashMap::default(),
            findings,
            origins,
            encoder,
            unchecked,
            programs,
            allocations,
            possibly_lost_bytes,
            has_new_watches: false,
        }
    }

    /// A process that began before the check did has blocks that are not known.
    pub fn process(&mut self) -> &mut Process {
        let unknown = || Process {
            shadow: Shadow::default(),
            obstacle: Some(Obstacle::BeganEarlier),
            is_new: false,
            has_run: false,
        };
        self.processes.entry(self.tracker.threads.memory_owner()).or_insert_with(unknown)
    }

    pub fn thread(&mut self) -> &mut Thread {
        self.threads.entry(self.tracker.threads.current.id).or_default()
    }

    /// Whether errors of the current process count. Others that can be are still followed, for what they pass on.
    pub fn is_reported(&mut self) -> bool {
        self.tracker.threads.is_chosen() && self.process().obstacle.is_none()
    }

    /// Notes an error of the code that is about to run.
    pub fn report_here(&mut self, step: &Step<'_>, cpu: Cpu, error: Error) {
        if self.is_reported() {
            let stack = self.tracker.threads.call_stack(cpu);
            self.findings.add(&self.tracker.threads, Site::of(step), stack, error);
        }
    }

    /// Notes an error of the system call that is under way.
    pub fn report_in_system_call(&mut self, step: &Step<'_>, error: Error) {
        if let Some(stack) = self.thread().system_call {
            self.findings.add(&self.tracker.threads, Site::of(step), stack, error);
        }
    }

    /// Forgets a process, and notes it if it was wanted and could not be checked.
    pub fn note_unchecked(&mut self, id: ProcessId) {
        let (threads, process) = (&self.tracker.threads, self.processes.remove(&id));
        if let Some(obstacle) = process.filter(|it| it.has_run && threads.has_chosen(id)).and_then(|it| it.obstacle) {
            Unchecked::add(&mut self.unchecked, threads.context(id), obstacle);
        }
    }

    fn handle(&mut self, events: Vec<GuestEvent>, step: &Step<'_>, target: &mut Target) {
        if events.is_empty() {
            return;
        }
        if self.process().obstacle.is_none() {
            self.enter_functions(&events, step, target);
            self.follow_heap(&events, step, target);
        }
        for event in events {
            match event {
                GuestEvent::Fork { child, is_thread: true } => _ = self.threads.insert(child, Thread::default()),
                GuestEvent::Fork { child, .. } => self.fork(child),
                GuestEvent::Exec => {
                    *self.thread() = Thread::default();
                    *self.process() =
                        Process { shadow: Shadow::default(), obstacle: None, is_new: true, has_run: false };
                    self.processes.retain(|&id, _| self.tracker.threads.is_live(id));
                }
                GuestEvent::NewHasFailed => (self.thread().trusted_from, target.state.is_alternate) = (None, false),
                GuestEvent::Exit(exit) => self.exit(&exit, step, target),
                GuestEvent::SystemCall(call) => self.enter_system_call(call, step, target),
                GuestEvent::SystemCallReturn(call, result) => {
                    match result {
                        Ok(result) => self.leave_system_call(call, result, step, target),
                        Err(EFAULT) => self.report_refusal(step),
                        Err(_) => {}
                    }
                    let thread = self.thread();
                    (thread.system_call, thread.kernel_fault) = (None, None);
                }
                _ if step.privilege != Privilege::User => self.follow_kernel_heap(&event, target),
                _ => {}
            }
        }
    }

    fn fork(&mut self, child: u32) {
        let parent = self.processes.get(&self.tracker.threads.memory_owner()).cloned();
        self.processes.extend(self.tracker.threads.process_of(child).zip(parent));
        let thread = self.thread().clone();
        self.threads.insert(child, thread);
    }

    /// Follows an interrupt or an exception.
    fn enter_kernel(&mut self, step: &Step<'_>, target: &mut Target) {
        let fault = if let Event::Exception(fault) = step.event { MemoryFault::of(fault) } else { None };
        let address = fault.and_then(|it| it.address).filter(|&it| is_user_address(VirtAddr(it)));
        if step.privilege == Privilege::User {
            let tags = flag_tags(target).map_or(0, |register| target.state.registers().get_wide(register));
            self.thread().interrupted = Some((step.pc, tags));
            if let Some(fault) = fault.filter(|_| self.is_reported()) {
                self.note_user_fault(step, target, fault);
                self.thread().faulted_at = address;
            }
        } else if address.is_some() {
            self.thread().kernel_fault = fault;
        }
        if let (Some(address), Some(process)) = (address, self.processes.get_mut(&self.tracker.threads.memory_owner()))
        {
            process.shadow.note_fault(address);
        }
    }

    fn note_user_fault(&mut self, step: &Step<'_>, target: &mut Target, fault: MemoryFault) {
        let Some(position) = FramePosition::interrupted(step.pc, target.cpu()) else { return };
        let trace = self.tracker.threads.trace_from(target.cpu(), position);
        let stack = self.tracker.threads.intern(&trace);
        self.thread().last_fault = Some((Site::of(step), stack, fault));
        let (base, top) = (self.thread().stack_base.unwrap_or(0), position.top);
        if let Some(address) = fault.address.filter(|_| !fault.was_present)
            && (top.saturating_sub(PAGE_BYTES as u64)..VirtAddr(base).page_start().0).contains(&address)
            && !self.process().shadow.heap_areas.contains(&address)
            && self.is_fresh_stack(target.state, address, top..base)
        {
            self.process().shadow.add_stack_page(address);
        }
    }

    /// Whether `address` is in a page that was never touched, of the stack whose `used` part is given.
    fn is_fresh_stack(&self, state: &State, address: u64, used: Range<u64>) -> bool {
        let guest = self.kernel.guest(state);
        let Some(process) = guest.current().map(|thread| thread.process) else { return false };
        // The first thread's stack grows down on demand, so nothing else may lie in between.
        let mut mappings = guest.mappings(&process).into_iter();
        let first = mappings.find(|it| it.addresses.end > address.min(used.start));
        first.is_some_and(|it| it.addresses.contains(&used.end)) && !guest.has_touched(&process, address)
    }

    /// Follows a return from the kernel to any code.
    fn leave_kernel(&mut self, target: &mut Target) {
        if let Some(process) = self.processes.get_mut(&self.tracker.threads.memory_owner()) {
            self.has_new_watches |= process.shadow.settle_faults(target);
        }
        if target.cpu().privilege() != Privilege::User {
            return;
        }
        let (pc, top) = (target.cpu().pc(), target.cpu().stack_top());
        self.process().has_run = true;
        if std::mem::take(&mut self.process().is_new) {
            self.process().obstacle = self.tracker.threads.opaque_runtime(target.state).map(Obstacle::Runtime);
            self.programs += u64::from(self.is_reported());
        }
        let thread = self.thread();
        (thread.stack_base, thread.last_fault) = (thread.stack_base.or(Some(top)), None);
        let tags = thread.interrupted.take().filter(|&(at, _)| at == pc).map_or(0, |(_, tags)| tags);
        let (is_trusted, faulted_at) = (thread.trusted_from.is_some(), thread.faulted_at.take());
        flag_tags(target).into_iter().for_each(|register| target.state.registers_mut().set_wide(register, tags));
        target.state.is_alternate = is_trusted;
        self.choose_returns(target.state);
        copiers::excuse(target.state, None);
        if let Some(address) = faulted_at {
            self.process().shadow.end_fault(address);
            self.has_new_watches |= !is_trusted && self.process().shadow.watch(address);
        }
    }

    fn choose_returns(&mut self, state: &mut State) {
        let thread = self.thread();
        returns::show_from(state, thread.trusted_from.filter(|_| !thread.has_inner_call).unwrap_or(0));
    }

    fn show_inner_returns(&mut self, state: &mut State) {
        self.thread().has_inner_call = true;
        self.choose_returns(state);
    }

    /// Trust ends with the function that it began with.
    fn leave_function(&mut self, target: &mut Target, new_top: u64) {
        if self.thread().trusted_from.take_if(|&mut from| new_top > from).is_some() {
            target.state.is_alternate = false;
            let result = target.cpu().convention().result_registers()[0];
            target.state.registers_mut().set_wide(result.tags(), 0);
        }
    }

    /// Notes whose frames have been made since the last instruction that was shown.
    fn follow_frames(&mut self, cpu: Cpu) {
        let Some(origins) = &mut self.origins else { return };
        for (bytes, owner) in frames::take_logged() {
            origins.set(cpu, bytes, Some(Origin::Stack(self.tracker.threads.code(cpu.state, owner))));
        }
    }

    /// Bytes that have been given new tags lose their origins.
    fn follow_marks(&mut self, target: Target) {
        if let Some(origins) = &mut self.origins {
            target.marked.into_iter().flatten().for_each(|range| origins.set_physical(range, None));
        }
    }

    fn finish(&mut self, target: Target) -> Control {
        self.follow_marks(target);
        let control = if std::mem::take(&mut self.has_new_watches) { Control::Reconsider } else { Control::Continue };
        control.max(self.tracker.control())
    }

    fn target<'a>(&self, step: &Step<'a>, state: &'a mut State) -> Target<'a> {
        Target { architecture: step.architecture, state, marked: self.origins.as_ref().map(|_| Vec::new()) }
    }
}

fn flag_tags(target: &Target) -> Option<Reg> {
    let flags = target.architecture.layout().flags;
    flags.map(|register| tags_of(register, flags))
}

impl Probe for Checker {
    fn interest(&self, _: usize) -> Interest {
        let watched = self.processes.values().flat_map(|process| process.shadow.watched.iter().cloned());
        let watches = watched.map(|range| Watch { range, physical: false, reads: true, writes: false }).collect();
        let mut interest = Interest { interrupts: true, lone_instructions: true, watches, ..self.tracker.interest() };
        interest.addresses.retain(|&address| self.copiers.at(address).is_none() && self.strings.at(address).is_none());
        interest
    }

    fn intercept(&mut self, step: &Step<'_>, state: &mut State) -> bool {
        let Some((call, events)) = self.tracker.intercept(step, state) else { return false };
        self.follow_frames(Cpu::at(step, state));
        let mut target = self.target(step, state);
        if !events.is_empty() && self.process().obstacle.is_none() {
            self.follow_heap(&events, step, &mut target);
        }
        self.tracker.reuse(events);
        match call {
            AllocatorStep::Return => {
                let top = target.cpu().stack_top();
                self.leave_function(&mut target, top + 1);
            }
            _ if !target.state.is_alternate => self.trust(&mut target),
            AllocatorStep::Enter => self.show_inner_returns(target.state),
            AllocatorStep::Inner => {}
        }
        self.follow_marks(target);
        true
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        self.tracker.follow_cpu(state);
        self.follow_frames(Cpu::at(step, state));
        let (events, mut target) = (self.tracker.before(step, state), self.target(step, state));
        if step.privilege == Privilege::User && target.state.is_alternate {
            self.show_inner_returns(target.state);
        }
        self.handle(events, step, &mut target);
        if matches!(step.event, Event::Instruction { kind: Kind::SystemCall, .. }) && self.is_reported() {
            self.thread().system_call = Some(self.tracker.threads.call_stack(target.cpu()));
        }
        if step.privilege == Privilege::User && !target.state.is_alternate && self.tracker.is_in_allocator(target.cpu())
        {
            self.trust(&mut target);
        }
        self.finish(target)
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        self.tracker.follow_cpu(state);
        self.follow_frames(Cpu::at(step, state));
        let mut target = self.target(step, state);
        let Event::Instruction { kind, ir, .. } = step.event else {
            self.enter_kernel(step, &mut target);
            self.tracker.after(step, target.state);
            return self.finish(target);
        };
        if step.privilege == Privilege::User && !target.state.is_alternate {
            self.check_guarded_call(step, &mut target);
        }
        self.check_instruction(step, kind, ir, &mut target);
        let events = self.tracker.after(step, target.state);
        if kind == Kind::SystemReturn {
            self.leave_kernel(&mut target);
        }
        self.handle(events, step, &mut target);
        if kind == Kind::Return && step.privilege == Privilege::User {
            let top = target.cpu().stack_top();
            self.leave_function(&mut target, top);
        }
        self.finish(target)
    }
}
