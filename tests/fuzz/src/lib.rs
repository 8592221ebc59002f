//! A seeded fuzzer: a way to run numbered cases, and ways to damage a sample.

mod kallsyms;
mod mutate;
mod run;
mod settings;

pub use kallsyms::{KALLSYMS_BASE, kallsyms_samples};
pub use mutate::{edgy, mutate, mutate_text, overwrite};
pub use run::fuzz;
pub use settings::{first_seed, quick_or_long};
