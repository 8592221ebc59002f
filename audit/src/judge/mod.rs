//! Weighs the evidence.

pub mod attribution;
pub mod discards;
pub mod harmless;
pub mod locked;
pub mod sent;
pub mod verdict;
