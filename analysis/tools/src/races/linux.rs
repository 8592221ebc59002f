//! The probe that watches the user code of a Linux guest.

use rustc_hash::{FxHashMap, FxHashSet};
use sysemu_core::{Control, Event, Interest, Privilege, Probe, State, Step};
use sysemu_guest::Site;
use sysemu_ir::Kind;
use sysemu_replay::Recording;
use sysemu_x86::registers::FS;

use super::clock::ThreadIndex;
use super::detector::{Access, Conflict, RaceMode};
use super::instructions::{Meaning, Meanings};
use super::library::Role;
use super::process::{Origin, Process};
use super::report::{Race, RacingAccess, Storage, Variable};
use crate::follow::{Code, ImageId, Node, ProcessId, Spawn, Threads};
use crate::scope::Tool;

const MAX_RACES: usize = 200;

/// A call stack, and the instruction if it is the program's own. All of a library function is one place.
type Place = (Node, Option<Code>);

pub(super) struct ThreadWatch {
    threads: Threads,
    mode: RaceMode,
    recording: Recording,
    meanings: Meanings,
    processes: FxHashMap<ProcessId, Process>,
    /// The files whose atomic variables a process knows of.
    surveyed: FxHashSet<(ProcessId, ImageId)>,
    /// The instruction that is running, if it is watched.
    running: Option<(ThreadIndex, Meaning)>,
    /// The pairs of call stacks that have been reported.
    reported: FxHashSet<(ProcessId, [Place; 2])>,
    races: Vec<(ProcessId, Race)>,
}

impl ThreadWatch {
    pub fn new(threads: Threads, mode: RaceMode, recording: Recording) -> Self {
        let (meanings, processes, surveyed, running, reported, races) = Default::default();
        Self { threads, mode, recording, meanings, processes, surveyed, running, reported, races }
    }

    pub fn concurrent_threads(&self) -> usize {
        self.processes.values().map(|process| process.threads.len()).filter(|&count| count > 1).sum()
    }

    /// Without those on variables that only later showed themselves to be atomic.
    pub fn into_races(self) -> impl Iterator<Item = Race> {
        let Self { races, processes, .. } = self;
        let is_real = move |(id, race): &(ProcessId, Race)| !processes[id].atomics.contains(&race.variable.address);
        races.into_iter().filter(is_real).map(|(_, race)| race)
    }

    fn process(&mut self) -> &mut Process {
        self.processes.entry(self.threads.current.process).or_insert_with(|| Process::new(self.mode))
    }

    fn meaning(&mut self, state: &State, pc: u64, length: u8) -> Meaning {
        let layout = self.threads.layout();
        if let Some(&(_, known)) = self.process().meanings.get(&pc).filter(|(then, _)| *then == layout) {
            return known;
        }
        let code = self.threads.code(state, pc);
        let meaning = self.meanings.of(&self.threads.images, &self.threads.cpu, state, code, length);
        if meaning.role == Role::Program && self.surveyed.insert((self.threads.current.process, code.image)) {
            let image = &self.threads.images[code.image];
            let (bias, atomics) = (image.bias, image.binary.as_ref().map(|binary| binary.atomic_variables()));
            self.process().atomics.extend(atomics.into_iter().flatten().map(|address| address.wrapping_add(bias)));
        }
        self.process().meanings.insert(pc, (layout, meaning));
        meaning
    }

    /// A new thread may have been given the stack of one that has ended.
    fn start_thread(&mut self, thread: ThreadIndex, state: &State) {
        let top = self.threads.cpu.stack_top(state);
        let mappings = self.threads.kernel.as_ref().map(|kernel| kernel.guest(state)).and_then(|guest| {
            guest.mappings(&guest.current()?.process).into_iter().find(|mapping| mapping.addresses.contains(&top))
        });
        let (stack, process) = (mappings.map_or(0..0, |mapping| mapping.addresses), self.process());
        process.renew(stack.clone());
        process.threads[thread].stack = Some(stack);
        process.threads[thread].handle = state.registers().get(FS.base);
    }

    fn origin(&self, step: &Step<'_>, meaning: Meaning) -> Origin {
        Origin { site: Site::of(step), code: meaning.code, node: self.threads.current.stack.node() }
    }

    fn report(&mut self, state: &State, Conflict { address, earlier, later }: Conflict<Origin>) {
        let id = self.threads.current.process;
        let mut pair = [earlier.origin, later.origin].map(|Origin { node, code, .. }| {
            let is_own = self.process().meanings.get(&code.address).is_some_and(|(_, it)| it.role == Role::Program);
            (node, is_own.then_some(code))
        });
        pair.sort_unstable();
        let is_known = |(other, race): &(ProcessId, Race)| *other == id && race.variable.address == address;
        if self.races.len() < MAX_RACES && self.reported.insert((id, pair)) && !self.races.iter().any(is_known) {
            let (variable, accesses) = (self.variable(state, address), [earlier, later].map(|it| self.side(state, it)));
            let context = self.threads.context(id).clone();
            self.races.push((id, Race { variable, at: accesses[1].at, context, accesses }));
        }
    }

