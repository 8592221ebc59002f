//! The threads and processes that a tracker has seen, and which of them runs. A bare guest is one thread.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use sysemu_core::{Privilege, State, VirtAddr};
use sysemu_linux::{Frame, Kernel, Process, ProcessChoice, SystemCall, Thread, is_user_address};
use sysemu_symbols::Binary;

use super::call_tree::{CallTree, Node};
use super::frame_rules::FrameRules;
use super::heap::Heap;
use super::modules::{Code, ModuleId, Modules};
use super::open_calls::OpenCalls;
use super::recent_stacks::RecentStacks;
use super::shadow::ShadowStack;
use super::symbols::Breakpoints;
use crate::runtime::OpaqueRuntime;

/// The frames that a reported call stack keeps.
const REPORTED_FRAMES: usize = 64;

/// Who did something.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Context {
    pub mote: Option<u32>,
    pub process: Option<String>,
    pub pid: Option<u32>,
}

/// One program in one process: `exec` makes a new one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ProcessId(usize);

/// Changes when a process unmaps code. Until then, each address holds the same instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CodeGeneration(u32);

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct ProcessState {
    context: Context,
    is_chosen: bool,
    /// A cache, which a restored tracker fills again.
    #[serde(skip)]
    pages: FxHashMap<VirtAddr, ModuleId>,
    /// Likewise, how to step out of the frame at each address.
    #[serde(skip)]
    pub frames: Option<Box<FrameRules>>,
    #[serde(skip)]
    pub stacks: RecentStacks,
    generation: CodeGeneration,
    pub breakpoints: Breakpoints,
    heap: Heap,
    /// The parent whose memory it uses after a `vfork`.
    lender: Option<ProcessId>,
    pub has_exited: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ThreadState {
    pub id: u32,
    pub process: ProcessId,
    /// Empty unless stacks are followed.
    pub stack: ShadowStack,
    pub(super) calls: OpenCalls,
    /// The address and the stack's top at a function's first instruction, until that completes.
    pub(super) entering: Option<(u64, u64)>,
    pub(super) system_call: Option<SystemCall>,
    /// The result of that, if it has had to be read before a signal was taken.
    pub(super) early_result: Option<Result<u64, u32>>,
    /// The stack's top at its last system call.
    pub(super) entered_with: u64,
    /// Whether it has yet to run user code. Its stack is its parent's, which is right only after a fork.
    pub(super) is_new: bool,
    /// Whether its process may have new code when it is next in user code.
    pub(super) maps_code: bool,
    pub(super) is_dead: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Threads {
    pub modules: Modules,
    pub call_tree: CallTree,
    pub current: ThreadState,
    /// The CPU that runs that one, and what each other CPU runs.
    cpu: usize,
    elsewhere: FxHashMap<usize, ThreadState>,
    waiting: FxHashMap<u32, ThreadState>,
    processes: Vec<ProcessState>,
    /// The processes that have not ended.
    by_pid: FxHashMap<u32, ProcessId>,
    #[serde(skip)]
    pub(super) kernel: Option<Arc<Kernel>>,
    #[serde(skip)]
    choice: Option<ProcessChoice>,
}

impl Threads {
    pub(super) fn new(
        kernel: Option<Arc<Kernel>>,
        binary: Option<Arc<Binary>>,
        mote: Option<u32>,
        choice: Option<ProcessChoice>,
    ) -> Self {
        let context = Context { mote, ..Context::default() };
        Self {
            modules: Modules::new(kernel.clone(), binary),
            call_tree: CallTree::default(),
            current: ThreadState::default(),
            cpu: 0,
            elsewhere: FxHashMap::default(),
            waiting: FxHashMap::default(),
            processes: vec![ProcessState { context, is_chosen: choice.is_none(), ..ProcessState::default() }],
            by_pid: FxHashMap::default(),
            kernel,
            choice,
        }
    }

    /// Takes the place of `old`, with all that is not saved.
    pub(super) fn replace(mut self, old: &mut Self) {
        self.modules.take_files(&old.modules);
        *old = Self { kernel: old.kernel.take(), choice: old.choice.take(), ..self };
    }

    pub fn context(&self, process: ProcessId) -> &Context {
        &self.processes[process.0].context
    }

    /// The ID of the current process, under Linux.
    pub fn pid(&self) -> Option<u32> {
        self.process().context.pid
    }

    /// That of the current process.
    pub fn code_generation(&self) -> CodeGeneration {
        self.process().generation
    }

    /// That of the current process. It is empty unless blocks are followed.
    pub fn heap(&self) -> &Heap {
        self.heap_of(self.memory_owner())
    }

    pub fn heap_of(&self, process: ProcessId) -> &Heap {
        &self.processes[process.0].heap
    }

    pub(super) fn heap_mut(&mut self) -> &mut Heap {
        let owner = self.memory_owner();
        &mut self.processes[owner.0].heap
    }

    /// The current process, or the parent whose memory it uses after a `vfork`.
    pub fn memory_owner(&self) -> ProcessId {
        self.process().lender.unwrap_or(self.current.process)
    }

    /// Whether the current thread is one that the subscription chose.
    pub fn is_chosen(&self) -> bool {
        self.process().is_chosen
    }

    pub fn has_chosen(&self, process: ProcessId) -> bool {
        self.processes[process.0].is_chosen
    }

    /// Whether that program still runs.
    pub fn is_live(&self, process: ProcessId) -> bool {
        self.context(process).pid.is_some_and(|pid| self.by_pid.get(&pid) == Some(&process))
    }

    /// That of a thread other than the current one, if it has memory of its own.
    pub fn process_of(&self, thread: u32) -> Option<ProcessId> {
        self.waiting.get(&thread).map(|it| it.process).filter(|it| self.processes[it.0].lender.is_none())
    }

    pub fn has_run_chosen_process(&self) -> bool {
        self.processes.iter().any(|process| process.is_chosen)
    }

    /// Whether code of this privilege is a process's own, and not the kernel's or a bare guest's.
    pub fn is_in_process(&self, privilege: Privilege) -> bool {
        privilege == Privilege::User && self.kernel.is_some()
    }

    /// Whether it is Linux's own.
    pub fn is_in_linux(&self, privilege: Privilege) -> bool {
        privilege != Privilege::User && self.kernel.is_some()
    }

    /// The mapping of the current process that holds `address`.
    pub fn mapping_at(&self, state: &State, address: u64) -> Option<Range<u64>> {
        let guest = self.kernel.as_ref()?.guest(state);
        let mut mappings = guest.mappings(&guest.current()?.process).into_iter().map(|mapping| mapping.addresses);
        mappings.find(|addresses| addresses.contains(&address))
    }

    /// What keeps the current process from being understood, if anything.
    pub fn opaque_runtime(&self, state: &State) -> Option<OpaqueRuntime> {
        let guest = self.kernel.as_ref()?.guest(state);
        guest.loaded_files(&guest.current()?.process).iter().find_map(|file| OpaqueRuntime::of(file.binary.as_ref()?))
    }

    /// A name for the pipe or the socket behind a `descriptor` of the current thread. It is no user address.
    pub fn channel(&self, state: &State, descriptor: u32) -> Option<u64> {
        self.kernel.as_ref()?.guest(state).channel(descriptor)
    }

    /// Finds the file behind an address of the current process.
    pub fn code(&mut self, state: &State, address: u64) -> Code {
        let Some(kernel) = self.kernel.as_ref().filter(|_| is_user_address(VirtAddr(address))) else {
            return Code { module: ModuleId::RESIDENT, address };
        };
        let pages = &mut self.processes[self.current.process.0].pages;
        let module = *pages.entry(VirtAddr(address).page_start()).or_insert_with(|| {
            let guest = kernel.guest(state);
            let file = guest.current().and_then(|thread| guest.loaded_file(&thread.process, address));
            file.map_or(ModuleId::UNKNOWN, |file| self.modules.add(file))
        });
        Code { module, address }
    }

    /// The call stack of `code` within `node`, innermost first.
    pub fn describe(&self, code: Code, node: Node) -> Vec<Frame> {
        let sites = self.call_tree.calls(node).map(|call| call.site);
        std::iter::once(code).chain(sites).flat_map(|code| self.modules.describe(code)).take(REPORTED_FRAMES).collect()
    }

    pub(super) fn process(&self) -> &ProcessState {
        &self.processes[self.current.process.0]
    }

    pub(super) fn process_mut(&mut self) -> &mut ProcessState {
        &mut self.processes[self.current.process.0]
    }

    pub(super) fn live_processes(&self) -> impl Iterator<Item = &ProcessState> {
        self.by_pid.values().map(|id| &self.processes[id.0])
    }

    /// The state of a process that may have begun before the tracker did.
    pub(super) fn meet(&mut self, process: &Process) -> (ProcessId, &mut ProcessState) {
        let id = self.by_pid.get(&process.pid).copied().unwrap_or_else(|| self.add(process, ProcessState::default()));
        (id, &mut self.processes[id.0])
    }

    pub(super) fn switch_to(&mut self, thread: &Thread) {
        if thread.id == self.current.id {
            return;
        }
        let next = self.take_waiting(thread);
        let previous = std::mem::replace(&mut self.current, next);
        if !previous.is_dead {
            self.waiting.insert(self.key(previous.id), previous);
        }
    }

    /// Follows a switch of CPUs. `running` is asked only about one that has not been seen.
    pub(super) fn switch_to_cpu(&mut self, cpu: usize, running: impl FnOnce() -> Option<Thread>) {
        let left = std::mem::replace(&mut self.cpu, cpu);
        let next = self.elsewhere.remove(&cpu).or_else(|| Some(self.take_waiting(&running()?))).unwrap_or_default();
        self.elsewhere.insert(left, std::mem::replace(&mut self.current, next));
    }

    pub(super) fn cpu(&self) -> usize {
        self.cpu
    }

    pub(super) fn starting_on(self, cpu: usize) -> Self {
        Self { cpu, ..self }
    }

    fn take_waiting(&mut self, thread: &Thread) -> ThreadState {
        self.waiting.remove(&self.key(thread.id)).unwrap_or_else(|| {
            // It may be in the middle of any system call.
            let process = self.meet(&thread.process).0;
            ThreadState { id: thread.id, process, maps_code: true, ..ThreadState::default() }
        })
    }

    /// Each CPU has an idle thread, and all of those have ID 0.
    fn key(&self, id: u32) -> u32 {
        if id == 0 { u32::MAX - self.cpu as u32 } else { id }
    }

    /// Adds a child of the current thread. Returns whether it shares the process.
    pub(super) fn fork(&mut self, child: &Thread, is_vforked: bool) -> bool {
        let is_thread = child.id != child.process.pid;
        let mut new = ThreadState { id: child.id, is_new: true, ..self.current.clone() };
        new.stack.leave_supervisor();
        if is_thread {
            (new.calls, new.system_call) = Default::default();
        } else {
            let heap = if is_vforked { Heap::default() } else { self.heap().clone() };
            // Its own is left out of the copy.
            let (own, lender) = (std::mem::take(&mut self.process_mut().heap), is_vforked.then(|| self.memory_owner()));
            new.process = self.add(&child.process, ProcessState { heap, lender, ..self.process().clone() });
            self.process_mut().heap = own;
        }
        self.waiting.insert(child.id, new);
        is_thread
    }

    pub(super) fn exec(&mut self, thread: &Thread) {
        self.end_process();
        let (process, system_call) = (self.add(&thread.process, ProcessState::default()), self.current.system_call);
        self.current = ThreadState { id: thread.id, process, system_call, maps_code: true, ..ThreadState::default() };
    }

    /// Drops all that is known of the current process but its name.
    pub(super) fn end_process(&mut self) {
        let id = self.current.process;
        self.by_pid.retain(|_, other| *other != id);
        let ProcessState { pages, frames, stacks, breakpoints, heap, .. } = self.process_mut();
        (*pages, *frames, *stacks, *breakpoints, *heap) = Default::default();
    }

    /// Forgets which files the pages at `addresses` held. Another library may be loaded there next.
    pub(super) fn unmap(&mut self, addresses: Range<u64>) {
        let process = self.process_mut();
        let known = process.pages.len();
        process.pages.retain(|page, _| !addresses.contains(&page.0));
        if process.pages.len() < known {
            process.generation.0 += 1;
            (process.frames, process.stacks) = Default::default();
        }
        process.breakpoints.resolved.retain(|resolver, _| !addresses.contains(resolver));
    }

    fn add(&mut self, process: &Process, inherited: ProcessState) -> ProcessId {
        let is_chosen = self.choice.as_ref().is_none_or(|choice| choice.matches(process.pid, &process.name));
        let context = Context { mote: None, process: Some(process.name.clone()), pid: Some(process.pid) };
        let id = ProcessId(self.processes.len());
        self.processes.push(ProcessState { context, is_chosen, has_exited: false, ..inherited });
        self.by_pid.insert(process.pid, id);
        id
    }
}
