//! A program, library or firmware, with what its DWARF says. Each part is parsed when it is first needed.

mod atomics;
mod debug_info;
mod expression;
mod file;
mod functions;
mod inlined;
mod locals;
mod registers;
mod relocations;
mod stabs;
mod types;
mod unwind;
mod variables;

pub use debug_info::{SourceFrame, SourceLine};
pub use file::{Binary, ElfError};
pub use functions::FunctionCode;
pub use inlined::InlinedCall;
pub use locals::LocalVariable;
pub use registers::FrameRegisters;
pub use types::ValueKind;
pub use unwind::{FrameRule, Unwound};
pub use variables::{RunningFrame, Storage, Variable};
