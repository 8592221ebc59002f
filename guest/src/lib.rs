//! What runs inside a machine. Analyses, the audit and the debugger learn about the guest here, and nowhere else.
//!
//! A [`Guest`] answers questions about a machine that stands still. A [`tracker::Tracker`] follows one that runs, and
//! [`search::search`] finds moments in a recording.

mod abi;
mod attachment;
mod firmware;
mod freertos;
mod gaps;
mod interrupt_masks;
mod linux;
mod owner;
mod place;
mod program;
mod python;
mod runtime;
pub mod search;
mod site;
mod software;
mod stack_scan;
mod swap;
mod tasks;
pub mod tracker;

pub use abi::{CallingConvention, Cpu, Isa, MemoryFault, Word, little_endian};
pub use attachment::{attach_programs, attached_programs};
pub use firmware::UnguardedStack;
pub use freertos::{FreeRtos, QueueCall};
pub use interrupt_masks::InterruptMasks;
pub use linux::{delivers_signal, dispatches_system_calls, is_saved_register, receives_input};
pub use owner::{KEYRING, MemoryState, OwnedAddress, Owner, OwnerKind, Region};
pub use place::{Name as PlaceName, Place, PlaceError};
pub use program::Program;
pub use python::{SCRIPT_MODULE, interpreter_version};
pub use runtime::OpaqueRuntime;
pub use site::{Instant, Site};
pub use software::{Concurrency, Guest};
pub use swap::swapped_page;
pub use sysemu_linux::{Feature, Frame, Gap};
pub use tasks::{Task, Tasks};
