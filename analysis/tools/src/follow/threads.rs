//! Which thread runs. Under Linux three kernel functions tell; any other guest is one thread.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Serialize;
use sysemu_core::{Interest, Privilege, Processor, State, Step, VirtAddr};
use sysemu_guest::{Frame, Guest};
use sysemu_ir::Kind;
use sysemu_linux::{Kernel, ProcessChoice, Thread};

use super::calls::{CallTree, Node};
use super::cpu::Cpu;
use super::images::{Code, ImageId, Images};
use super::shadow::ShadowStack;

/// The frames that a reported call stack keeps.
const REPORTED_FRAMES: usize = 64;

/// Who did something.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Context {
    pub mote: Option<u32>,
    pub process: Option<String>,
    pub pid: Option<u32>,
}

/// One program in one process: `exec` makes a new one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ProcessId(usize);

/// Changes when a process unmaps code. Until then, each address holds the same instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Layout(u32);

#[derive(Default)]
struct Process {
    context: Context,
    is_chosen: bool,
    pages: FxHashMap<VirtAddr, ImageId>,
    layout: Layout,
}

#[derive(Clone, Default)]
pub(crate) struct ThreadState {
    pub id: u32,
    pub process: ProcessId,
    pub stack: ShadowStack,
    /// The stack pointer at its last system call.
    pub(super) entered_with: u64,
    /// Whether it has yet to run user code. Its stack is its parent's, which is right only after a fork.
    is_new: bool,
}

/// A new thread of the current process.
pub(crate) struct Spawn(pub u32);

#[derive(Clone, Copy)]
enum Landmark {
    /// The second argument is the next task.
    Switch,
    /// The first argument is the new task.
    Fork,
    Exec,
}

const LANDMARKS: [(&str, Landmark); 3] =
    [("__switch_to_asm", Landmark::Switch), ("wake_up_new_task", Landmark::Fork), ("finalize_exec", Landmark::Exec)];

pub(crate) struct Threads {
    pub cpu: Cpu,
    pub kernel: Option<Arc<Kernel>>,
    pub images: Images,
    pub calls: CallTree,
    pub current: ThreadState,
    waiting: FxHashMap<u32, ThreadState>,
    processes: Vec<Process>,
    by_pid: FxHashMap<u32, ProcessId>,
    choice: Option<ProcessChoice>,
    landmarks: Vec<(u64, Landmark)>,
    /// The number of that system call.
    munmap: Option<u64>,
}

impl Threads {
    pub fn new(guest: &Guest, index: usize, processor: &Processor, choice: Option<ProcessChoice>) -> Self {
        let (kernel, binary) = match guest {
            Guest::Linux(kernel) => (Some(kernel.clone()), None),
            Guest::Bare(programs) => (None, programs[index].shared_binary()),
        };
        let address = |name| kernel.as_ref()?.symbols().address(name);
        let context = Context { mote: guest.mote(index), ..Context::default() };
        let mut threads = Self {
            cpu: Cpu(processor.architecture().clone()),
            images: Images::new(kernel.clone(), binary),
            calls: CallTree::default(),
            current: ThreadState::default(),
            waiting: FxHashMap::default(),
            processes: vec![Process { context, is_chosen: choice.is_none(), ..Process::default() }],
            by_pid: FxHashMap::default(),
            choice,
            landmarks: LANDMARKS.into_iter().filter_map(|(name, landmark)| Some((address(name)?, landmark))).collect(),
            munmap: kernel.as_ref().and_then(|it| it.system_call_number(processor.state.memory.bytes(), "munmap")),
            kernel,
        };
        // Early in the boot there is no current task yet. It will be the idle one, whose ID is 0.
        if let Some(thread) = threads.kernel.as_ref().and_then(|kernel| kernel.guest(&processor.state).current()) {
            threads.current = threads.meet(&thread);
        }
        threads
    }

    /// What it takes to follow every call stack.
    pub fn interest(&self) -> Interest {
        Interest {
            addresses: self.landmarks.iter().map(|&(address, _)| address).collect(),
            kinds: vec![Kind::Call, Kind::Return, Kind::IndirectJump, Kind::SystemCall, Kind::SystemReturn],
            interrupts: true,
            ..Interest::default()
        }
    }

    pub fn context(&self, process: ProcessId) -> &Context {
        &self.processes[process.0].context
    }

    /// That of the current process.
    pub fn layout(&self) -> Layout {
        self.processes[self.current.process.0].layout
    }

    /// Whether the current thread is within the scope.
    pub fn is_chosen(&self) -> bool {
        self.processes[self.current.process.0].is_chosen
    }

