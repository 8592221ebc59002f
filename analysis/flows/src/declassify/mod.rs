//! `--declassify`: what a one-way function hands to its caller is clean.
//!
//! A probe follows each call. When it returns, the tainted bytes that it wrote outside its own stack lose their tags,
//! and so do its result registers, unless they are copies of what it read or its own [`scratch`] space.

mod addresses;
mod call;
mod entries;
mod scratch;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sysemu_core::{Control, Event, Interest, Privilege, Probe, RestoreError, Section, State, Step};
use sysemu_ir::Kind;
use sysemu_replay::{NewEditor, TagEditor};

use call::Call;
use entries::{Entry, ProcessEntries, entries_in};
use sysemu_guest::Guest;

const SECTION: &str = "declassify";
const SECTION_VERSION: u32 = 1;
/// Calls that never return, as after a `longjmp`, are forgotten once there are this many.
const MAX_OPEN_CALLS: usize = 64;

/// A function that `--declassify` names is not in the guest's program.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("cannot declassify {0:?}: the guest's symbols hold no such function; if it is inlined, mark it noinline")]
pub struct NoSuchFunction(pub String);

/// What is fixed throughout a run.
struct Plan {
    guest: Guest,
    functions: Vec<String>,
    /// For each processor, the entries in its kernel or firmware.
    fixed: Vec<Vec<Entry>>,
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    processes: ProcessEntries,
    open: Vec<Call>,
    /// The name of each function that has returned, and how often.
    returns: Vec<(String, u64)>,
}

struct Declassifier {
    plan: Arc<Plan>,
    progress: Progress,
}

/// The editor that declassifies `functions` in `guest`. Under Linux a name may belong to any program that will run,
/// so only a bare guest can refuse one.
pub fn declassifier(guest: Guest, functions: &[String]) -> Result<NewEditor, NoSuchFunction> {
    let fixed: Vec<_> = match &guest {
        Guest::Linux(kernel) => vec![entries_in(kernel.symbols(), functions)],
        Guest::Bare(programs) => programs
            .iter()
            .map(|program| program.symbol_table().map(|table| entries_in(table, functions)).unwrap_or_default())
            .collect(),
    };
    let is_missing =
        |&index: &usize| matches!(guest, Guest::Bare(_)) && fixed.iter().flatten().all(|entry| entry.1 != index);
    if let Some(index) = (0..functions.len()).find(is_missing) {
        return Err(NoSuchFunction(functions[index].clone()));
    }
    let plan = Arc::new(Plan { guest, functions: functions.to_vec(), fixed });
    Ok(Arc::new(move || Box::new(Declassifier { plan: plan.clone(), progress: Progress::default() })))
}

/// How often `function` has returned, according to an editor's saved state.
pub(crate) fn returns(saved: &Section, function: &str) -> u64 {
    let progress: Progress = Section::decode(std::slice::from_ref(saved), SECTION, SECTION_VERSION).unwrap_or_default();
    progress.returns.iter().find(|(name, _)| name == function).map_or(0, |&(_, count)| count)
}

impl Declassifier {
    fn function_at(&self, step: &Step<'_>, state: &State) -> Option<usize> {
        match &self.plan.guest {
            Guest::Linux(kernel) if step.privilege == Privilege::User => {
                let processes = &self.progress.processes;
                processes.addresses.contains(&step.pc).then(|| processes.function_at(kernel, step.pc, state)).flatten()
            }
            _ => self.plan.fixed[step.processor]
                .iter()
                .find_map(|&(entry, function)| (entry == step.pc).then_some(function)),
        }
    }

    fn refresh(&mut self, is_system_call: bool, state: &State) -> Control {
        match &self.plan.guest {
            Guest::Linux(kernel)
                if self.progress.processes.refresh(kernel, &self.plan.functions, is_system_call, state) =>
            {
                Control::Reconsider
            }
            _ => Control::Continue,
        }
    }

    fn count_return(&mut self, function: usize) {
        let Some(name) = self.plan.functions.get(function) else { return };
        match self.progress.returns.iter_mut().find(|(known, _)| known == name) {
            Some((_, count)) => *count += 1,
            None => self.progress.returns.push((name.clone(), 1)),
        }
    }
}

impl Probe for Declassifier {
    fn interest(&self, index: usize) -> Interest {
        let fixed = &self.plan.fixed[index];
        if fixed.is_empty() && matches!(self.plan.guest, Guest::Bare(_)) {
            return Interest::default();
        }
        Interest {
            addresses: fixed
                .iter()
                .map(|&(address, _)| address)
                .chain(self.progress.processes.addresses.iter().copied())
                .collect(),
            kinds: vec![Kind::Return, Kind::SystemCall, Kind::SystemReturn],
            privilege: fixed.is_empty().then_some(Privilege::User),
            interrupts: !fixed.is_empty(),
            tagged_memory: true,
            ..Interest::default()
        }
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let Event::Instruction { kind, .. } = step.event else { return Control::Continue };
        if let Some(function) = self.function_at(step, state) {
            // A loop, a tail call or a fault may bring the same call back to an entry.
            let open = &mut self.progress.open;
            if !open.iter().any(|call| call.function == function && call.is_at_entry_level(step, state)) {
                open.drain(..open.len().saturating_sub(MAX_OPEN_CALLS - 1));
                open.push(Call::enter(function, step, state));
            }
        }
        if kind == Kind::Return {
            while let Some(index) = self.progress.open.iter().rposition(|call| call.is_at_entry_level(step, state)) {
                let call = self.progress.open.remove(index);
                self.count_return(call.function);
                call.leave(step, state);
            }
        }
        self.refresh(kind == Kind::SystemCall, state)
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        for call in self.progress.open.iter_mut().filter(|call| call.is_beside(step, state)) {
            match step.event {
                // A process is interrupted in another mode, which already sets the handler apart.
                Event::Interrupt(_) | Event::Exception(_) => {
                    call.interruptions += u32::from(step.privilege == Privilege::Supervisor)
                }
                Event::Instruction { kind: Kind::SystemReturn, .. } => {
                    call.interruptions = call.interruptions.saturating_sub(1)
                }
                Event::Instruction { .. } if call.interruptions == 0 => call.observe(step, state),
                Event::Instruction { .. } => {}
            }
        }
        self.refresh(false, state)
    }
}

impl TagEditor for Declassifier {
    fn save(&self) -> Section {
        Section::encode(SECTION, SECTION_VERSION, &self.progress)
    }

    fn restore(&mut self, saved: &Section) -> Result<(), RestoreError> {
        self.progress = Section::decode(std::slice::from_ref(saved), SECTION, SECTION_VERSION)?;
        Ok(())
    }
}
