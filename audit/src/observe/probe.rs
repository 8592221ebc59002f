//! The probe that follows the program, and stops the machine whenever the audit has something to do.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use memchr::memmem;
use sysemu_core::{Control, Event, Interest, Privilege, Probe, State, Step};
use sysemu_ir::Kind;
use sysemu_linux::{Kernel, Process, Thread, Vmi};
use sysemu_x86::registers::RDI;

use super::calls::{Calls, Crossing, Need};
use super::listeners::Listeners;
use super::lookups::Lookups;
use super::made_key::CallEntry;
use super::releases::Releases;
use super::syscalls::SystemCall;
use crate::choices::{At, Via};
use crate::report::model::Exit;
use sysemu_session::agent;

/// User addresses lie below this.
const USER_END: u64 = 1 << 47;

/// Something that the audit must see while the machine stands still.
pub enum ProgramEvent {
    /// One of the `--at` values, other than `exit`, was hit.
    Hit(At),
    /// The program set a mark.
    Mark(String),
    /// A process is about to lose its memory.
    Exit(Process, Exit),
    /// The function of `--via return:` has returned.
    KeyMade(CallEntry),
    /// The program has used a name that depends on the secret.
    TaintedName(Vec<u8>),
    /// A program on the screen is about to write tainted bytes for the first time.
    TaintedWrite,
}

/// The kernel's functions through which a thread ends, in order.
struct ExitPath {
    whole_process: u64,
    thread: u64,
    after_teardown: u64,
}

/// Watches every process but the agent.
pub struct AuditProbe {
    pub events: Vec<ProgramEvent>,
    pub calls: Calls,
    pub releases: Releases,
    pub listeners: Listeners,
    pub lookups: Lookups,
    /// Whether a tainted byte has reached a process.
    pub secret_arrived: bool,
    /// The ID of every process so far, with each name that it has had.
    pub process_names: BTreeSet<(u32, String)>,
    /// The last name of each.
    pub last_names: BTreeMap<u32, String>,
    kernel: Arc<Kernel>,
    exit_path: ExitPath,
    triggers: Vec<(Crossing, At)>,
    key_maker: Option<usize>,
    /// The calls of the key maker that are under way, by thread.
    key_calls: Vec<(u32, CallEntry)>,
    /// Each awaited text, with the end of what has been written.
    texts: Vec<(String, Vec<u8>)>,
    awaits_tainted_write: bool,
    mapping_threads: Vec<u32>,
    exited: HashSet<u32>,
    /// A run that is stopped before an instruction shows it again.
    last_crossed: Option<u64>,
}

impl AuditProbe {
    pub fn new(kernel: Arc<Kernel>, via: &Via, moments: &[At], declassified: &[String]) -> Result<Self> {
        let address =
            |name| kernel.symbols().address(name).with_context(|| format!("the guest's kernel has no {name}"));
        let exit_path = ExitPath {
            whole_process: address("do_group_exit")?,
            thread: address("do_exit")?,
            after_teardown: address("do_task_dead")?,
        };
        let (mut calls, mut triggers, mut texts) = (Calls::default(), Vec::new(), Vec::new());
        for name in declassified.iter().filter(|name| kernel.symbols().get(name).is_none()) {
            calls.follow(name, Need::Entry);
        }
        for at in moments {
            match at {
                At::Call(name) => triggers.push((Crossing::Call(calls.follow(name, Need::Calls)), at.clone())),
                At::Return(name) => triggers.push((Crossing::Return(calls.follow(name, Need::Returns)), at.clone())),
                At::Output(text) => texts.push((text.clone(), Vec::new())),
                At::Exit | At::Mark(_) => {}
            }
        }
        Ok(Self {
            key_maker: if let Via::Return(name) = via { Some(calls.follow(name, Need::Returns)) } else { None },
            events: Vec::new(),
            calls,
            releases: Releases::default(),
            listeners: Listeners::default(),
            lookups: Lookups::default(),
            // The kernel itself puts the environment into the process.
            secret_arrived: matches!(via, Via::Environment(_)),
            process_names: BTreeSet::new(),
            last_names: BTreeMap::new(),
            kernel,
            exit_path,
            triggers,
            key_calls: Vec::new(),
            texts,
            awaits_tainted_write: *via == Via::Keyboard,
            mapping_threads: Vec::new(),
            exited: HashSet::new(),
            last_crossed: None,
        })
    }

    /// Lets `look` see the current thread, if it is the program's, and says what the engine must do next.
    fn observe(&mut self, state: &State, look: impl FnOnce(&mut Self, Vmi, Thread)) -> Control {
        let kernel = Arc::clone(&self.kernel);
        let guest = kernel.guest(state);
        let before = (self.calls.addresses.len(), self.secret_arrived);
        if let Some(thread) = guest.current().filter(|it| !it.process.is_kernel_thread && it.process.pid > agent::PID) {
            look(self, guest, thread);
        }
        if !self.events.is_empty() {
            Control::Stop
        } else if before != (self.calls.addresses.len(), self.secret_arrived) {
            Control::Reconsider
        } else {
            Control::Continue
        }
    }

