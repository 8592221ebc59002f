//! Tracing with no overhead, after Rutledge and others, "Zero-Overhead Path Prediction with Progressive Symbolic
//! Execution".
//!
//! [`train`] learns what each cycle of a firmware emits, and [`predict`] finds the path that a [`Signal`] came from.
//! [`Receiver`] stands in for a real probe.

mod accuracy;
mod clock;
mod error;
mod execution;
mod leakage;
mod model;
mod predict;
mod receiver;
mod signal;
mod signal_options;
mod states;
mod table;
mod train;

pub use accuracy::{Accuracy, accuracy};
pub use error::Error;
pub use execution::Execution;
pub use leakage::Leakage;
pub use model::{MODEL_MAGIC, Model};
pub use predict::{Predicted, Prediction, Verdict, predict};
pub use receiver::Receiver;
pub use signal::{CLOCK_HZ, SIMULATED_RATE, Signal, write_npy};
pub use signal_options::SignalOptions;
pub use train::{CaseInput, Coverage, Strategy, Training, TrainingOptions, learn_from_capture, marked_firmware, train};
