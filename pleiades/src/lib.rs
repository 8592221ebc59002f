//! The Pleiades compiler: one C program for a whole network of motes becomes the firmware of each.
//!
//! | Module | Makes |
//! |---|---|
//! | `syntax` | A syntax tree, from preprocessed text |
//! | `check` | A typed `program` |
//! | `partition` | Nodecuts, and the variables and locks that each needs |
//! | `emit` | C, for the runtime in `runtime/` |
//! | `toolchain` | Firmware, with avr-gcc |
//! | `interpreter` | What the typed program prints when it runs in one thread |

mod check;
mod emit;
mod error;
mod interpreter;
mod network;
mod partition;
mod program;
mod report;
mod syntax;
mod toolchain;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::emit::{Emitter, quoted};
pub use crate::emit::{HEADING, Omissions};
pub use crate::error::{Error, Location};
pub use crate::network::{Mote, Network};
use crate::partition::Partition;
use crate::program::{Program, VariableId};
pub use crate::report::Explanation;
use crate::syntax::Sources;
pub use crate::toolchain::{Footprint, RAM_BYTES};
use crate::toolchain::{Generated, Toolchain};

/// Every pass recurses over the source, whose nesting `syntax` limits. Only the part that is used gets memory.
const STACK_BYTES: usize = 256 << 20;

/// What the preprocessor is told.
#[derive(Clone, Debug, Default)]
pub struct Preprocessing {
    /// Each `NAME` or `NAME=VALUE`.
    pub definitions: Vec<String>,
    pub include_folders: Vec<PathBuf>,
}

/// A program without mistakes, and the network that it is for.
pub struct Application {
    program: Program,
    partition: Partition,
    sources: Sources,
    network: Network,
}

pub struct Firmware {
    pub elf: Vec<u8>,
    /// The generated C.
    pub source: String,
    pub footprint: Footprint,
}

fn with_deep_stack<T: Send>(work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

impl Application {
    pub fn read(path: &Path, preprocessing: &Preprocessing, network: Network) -> Result<Self, Error> {
        let (text, name, toolchain) = (sysemu_text::read_file(path)?, path.to_string_lossy(), Toolchain::new()?);
        let definitions = preprocessing.definitions.iter().flat_map(|it| ["-D".into(), it.into()]);
        let folders = preprocessing.include_folders.iter().flat_map(|it| ["-I".into(), it.into()]);
        let options: Vec<OsString> = definitions.chain(folders).collect();
        let output = toolchain.preprocess(path, &quoted(name.as_bytes()), &text, &options)?;
        let mut sources = Sources::new(&name, text, &output, &toolchain.library());
        with_deep_stack(|| {
            let syntax = syntax::parse(&mut sources)?;
            let mut program = check::check(&syntax, &sources, &network).map_err(|it| sources.error(it))?;
            if program.modules.is_empty() {
                return Err(sources.error_in_file("there is no function `main`, and no module"));
            }
            let partition = Partition::of(&mut program, &sources).map_err(|it| sources.error(it))?;
            Ok(Self { program, partition, sources, network })
        })
    }

    /// The source file, and the headers of the user's that it includes.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.sources.files().map(Path::new)
    }

    fn emitter(&self) -> Result<Emitter<'_>, Error> {
        Emitter::new(&self.program, &self.partition, &self.sources, &self.network)
    }

    pub fn explain(&self) -> Result<Vec<Explanation>, Error> {
        Ok(Explanation::all(&self.program, &self.partition, &self.sources, &self.emitter()?))
    }

    pub fn build(&self, omissions: Omissions) -> Result<Firmware, Error> {
        with_deep_stack(|| {
            let emitter = self.emitter()?;
            let too_large = |need: String| {
                let mut variables = Vec::from_iter(emitter.static_variables());
                variables.sort_by_key(|&id| std::cmp::Reverse(self.program.size_of(id)));
                let show = |&id: &VariableId| format!("`{}` ({})", self.program[id].name, self.program.size_of(id));
                let largest = variables.iter().take(3).map(show).collect::<Vec<_>>().join(", ");
                Error::TooLarge(format!(
                    "it needs {need}, and there are {RAM_BYTES}; shrink its variables, of which the largest are {largest}, \
                     or nest fewer cfors"
                ))
            };
            if emitter.data_bytes() > RAM_BYTES {
                return Err(too_large(format!("more than {} bytes of RAM", emitter.data_bytes())));
            }
            let source = emitter.program_c();
            let (elf, footprint) = Toolchain::new()?.build(&Generated {
                program_c: &source,
                config_h: &emitter.config_h(omissions),
                prints_floats: emitter.prints_floats(),
                addressed_functions: &emitter.addressed_functions(),
            })?;
            let Footprint { data_bytes, stack_bytes, .. } = footprint;
            if data_bytes + stack_bytes > RAM_BYTES {
                return Err(too_large(format!(
                    "{} bytes of RAM, {stack_bytes} of them for the stack",
                    data_bytes + stack_bytes
                )));
            }
            Ok(Firmware { elf, source, footprint })
        })
    }

    /// What it prints in one thread, when each cfor takes its nodes in the order of the topology.
    pub fn interpret(&self) -> Result<Vec<u8>, Error> {
        with_deep_stack(|| interpreter::output(&self.program, &self.network).map_err(|it| self.sources.error(it)))
    }

    /// Whether it prints `output` in one thread, for some order of the iterations of each cfor.
    pub fn can_print(&self, output: &[u8]) -> Result<bool, Error> {
        with_deep_stack(|| {
            interpreter::can_print(&self.program, &self.network, output).map_err(|it| self.sources.error(it))
        })
    }
}