    fn cross(&mut self, guest: Vmi, thread: &Thread, pc: u64, state: &State) {
        for crossing in self.calls.cross(guest, thread, pc, state) {
            match crossing {
                Crossing::Call(function) if self.key_maker == Some(function) => {
                    let stack = sysemu_guest::Guest::Linux(Arc::clone(&self.kernel)).call_stack(0, state);
                    self.key_calls.push((thread.id, CallEntry::capture(guest, &thread.process, state, stack)));
                }
                Crossing::Return(function) if self.key_maker == Some(function) => {
                    let call = self.key_calls.iter().rposition(|&(caller, _)| caller == thread.id);
                    self.events.extend(call.map(|index| ProgramEvent::KeyMade(self.key_calls.remove(index).1)));
                }
                _ => {}
            }
            let hits = self.triggers.iter().filter(|(trigger, _)| *trigger == crossing);
            self.events.extend(hits.map(|(_, at)| ProgramEvent::Hit(at.clone())));
        }
    }

    fn enter_kernel(&mut self, guest: Vmi, thread: Thread, step: &Step, state: &State) {
        let call = SystemCall::read(state.registers(), step.pc, guest, &thread.process);
        self.listeners.see(&call, || guest.address_space(&thread.process));
        if let Some(path) = call.path(guest, &thread.process) {
            self.lookups.note(path);
        }
        if call.may_free() {
            self.releases.begin(guest, &state.memory, &thread, step.counts.instructions);
        }
        if call.may_map_code() && !self.calls.functions.is_empty() {
            self.mapping_threads.push(thread.id);
        }
        if self.secret_arrived {
            let names = call.tainted_names(guest, &thread.process, &state.memory);
            self.events.extend(names.into_iter().map(ProgramEvent::TaintedName));
        }
        if self.awaits_tainted_write && call.writes_taint(guest, &thread.process, &state.memory) {
            self.awaits_tainted_write = false;
            self.events.push(ProgramEvent::TaintedWrite);
        }
        self.events.extend(call.mark(guest, &thread.process).map(ProgramEvent::Mark));
        for (text, tail) in &mut self.texts {
            tail.extend(call.written(guest, &thread.process));
            if memmem::find(tail, text.as_bytes()).is_some() {
                self.events.push(ProgramEvent::Hit(At::Output(text.clone())));
            }
            tail.drain(..tail.len().saturating_sub(text.len() - 1));
        }
        self.process_names.insert((thread.process.pid, thread.process.name.clone()));
        self.last_names.insert(thread.process.pid, thread.process.name);
    }

    fn leave_kernel(&mut self, guest: Vmi, thread: Thread, state: &State) {
        self.releases.end(guest, &state.memory, &thread);
        if self.mapping_threads.extract_if(.., |id| *id == thread.id).count() > 0 {
            self.calls.locate(guest, &thread.process);
        }
    }

    fn follow_exit(&mut self, guest: Vmi, thread: Thread, step: &Step, state: &State) {
        if step.pc == self.exit_path.after_teardown {
            return self.releases.end(guest, &state.memory, &thread);
        }
        if step.pc == self.exit_path.thread {
            self.releases.begin(guest, &state.memory, &thread, step.counts.instructions);
        }
        let ends_process = step.pc == self.exit_path.whole_process || guest.threads(&thread.process).len() <= 1;
        if ends_process && self.exited.insert(thread.process.pid) {
            self.events.push(ProgramEvent::Exit(thread.process, Exit::from_wait_status(state.registers().get(RDI))));
        }
    }
}

impl Probe for AuditProbe {
    fn interest(&self, _: usize) -> Interest {
        let ExitPath { whole_process, thread, after_teardown } = self.exit_path;
        Interest {
            addresses: self.calls.addresses.iter().copied().chain([whole_process, thread, after_teardown]).collect(),
            kinds: vec![Kind::SystemCall, Kind::SystemReturn],
            tagged_memory: !self.secret_arrived,
            ..Interest::default()
        }
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let is_new = self.last_crossed.replace(step.counts.instructions) != Some(step.counts.instructions);
        if !(is_new && step.privilege == Privilege::User && self.calls.addresses.contains(&step.pc)) {
            return Control::Continue;
        }
        self.observe(state, |probe, guest, thread| probe.cross(guest, &thread, step.pc, state))
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let Event::Instruction { kind, .. } = step.event else { return Control::Continue };
        let ExitPath { whole_process, thread, after_teardown } = self.exit_path;
        let awaits_return = self.releases.is_pending() || !self.mapping_threads.is_empty();
        let reaches_user =
            |access: &sysemu_core::MemoryAccess| !access.port && access.address.0 < USER_END && access.touches_tags();
        if kind == Kind::SystemCall {
            self.observe(state, |probe, guest, thread| probe.enter_kernel(guest, thread, step, state))
        } else if kind == Kind::SystemReturn
            && awaits_return
            && state.registers().get(step.architecture.layout().pc) < USER_END
        {
            self.observe(state, |probe, guest, thread| probe.leave_kernel(guest, thread, state))
        } else if [whole_process, thread, after_teardown].contains(&step.pc) {
            self.observe(state, |probe, guest, thread| probe.follow_exit(guest, thread, step, state))
        } else if !self.secret_arrived && step.accesses.iter().any(reaches_user) {
            self.observe(state, |probe, _, _| probe.secret_arrived = true)
        } else {
            Control::Continue
        }
    }
}
