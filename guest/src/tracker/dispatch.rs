//! Turns the instructions that a probe is shown into [`GuestEvent`]s.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use sysemu_core::{Control, Event, Interest, Privilege, RestoreError, Section, State, Step};
use sysemu_ir::Kind;
use sysemu_linux::{Hook, Kernel};

use super::subscription::{GuestEvent, HeapTracking, Subscription};
use super::symbols::{Breakpoints, Symbols};
use super::threads::Threads;
use crate::abi::Cpu;
use crate::software::Guest;

const SECTION: &str = "tracker";
const SECTION_VERSION: u32 = 3;

/// Follows the software on one processor, from any moment on.
///
/// It is the inner part of a probe, which adds [`interest`](Self::interest) to its own, calls [`before`](Self::before)
/// and [`after`](Self::after) for all that it is shown, and returns at least [`control`](Self::control).
pub struct Tracker {
    pub threads: Threads,
    pub symbols: Symbols,
    pub(super) subscription: Subscription,
    /// Those of Linux itself, or of a bare guest's program.
    pub(super) resident: Breakpoints,
    pub(super) has_new_interest: bool,
    /// Empty, with room for those of the next interception.
    pub(super) spare_events: Vec<GuestEvent>,
    guest: Guest,
    processor: usize,
    hooks: Vec<(u64, Hook)>,
    phase: Phase,
    /// That of each CPU but the one that runs.
    other_phases: FxHashMap<usize, Phase>,
    /// The instruction count at the last `before`. A run that is stopped there shows the instruction again.
    last_shown: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
enum Phase {
    NotStarted,
    /// It may have started in the middle of a switch of threads.
    Starting,
    InKernel,
    InUserCode,
}

impl Tracker {
    /// Looks at no machine yet. It starts by itself at the first instruction that it is shown.
    pub fn new(guest: &Guest, processor: usize, subscription: Subscription) -> Self {
        let (kernel, mut symbols) = (guest.kernel(), Symbols::default());
        let resident = symbols.in_resident(kernel.map(|it| it.symbols()), guest.binary(processor), &subscription);
        let mut tracker = Self {
            threads: new_threads(guest, processor, &subscription),
            symbols,
            subscription,
            resident,
            has_new_interest: false,
            spare_events: Vec::new(),
            guest: guest.clone(),
            processor,
            hooks: Vec::new(),
            phase: Phase::NotStarted,
            other_phases: FxHashMap::default(),
            last_shown: None,
        };
        tracker.hooks = kernel.map(|kernel| kernel.hook_addresses(&tracker.wanted_hooks())).unwrap_or_default();
        tracker
    }

    /// A function that it needs and the guest's kernel lacks. Events are missing then.
    pub fn missing_hook(&self) -> Option<&'static str> {
        let (kernel, wanted) = (self.guest.kernel()?, self.wanted_hooks());
        // A kernel frees batches of pages in one of two ways.
        let batches = [Hook::FreeFolios, Hook::FreePageList];
        wanted
            .iter()
            .filter(|hook| !hook.is_optional())
            .find_map(|hook| kernel.lacks(if batches.contains(hook) { &batches } else { std::slice::from_ref(hook) }))
    }

    /// Forgets the run so far, and starts from the machine as it is in `state`.
    pub fn start(&mut self, state: &State) {
        self.threads = new_threads(&self.guest, self.processor, &self.subscription).starting_on(state.cpu());
        self.other_phases.clear();
        (self.phase, self.last_shown, self.has_new_interest) = (Phase::Starting, None, true);
        let Some(kernel) = self.kernel() else { return };
        let guest = kernel.guest(state);
        if self.follows_symbols() {
            for process in guest.processes().iter().filter(|process| !process.is_kernel_thread) {
                self.symbols.locate(&mut self.threads.meet(process).1.breakpoints, guest, process, &self.subscription);
            }
        }
        // Early in the boot there is no current task yet. It will be the idle one, whose ID is 0.
        if let Some(thread) = guest.current() {
            self.threads.current.process = self.threads.meet(&thread.process).0;
            (self.threads.current.id, self.threads.current.maps_code) = (thread.id, true);
        }
    }

    /// The instructions that it must be shown.
    pub fn interest(&self) -> Interest {
        let mut kinds = Vec::new();
        if self.subscription.stacks {
            kinds.extend([Kind::Call, Kind::Return, Kind::IndirectJump]);
        }
        if self.subscription.stacks || self.guest.kernel().is_some() && self.follows_system_calls() {
            kinds.extend([Kind::SystemCall, Kind::SystemReturn]);
        }
        let in_processes = self.threads.live_processes().flat_map(|process| process.breakpoints.addresses());
        let addresses = self.hooks.iter().map(|&(address, _)| address).chain(self.resident.addresses());
        let addresses = addresses.chain(in_processes).collect();
        Interest { addresses, kinds, interrupts: self.subscription.stacks, ..Interest::default() }
    }

