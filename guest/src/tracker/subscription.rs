//! What a tracker is asked to follow, and what it reports.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use sysemu_core::PhysAddr;
use sysemu_linux::{Exit, ProcessChoice, Sent, SystemCall};

/// What to follow. Whatever is left out costs nothing.
#[derive(Clone, Debug, Default)]
pub struct Subscription {
    /// The ends of processes. Forks and new programs are reported whenever anything is followed.
    pub exits: bool,
    pub system_calls: bool,
    /// Events name a function by its index here.
    pub functions: Vec<Function>,
    pub variable: Option<Variable>,
    /// A shadow call stack for each thread.
    pub stacks: bool,
    pub heap: HeapTracking,
    /// Saves the time that [`HeapTracking::Checked`] takes to find each allocation's call stack.
    pub skips_heap_stacks: bool,
    /// Pages that go back to the kernel's allocator.
    pub freed_pages: bool,
    /// Bytes that go to a socket, a log or a terminal.
    pub sends: bool,
    /// Only sets [`Threads::is_chosen`](super::Threads::is_chosen). Events come from every process.
    pub process: Option<ProcessChoice>,
}

/// A function, wherever it is loaded.
#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    /// Whether `name` is an exact symbol. If not, it is as a user types it, and finds inlined copies too.
    pub is_symbol: bool,
    /// Whether each call is followed to its return. That leaves inlined copies out.
    pub returns: bool,
    /// Whether Linux's own function of that name counts.
    pub in_kernel: bool,
}

/// A global variable, wherever it is loaded.
#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    /// Its own size, if none is given.
    pub length: Option<u64>,
}

/// How closely the allocators of processes are followed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum HeapTracking {
    #[default]
    None,
    /// Only what is freed or moved. With glibc, allocations then run at full speed. An allocator that is built on another
    /// is seen to free a block twice.
    Frees,
    /// Every block.
    Blocks,
    /// Every block, with how and where it was made and freed, and wrong frees. A program may call the allocator from
    /// thousands of places, so none gets a breakpoint: the probe must see to it that it is shown each return while the
    /// thread [is in the allocator](super::Tracker::is_in_allocator).
    Checked,
}

/// Functions that belong together: a block must be freed by the family that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Family {
    Malloc,
    New,
    NewArray,
}

/// One call of a followed function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    /// An index into [`Subscription::functions`].
    pub function: usize,
    /// The instruction count at its first instruction.
    pub entered: u64,
    /// The stack's top then.
    pub stack_top: u64,
}

/// Something that the current thread does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GuestEvent {
    /// It has made the thread with this ID, in its own process or in a new one.
    Fork { child: u32, is_thread: bool },
    /// Its new program is in memory.
    Exec,
    /// Its process ends, and still has its memory.
    Exit(Exit),
    /// It has entered the kernel.
    SystemCall(SystemCall),
    /// It is back, with a result or the number of an error. A handler may run first. A call that a signal has interrupted
    /// ends with `EINTR`, and is a new one if it is made again.
    SystemCallReturn(SystemCall, Result<u64, u32>),
    /// It is about to run a function's first instruction.
    Call(Call),
    /// That call has returned, and the caller's next instruction is about to run.
    Return(Call),
    /// So has the call that [`Tracker::await_return`](super::Tracker::await_return) was given.
    AwaitedReturn { stack_top: u64 },
    /// An allocator has handed out this block.
    Allocate(Range<u64>),
    /// It is about to free this block.
    Free(Range<u64>),
    /// It is about to free or resize what is no block in use.
    BadFree(u64),
    /// It is about to free the block that starts here, with a function of another family than made it.
    MismatchedFree(u64, Family),
    /// It is about to resize this block.
    Resize(Range<u64>),
    /// That is done. `new` is empty if the block was freed.
    Resized { old: Range<u64>, new: Range<u64> },
    /// Its `operator new` has found no memory. The handler or the exception that follows is not the allocator's code.
    NewHasFailed,
    /// The kernel is about to free these pages.
    FreePages(Vec<PhysAddr>),
    /// The kernel is about to pass these bytes on.
    Send(Sent),
}
