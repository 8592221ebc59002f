//! Names for addresses, from ELF, DWARF and kallsyms.
//!
//! Nothing here knows a machine: everything is parsed from bytes, which may come from a guest and so may be anything.

mod binary;
mod bytes;
mod kernel;
mod name_index;
mod names;
mod sources;
mod table;

pub use binary::{
    Binary, ElfError, FrameRegisters, FunctionCode, InlinedCall, LocalVariable, SourceFrame, SourceLine, Unwound,
};
pub use binary::{FrameRule, RunningFrame, Storage, ValueKind, Variable};
pub use kernel::{
    Btf, Field, Kallsyms, Member, OrcBase, OrcEntry, OrcFormat, OrcKind, OrcTable, Qualifier, Type, TypeId,
};
pub use names::{demangle, short_name};
pub use sources::is_library_code;
pub use table::{Symbol, SymbolKind, SymbolTable};