    fn side(&mut self, state: &State, Access { thread, write, locks, origin, .. }: Access<Origin>) -> RacingAccess {
        let mut name = |address: u64| {
            let Variable { name, offset, .. } = self.variable(state, address);
            name.filter(|_| offset == Some(0)).unwrap_or_else(|| format!("{address:#x}"))
        };
        RacingAccess {
            write,
            locks: locks.iter().map(|lock| name(lock.address)).collect(),
            at: origin.site.instant(&self.recording),
            thread: Some(self.process().threads[thread].id),
            interrupt: None,
            stack: self.threads.describe(origin.code, origin.node),
        }
    }

    fn variable(&mut self, state: &State, address: u64) -> Variable {
        let (image, mut variable) = (self.threads.code(state, address).image, Variable::unknown(address));
        let (image, process) = (&self.threads.images[image], &self.processes[&self.threads.current.process]);
        let block = process.blocks.range(..=address).next_back().filter(|&(start, (size, _))| address - start < *size);
        if let Some(symbol) = image.symbol_at(address) {
            variable = Variable::global(address, symbol, address.wrapping_sub(image.bias));
        } else if let Some((start, &(size, origin))) = block {
            (variable.storage, variable.offset, variable.size) = (Storage::Heap, Some(address - start), Some(size));
            variable.allocated_by = self.threads.describe(origin.code, origin.node);
        } else if process.threads.iter().filter_map(|it| it.stack.as_ref()).any(|stack| stack.contains(&address)) {
            variable.storage = Storage::Stack;
        }
        variable
    }
}

impl Probe for ThreadWatch {
    fn interest(&self, _: usize) -> Interest {
        let following = self.threads.interest();
        Interest { every_instruction: true, privilege: Some(Privilege::User), interrupts: false, ..following }
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let (spawn, id) = (self.threads.before(step, state), self.threads.current.id);
        self.running = None;
        let (true, Event::Instruction { length, .. }) = (self.threads.is_chosen(), step.event) else {
            return Control::Continue;
        };
        if let Some(Spawn(child)) = spawn {
            let parent = self.process().thread(id);
            self.process().spawn(child, Some(parent));
        } else if step.privilege == Privilege::User {
            let (thread, meaning) = (self.process().thread(id), self.meaning(state, step.pc, length));
            if self.process().threads[thread].stack.is_none() {
                self.start_thread(thread, state);
            }
            if let Some(hook) = meaning.hook {
                let (origin, cpu) = (self.origin(step, meaning), self.threads.cpu.clone());
                self.process().enter(thread, hook, origin, &cpu, state);
            }
            self.running = Some((thread, meaning));
        }
        Control::Continue
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let (Some((index, meaning)), Event::Instruction { kind, .. }) = (self.running.take(), step.event) else {
            return Control::Continue;
        };
        if meaning.role == Role::Stub {
            self.threads.after(step, state);
            return Control::Continue;
        }
        let (origin, mut conflict) = (self.origin(step, meaning), None);
        let process = self.processes.get_mut(&self.threads.current.process).expect("`before` has made it");
        let is_in_hook = process.is_in_hook(index);
        let thread = &mut process.threads[index];
        let (last_role, may_have_entered) = thread.came_from;
        if meaning.role != last_role {
            thread.is_transparent = meaning.role == Role::Library && may_have_entered && meaning.is_transparent;
        }
        thread.is_transparent &= kind != Kind::Call;
        // The loader's calls into the library are its own business, and its last jump is the program's call.
        let enters = if meaning.role == Role::Loader { kind == Kind::IndirectJump } else { kind != Kind::Return };
        thread.came_from = (meaning.role, enters);
        let checked = (meaning.role == Role::Program || thread.is_transparent).then_some(origin);
        if !is_in_hook && (checked.is_some() || meaning.role == Role::Runtime) {
            for access in step.accesses {
                conflict = process.access(index, access, meaning.atomicity, checked).or(conflict);
            }
        }
        if matches!(kind, Kind::Return | Kind::IndirectJump) {
            process.leave(index, &self.threads.cpu, state);
        }
        conflict.into_iter().for_each(|conflict| self.report(state, conflict));
        self.threads.after(step, state);
        Control::Continue
    }
}

impl Tool for ThreadWatch {
    fn threads(&self) -> &Threads {
        &self.threads
    }
}
