//! Weighs the evidence.

pub mod attribution;
pub mod verdict;
