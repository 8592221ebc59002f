//! The probe that follows the program, and stops the machine whenever the audit has something to do.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, bail};
use memchr::memmem;
use sysemu_core::{Control, Interest, MemoryAccess, Probe, Processor, State, Step, VirtAddr};
use sysemu_guest::tracker::{Call, Function, GuestEvent, HeapTracking, Subscription, Tracker};
use sysemu_guest::{Cpu, Guest};
use sysemu_linux::{Kernel, Process, Sent, SystemCall, Vmi};
use sysemu_session::agent;
use sysemu_session::program::Termination;

use super::discards::{DiscardWatch, WIPE_FUNCTIONS};
use super::functions::{NamedFunctions, Need};
use super::listeners::Listeners;
use super::lookups::Lookups;
use super::made_key::CallEntry;
use super::missing_folders::FailedCreations;
use super::releases::Releases;
use super::stream::Stream;
use super::user_memory::{is_tainted, resident_parts};
use crate::channel::Channel;
use crate::choices::{At, Via};

/// `prctl(MARK_OPTION, "name")` sets a mark. Linux has no such option, and answers `EINVAL`.
const MARK_OPTION: u32 = u32::from_be_bytes(*b"SYMU");
const MAX_MARK_BYTES: usize = 64;

/// Something that the audit must see while the machine stands still.
pub enum ProgramEvent {
    /// One of the `--at` values, other than `exit`, was hit.
    Hit(At),
    /// The program set a mark.
    Mark(String),
    /// A process is about to lose its memory.
    Exit(Process, Termination),
    /// The function of `--via return:` has returned.
    KeyMade(CallEntry),
    /// The program has used a name that depends on the secret.
    TaintedName(Vec<u8>),
    /// A program on the screen is about to write tainted bytes for the first time.
    TaintedWrite,
}

/// Watches every process but the agent.
pub struct AuditProbe {
    pub events: Vec<ProgramEvent>,
    pub releases: Releases,
    pub discards: DiscardWatch,
    /// All that the program has sent out.
    pub published: BTreeMap<Channel, Stream>,
    pub failed_creations: FailedCreations,
    pub listeners: Listeners,
    pub lookups: Lookups,
    /// Whether a tainted byte has reached a process.
    pub secret_arrived: bool,
    /// The ID of every process so far, with each name that it has had.
    pub process_names: BTreeSet<(u32, String)>,
    /// The last name of each.
    pub last_names: BTreeMap<u32, String>,
    /// The processes that the kernel has killed for lack of memory.
    pub out_of_memory: Vec<Process>,
    kernel: Arc<Kernel>,
    tracker: Tracker,
    functions: NamedFunctions,
    /// The moments to judge at calls and returns, each with its function.
    triggers: Vec<(usize, At)>,
    key_maker: Option<usize>,
    /// The calls of the key maker that are under way.
    key_calls: Vec<(Call, CallEntry)>,
    /// Each awaited text, with the end of what has been written.
    texts: Vec<(String, Vec<u8>)>,
    awaits_tainted_write: bool,
    /// The instruction count at the program's last system call.
    last_call: u64,
}

impl AuditProbe {
    pub fn new(
        kernel: Arc<Kernel>,
        ways: &[Via],
        moments: &[At],
        declassified: &[String],
        discards: DiscardWatch,
    ) -> Result<Self> {
        let (mut functions, mut triggers, mut texts) = (NamedFunctions::default(), Vec::new(), Vec::new());
        for name in declassified.iter().filter(|name| kernel.symbols().get(name).is_none()) {
            functions.follow(name, Need::Entry);
        }
        for at in moments {
            match at {
                At::Call(name) => triggers.push((functions.follow(name, Need::Calls), at.clone())),
                At::Return(name) => triggers.push((functions.follow(name, Need::Returns), at.clone())),
                At::Output(text) => texts.push((text.clone(), Vec::new())),
                At::Exit | At::Mark(_) => {}
            }
        }
        let key_maker = ways.iter().find_map(|via| if let Via::Return(name) = via { Some(name) } else { None });
        let key_maker = key_maker.map(|name| functions.follow(name, Need::Returns));
        let wiper = |name: &str| Function { name: name.into(), is_symbol: true, returns: false, in_kernel: false };
        let subscription = Subscription {
            exits: true,
            system_calls: true,
            functions: functions.subscription().into_iter().chain(WIPE_FUNCTIONS.map(wiper)).collect(),
            heap: HeapTracking::Frees,
            freed_pages: true,
            sends: true,
            ..Subscription::default()
        };
        let tracker = Tracker::new(&Guest::Linux(Arc::clone(&kernel)), 0, subscription);
        if let Some(function) = tracker.missing_hook() {
            bail!("the guest's kernel has no {function}, which an audit must watch; use another --kernel");
        }
        Ok(Self {
            events: Vec::new(),
            releases: Releases::default(),
            discards,
            published: BTreeMap::new(),
            failed_creations: FailedCreations::default(),
            listeners: Listeners::default(),
            lookups: Lookups::default(),
            // The kernel itself puts the environment into the process.
            secret_arrived: ways.iter().any(|via| matches!(via, Via::Environment(_) | Via::Argument)),
            process_names: BTreeSet::new(),
            last_names: BTreeMap::new(),
            out_of_memory: Vec::new(),
            kernel,
            tracker,
            functions,
            triggers,
            key_maker,
            key_calls: Vec::new(),
            texts,
            awaits_tainted_write: ways.contains(&Via::Keyboard),
            last_call: 0,
        })
    }

