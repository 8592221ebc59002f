//! The files that code comes from, and names for addresses in them.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use sysemu_guest::Frame;
use sysemu_linux::{Kernel, LoadedFile};
use sysemu_symbols::{Binary, SourceFrame, Symbol, SymbolTable, demangle};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ImageId(usize);

impl ImageId {
    /// Code that no file explains.
    pub const UNKNOWN: Self = Self(0);
    /// Linux, or the one program of a bare machine.
    pub const RESIDENT: Self = Self(1);
}

/// An address that can still be named when its process has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Code {
    pub image: ImageId,
    pub address: u64,
}

/// A file at one place in memory.
#[derive(Default)]
pub(crate) struct Image {
    pub name: Option<String>,
    /// What to add to an address in the file.
    pub bias: u64,
    pub binary: Option<Arc<Binary>>,
    kernel: Option<Arc<Kernel>>,
}

impl Image {
    pub fn symbols(&self) -> Option<&SymbolTable> {
        self.binary.as_deref().map(Binary::symbols).or(self.kernel.as_deref().map(Kernel::symbols))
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

pub(crate) struct Images {
    all: Vec<Image>,
    /// By path and bias.
    loaded: FxHashMap<(String, u64), ImageId>,
}

impl Images {
    pub fn new(kernel: Option<Arc<Kernel>>, binary: Option<Arc<Binary>>) -> Self {
        let resident = Image { name: kernel.is_some().then(|| "kernel".into()), bias: 0, binary, kernel };
        Self { all: vec![Image::default(), resident], loaded: FxHashMap::default() }
    }

    pub fn add(&mut self, file: LoadedFile) -> ImageId {
        *self.loaded.entry((file.path.clone(), file.bias)).or_insert_with(|| {
            self.all.push(Image { name: Some(file.name().into()), bias: file.bias, binary: file.binary, kernel: None });
            ImageId(self.all.len() - 1)
        })
    }

    pub fn describe(&self, code: Code) -> Vec<Frame> {
        self[code.image].describe(code.address)
    }
}

impl std::ops::Index<ImageId> for Images {
    type Output = Image;

    fn index(&self, id: ImageId) -> &Image {
        &self.all[id.0]
    }
}
