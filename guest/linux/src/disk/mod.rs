//! Who owns a byte on a disk or in swap.

mod drives;
mod ext4;
mod swap;

pub use drives::DiskOwners;