    /// Says why one of the functions that the user has named cannot be followed.
    pub fn obstacle(&self) -> Option<String> {
        self.functions.obstacle(&self.tracker.symbols)
    }

    /// Says which of them no process has had.
    pub fn missing_function(&self) -> Option<String> {
        self.functions.missing(&self.tracker.symbols)
    }

    /// Notes bytes that the program's last system call has sent on `channel`.
    pub fn publish(&mut self, channel: Channel, bytes: &[u8], tags: &[u8]) {
        self.published.entry(channel).or_default().append(self.last_call, bytes, tags);
    }

    /// Takes on `secrets`, of which the last have just been made and tagged.
    pub fn learn_keys(&mut self, secrets: &[Vec<u8>], processor: &Processor) {
        self.secret_arrived = true;
        self.discards.learn(secrets, Cpu::of(processor), &mut self.tracker);
    }

    /// The current process, if it is the program's.
    fn program(&self, state: &State) -> Option<Process> {
        let process = self.kernel.guest(state).current()?.process;
        (!process.is_kernel_thread && process.pid > agent::PID).then_some(process)
    }

    /// Says what the engine must do next.
    fn handle_all(&mut self, events: Vec<GuestEvent>, step: &Step<'_>, state: &State) -> Control {
        let generation = self.discards.generation();
        if self.secret_arrived {
            self.discards.see(step.accesses, &events, self.functions.count(), Cpu::at(step, state), &mut self.tracker);
        }
        for event in events {
            self.handle(event, step, state);
        }
        let is_same = generation == self.discards.generation();
        let control = self.tracker.control().max(if is_same { Control::Continue } else { Control::Reconsider });
        if self.events.is_empty() { control } else { Control::Stop }
    }

    fn handle(&mut self, event: GuestEvent, step: &Step<'_>, state: &State) {
        let (thread, now) = (self.tracker.threads.current.id, step.counts.instructions);
        match event {
            GuestEvent::FreePages(pages) => {
                self.releases.free(&pages, thread, self.tracker.threads.pid(), now, &state.memory);
            }
            GuestEvent::SystemCallReturn(_, result) => {
                self.releases.end(thread);
                self.failed_creations.end(thread, result);
            }
            GuestEvent::Send(sent) if self.program(state).is_some() => self.see_sent(sent, state),
            GuestEvent::SystemCall(call) if let Some(process) = self.program(state) => {
                self.releases.begin(thread, now, &state.memory);
                self.last_call = now;
                self.see_system_call(&call, process, state);
            }
            GuestEvent::Exit(exit) if let Some(process) = self.program(state) => {
                self.releases.begin(thread, now, &state.memory);
                self.out_of_memory.extend(exit.is_out_of_memory.then(|| process.clone()));
                self.events.push(ProgramEvent::Exit(process, Termination::from_wait(exit.status)));
            }
            GuestEvent::Call(call) if call.function >= self.functions.count() => {}
            GuestEvent::Call(call) if let Some(process) = self.program(state) => {
                if self.key_maker == Some(call.function) {
                    let stack = Guest::Linux(Arc::clone(&self.kernel)).call_stack(0, state);
                    let entry = CallEntry::capture(self.kernel.guest(state), &process, Cpu::at(step, state), stack);
                    self.key_calls.push((call, entry));
                }
                self.trigger(call, |at| matches!(at, At::Call(_)));
            }
            GuestEvent::Return(call) if self.program(state).is_some() => {
                let index = self.key_calls.iter().rposition(|(other, _)| *other == call);
                self.events.extend(index.map(|index| ProgramEvent::KeyMade(self.key_calls.remove(index).1)));
                self.trigger(call, |at| matches!(at, At::Return(_)));
            }
            _ => {}
        }
    }

