//! Derives a firmware's state machine, as FSMGen does (Kothari et al., IPSN 2008), from its binary.
//!
//! A state is a moment at which the firmware waits. An event is an interrupt, with all that runs until it waits again.
//! States are told apart by the conditions that the component's own branches test, and by the events that can come.
//! In TinyOS, an event is a call into one module, and the other modules may do anything.

mod abstraction;
mod check;
mod chip;
mod condition;
mod devices;
mod firmware;
mod graph;
mod handlers;
mod interrupts;
mod machine;
mod merge;
mod minimise;
mod nesc;
mod report;

pub use check::{Check, MissingEdge};
pub use machine::{Derived, Options, derive};
pub use report::{State, StateMachine, Transition};
