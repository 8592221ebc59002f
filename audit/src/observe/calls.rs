//! Follows calls of named functions in the guest's processes, wherever their files are loaded.

use std::collections::{BTreeSet, HashMap};

use sysemu_core::State;
use sysemu_linux::{Process, Thread, Vmi};
use sysemu_symbols::FunctionCode;
use sysemu_text::closest;
use sysemu_x86::registers::RSP;

/// What an audit needs of a function. Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// That it can be called, as `--declassify` requires.
    Entry,
    Calls,
    /// An inlined copy has none.
    Returns,
}

/// A function to follow.
pub struct Function {
    name: String,
    need: Need,
    found: bool,
    /// A name in the program that the user may have meant.
    similar: Option<String>,
}

/// What an instruction means for one of the functions, given by its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crossing {
    Call(usize),
    Return(usize),
}

/// A call that has not returned.
#[derive(PartialEq)]
struct OpenCall {
    function: usize,
    thread: u32,
    return_address: u64,
    stack_pointer: u64,
}

/// The functions, where they are, and their calls that are under way.
#[derive(Default)]
pub struct Calls {
    pub functions: Vec<Function>,
    /// Every address that has ever mattered. It only grows, since each change costs the engine its translations.
    pub addresses: BTreeSet<u64>,
    /// Why a function cannot be followed.
    pub obstacle: Option<String>,
    by_file: HashMap<(String, usize), Option<FunctionCode>>,
    /// For each process, the entry points and their functions.
    entries: HashMap<u32, Vec<(u64, usize)>>,
    open: Vec<OpenCall>,
}

impl Calls {
    /// Adds a function unless it is there, and returns its index.
    pub fn follow(&mut self, name: &str, need: Need) -> usize {
        let index = self.functions.iter().position(|function| function.name == name).unwrap_or_else(|| {
            self.functions.push(Function { name: name.into(), need, found: false, similar: None });
            self.functions.len() - 1
        });
        self.functions[index].need = need.max(self.functions[index].need);
        index
    }

    /// Looks the functions up again, after `process` has mapped code.
    pub fn locate(&mut self, guest: Vmi, process: &Process) {
        let mut entries = Vec::new();
        for file in guest.loaded_files(process) {
            let Some(binary) = &file.binary else { continue };
            for (index, function) in self.functions.iter_mut().enumerate() {
                let code = self.by_file.entry((file.path.clone(), index)).or_insert_with(|| {
                    let names = binary.symbols().iter().map(|symbol| symbol.name);
                    function.similar =
                        function.similar.take().or_else(|| closest(&function.name, names).map(Into::into));
                    binary.function(&function.name)
                });
                let Some(code) = code else { continue };
                function.found = true;
                self.obstacle = self.obstacle.take().or_else(|| obstacle(function, code, file.name()));
                let starts = code.entries.iter().copied().chain(code.inlined.iter().map(|call| call.entry));
                entries.extend(
                    starts.filter(|_| function.need >= Need::Calls).map(|start| (start.wrapping_add(file.bias), index)),
                );
            }
        }
        self.addresses.extend(entries.iter().map(|&(address, _)| address));
        self.entries.insert(process.pid, entries);
    }

    /// What it means that `thread` is about to run the instruction at `pc`.
    pub fn cross(&mut self, guest: Vmi, thread: &Thread, pc: u64, state: &State) -> Vec<Crossing> {
        let stack_pointer = state.registers().get(RSP);
        let is_over = |call: &mut OpenCall| {
            call.thread == thread.id && call.return_address == pc && call.stack_pointer < stack_pointer
        };
        let mut crossings: Vec<_> =
            self.open.extract_if(.., is_over).map(|call| Crossing::Return(call.function)).collect();
        if !self.entries.contains_key(&thread.process.pid) {
            self.locate(guest, &thread.process);
        }
        for &(_, function) in self.entries[&thread.process.pid].iter().filter(|&&(address, _)| address == pc) {
            if self.functions[function].need == Need::Returns {
                let top = guest.address_space(&thread.process).and_then(|space| space.word(stack_pointer));
                // Only a 32-bit program has its stack below 4 GiB.
                let mask = if stack_pointer >> 32 == 0 { u32::MAX.into() } else { u64::MAX };
                let return_address = top.unwrap_or_default() & mask;
                let call = OpenCall { function, thread: thread.id, return_address, stack_pointer };
                // An instruction that faults is shown twice.
                if self.open.contains(&call) {
                    continue;
                }
                self.addresses.insert(return_address);
                self.open.push(call);
            }
            crossings.push(Crossing::Call(function));
        }
        crossings
    }

    /// Says which function no process had, if there is one.
    pub fn missing(&self) -> Option<String> {
        let Function { name, similar, .. } = self.functions.iter().find(|function| !function.found)?;
        let hint =
            similar.as_ref().map_or("if it is static or inlined, build with -g and do not strip".into(), |similar| {
                format!("did you mean `{}`?", sysemu_text::Escaped(similar))
            });
        Some(format!("neither the program nor its libraries have a function called `{name}`; {hint}"))
    }
}

fn obstacle(Function { name, need, .. }: &Function, code: &FunctionCode, file: &str) -> Option<String> {
    let file = sysemu_text::Escaped(file);
    if code.is_indirect {
        return Some(format!("{file} picks the code of `{name}` as it loads; name a function that calls it"));
    }
    let lacks_return = match need {
        Need::Entry => code.entries.is_empty(),
        Need::Calls => false,
        Need::Returns => !code.inlined.is_empty(),
    };
    lacks_return.then(|| format!("`{name}` was inlined in {file}, so it has no return; declare it noinline"))
}
