//! The races of a Linux guest: which conflicts are new, and what they are called.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;
use sysemu_core::State;
use sysemu_guest::Frame;
use sysemu_guest::tracker::{Code, Node, ProcessId, Threads};
use sysemu_replay::Recording;
use sysemu_symbols::is_library_code;

use super::detector::{Access, Conflict};
use super::library::Role;
use super::origins::{Origin, Origins};
use super::process::Process;
use super::report::{Race, RaceKind, RacingAccess, Storage, Variable};
use crate::scope::OpaquePrograms;

const MAX_RACES: usize = 200;

/// A call stack, and the instruction if it is the program's own. All of a library function is one place.
type Location = (Node, Option<Code>);

pub(super) struct Findings {
    recording: Recording,
    /// The pairs of call stacks that have been reported.
    reported: FxHashSet<(ProcessId, [Location; 2])>,
    pub races: Vec<(ProcessId, Race)>,
    pub opaque: OpaquePrograms,
}

/// All that gives names to a conflict of the current process.
pub(super) struct Names<'a> {
    pub state: &'a State,
    pub threads: &'a mut Threads,
    pub process: &'a Process,
    pub origins: &'a Origins,
}

impl Findings {
    pub fn new(recording: Recording) -> Self {
        Self { recording, reported: FxHashSet::default(), races: Vec::new(), opaque: OpaquePrograms::default() }
    }

    pub fn is_complete(&self) -> bool {
        self.races.len() < MAX_RACES
    }

    /// Notes a conflict of the current process.
    pub fn add(&mut self, mut names: Names, kind: RaceKind, Conflict { address, earlier, later }: Conflict<Origin>) {
        if self.opaque.holds(names.threads, names.state, |_| true) {
            return;
        }
        let id = names.threads.current.process;
        let mut pair = [earlier.origin, later.origin].map(|origin| {
            let (node, code) = (origin.node, names.origins.code(origin));
            let is_own = names.process.classified.get(&code.address).is_some_and(|(_, it, _)| it.role == Role::Program);
            (node, is_own.then_some(code))
        });
        pair.sort_unstable();
        if self.races.len() == MAX_RACES || !self.reported.insert((id, pair)) {
            return;
        }
        let (variable, accesses) =
            (names.variable(address), [earlier, later].map(|it| names.side(it, &self.recording)));
        // `--allow` names functions, so a race that it excuses must not stand for one of other functions.
        let is_known = |(other, race): &(ProcessId, Race)| {
            *other == id && race.variable.address == address && functions(&race.accesses) == functions(&accesses)
        };
        if !self.races.iter().any(is_known) {
            let context = names.threads.context(id).clone();
            self.races.push((
                id,
                Race { kind, variable, at: accesses[1].at, context, accesses, motes: Vec::new(), other_order: None },
            ));
        }
    }
}

impl Names<'_> {
    fn side(&mut self, access: Access<Origin>, recording: &Recording) -> RacingAccess {
        let (thread, Access { write, locks, origin, .. }) = (access.thread(), access);
        let mut name = |address: u64| {
            let Variable { name, offset, .. } = self.variable(address);
            name.filter(|_| offset == Some(0)).unwrap_or_else(|| format!("{address:#x}"))
        };
        RacingAccess {
            write,
            locks: locks.iter().map(|lock| name(lock.address)).collect(),
            at: self.origins.instant(origin, recording),
            thread: Some(self.process.threads[thread].id),
            interrupt: None,
            stack: self.threads.describe(self.origins.code(origin), origin.node),
        }
    }

    fn variable(&mut self, address: u64) -> Variable {
        let (module, mut variable) = (self.threads.code(self.state, address).module, Variable::unknown(address));
        let (module, process) = (&self.threads.modules[module], self.process);
        if let Some(symbol) = module.symbol_at(address) {
            variable = Variable::global(address, symbol, address.wrapping_sub(module.bias));
        } else if let Some((start, block)) = self.threads.heap().block_at(address) {
            (variable.storage, variable.offset, variable.size) =
                (Storage::Heap, Some(address - start), Some(block.size));
            variable.allocated_by = self.threads.describe(block.allocated_by.0, block.allocated_by.1);
        } else if process.threads.iter().filter_map(|it| it.stack.as_ref()).any(|stack| stack.contains(&address)) {
            variable.storage = Storage::Stack;
        }
        variable
    }
}

/// The innermost function of each that is not a library's.
fn functions(accesses: &[RacingAccess]) -> BTreeSet<&str> {
    let is_own = |frame: &&Frame| !is_library_code(&frame.function, frame.file.as_deref());
    accesses.iter().filter_map(|access| Some(access.stack.iter().find(is_own)?.function.as_str())).collect()
}
