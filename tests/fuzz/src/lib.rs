//! A seeded fuzzer: a way to run numbered cases, and ways to damage a sample.

mod mutate;
mod run;
mod settings;

pub use mutate::{edgy, mutate, mutate_text, overwrite};
pub use run::fuzz;
pub use settings::{first_seed, quick_or_long};
