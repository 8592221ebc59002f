//! The recording file, as `docs/format.md` describes it.

mod contents;
mod log;
mod ram_copies;
mod recording;
mod writer;

pub use contents::{Checkpoint, FORMAT_VERSION, Mark, RecordedTaint};
pub use recording::{Entries, Recording};
pub(crate) use writer::{FileWriter, SavedState};