    /// What the probe must ask for at least, after the last call.
    pub fn control(&mut self) -> Control {
        if std::mem::take(&mut self.has_new_interest) { Control::Reconsider } else { Control::Continue }
    }

    /// The virtual addresses of the followed variable, in the kernel and in every process.
    pub fn variables(&self) -> impl Iterator<Item = &Range<u64>> {
        self.threads.live_processes().flat_map(|it| &it.breakpoints.variables).chain(&self.resident.variables)
    }

    /// Those in the kernel and the current process.
    pub fn current_variables(&self) -> impl Iterator<Item = &Range<u64>> {
        self.threads.process().breakpoints.variables.iter().chain(&self.resident.variables)
    }

    /// Makes the thread of the CPU that runs the current one. [`before`](Self::before) and [`after`](Self::after) do this
    /// too, so only a probe that looks at the thread before it calls those needs it.
    #[inline]
    pub fn follow_cpu(&mut self, state: &State) {
        if self.phase == Phase::NotStarted {
            self.start(state);
        } else if self.threads.cpu() != state.cpu() {
            let phase = self.other_phases.remove(&state.cpu()).unwrap_or(Phase::Starting);
            self.other_phases.insert(self.threads.cpu(), std::mem::replace(&mut self.phase, phase));
            self.threads.switch_to_cpu(state.cpu(), || self.guest.kernel()?.guest(state).current());
        }
    }

    /// What happens as `step` is about to run.
    pub fn before(&mut self, step: &Step<'_>, state: &State) -> Vec<GuestEvent> {
        let (cpu, mut events) = (Cpu::at(step, state), Vec::new());
        self.follow_cpu(state);
        if self.last_shown.replace(step.counts.instructions) == Some(step.counts.instructions) {
            return events;
        }
        if step.privilege == Privilege::User {
            self.resume_user_code(cpu, &mut events);
        } else if let Some(&(_, hook)) = self.hooks.iter().find(|&&(address, _)| address == step.pc) {
            self.leave_user_code();
            events.extend(self.run_hook(hook, state));
        }
        if self.breakpoints(step.privilege).contains(step.pc) {
            self.reach(cpu, &mut events);
        }
        events
    }

    /// What has happened now that `step` has run.
    pub fn after(&mut self, step: &Step<'_>, state: &State) -> Vec<GuestEvent> {
        let (cpu, mut events) = (Cpu::at(step, state), Vec::new());
        self.follow_cpu(state);
        if self.subscription.stacks {
            self.threads.follow_transfer(step, cpu);
        }
        let Event::Instruction { kind, .. } = step.event else {
            self.leave_user_code();
            return events;
        };
        self.threads.current.entering.take_if(|&mut (pc, _)| pc == step.pc);
        if kind == Kind::SystemCall {
            self.leave_user_code();
            events.extend(self.enter_system_call(step, state));
        } else if kind == Kind::SystemReturn && cpu.privilege() == Privilege::User {
            self.leave_user_code();
            self.resume_user_code(cpu, &mut events);
        } else if kind == Kind::Return && self.subscription.heap == HeapTracking::Checked {
            self.finish_calls(cpu, &mut events);
        }
        events
    }

    /// All that it has learned from the run. With it, a tracker goes on from a checkpoint as this one does.
    pub fn save(&self) -> Section {
        Section::encode(SECTION, SECTION_VERSION, &(&self.threads, &self.resident, self.phase, &self.other_phases))
    }

    /// Loads what a tracker with the same subscription has saved.
    pub fn restore(&mut self, saved: &Section) -> Result<(), RestoreError> {
        let threads: Threads;
        (threads, self.resident, self.phase, self.other_phases) =
            Section::decode(std::slice::from_ref(saved), SECTION, SECTION_VERSION)?;
        threads.replace(&mut self.threads);
        (self.last_shown, self.has_new_interest) = (None, true);
        Ok(())
    }

    /// Looks for the followed names in the current process again.
    pub(super) fn locate(&mut self, state: &State) {
        let Some(kernel) = self.kernel() else { return };
        let (guest, breakpoints) = (kernel.guest(state), &mut self.threads.process_mut().breakpoints);
        if let Some(thread) = guest.current() {
            self.has_new_interest |= self.symbols.locate(breakpoints, guest, &thread.process, &self.subscription);
        }
    }