    fn trigger(&mut self, call: Call, is_due: impl Fn(&At) -> bool) {
        let hits = self.triggers.iter().filter(|(function, at)| *function == call.function && is_due(at));
        self.events.extend(hits.map(|(_, at)| ProgramEvent::Hit(at.clone())));
    }

    fn see_system_call(&mut self, call: &SystemCall, caller: Process, state: &State) {
        let kernel = Arc::clone(&self.kernel);
        let guest = kernel.guest(state);
        self.listeners.see(call, guest, &caller);
        if let Some(path) = call.path(guest, &caller) {
            if call.creates(guest, &caller) {
                self.failed_creations.begin(self.tracker.threads.current.id, &path);
            }
            self.lookups.note(path);
        }
        if let Some((mut address, name)) = self.secret_arrived.then(|| call.new_name(guest, &caller)).flatten() {
            // Each part of a path is a name.
            for part in name.split(|&byte| byte == b'/') {
                let end = address.saturating_add(part.len() as u64);
                let is_secret = holds_taint(guest, &caller, state, address..end);
                self.events.extend(is_secret.then(|| ProgramEvent::TaintedName(part.into())));
                address = end.saturating_add(1);
            }
        }
        if let Some((MARK_OPTION, address)) = call.process_control() {
            let name = guest.c_string(&caller, address, MAX_MARK_BYTES);
            self.events.extend((!name.is_empty()).then(|| ProgramEvent::Mark(String::from_utf8_lossy(&name).into())));
        }
        for part in call.written(guest, &caller).into_iter().flat_map(|(_, parts)| parts) {
            self.see_written(guest, &caller, part);
        }
        self.process_names.insert((caller.pid, caller.name.clone()));
        self.last_names.insert(caller.pid, caller.name);
    }

    fn see_sent(&mut self, Sent { destination, parts }: Sent, state: &State) {
        let (channel, memory) = (Channel::from(destination), &state.memory);
        for part in parts.iter().filter_map(|part| memory.range(part.start, (part.end.0 - part.start.0) as usize)) {
            if channel == Channel::Terminal && self.awaits_tainted_write && is_tainted(memory, &part) {
                self.awaits_tainted_write = false;
                self.events.push(ProgramEvent::TaintedWrite);
            }
            self.publish(channel, &memory.bytes()[part.clone()], &memory.tags()[part]);
        }
    }

    fn see_written(&mut self, guest: Vmi, caller: &Process, part: Range<u64>) {
        for (text, tail) in &mut self.texts {
            tail.extend(guest.read(caller, part.start, (part.end - part.start) as usize));
            if memmem::find(tail, text.as_bytes()).is_some() {
                self.events.push(ProgramEvent::Hit(At::Output(text.clone())));
            }
            tail.drain(..tail.len().saturating_sub(text.len() - 1));
        }
    }
}

fn holds_taint(guest: Vmi, process: &Process, state: &State, addresses: Range<u64>) -> bool {
    let space = guest.address_space(process);
    let translate = |address| space?.translate(VirtAddr(address));
    resident_parts(&state.memory, translate, addresses).any(|(_, part)| is_tainted(&state.memory, &part))
}

impl Probe for AuditProbe {
    fn interest(&self, _: usize) -> Interest {
        let Interest { tagged_stores, watches, .. } = self.discards.interest();
        Interest { tagged_memory: !self.secret_arrived, tagged_stores, watches, ..self.tracker.interest() }
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let events = self.tracker.before(step, state);
        self.handle_all(events, step, state)
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let events = self.tracker.after(step, state);
        let reaches_user =
            |it: &MemoryAccess| !it.port && sysemu_linux::is_user_address(it.address) && it.touches_tags();
        let arrives = !self.secret_arrived && step.accesses.iter().any(reaches_user) && self.program(state).is_some();
        self.secret_arrived |= arrives;
        self.handle_all(events, step, state).max(if arrives { Control::Reconsider } else { Control::Continue })
    }
}
