//! Driving a live machine, and writing down what it takes to run it again.

mod background;
mod destination;
mod recorder;
mod spacing;
mod temporary;

pub use destination::{Destination, partial_file};
pub use recorder::{RecordOptions, Recorder};
pub use spacing::Spacing;
pub use temporary::TemporaryRecording;
