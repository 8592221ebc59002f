//! What to look for.

use sysemu_guest::Place;
use sysemu_linux::ProcessChoice;

/// Some of the instructions of one processor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector {
    /// Which instructions.
    pub what: What,
    /// Only while this process runs. Instructions, blocks, calls and returns are then only those of its own code, and
    /// the rest include what the kernel does on its behalf.
    pub process: Option<ProcessChoice>,
}

/// The kinds of event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum What {
    /// Every instruction.
    Instructions,
    /// Every taken branch. Its target starts a block.
    Blocks,
    /// Every call.
    Calls,
    /// Every return from a call.
    Returns,
    /// Every system call, or those of Linux with one name.
    SystemCalls(Option<String>),
    /// The instruction at a virtual address.
    Address(u64),
    /// The first instruction of a function, inlined or not, in the kernel and in any program.
    Function(String),
    /// Accesses to `length` bytes. Without a length that is a whole symbol, or one byte at an address. An address
    /// is virtual if a process is named, and else physical.
    Accesses { place: Place, length: Option<u64>, kind: Accesses },
    /// Accesses to the bytes from an address on, as code would point to them. On a mote that is a data address.
    VirtualAccesses { address: u64, length: u64, kind: Accesses },
    /// Stores of tainted bytes: those with one label, or with any.
    TaintWrites(Option<String>),
}

/// Which accesses count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Accesses {
    /// Loads.
    pub reads: bool,
    /// Stores.
    pub writes: bool,
}
