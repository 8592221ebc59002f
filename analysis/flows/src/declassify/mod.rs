//! `--declassify`: what a one-way function hands to its caller is clean.
//!
//! A probe follows each call. When it returns, the tainted bytes that it wrote outside its own stack lose their tags,
//! and so do its result registers, unless they are copies of what it read or its own [`scratch`] space.

mod addresses;
mod call;
mod scratch;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sysemu_core::{Control, Event, Interest, Privilege, Probe, RestoreError, Section, State, Step};
use sysemu_guest::tracker::{Call, Function, GuestEvent, Subscription, Tracker};
use sysemu_guest::{Cpu, Guest};
use sysemu_ir::Kind;
use sysemu_replay::{NewEditor, TagEditor};

use call::CallEffects;

const SECTION: &str = "declassify";
const SECTION_VERSION: u32 = 2;

/// A function that `--declassify` names is not in the guest's program.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("cannot declassify {0:?}: the guest's symbols hold no such function; if it is inlined, mark it noinline")]
pub struct NoSuchFunction(pub String);

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// Each with its processor.
    open: Vec<(usize, Call, CallEffects)>,
    /// The name of each function, and how often it has returned.
    returns: Vec<(String, u64)>,
}

struct Declassifier {
    /// One for each processor.
    trackers: Vec<Tracker>,
    progress: Progress,
}

/// The editor that declassifies `functions` in `guest`. Where programs come and go, a name may belong to any that will
/// run, so only a bare guest can refuse one.
pub fn declassifier(guest: Guest, functions: &[String]) -> Result<NewEditor, NoSuchFunction> {
    let first = Declassifier::new(&guest, functions);
    let is_missing = |&index: &usize| !guest.has_processes() && !first.trackers.iter().any(|it| has_entry(it, index));
    if let Some(index) = (0..functions.len()).find(is_missing) {
        return Err(NoSuchFunction(functions[index].clone()));
    }
    let functions = functions.to_vec();
    Ok(Arc::new(move || Box::new(Declassifier::new(&guest, &functions))))
}

/// How often `function` has returned, according to an editor's saved state.
pub(crate) fn returns(saved: &Section, function: &str) -> u64 {
    let (progress, _) = decode(saved).unwrap_or_default();
    progress.returns.iter().find(|(name, _)| name == function).map_or(0, |&(_, count)| count)
}

fn decode(saved: &Section) -> Result<(Progress, Vec<Section>), RestoreError> {
    Section::decode(std::slice::from_ref(saved), SECTION, SECTION_VERSION)
}

/// Whether the kernel or the firmware itself has function `index`.
fn has_entry(tracker: &Tracker, index: usize) -> bool {
    tracker.symbols.definitions(index).any(|(file, code)| file.is_none() && !code.entries.is_empty())
}

impl Declassifier {
    fn new(guest: &Guest, names: &[String]) -> Self {
        let function =
            |name: &String| Function { name: name.clone(), is_symbol: false, returns: true, in_kernel: true };
        let subscription = Subscription { functions: names.iter().map(function).collect(), ..Subscription::default() };
        let trackers = (0..guest.processor_count()).map(|index| Tracker::new(guest, index, subscription.clone()));
        let returns = names.iter().map(|name| (name.clone(), 0)).collect();
        Self { trackers: trackers.collect(), progress: Progress { open: Vec::new(), returns } }
    }

    fn handle(&mut self, event: GuestEvent, step: &Step<'_>, state: &mut State) {
        let Progress { open, returns } = &mut self.progress;
        match event {
            GuestEvent::Call(call) => {
                // One in the same frame has been left by a `longjmp`.
                let cpu = Cpu::at(step, state);
                open.retain(|(processor, other, effects)| {
                    (*processor, other.function, other.stack_top) != (step.processor, call.function, call.stack_top)
                        || !effects.is_beside(step.privilege, cpu)
                });
                open.push((step.processor, call, CallEffects::enter(cpu)));
            }
            GuestEvent::Return(call) => {
                // A child that was forked within the call returns from it too.
                let is_own = |(processor, other, effects): &(usize, Call, CallEffects)| {
                    (*processor, *other) == (step.processor, call)
                        && effects.is_beside(step.privilege, Cpu::at(step, state))
                };
                if let Some(index) = open.iter().rposition(is_own) {
                    returns.get_mut(call.function).into_iter().for_each(|(_, count)| *count += 1);
                    open.remove(index).2.leave(step, state);
                }
            }
            _ => {}
        }
    }
}

impl Probe for Declassifier {
    fn interest(&self, index: usize) -> Interest {
        let (tracker, mut interest) = (&self.trackers[index], self.trackers[index].interest());
        // A process is interrupted in another mode, which already sets the handler apart.
        if (0..self.progress.returns.len()).any(|function| has_entry(tracker, function)) {
            interest.interrupts = true;
            interest.kinds.push(Kind::SystemReturn);
        }
        Interest { tagged_memory: interest != Interest::default(), ..interest }
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        for event in self.trackers[step.processor].before(step, state) {
            self.handle(event, step, state);
        }
        self.trackers[step.processor].control()
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        self.trackers[step.processor].after(step, state);
        let cpu = Cpu::at(step, state);
        for (_, _, effects) in self.progress.open.iter_mut().filter(|(processor, ..)| *processor == step.processor) {
            match step.event {
                _ if !effects.is_beside(step.privilege, cpu) => {}
                Event::Interrupt(_) | Event::Exception(_) => {
                    effects.interruptions += u32::from(step.privilege == Privilege::Supervisor)
                }
                Event::Instruction { kind: Kind::SystemReturn, .. } => {
                    effects.interruptions = effects.interruptions.saturating_sub(1)
                }
                Event::Instruction { .. } if effects.interruptions == 0 => effects.observe(step, cpu),
                Event::Instruction { .. } => {}
            }
        }
        self.trackers[step.processor].control()
    }
}

impl TagEditor for Declassifier {
    fn save(&self) -> Section {
        let trackers: Vec<_> = self.trackers.iter().map(Tracker::save).collect();
        Section::encode(SECTION, SECTION_VERSION, &(&self.progress, trackers))
    }

    fn restore(&mut self, saved: &Section) -> Result<(), RestoreError> {
        let trackers;
        (self.progress, trackers) = decode(saved)?;
        self.trackers.iter_mut().zip(&trackers).try_for_each(|(tracker, saved)| tracker.restore(saved))
    }
}
