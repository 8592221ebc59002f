//! The probe that watches the user code of a Linux guest.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use sysemu_core::{Architecture, Control, Event, Interest, Privilege, Probe, State, Step};
use sysemu_guest::Cpu;
use sysemu_ir::Kind;
use sysemu_replay::Recording;

use super::clock::ThreadIndex;
use super::code_set::CodeSet;
use super::detector::{Conflict, Edge, RaceMode};
use super::findings::{Findings, Names};
use super::instructions::{Classifier, InstructionInfo};
use super::library::{Hook, Role};
use super::origins::{CodeIndex, Origin, Origins};
use super::process::Process;
use super::report::{Race, RaceKind};
use super::source::Atomicity;
use super::wakeups::SIGNALS;
use crate::copier::hides_accesses;
use crate::log::{Entry, LogPass, Logged, clear_log, interest_with_log, read_log};
use crate::scope::{Pass, Stretch, Tool, ToolError, Unchecked};
use sysemu_guest::tracker::{
    Call, CodeGeneration, Function, GuestEvent, HeapTracking, ModuleId, ProcessId, Subscription, Threads, Tracker,
};

enum Action {
    /// The bytes, and whether they are written.
    Access(Range<u64>, bool),
    /// With a place on the stack, at or below its top.
    Jump(Kind, u64),
}

pub(super) struct ThreadWatch {
    tracker: Tracker,
    /// By the index of its function.
    hooks: Vec<Hook>,
    mode: RaceMode,
    classifier: Classifier,
    processes: FxHashMap<ProcessId, Process>,
    /// The files whose atomic variables a process knows of.
    scanned: FxHashSet<(ProcessId, ModuleId)>,
    /// The process that was last watched, and the generation of its code.
    code: Option<(ProcessId, CodeGeneration)>,
    /// Instructions of that code which are the program's own, and not atomic.
    ordinary: CodeSet,
    origins: Origins,
    /// The thread whose code runs, if it is watched: it is chosen, and its process has had another.
    watched: Option<ThreadIndex>,
    is_in_allocator: bool,
    pub findings: Findings,
}

impl ThreadWatch {
    pub fn run(pass: &mut Pass, mode: RaceMode) -> Result<(Stretch, Vec<Self>), ToolError> {
        let recording = pass.scope.replay.recording();
        pass.start_log(LogPass::Accesses);
        let make = |tracker, _: &_, _, _: Cpu| Self::new(tracker, mode, recording.clone());
        let (stretch, mut watches) = pass.run(Self::subscription(), make)?;
        watches.iter_mut().for_each(|watch| watch.catch_up(Cpu::of(pass.replayer.machine().processors()[0])));
        Ok((stretch, watches))
    }

    fn subscription() -> Subscription {
        let function =
            |(name, _): (&str, _)| Function { name: name.into(), is_symbol: true, returns: true, in_kernel: false };
        let functions = Hook::all().into_iter().map(function).collect();
        Subscription { functions, heap: HeapTracking::Blocks, system_calls: true, ..Subscription::default() }
    }

    fn new(tracker: Tracker, mode: RaceMode, recording: Recording) -> Self {
        let (classifier, processes, scanned, origins) = Default::default();
        let (code, ordinary, watched, is_in_allocator) = Default::default();
        let hooks = Hook::all().into_iter().map(|(_, hook)| hook).collect();
        Self {
            tracker,
            hooks,
            mode,
            classifier,
            processes,
            scanned,
            code,
            ordinary,
            origins,
            watched,
            is_in_allocator,
            findings: Findings::new(recording),
        }
    }

    pub fn concurrent_threads(&self) -> usize {
        self.processes.values().map(|process| process.threads.len()).filter(|&count| count > 1).sum()
    }

    pub fn unchecked(&self) -> Vec<Unchecked> {
        let (mut all, mut processes) = (self.findings.opaque.unchecked.clone(), Vec::from_iter(&self.processes));
        processes.sort_by_key(|&(id, _)| id);
        for (&id, process) in processes {
            process.obstacles().for_each(|it| Unchecked::add(&mut all, self.tracker.threads.context(id), it));
        }
        all
    }

