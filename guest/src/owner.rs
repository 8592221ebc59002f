//! Whose memory a finding lies in.

use serde::{Deserialize, Serialize};
pub use sysemu_linux::{KEYRING, MemoryState, OwnerKind, Region};

/// The owner of some bytes. For a free page, the other fields describe its last owner.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Owner {
    /// The broad kind.
    pub kind: OwnerKind,
    /// The process's name.
    pub process: Option<String>,
    /// The process's ID.
    pub pid: Option<u32>,
    /// The IDs of the other processes that map it, as children do after a fork.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shared_with: Vec<u32>,
    /// The part of the program's memory.
    pub region: Option<Region>,
    /// The variable, the kernel's `struct.field`, the register or the device's buffer.
    pub symbol: Option<String>,
    /// The file that is mapped or cached there.
    pub path: Option<String>,
    /// What else is known, in words: "slab kmalloc-512", "pipe buffer".
    pub detail: Option<String>,
    /// Whether it is in use, locked and dumped.
    #[serde(skip)]
    pub state: MemoryState,
}

/// Who owns a byte, and at what address the owner sees it.
#[derive(Clone, Default)]
pub struct OwnedAddress {
    pub owner: Owner,
    pub virtual_address: Option<u64>,
}
