//! The files that code comes from, and names for addresses in them.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use sysemu_linux::{Frame, Kernel, LoadedFile};
use sysemu_symbols::{Binary, SourceFrame, Symbol, SymbolTable, demangle};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ModuleId(usize);

impl ModuleId {
    /// Code that no file explains.
    pub const UNKNOWN: Self = Self(0);
    /// Linux, or the one program of a bare machine.
    pub const RESIDENT: Self = Self(1);
}

/// An address that can still be named when its process has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Code {
    pub module: ModuleId,
    pub address: u64,
}

impl Code {
    pub(super) fn unknown(address: u64) -> Self {
        Self { module: ModuleId::UNKNOWN, address }
    }
}

/// A file at one place in memory.
#[derive(Default, Serialize, Deserialize)]
pub struct Module {
    pub name: Option<String>,
    /// What to add to an address in the file.
    pub bias: u64,
    #[serde(skip)]
    pub binary: Option<Arc<Binary>>,
    #[serde(skip)]
    kernel: Option<Arc<Kernel>>,
}

impl Module {
    pub fn symbols(&self) -> Option<&SymbolTable> {
        self.binary.as_deref().map(Binary::symbols).or(self.kernel.as_deref().map(Kernel::symbols))
    }

    /// Whether it is the dynamic loader.
    pub fn is_loader(&self) -> bool {
        self.name.as_ref().is_some_and(|name| name.starts_with("ld-"))
    }

    /// Whether it is a shared library that defines `malloc`, as the C library does.
    pub fn has_shared_allocator(&self) -> bool {
        self.name.as_ref().is_some_and(|name| name.contains(".so"))
            && self.symbols().is_some_and(|it| it.get("malloc").is_some())
    }

    /// The symbol that covers `address`, with its address as in the file.
    pub fn symbol_at(&self, address: u64) -> Option<Symbol<'_>> {
        self.symbols()?.containing(address.wrapping_sub(self.bias))
    }

    /// The function at `address`, after those inlined into it there. Never empty.
    pub fn describe(&self, address: u64) -> Vec<Frame> {
        let offset = address.wrapping_sub(self.bias);
        let mut frames = self.binary.as_ref().map(|binary| binary.frames(offset)).unwrap_or_default();
        if frames.is_empty() {
            let function = match (self.symbol_at(address), &self.name) {
                (Some(symbol), _) => demangle(symbol.name).into(),
                (None, Some(name)) => format!("{name}+{offset:#x}"),
                (None, None) => format!("{address:#x}"),
            };
            frames.push(SourceFrame { function, file: None, line: None });
        }
        let frame =
            |SourceFrame { function, file, line }| Frame { function, file, line, module: self.name.clone(), address };
        frames.into_iter().map(frame).collect()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Modules {
    all: Vec<Module>,
    /// By path and bias.
    loaded: FxHashMap<(String, u64), ModuleId>,
}

impl Modules {
    pub(super) fn new(kernel: Option<Arc<Kernel>>, binary: Option<Arc<Binary>>) -> Self {
        let resident = Module { name: kernel.is_some().then(|| "kernel".into()), bias: 0, binary, kernel };
        Self { all: vec![Module::default(), resident], loaded: FxHashMap::default() }
    }

    pub(super) fn add(&mut self, file: LoadedFile) -> ModuleId {
        let id = *self.loaded.entry((file.path.clone(), file.bias)).or_insert_with(|| {
            self.all.push(Module { name: Some(file.name().into()), bias: file.bias, ..Module::default() });
            ModuleId(self.all.len() - 1)
        });
        let binary = &mut self.all[id.0].binary;
        *binary = binary.take().or(file.binary);
        id
    }

    /// Files are not saved. Those that `other` lacks too are read again when their code is next met.
    pub(super) fn take_files(&mut self, other: &Self) {
        let loaded = self.loaded.iter().filter_map(|(key, &own)| Some((own, *other.loaded.get(key)?)));
        for (own, theirs) in loaded.chain([(ModuleId::RESIDENT, ModuleId::RESIDENT)]) {
            if let Some(module) = self.all.get_mut(own.0) {
                (module.binary, module.kernel) = (other[theirs].binary.clone(), other[theirs].kernel.clone());
            }
        }
    }

    pub fn describe(&self, code: Code) -> Vec<Frame> {
        self[code.module].describe(code.address)
    }
}

impl std::ops::Index<ModuleId> for Modules {
    type Output = Module;

    fn index(&self, id: ModuleId) -> &Module {
        &self.all[id.0]
    }
}