    fn kernel(&self) -> Option<Arc<Kernel>> {
        self.guest.kernel().cloned()
    }

    fn follows_symbols(&self) -> bool {
        let Subscription { functions, variable, heap, .. } = &self.subscription;
        !functions.is_empty() || variable.is_some() || *heap != HeapTracking::None
    }

    fn follows_system_calls(&self) -> bool {
        self.subscription.system_calls || self.subscription.stacks || self.follows_symbols()
    }

    fn wanted_hooks(&self) -> Vec<Hook> {
        let mut hooks = Vec::new();
        let Subscription { exits, freed_pages, sends, .. } = self.subscription;
        if self.follows_system_calls() || exits || freed_pages || sends {
            hooks.extend([
                Hook::Switch,
                Hook::Fork,
                Hook::ExecEnd,
                Hook::GroupExit,
                Hook::ThreadExit,
                Hook::ThreadDead,
            ]);
        }
        hooks.extend(self.subscription.system_calls.then_some(Hook::TakeSignals));
        hooks.extend(Hook::FREEING.into_iter().filter(|_| freed_pages));
        hooks.extend(Hook::SENDING.into_iter().filter(|_| sends));
        hooks
    }

    fn run_hook(&mut self, hook: Hook, state: &State) -> Option<GuestEvent> {
        let guest = self.guest.kernel()?.guest(state);
        match hook {
            Hook::Switch => self.threads.switch_to(&guest.next_thread()?),
            Hook::Fork => {
                let child = guest.new_thread()?;
                return Some(GuestEvent::Fork {
                    child: child.id,
                    is_thread: self.threads.fork(&child, guest.is_vforked(&child)),
                });
            }
            Hook::ExecEnd => {
                self.threads.exec(&guest.current()?);
                return Some(GuestEvent::Exec);
            }
            Hook::GroupExit | Hook::ThreadExit if !self.threads.process().has_exited => {
                let exit = guest.exit(hook)?;
                self.threads.process_mut().has_exited = true;
                return self.subscription.exits.then_some(GuestEvent::Exit(exit));
            }
            Hook::ThreadDead => {
                self.threads.current.is_dead = true;
                if self.threads.process().has_exited {
                    self.threads.end_process();
                }
            }
            Hook::TakeSignals => {
                let thread = &mut self.threads.current;
                thread.early_result = thread.early_result.or_else(|| guest.result_before_signals(thread.system_call?));
            }
            Hook::FreePage | Hook::FreePageList | Hook::FreeFolios => {
                return Some(GuestEvent::FreePages(guest.freed_pages(hook)));
            }
            _ => return guest.sent(hook).map(GuestEvent::Send),
        }
        None
    }

    fn enter_system_call(&mut self, step: &Step<'_>, state: &State) -> Option<GuestEvent> {
        let call = self.guest.kernel().filter(|_| step.privilege == Privilege::User)?.guest(state).system_call();
        self.threads.current.maps_code |= call.maps_code();
        call.unmapped().into_iter().for_each(|addresses| self.threads.unmap(addresses));
        self.threads.current.system_call = Some(call).filter(|_| self.subscription.system_calls);
        self.threads.current.system_call.map(GuestEvent::SystemCall)
    }

    pub(super) fn is_in_user_code(&self) -> bool {
        self.phase == Phase::InUserCode
    }

    fn leave_user_code(&mut self) {
        if self.phase == Phase::InUserCode {
            self.phase = Phase::InKernel;
        }
    }

    /// A probe that is shown only user code notices the way back at the first instruction there.
    fn resume_user_code(&mut self, cpu: Cpu, events: &mut Vec<GuestEvent>) {
        match std::mem::replace(&mut self.phase, Phase::InUserCode) {
            Phase::InUserCode => return,
            Phase::Starting => {
                let thread = self.guest.kernel().and_then(|kernel| kernel.guest(cpu.state).current());
                thread.into_iter().for_each(|thread| self.threads.switch_to(&thread));
            }
            Phase::NotStarted | Phase::InKernel => {}
        }
        self.threads.resume_user_stack(cpu);
        if std::mem::take(&mut self.threads.current.maps_code) && self.follows_symbols() {
            self.locate(cpu.state);
        }
        let early_result = self.threads.current.early_result.take();
        if let Some(call) = self.threads.current.system_call.take() {
            events.push(GuestEvent::SystemCallReturn(call, early_result.unwrap_or(call.result(cpu.state.registers()))));
        }
    }
}

fn new_threads(guest: &Guest, processor: usize, subscription: &Subscription) -> Threads {
    Threads::new(guest.kernel().cloned(), guest.binary(processor), guest.mote(processor), subscription.process.clone())
}