    /// Without those on variables that only later showed themselves to be atomic.
    pub fn into_races(self) -> impl Iterator<Item = Race> {
        let Self { findings: Findings { races, .. }, processes, .. } = self;
        let is_real = move |(id, race): &(ProcessId, Race)| {
            race.kind == RaceKind::LockOrder || !processes[id].atomics.contains(race.variable.address)
        };
        races.into_iter().filter(is_real).map(|(_, race)| race)
    }

    fn process(&mut self) -> &mut Process {
        self.processes.entry(self.tracker.threads.current.process).or_insert_with(|| Process::new(self.mode))
    }

    #[cold]
    fn classify(&mut self, process: &mut Process, cpu: Cpu, pc: u64, length: u8) -> (InstructionInfo, CodeIndex) {
        let code = self.tracker.threads.code(cpu.state, pc);
        let info = self.classifier.of(&self.tracker.threads.modules, cpu, code, length);
        if info.role == Role::Program && self.scanned.insert((self.tracker.threads.current.process, code.module)) {
            let module = &self.tracker.threads.modules[code.module];
            let (bias, atomics) = (module.bias, module.binary.as_ref().map(|binary| binary.atomic_variables()));
            atomics.into_iter().flatten().for_each(|address| process.atomics.insert(address.wrapping_add(bias)));
        }
        let index = self.origins.index(code);
        process.classified.insert(pc, (self.tracker.threads.code_generation(), info, index));
        (info, index)
    }

    /// A new thread may have been given the stack of one that has ended.
    fn start_thread(&mut self, thread: ThreadIndex, cpu: Cpu) {
        let (stack, process) =
            (self.tracker.threads.mapping_at(cpu.state, cpu.stack_top()).unwrap_or(0..0), self.process());
        process.renew(stack.clone());
        process.threads[thread].stack = Some(stack);
        process.threads[thread].handle = cpu.convention().thread_pointer().map_or(0, |it| cpu.register(it).value);
    }

    fn handle(&mut self, event: GuestEvent, step: &Step<'_>, cpu: Cpu) {
        let id = self.tracker.threads.current.id;
        match event {
            GuestEvent::Fork { child, is_thread: true } => {
                let parent = self.process().thread(id);
                self.process().spawn(child, Some(parent));
            }
            GuestEvent::Call(call @ Call { function, .. }) => {
                let (thread, hook) = (self.process().thread(id), self.hooks[function]);
                let origin = self.origin_of_call(step, cpu);
                let inversion = self.process().enter(thread, hook, call, cpu, origin);
                inversion.into_iter().for_each(|it| self.report(cpu.state, RaceKind::LockOrder, it));
            }
            GuestEvent::Return(call) => {
                let thread = self.process().thread(id);
                self.process().leave(thread, call, cpu);
            }
            GuestEvent::Allocate(block) => self.process().renew(block),
            GuestEvent::Free(block) if self.process().threads.len() > 1 => {
                let (thread, origin) = (self.process().thread(id), self.origin_of_call(step, cpu));
                let conflict = self.process().detector.free(thread, block, origin);
                conflict.into_iter().for_each(|it| self.report(cpu.state, RaceKind::Race, it));
            }
            GuestEvent::SystemCall(call) => {
                let (thread, threads) = (self.process().thread(id), &self.tracker.threads);
                let Some(Process { wakeups, detector, .. }) = self.processes.get_mut(&threads.current.process) else {
                    return;
                };
                wakeups
                    .released(call, threads, cpu)
                    .into_iter()
                    .for_each(|it| detector.release(thread, it, Edge::Signal));
            }
            GuestEvent::SystemCallReturn(call, Ok(result)) => {
                let (thread, threads) = (self.process().thread(id), &self.tracker.threads);
                let Some(Process { wakeups, detector, .. }) = self.processes.get_mut(&threads.current.process) else {
                    return;
                };
                wakeups.acquired(call, result, threads, cpu).into_iter().for_each(|it| detector.acquire(thread, it));
            }
            _ => {}
        }
    }

    fn origin_of_call(&mut self, step: &Step<'_>, cpu: Cpu) -> Origin {
        let code = self.tracker.threads.code(cpu.state, step.pc);
        Origin {
            ticks: step.counts.ticks,
            code: self.origins.index(code),
            node: self.tracker.threads.current.stack.node(),
        }
    }

