//! The one tracker of threads, programs, system calls, functions, call stacks and heap blocks.

mod allocators;
mod call_tree;
mod calls;
mod dispatch;
mod frame_rules;
mod heap;
mod ifunc;
mod modules;
mod open_calls;
mod recent_stacks;
mod shadow;
mod subscription;
mod symbols;
mod threads;
mod transfers;
mod unwinder;

pub use call_tree::{CallEdge, CallTree, Node};
pub use calls::AllocatorStep;
pub use dispatch::Tracker;
pub use heap::{Block, Heap};
pub use modules::{Code, Module, ModuleId, Modules};
pub use shadow::{Activation, ShadowStack, Slot};
pub use subscription::{Call, Family, Function, GuestEvent, HeapTracking, Subscription, Variable};
pub use symbols::Symbols;
pub use threads::{CodeGeneration, Context, ProcessId, ThreadState, Threads};
pub use transfers::Transfer;
pub use unwinder::{FramePosition, Trace};
