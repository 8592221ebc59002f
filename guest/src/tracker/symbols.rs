//! Where the followed names are in each file, and so in each process.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use sysemu_linux::{Process, Vmi};
use sysemu_symbols::{Binary, FunctionCode, SymbolKind, SymbolTable};

use super::allocators::{self, HeapFunction};
use super::ifunc;
use super::subscription::{Family, Function, Subscription, Variable};

/// What begins at an address. The numbers are indexes into [`Subscription::functions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Entry {
    Function(usize),
    /// The resolver of an indirect function, which returns the address of the real one.
    Resolver,
    Heap(HeapFunction, Family),
    /// What `operator new` calls when it has failed.
    NewHasFailed,
}

/// The addresses that matter in one address space.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Breakpoints {
    pub entries: FxHashMap<u64, Vec<Entry>>,
    /// Where followed calls have been made from. It only grows, since each change costs the engine translations.
    pub return_addresses: FxHashSet<u64>,
    pub variables: Vec<Range<u64>>,
    /// What each resolver has been seen to return.
    pub resolved: BTreeMap<u64, u64>,
}

impl Breakpoints {
    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        self.entries.keys().chain(&self.return_addresses).copied()
    }

    pub fn contains(&self, address: u64) -> bool {
        self.entries.contains_key(&address) || self.return_addresses.contains(&address)
    }

    fn add(&mut self, address: u64, entry: Entry) {
        let entries = self.entries.entry(address).or_default();
        if !entries.contains(&entry) {
            entries.push(entry);
        }
    }

    fn add_file(&mut self, file: &FileSymbols, bias: u64, subscription: &Subscription) {
        for (index, (code, function)) in file.functions.iter().zip(&subscription.functions).enumerate() {
            let inlined = code.inlined.iter().map(|call| call.entry).filter(|_| !function.returns);
            for address in code.entries.iter().copied().chain(inlined) {
                self.add(address.wrapping_add(bias), Entry::Function(index));
            }
        }
        for &(address, function, family) in &file.heap {
            self.add(address.wrapping_add(bias), Entry::Heap(function, family));
        }
        file.failure_hooks.iter().for_each(|address| self.add(address.wrapping_add(bias), Entry::NewHasFailed));
        self.variables.extend(file.variables.iter().map(|it| it.start.wrapping_add(bias)..it.end.wrapping_add(bias)));
    }
}

/// The followed names in one file, at the addresses that it is linked at.
struct FileSymbols {
    /// `None` for Linux, or a bare guest's program.
    name: Option<String>,
    binary: Option<Arc<Binary>>,
    functions: Vec<FunctionCode>,
    variables: Vec<Range<u64>>,
    heap: Vec<(u64, HeapFunction, Family)>,
    failure_hooks: Vec<u64>,
}

/// Every file seen so far. Looking through DWARF is slow, so each is asked once.
#[derive(Default)]
pub struct Symbols {
    files: Vec<FileSymbols>,
}

impl Symbols {
    /// Each file that has had function `index`, by its name unless it is the kernel or the firmware.
    pub fn definitions(&self, index: usize) -> impl Iterator<Item = (Option<&str>, &FunctionCode)> {
        let codes = self.files.iter().map(move |file| (file.name.as_deref(), &file.functions[index]));
        codes.filter(|(_, code)| **code != FunctionCode::default())
    }

    /// Whether any file has had the variable.
    pub fn has_variable(&self) -> bool {
        self.files.iter().any(|file| !file.variables.is_empty())
    }

    /// Every symbol of the programs and libraries, to suggest one to the user.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.files.iter().filter_map(|file| file.binary.as_ref()).flat_map(|it| it.symbols().iter().map(|it| it.name))
    }

    /// Searches Linux's own symbols, or else a bare guest's program.
    pub(super) fn in_resident(
        &mut self,
        kernel: Option<&SymbolTable>,
        binary: Option<Arc<Binary>>,
        subscription: &Subscription,
    ) -> Breakpoints {
        let mut breakpoints = Breakpoints::default();
        if let Some(table) = kernel.or(binary.as_deref().map(Binary::symbols)) {
            let find = |it: &Function| (it.in_kernel || kernel.is_none()).then(|| find(table, binary.as_deref(), it));
            let functions = subscription.functions.iter().map(|it| find(it).unwrap_or_default()).collect();
            let variables = variables(table, subscription.variable.as_ref());
            let file =
                FileSymbols { name: None, binary, functions, variables, heap: Vec::new(), failure_hooks: Vec::new() };
            breakpoints.add_file(&file, 0, subscription);
            self.files.push(file);
        }
        breakpoints
    }

    /// Searches the files that `process` has loaded now. Returns whether anything has moved.
    pub(super) fn locate(
        &mut self,
        breakpoints: &mut Breakpoints,
        guest: Vmi,
        process: &Process,
        subscription: &Subscription,
    ) -> bool {
        let before = (std::mem::take(&mut breakpoints.entries), std::mem::take(&mut breakpoints.variables));
        for loaded in guest.loaded_files(process) {
            let (Some(binary), bias) = (&loaded.binary, loaded.bias) else { continue };
            let file = self.search(binary, loaded.name(), subscription);
            breakpoints.add_file(file, bias, subscription);
            for (index, code) in file.functions.iter().enumerate() {
                for &resolver in &code.resolvers {
                    let read = |address| guest.words(process, address, 1, binary.address_bytes().into()).pop();
                    let seen = breakpoints.resolved.get(&resolver.wrapping_add(bias));
                    for target in seen.map_or_else(|| ifunc::targets(binary, bias, resolver, &read), |&it| vec![it]) {
                        breakpoints.add(target, Entry::Function(index));
                    }
                    breakpoints.add(resolver.wrapping_add(bias), Entry::Resolver);
                }
            }
        }
        let Breakpoints { entries, variables, resolved, .. } = breakpoints;
        resolved.retain(|resolver, _| entries.contains_key(resolver));
        (&before.0, &before.1) != (entries, variables)
    }

    fn search(&mut self, binary: &Arc<Binary>, name: &str, subscription: &Subscription) -> &FileSymbols {
        let is_same = |file: &FileSymbols| file.binary.as_ref().is_some_and(|known| Arc::ptr_eq(known, binary));
        let index = self.files.iter().position(is_same).unwrap_or_else(|| {
            let table = binary.symbols();
            self.files.push(FileSymbols {
                name: Some(name.into()),
                binary: Some(Arc::clone(binary)),
                functions: subscription.functions.iter().map(|function| find(table, Some(binary), function)).collect(),
                variables: variables(table, subscription.variable.as_ref()),
                heap: allocators::functions_in(table, subscription.heap),
                failure_hooks: allocators::failure_hooks_in(table, subscription.heap),
            });
            self.files.len() - 1
        });
        &self.files[index]
    }
}

fn find(table: &SymbolTable, binary: Option<&Binary>, function: &Function) -> FunctionCode {
    match binary {
        _ if function.is_symbol => FunctionCode::of_symbols(table.all_named(&function.name)),
        Some(binary) => binary.function(&function.name).unwrap_or_default(),
        None => FunctionCode::of_symbols(table.matching(&function.name)),
    }
}

fn variables(table: &SymbolTable, variable: Option<&Variable>) -> Vec<Range<u64>> {
    let Some(Variable { name, length }) = variable else { return Vec::new() };
    let symbols = table.matching(name).filter(|symbol| symbol.kind != SymbolKind::Resolver);
    symbols.map(|it| it.address..it.address.saturating_add(length.unwrap_or(it.size).max(1))).collect()
}
