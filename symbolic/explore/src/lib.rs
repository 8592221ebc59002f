//! Generates inputs that cover a program's marker-to-marker paths, or that reach a place in it.
//!
//! It is the progressive symbolic execution of ZOP2 (Rutledge et al., ICSE 2019), on binaries. The first strategy runs
//! the whole program on a real machine. The other three free more and more of its state, in a sandbox.

mod detours;
mod feasibility;
mod firmware;
mod freed;
mod image;
mod input;
mod lazy;
mod linux;
mod paths;
mod quiet_loop;
mod report;
mod sandbox;
mod script;
mod start;
mod strategies;
mod subject;

pub use firmware::Firmware;
pub use freed::{record_freed_firmware, record_freed_program};
pub use input::InputSpec;
pub use linux::Program;
pub use report::{Case, Coverage, Crash, Exploration, FileCoverage, FreedState, Goal, Limitation, Strategy, Verdict};
pub use start::{ProgramSetup, record_program};
pub use strategies::{Options, explore};
pub use subject::Subject;
