//! What a machine is, and building one.

use std::io;

use serde::{Deserialize, Serialize};
use sysemu_core::{Machine, Revision};
use sysemu_micaz::{Network, NetworkConfig};
use sysemu_pc::{Pc, PcConfig};

/// The number of the newest [`Revision`] of the machines.
pub const MACHINE_REVISION: u32 = Revision::NEWEST as u32;

/// All that is fixed about a machine. Its programs are not here: they are in its first checkpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Description {
    /// Which behaviour of the board and its CPU is meant.
    pub revision: u32,
    /// The hardware, and the seed of whatever is random in it.
    pub board: Board,
}

/// The kinds of machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Board {
    /// An x86-64 PC.
    Pc(PcConfig),
    /// One MicaZ mote, or a network of them.
    Micaz(NetworkConfig),
}

impl Board {
    /// The size of the host's disk image, or zero without one.
    pub fn disk_bytes(&self) -> u64 {
        match self {
            Self::Pc(config) => config.disk_bytes,
            Self::Micaz(_) => 0,
        }
    }
}

/// The description is impossible, or the host cannot provide such a machine.
#[derive(Debug, thiserror::Error)]
#[error("cannot build the machine: {0}")]
pub struct BuildError(io::Error);

/// How guest code is run. The guest cannot tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Engine {
    /// Hot code is compiled, on hosts that have a JIT.
    #[default]
    Jit,
    /// All code is interpreted.
    Interpreter,
}

impl Description {
    /// The newest revision of `board`.
    pub fn new(board: Board) -> Self {
        Self { revision: MACHINE_REVISION, board }
    }

    /// The machine at power-on, with nothing loaded. To load it, downcast through `&mut dyn Any`.
    pub fn build(&self, engine: Engine) -> Result<Box<dyn Machine>, BuildError> {
        let unknown = || BuildError(io::Error::other(format!("there is no machine revision {}", self.revision)));
        let revision = Revision::numbered(self.revision).ok_or_else(unknown)?;
        let mut machine: Box<dyn Machine> = match &self.board {
            Board::Micaz(config) => Box::new(Network::of_revision(config, revision).map_err(BuildError)?),
            Board::Pc(config) => {
                Box::new(Pc::of_revision(config, revision).map_err(|error| BuildError(io::Error::other(error)))?)
            }
        };
        engine.install(&mut *machine);
        Ok(machine)
    }
}

impl Engine {
    /// Whether it is a JIT, and this host has one.
    pub fn compiles(self) -> bool {
        self == Self::Jit && sysemu_jit::is_supported()
    }

    /// Has `machine` run on this engine from now on.
    pub fn install(self, machine: &mut dyn Machine) {
        self.install_among(1, machine);
    }

    /// The same, for one of `count` machines that run at once.
    pub(crate) fn install_among(self, count: usize, machine: &mut dyn Machine) {
        let settings = sysemu_jit::Settings::for_machines(count, machine.processors().len());
        for processor in machine.processors_mut() {
            match self {
                Self::Jit => _ = sysemu_jit::install(processor, settings),
                Self::Interpreter => processor.remove_compiler(),
            }
        }
    }
}
