//! Who owns a byte of physical memory.

mod allocator;
mod buffers;
mod free_pages;
mod known_buffers;
mod lookup;
mod owner;
mod slab;
mod user_memory;

pub use buffers::KEYRING;
pub use lookup::Owners;
pub use owner::{MemoryState, Owner, OwnerKind, Region};
