//! Weighs the evidence.

pub mod attribution;
pub mod harmless;
pub mod verdict;
