//! Who owns a byte on a disk or in swap, and where a swapped-out page is.

mod drives;
mod ext4;
mod swap;
mod swap_area;
mod swapped_pages;

pub use drives::DiskOwners;
pub use ext4::Volume as Ext4Volume;
pub use swapped_pages::SwappedPage;
