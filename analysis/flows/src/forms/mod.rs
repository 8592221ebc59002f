//! Tells how much of a secret some tainted bytes give away.

mod carve;
mod cluster;
mod digits;
mod grams;
mod key_file;
mod known_values;
mod repeats;
mod secrets;
mod spellings;
mod windows;

pub(crate) use carve::{Piece, carve};
pub(crate) use cluster::{Cluster, Clusters};
pub use digits::in_digits;
pub(crate) use grams::Grams;
pub use key_file::KeyBlock;
pub use known_values::KnownValues;
pub(crate) use repeats::{Repeated, group};
pub use secrets::Secrets;
pub use windows::Windows;
