//! Running one of the host's programs in the ready guest.

mod launch;
mod libraries;
mod pack;
mod printed;
mod processes;
mod recorded;
mod relay;
pub(crate) mod run;
mod search_path;
mod user;

pub use crate::invocation::{Invocation, ProgramOptions, Variable};
pub use pack::pack;
pub use printed::Printed;
pub use processes::{ProcessLife, Termination};
pub use recorded::{RecordedProgram, recorded_processes};
pub use run::{ProgramReport, USUAL_MEMORY_BYTES, prepare, run as run_prepared};
