//! An incremental, compressed store of pages and state. It knows no device and no CPU.
//!
//! A store is an append-only file of checksummed frames ([`FrameWriter`], [`FrameReader`]). A [`PageWriter`] adds
//! the pages that changed since its last commit, and each commit names a whole memory image, which a [`PageIndex`]
//! reads back. Callers keep their own state in frames of their own [`Kind`]s.

mod bases;
pub mod encoding;
mod error;
mod frame;
mod frame_reader;
mod frame_writer;
mod packer;
mod page;
mod page_history;
mod page_index;
mod page_table;
mod page_writer;
mod ram_copy;

pub use error::StoreError;
pub use frame::{Format, FrameHeader, Kind, MAX_FRAME_BYTES, Offset};
pub use frame_reader::{FrameReader, Frames};
pub use frame_writer::FrameWriter;
pub use page::{Digest, PAGE_BYTES, Page, PageBatch, PageId, ZERO_PAGE};
pub use page_history::PageHistory;
pub use page_index::{PageIndex, PagePart};
pub use page_writer::{Image, PageWriter};
pub use ram_copy::{RamCopy, Row};
