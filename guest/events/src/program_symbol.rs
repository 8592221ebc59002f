//! Following a function or a variable of a Linux guest, as programs start and load libraries.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use sysemu_core::{Event, State, Step};
use sysemu_ir::Kind;
use sysemu_linux::{Kernel, LoadedFile, Process, Vmi};
use sysemu_symbols::{Binary, SymbolTable};

/// The system calls after which a process may have other code. The loader calls `mprotect` once it has relocated.
const REMAPPING: [&str; 4] = ["mmap", "mprotect", "execve", "execveat"];

/// What is looked up in each file.
#[derive(Clone, Debug)]
pub(crate) enum Wanted {
    Function(String),
    Variable { name: String, length: Option<u64> },
}

impl Wanted {
    pub fn name(&self) -> &str {
        let (Self::Function(name) | Self::Variable { name, .. }) = self;
        name
    }

    /// Where it is in `binary`. Each entry of a function is one byte.
    pub fn find(&self, binary: &Binary) -> Vec<Range<u64>> {
        match self {
            Self::Function(name) => {
                let code = binary.function(name).unwrap_or_default();
                let inlined = code.inlined.iter().map(|call| call.entry);
                code.entries.iter().copied().chain(inlined).map(|entry| span(entry, 1)).collect()
            }
            Self::Variable { .. } => self.find_symbols(binary.symbols()),
        }
    }

    /// Where `binary` has the address of the function that the loader picks for this name, as for `memcpy`.
    fn slots(&self, binary: &Binary) -> Vec<u64> {
        if let Self::Function(name) = self { binary.resolved_slots(name) } else { Vec::new() }
    }

    fn find_symbols(&self, table: &SymbolTable) -> Vec<Range<u64>> {
        let length = |size| if let Self::Variable { length, .. } = self { length.unwrap_or(size) } else { 1 };
        table.matching(self.name()).map(|symbol| span(symbol.address, length(symbol.size))).collect()
    }
}

/// Where one name is in one file.
struct InFile {
    binary: Arc<Binary>,
    ranges: Vec<Range<u64>>,
    slots: Vec<u64>,
}

/// Where one name is in the kernel and in each process.
pub(crate) struct ProgramSymbol {
    kernel: Arc<Kernel>,
    pub wanted: Wanted,
    remapping: Vec<u64>,
    in_kernel: Vec<Range<u64>>,
    /// Looking through DWARF is slow, so each file is asked once.
    in_files: Vec<InFile>,
    by_pid: FxHashMap<u32, Vec<Range<u64>>>,
    /// Threads that are in one of the [`REMAPPING`] system calls, or may be.
    remapping_threads: FxHashSet<u32>,
}

impl ProgramSymbol {
    /// It needs to see these instructions.
    pub const KINDS: [Kind; 2] = [Kind::SystemCall, Kind::SystemReturn];

    pub fn new(kernel: &Arc<Kernel>, state: &State, wanted: Wanted) -> Self {
        let remapping =
            REMAPPING.iter().filter_map(|name| kernel.system_call_number(state.memory.bytes(), name)).collect();
        let (in_files, by_pid, remapping_threads) = Default::default();
        let in_kernel = wanted.find_symbols(kernel.symbols());
        Self { kernel: Arc::clone(kernel), wanted, remapping, in_kernel, in_files, by_pid, remapping_threads }
    }

    /// Starts afresh from the machine as it is in `state`.
    pub fn start(&mut self, state: &State) {
        let kernel = Arc::clone(&self.kernel);
        let guest = kernel.guest(state);
        self.by_pid.clear();
        self.remapping_threads.clear();
        for process in guest.processes().iter().filter(|process| !process.is_kernel_thread) {
            self.look_up(&guest, process);
            self.remapping_threads.extend(guest.threads(process).iter().map(|thread| thread.id));
        }
    }

    /// Takes note of an instruction that has run. Returns whether [`ranges`](Self::ranges) may have changed.
    pub fn follow(&mut self, step: &Step<'_>, state: &State) -> bool {
        let Event::Instruction { kind: kind @ (Kind::SystemCall | Kind::SystemReturn), .. } = step.event else {
            return false;
        };
        let kernel = Arc::clone(&self.kernel);
        let guest = kernel.guest(state);
        let Some(thread) = guest.current().filter(|thread| !thread.process.is_kernel_thread) else { return false };
        if kind == Kind::SystemCall {
            if self.remapping.contains(&system_call_number(step, state)) {
                self.remapping_threads.insert(thread.id);
            }
            return false;
        }
        let is_back_in_program = step.architecture.mode(state.registers()).privilege != step.privilege;
        is_back_in_program
            && (self.remapping_threads.remove(&thread.id) || !self.by_pid.contains_key(&thread.process.pid))
            && self.look_up(&guest, &thread.process)
    }

    /// Returns whether the process has it somewhere new.
    fn look_up(&mut self, guest: &Vmi, process: &Process) -> bool {
        let mut ranges = Vec::new();
        for LoadedFile { bias, binary, .. } in guest.loaded_files(process) {
            let Some(binary) = binary else { continue };
            let index =
                self.in_files.iter().position(|known| Arc::ptr_eq(&known.binary, &binary)).unwrap_or_else(|| {
                    self.in_files.push(InFile {
                        ranges: self.wanted.find(&binary),
                        slots: self.wanted.slots(&binary),
                        binary,
                    });
                    self.in_files.len() - 1
                });
            let file = &self.in_files[index];
            ranges.extend(file.ranges.iter().map(|range| range.start.wrapping_add(bias)..range.end.wrapping_add(bias)));
            let picked =
                file.slots.iter().filter_map(|slot| guest.address_space(process)?.word(slot.wrapping_add(bias)));
            ranges.extend(
                picked
                    .filter(|entry| file.binary.addresses().contains(&entry.wrapping_sub(bias)))
                    .map(|entry| span(entry, 1)),
            );
        }
        self.by_pid.insert(process.pid, ranges.clone()).unwrap_or_default() != ranges
    }

    /// Where it is in the kernel or any process.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let mut all: Vec<_> = self.by_pid.values().flatten().chain(&self.in_kernel).cloned().collect();
        all.sort_by_key(|range| (range.start, range.end));
        all.dedup();
        all
    }

    /// Where it is in the kernel and the process that runs.
    pub fn current_ranges(&self, state: &State) -> Vec<Range<u64>> {
        let own = self.kernel.guest(state).current_pid().and_then(|pid| self.by_pid.get(&pid));
        own.into_iter().flatten().chain(&self.in_kernel).cloned().collect()
    }

    /// Whether the kernel or any file so far has had it.
    pub fn was_found(&self) -> bool {
        !self.in_kernel.is_empty() || self.in_files.iter().any(|file| !file.ranges.is_empty() || !file.slots.is_empty())
    }
}

/// The number of the system call that `step` has just made. It is passed where results come back.
pub(crate) fn system_call_number(step: &Step<'_>, state: &State) -> u64 {
    step.architecture.layout().results.first().map_or(0, |&register| state.registers().get(register))
}

/// At least one byte from `start` on.
pub(crate) fn span(start: u64, length: u64) -> Range<u64> {
    start..start.saturating_add(length.max(1))
}