    fn handle_all(&mut self, events: Vec<GuestEvent>, step: &Step<'_>, cpu: Cpu) {
        if self.tracker.threads.is_chosen() {
            events.into_iter().for_each(|event| self.handle(event, step, cpu));
        }
    }

    /// Decides what counts of the code that runs next. What a lone thread does comes before all that its children will.
    fn resume(&mut self, architecture: &dyn Architecture, state: &mut State) {
        let cpu = Cpu { architecture, state };
        self.watched = None;
        if cpu.privilege() == Privilege::User && self.tracker.threads.is_chosen() {
            let id = self.tracker.threads.current.id;
            let thread = self.process().thread(id);
            if self.process().threads[thread].stack.is_none() {
                self.start_thread(thread, cpu);
            }
            if self.process().wakeups.is_handler(cpu.pc()) {
                self.process().detector.acquire(thread, SIGNALS);
            }
            self.watched = (self.process().threads.len() > 1).then_some(thread);
            self.is_in_allocator = self.watched.is_some() && self.tracker.is_in_allocator(cpu);
        }
        self.origins.note(state.counts);
        state.is_alternate = self.watched.is_some();
    }

    fn drain_log(&mut self, architecture: &dyn Architecture, state: &mut State) {
        self.catch_up(Cpu { architecture, state });
        clear_log(state);
    }

    /// Follows the code that has run unseen.
    fn catch_up(&mut self, cpu: Cpu) {
        let mut entries = read_log(cpu.state);
        let Some(thread) = self.watched.filter(|_| entries.len() > 0) else {
            return entries.for_each(|entry| self.follow_jump(entry, cpu));
        };
        self.with_process(cpu, |watch, process, conflicts| {
            while let Some(entry) = watch.follow_ordinary(process, thread, &mut entries, cpu) {
                let (at, ticks) = ((entry.pc(), entry.length()), entry.ticks());
                match entry.logged() {
                    Logged::Access { address, bytes, write } => {
                        let access = Action::Access(address..address.saturating_add(bytes), write);
                        watch.follow(process, at, ticks, access, cpu, conflicts);
                    }
                    Logged::Jump(transfer) => {
                        watch.follow(process, at, ticks, Action::Jump(transfer.kind, transfer.top), cpu, conflicts);
                        watch.follow_jump(entry, cpu);
                    }
                }
            }
        });
    }

    /// Follows the program's own jumps, and its accesses that only repeat earlier ones. Returns the first other entry.
    #[inline(always)]
    fn follow_ordinary(
        &mut self,
        process: &mut Process,
        thread: ThreadIndex,
        entries: &mut impl Iterator<Item = Entry>,
        cpu: Cpu,
    ) -> Option<Entry> {
        if !process.threads[thread].is_in_program() {
            return entries.next();
        }
        let (segment, mut may_enter) = (process.detector.segment(thread), process.threads[thread].came_from.1);
        let other = entries.find(|&entry| {
            if !self.ordinary.contains(entry.pc()) {
                return true;
            }
            may_enter = match entry.logged() {
                Logged::Access { address, bytes, write } if process.repeats(segment, address, bytes, write) => true,
                Logged::Access { .. } => return true,
                Logged::Jump(transfer) => {
                    self.follow_jump(entry, cpu);
                    transfer.kind != Kind::Return
                }
            };
            false
        });
        process.threads[thread].came_from.1 = may_enter;
        other
    }

    #[inline]
    fn follow_jump(&mut self, entry: Entry, cpu: Cpu) {
        if let Logged::Jump(transfer) = entry.logged() {
            // Nothing here asks when a call began.
            self.tracker.threads.follow_past_transfer(transfer, Privilege::User, 0, cpu);
        }
    }

    /// Lends out the current process, and reports the conflicts that are found meanwhile.
    fn with_process(&mut self, cpu: Cpu, work: impl FnOnce(&mut Self, &mut Process, &mut Vec<Conflict<Origin>>)) {
        let (id, mut conflicts) = (self.tracker.threads.current.process, Vec::new());
        let Some(mut process) = self.processes.remove(&id) else { return };
        let code = (id, self.tracker.threads.code_generation());
        if self.code.replace(code) != Some(code) {
            self.ordinary.clear();
        }
        work(self, &mut process, &mut conflicts);
        self.processes.insert(id, process);
        conflicts.into_iter().for_each(|conflict| self.report(cpu.state, RaceKind::Race, conflict));
    }

