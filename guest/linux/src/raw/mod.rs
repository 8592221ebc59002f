//! Memory, C structures and the kernel's containers, with no knowledge of what they are for.

mod address_space;
mod maple_tree;
mod object;
mod page;
mod xarray;

pub(crate) use address_space::Leaf;
pub use address_space::{AddressSpace, PAGE_SIZE, little_endian};
pub use maple_tree::maple_tree_entries;
pub use object::{KernelSpace, Object, Types};
pub use page::{Page, Pages};
pub use xarray::{xarray_entry, xarray_load};
