//! The tables that a Linux kernel keeps about itself.

mod btf;
mod kallsyms;
mod kallsyms_addresses;
mod orc;

pub use btf::{Btf, Field, Member, Qualifier, Type, TypeId};
pub use kallsyms::Kallsyms;
pub use orc::{OrcBase, OrcEntry, OrcFormat, OrcKind, OrcTable};
