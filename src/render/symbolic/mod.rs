//! The reports of symbolic execution.

mod explore;
mod manipulate;
mod states;
mod states_page;

pub use explore::write_explored_lcov;
pub use states::write_machine_dot;
pub use states_page::write_machine_page;
