//! The guest-neutral intermediate representation.
//!
//! Each guest instruction is written once, as calls on a [`Builder`]. The interpreter, the JIT and taint all
//! derive from the resulting [`Block`]: straight-line SSA with side exits, over a flat register file.
//!
//! A value is a *scalar* (64 bits) or a *vector* (128 bits). A scalar operation reads the low [`Width`] bits of
//! its operands and zero-extends its result, so truncation is free. Every operation is total: it has one defined
//! result for every input, on every host.

mod block;
mod builder;
pub mod flags;
mod float;
mod function;
mod known;
mod op;
mod print;
mod prune;
mod scalar;
pub mod standard;
mod value;
mod vector;
mod verify;

pub use block::{Block, Cost, Ending, Exit, Instruction, Kind, Lifted, Next};
pub use builder::Builder;
pub use flags::{Cond, FlagsOp};
pub use float::{FloatKind, FloatOp, order_flags};
pub use function::{Function, Routine, TagRule};
pub use op::{Address, KEY_DIGITS, Op, Space};
pub use scalar::{BinaryOp, UnaryOp, insert_bytes};
pub use value::{REGISTER_BYTES, REGISTER_TAG_DISTANCE, Reg, Value, Width};
pub use vector::{Shift, VectorOp, ZERO_BYTE, permute_bytes, sign_mask};