    pub fn has_run_chosen_process(&self) -> bool {
        self.processes.iter().any(|process| process.is_chosen)
    }

    /// On a mote with symbols, the first address after its variables.
    pub fn variables_end(&self) -> Option<u64> {
        let symbols = self.images[ImageId::RESIDENT].symbols().filter(|_| self.cpu.is_avr())?;
        let end = ["__heap_start", "_end", "__bss_end"].into_iter().find_map(|name| symbols.address(name))?;
        Some(self.cpu.resolve_elf(end))
    }

    /// Finds the file behind an address of the current process.
    pub fn code(&mut self, state: &State, address: u64) -> Code {
        let Some(kernel) = self.kernel.as_ref().filter(|_| address as i64 >= 0) else {
            return Code { image: ImageId::RESIDENT, address };
        };
        let pages = &mut self.processes[self.current.process.0].pages;
        let image = *pages.entry(VirtAddr(address).page_start()).or_insert_with(|| {
            let guest = kernel.guest(state);
            let file = guest.current().and_then(|thread| guest.loaded_file(&thread.process, address));
            file.map_or(ImageId::UNKNOWN, |file| self.images.add(file))
        });
        Code { image, address }
    }

    /// The call stack of `code` within `node`, innermost first.
    pub fn describe(&self, code: Code, node: Node) -> Vec<Frame> {
        let sites = self.calls.calls(node).map(|call| call.site);
        std::iter::once(code).chain(sites).flat_map(|code| self.images.describe(code)).take(REPORTED_FRAMES).collect()
    }

    /// Notices switches, forks and new programs. A tool calls this before each instruction that it is shown.
    pub fn before(&mut self, step: &Step<'_>, state: &State) -> Option<Spawn> {
        if step.privilege == Privilege::User {
            self.resume_user_code(state);
            return None;
        }
        let &(_, landmark) = self.landmarks.iter().find(|&&(address, _)| address == step.pc)?;
        let kernel = self.kernel.clone()?;
        let guest = kernel.guest(state);
        match landmark {
            Landmark::Switch => {
                let thread = guest.thread_at(self.cpu.argument(state, 1)).filter(|it| it.id != self.current.id)?;
                let next = self.waiting.remove(&thread.id).unwrap_or_else(|| self.meet(&thread));
                let previous = std::mem::replace(&mut self.current, next);
                self.waiting.insert(previous.id, previous);
            }
            Landmark::Fork => {
                let child = guest.thread_at(self.cpu.argument(state, 0))?;
                let is_thread = child.id != child.process.pid;
                let process = if is_thread { self.current.process } else { self.add_process(&child) };
                let mut new = ThreadState { id: child.id, process, is_new: true, ..self.current.clone() };
                new.stack.leave_supervisor();
                self.waiting.insert(child.id, new);
                return is_thread.then_some(Spawn(child.id));
            }
            Landmark::Exec => {
                let thread = guest.current()?;
                self.current = ThreadState { id: thread.id, process: self.add_process(&thread), ..Default::default() };
            }
        }
        None
    }

    pub(super) fn resume_user_code(&mut self, state: &State) {
        self.current.stack.leave_supervisor();
        if std::mem::take(&mut self.current.is_new) && self.cpu.stack_top(state) != self.current.entered_with {
            self.current.stack.truncate(0);
        }
    }

    fn meet(&mut self, thread: &Thread) -> ThreadState {
        let process = self.by_pid.get(&thread.process.pid).copied().unwrap_or_else(|| self.add_process(thread));
        ThreadState { id: thread.id, process, ..ThreadState::default() }
    }

    fn add_process(&mut self, Thread { process, .. }: &Thread) -> ProcessId {
        let is_chosen = self.choice.as_ref().is_none_or(|choice| choice.matches(process.pid, &process.name));
        let context = Context { mote: None, process: Some(process.name.clone()), pid: Some(process.pid) };
        let id = ProcessId(self.processes.len());
        self.processes.push(Process { context, is_chosen, ..Process::default() });
        self.by_pid.insert(process.pid, id);
        id
    }

    /// Forgets which files the pages held that a system call unmaps. Another library may be loaded there next.
    pub(super) fn note_unmapping(&mut self, state: &State) {
        if self.munmap != Some(self.cpu.result(state)) {
            return;
        }
        let [start, length] = [0, 1].map(|index| self.cpu.argument(state, index));
        let process = &mut self.processes[self.current.process.0];
        let known = process.pages.len();
        process.pages.retain(|page, _| page.0.wrapping_sub(start) >= length);
        process.layout.0 += u32::from(process.pages.len() < known);
    }
}