    /// Follows what the watched thread's instruction of this address and length has done.
    #[inline(always)]
    fn follow(
        &mut self,
        process: &mut Process,
        (pc, length): (u64, u8),
        ticks: u64,
        action: Action,
        cpu: Cpu,
        conflicts: &mut Vec<Conflict<Origin>>,
    ) {
        let (info, code) = match process.classified.get(&pc) {
            Some(&(then, info, code)) if then == self.tracker.threads.code_generation() => (info, code),
            _ => self.classify(process, cpu, pc, length),
        };
        if info.role == Role::Program && info.atomicity == Atomicity::default() {
            self.ordinary.insert(pc);
        }
        let Some(thread) = self.watched.filter(|_| info.role != Role::Stub) else { return };
        match action {
            Action::Access(range, write) => {
                let is_checked = process.threads[thread].reach(&info, Kind::Plain);
                let counts = is_checked || matches!(info.role, Role::Runtime | Role::Scheduler);
                if counts && !self.is_in_allocator && !process.is_in_hook(thread) {
                    let origin = Origin { ticks, code, node: self.tracker.threads.current.stack.node() };
                    let order = || self.classifier.order(&self.tracker.threads, self.origins.code(origin), info.role);
                    let origin = if is_checked { Some(origin) } else { None };
                    if let Some(conflict) = process.access(thread, (range, write), info.atomicity, origin, order) {
                        conflicts.push(*conflict);
                    }
                }
            }
            Action::Jump(kind, stack_top) => {
                process.threads[thread].reach(&info, kind);
                process.unwind(thread, stack_top);
                if matches!(kind, Kind::Return | Kind::IndirectJump) {
                    process.note_return(thread);
                }
            }
        }
    }

    fn report(&mut self, state: &State, kind: RaceKind, conflict: Conflict<Origin>) {
        let (threads, origins) = (&mut self.tracker.threads, &self.origins);
        let process = &self.processes[&threads.current.process];
        self.findings.add(Names { state, threads, process, origins }, kind, conflict);
    }
}

impl Probe for ThreadWatch {
    fn interest(&self, _: usize) -> Interest {
        interest_with_log(self.tracker.interest())
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        self.drain_log(step.architecture, state);
        let cpu = Cpu::at(step, state);
        self.origins.note(step.counts);
        let events = self.tracker.before(step, state);
        self.handle_all(events, step, cpu);
        let stack_top = cpu.stack_top();
        self.resume(step.architecture, state);
        self.watched.into_iter().for_each(|thread| self.process().unwind(thread, stack_top));
        self.tracker.control()
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        self.drain_log(step.architecture, state);
        let cpu = Cpu::at(step, state);
        if let (Event::Instruction { kind, length, ir }, Some(_), Privilege::User) =
            (step.event, self.watched, step.privilege)
        {
            // A call that has returned is over only at its return address.
            let stack_top = if kind == Kind::Return { 0 } else { cpu.stack_top() };
            let is_hidden = ir.ops.iter().any(|&op| hides_accesses(ir, op));
            let accesses = step.accesses.iter().filter(|_| is_hidden).map(|access| {
                Action::Access(
                    access.address.0..access.address.0.saturating_add(access.bytes.len() as u64),
                    access.write,
                )
            });
            self.with_process(cpu, |watch, process, conflicts| {
                for action in accesses.chain([Action::Jump(kind, stack_top)]) {
                    watch.follow(process, (step.pc, length), step.counts.ticks, action, cpu, conflicts);
                }
            });
        }
        let events = self.tracker.after(step, state);
        self.handle_all(events, step, cpu);
        self.resume(step.architecture, state);
        self.tracker.control()
    }

    fn end_turn(&mut self, _: usize, architecture: &dyn Architecture, state: &mut State) {
        self.drain_log(architecture, state);
    }

    fn begin_turn(&mut self, _: usize, architecture: &dyn Architecture, state: &mut State) {
        self.tracker.follow_cpu(state);
        self.resume(architecture, state);
    }
}

impl Tool for ThreadWatch {
    fn threads(&self) -> &Threads {
        &self.tracker.threads
    }
}
