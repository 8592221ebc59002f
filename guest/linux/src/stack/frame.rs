//! A level of a call stack, before and after it is given names.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};
use sysemu_symbols::{SourceFrame, demangle, short_name};

use crate::kernel::Kernel;
use crate::programs::LoadedFile;

/// What holds some code.
#[derive(Clone, Debug)]
pub(super) enum Origin {
    Kernel,
    /// Named at once, since the module may be gone by the time of describing.
    KernelModule {
        name: String,
        function: Option<String>,
    },
    File(LoadedFile),
    /// Generated at run time.
    Unknown,
}

/// An instruction on a call stack, with all that it takes to name it later. Equal ones have equal descriptions.
#[derive(Clone, Debug)]
pub struct CodeAddress {
    /// The instruction that runs, or the one that will be returned to.
    pub address: u64,
    pub(super) is_return_address: bool,
    pub(super) origin: Origin,
}

impl CodeAddress {
    /// An address within the instruction that runs, or that made the call.
    pub(crate) fn instruction(&self) -> u64 {
        self.address.wrapping_sub(self.is_return_address.into())
    }

    pub(crate) fn file(&self) -> Option<&LoadedFile> {
        if let Origin::File(file) = &self.origin { Some(file) } else { None }
    }

    fn identity(&self) -> (u64, Option<(&str, u64)>) {
        (self.instruction(), self.file().map(|file| (file.path.as_str(), file.bias)))
    }
}

impl PartialEq for CodeAddress {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for CodeAddress {}

impl Hash for CodeAddress {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

/// A function on a call stack, real or inlined.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// Demangled. Without a symbol, `MODULE+0xOFFSET` or the bare address.
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The name of the program or library, `kernel`, or `kernel:MODULE`.
    pub module: Option<String>,
    /// The virtual address of the instruction.
    pub address: u64,
}

impl Frame {
    /// The function's name, shortened for people.
    pub fn short_name(&self) -> Cow<'_, str> {
        short_name(&self.function)
    }
}

impl Kernel {
    /// The function at `code`, after those inlined into it there. Never empty.
    pub fn describe(&self, code: &CodeAddress) -> Vec<Frame> {
        let named = |name: &str| vec![SourceFrame { function: demangle(name).into(), file: None, line: None }];
        let (module, frames) = match &code.origin {
            Origin::Kernel => {
                (Some("kernel".into()), self.symbols().containing(code.instruction()).map(|symbol| named(symbol.name)))
            }
            Origin::KernelModule { name, function } => (Some(format!("kernel:{name}")), function.as_deref().map(named)),
            Origin::File(file) => {
                let frames =
                    file.binary.as_ref().map(|binary| binary.frames(code.instruction().wrapping_sub(file.bias)));
                (Some(file.name().to_owned()), frames.filter(|frames| !frames.is_empty()))
            }
            Origin::Unknown => (None, None),
        };
        let frames = frames.unwrap_or_else(|| {
            let function = match code.file() {
                Some(file) => format!("{}+{:#x}", file.name(), code.address.wrapping_sub(file.bias)),
                None => format!("{:#x}", code.address),
            };
            vec![SourceFrame { function, file: None, line: None }]
        });
        let frame = |SourceFrame { function, file, line }| Frame {
            function,
            file,
            line,
            module: module.clone(),
            address: code.address,
        };
        frames.into_iter().map(frame).collect()
    }
}
