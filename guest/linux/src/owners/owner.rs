//! How the owner of a byte is described.

use serde::{Deserialize, Serialize};
use sysemu_core::VirtAddr;

use crate::process::Process;

/// The broad kind of an owner.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OwnerKind {
    /// A process, or the firmware of a mote.
    Process,
    Kernel,
    /// In the page cache or on a disk.
    File,
    /// A page or disk block that was given back.
    Free,
    /// The other fields say whose page was written there.
    Swap,
    /// Video memory, or a device's own buffer.
    Device,
    /// The guest cannot be introspected, its kernel has yet to set up its memory, or the address is not RAM.
    #[default]
    Unknown,
}

/// A part of a process's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Region {
    /// Below the program break, or in another mapping of glibc's `malloc`.
    Heap,
    /// Of any thread.
    Stack,
    /// The global variables of the program or a library.
    Data,
    /// Any other mapping without a file.
    Anonymous,
}

/// What is known about a byte, beside whose it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct MemoryState {
    /// Whether it lies in a stack frame that has returned, or in an object that the kernel has freed.
    pub is_dead: bool,
    /// Whether `mlock` or its kin keep it out of swap.
    pub is_locked: bool,
    /// Whether a core dump of any process would hold it.
    pub is_dumped: bool,
}

/// The owner of a byte. Two bytes of one object differ only in `address` and `file_offset`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Owner {
    pub kind: OwnerKind,
    /// The processes that map it, oldest first; or that a kernel buffer belongs to.
    pub processes: Vec<Process>,
    /// In the first of `processes`, if it maps the byte.
    pub address: Option<VirtAddr>,
    pub region: Option<Region>,
    /// A global or local variable, or the kernel's `struct.field`.
    pub symbol: Option<String>,
    /// The file that is cached or mapped.
    pub path: Option<String>,
    /// Where in the file.
    pub file_offset: Option<u64>,
    /// What else is known, in words: "slab kmalloc-512", "pipe buffer".
    pub detail: Option<String>,
    pub state: MemoryState,
}

impl Owner {
    pub(crate) fn new(kind: OwnerKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: Some(detail.into()), ..Self::default() }
    }
}
