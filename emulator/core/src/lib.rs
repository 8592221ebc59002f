//! Memory, clock, interpreter and the traits that join CPUs, devices and tools.
//!
//! A [`Processor`] runs an [`Architecture`] over a [`State`] and a [`Bus`]. A board wraps one or more processors as
//! a [`Machine`]. Tools attach as a [`Pass`], which rewrites IR, or as a [`Probe`], which watches.
//!
//! Nothing that a guest can see depends on the tier, on block boundaries, on tags, on a probe, or on where a run
//! was stopped.

mod address;
mod addressing;
mod architecture;
mod bus;
mod bytes;
mod clock;
mod compiler;
mod context;
mod early_log;
mod encoding;
mod engine;
mod helper;
mod host_memory;
mod interest;
mod interpreter;
mod layout;
mod machine;
mod memory;
mod mmu;
mod pass;
mod probe;
mod profile;
mod registers;
mod revision;
mod rights;
mod schedule;
mod section;
mod state;
mod store_log;
mod trap;
mod walk;
mod worker;

pub use address::{PAGE_BYTES, PhysAddr, VirtAddr, split_at_pages};
pub use addressing::Addressing;
pub use architecture::{Architecture, LiftError, Mode, Poll};
pub use bus::{Bus, BusAccess, Early, EarlyRead, NoDevices, Target, Turn};
pub use clock::{Counts, Limit, Nanos};
pub use compiler::{BlockSource, Code, CodePage, Compiler, Home, Interception, Interceptor, Left, Readiness};
pub use context::Context;
pub use encoding::{read_value, write_value};
pub use engine::{CpuThreads, Processor, Stint, Stop};
pub use helper::{Helper, HelperTags};
pub use host_memory::prefault;
pub use interest::{Interest, MemoryAccess, Watch};
pub use interpreter::Results;
pub use layout::{Layout, NamedRegister};
pub use machine::{AddressSpace, Channel, DeviceBuffer, Input, Machine, Output, OwnInput, Region, Until};
pub use memory::{Memory, Tagged};
pub use mmu::{TLB_ENTRIES, TlbEntry};
pub use pass::{Form, Pass, Profiling, Subject};
pub use probe::{Control, Event, Probe, Step};
pub use profile::ValueProfile;
pub use registers::Registers;
pub use revision::Revision;
pub use schedule::Schedule;
pub use section::{RestoreError, Section};
pub use state::{CpuState, LOG_ENTRIES, State};
pub use store_log::TaggedStore;
pub use trap::{Fault, Halt, Trap};
pub use walk::{Access, Paging, Privilege, TableEntry, Walk};
pub use worker::WorkerThread;
