//! Running a recording again.

mod parallel;
mod peek;
mod plan;
mod replayer;
mod restore;
mod timeline;
mod verify;

pub use parallel::Interval;
pub use peek::MemoryView;
pub use plan::{Progress, Replay};
pub use replayer::Replayer;
pub use timeline::Timeline;
pub use verify::Verified;
