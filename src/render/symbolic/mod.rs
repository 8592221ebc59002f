//! The reports of symbolic execution.

mod explore;

pub use explore::write_explored_lcov;
