//! What runs inside a machine. Analyses, the audit and the debugger learn about the guest here, and nowhere else.
//!
//! A [`Guest`] answers questions about a machine that stands still.

mod attachment;
mod linux;
mod owner;
mod place;
mod program;
mod site;
mod software;
mod stack_scan;

pub use attachment::{attach_programs, attached_programs};
pub use owner::{Holder, Owner, OwnerKind, Region};
pub use place::{Name as PlaceName, Place, PlaceError};
pub use program::Program;
pub use site::{Instant, Site};
pub use software::Guest;
pub use sysemu_linux::Frame;
