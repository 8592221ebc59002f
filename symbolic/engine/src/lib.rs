//! Concolic execution of the IR, for both CPUs.
//!
//! Every run is concrete. [`execute`] computes a formula beside each value that depends on the input, and notes in a
//! [`Path`] each decision that such a value makes. [`search`] has the solver flip one decision, and runs again.
//! A [`Shadow`] does this beside a real machine; any other [`Host`] may stand for one.

mod control_flow;
mod execute;
mod formulas;
mod helpers;
mod lift;
mod opaque;
mod path;
mod place;
mod queue;
mod radio;
mod scalar;
mod search;
mod shadow;
mod snapshot;
mod vector;

pub use control_flow::{BasicBlock, Flow, Function};
pub use execute::{Abort, Host, execute};
pub use lift::{Instruction, InstructionCache, Lifter};
pub use path::{Decision, DecisionKind, Gap, Path};
pub use place::{Location, addresses_of};
pub use radio::{FrameReader, data_address, mac_header_bytes};
pub use search::{Limits, Novelty, Summary, Worker, search};
pub use shadow::Shadow;
pub use snapshot::{Scratch, Snapshot};
pub use sysemu_solver::{Expr, Model, Z3};
