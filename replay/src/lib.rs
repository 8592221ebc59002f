//! The recording file, the input log, record and seek.
//!
//! A run is a function of its first checkpoint and its input log. A [`Recorder`] drives a live machine and writes
//! both. A [`Recording`] is the file, opened for reading. A [`Replayer`] is a machine that can be moved to any
//! [`Point`] of it, under a probe and with tags derived by any [`Rules`].

mod build;
mod description;
mod driver;
mod entry;
mod error;
mod file;
mod moment;
mod pages;
mod play;
mod probes;
mod record;
mod tags;
mod time;

pub use build::build_identity;
pub use description::{Board, BuildError, Description, Engine, MACHINE_REVISION};
pub use entry::{Action, Entry, TaggedPlace};
pub use error::{Divergence, ReplayError, Unstarted};
pub use file::{Checkpoint, Entries, FORMAT_VERSION, Mark, RecordedTaint, Recording};
pub use moment::{Moment, Point, Position};
pub use play::{Interval, MemoryView, Progress, Replay, Replayer, Timeline, Verified};
pub use probes::Both;
pub use record::{Destination, RecordOptions, Recorder, Spacing, TemporaryRecording, partial_file};
pub use sysemu_checkpoints::{Digest, RamCopy, StoreError};
pub use tags::{InitialTag, NewEditor, Rules, TagEditor, Touch, Touches};
pub use time::{TimeError, TimeExpr};
