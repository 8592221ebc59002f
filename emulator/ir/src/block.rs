//! Blocks, and what a lifter says about each instruction.

use crate::function::{Function, Routine};
use crate::op::Op;
use crate::value::Value;

/// What running some instructions adds to a processor's counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub ticks: u16,
    pub instructions: u16,
    /// Taken branches.
    pub branches: u16,
}

/// What an instruction means to a tool that follows the call stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Kind {
    #[default]
    Plain,
    Call,
    Return,
    /// A jump to a computed address.
    IndirectJump,
    SystemCall,
    /// A return from a system call, an interrupt or an exception.
    SystemReturn,
}

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Continue,
    /// To a constant or computed address.
    Jump(Value),
    /// To `target`, for `extra_ticks` more, if `condition` is not zero.
    Branch {
        condition: Value,
        target: u64,
        extra_ticks: u16,
    },
    /// Continues, but if the condition is not zero the engine first looks again at interrupts, sleep and the mode.
    /// Whatever may change one of those needs this.
    PollIf(Value),
    /// Jumps, and then the engine looks again.
    JumpAndPoll(Value),
}

/// A lifter's summary of the instruction whose operations it has just built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lifted {
    /// In bytes.
    pub length: u8,
    pub ticks: u16,
    pub kind: Kind,
    pub next: Next,
}

impl Next {
    /// Calls `visit` on the value that this refers to, if any, which it may replace.
    #[inline]
    pub fn map_operand(&mut self, visit: impl FnOnce(&mut Value)) {
        match self {
            Self::Continue => {}
            Self::Jump(value) | Self::Branch { condition: value, .. } | Self::PollIf(value) => visit(value),
            Self::JumpAndPoll(value) => visit(value),
        }
    }
}

/// The start of a guest instruction within a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub address: u64,
    pub first_op: u16,
    /// The cost of the block up to here.
    pub before: Cost,
}

impl Instruction {
    /// The one of a block's `instructions` that the operation at `index` belongs to.
    #[inline]
    pub fn holding(instructions: &[Self], index: usize) -> Self {
        instructions[instructions.partition_point(|instruction| usize::from(instruction.first_op) <= index) - 1]
    }
}

/// A way out of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit {
    /// The cost of the block from its start to this exit.
    pub cost: Cost,
    /// Whether the engine must look at interrupts, sleep and the mode before it goes on.
    pub poll: bool,
}

/// What a block's last instruction is expected to be followed by. It is a hint, on which no result depends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    #[default]
    Jump,
    /// A return to this address.
    Call(u64),
    /// Whatever follows the latest call.
    Return,
}

/// Operations with one entry and any number of exits, and the tables that they index.
#[derive(Clone, Default)]
pub struct Block {
    pub ops: Vec<Op>,
    pub constants: Vec<u64>,
    pub literals: Vec<u128>,
    pub functions: Vec<&'static Function>,
    pub routines: Vec<&'static dyn Routine>,
    pub instructions: Vec<Instruction>,
    pub exits: Vec<Exit>,
    pub ending: Ending,
}

impl Block {
    /// Empties every table, keeping the allocations.
    #[inline]
    pub fn clear(&mut self) {
        let Self { ops, constants, literals, functions, routines, instructions, exits, ending } = self;
        ops.clear();
        constants.clear();
        literals.clear();
        functions.clear();
        routines.clear();
        instructions.clear();
        exits.clear();
        *ending = Ending::Jump;
    }

    /// The operation that defines `value`, unless it is a constant.
    #[inline]
    pub fn definition(&self, value: Value) -> Option<Op> {
        self.ops.get(value.slot()).copied()
    }

    /// The number that `value` stands for, if it is a constant scalar.
    #[inline]
    pub fn constant(&self, value: Value) -> Option<u64> {
        self.constants.get(value.slot().wrapping_sub(Value::FIRST_CONSTANT)).copied()
    }

    /// A new value for `number`.
    pub fn add_constant(&mut self, number: u64) -> Value {
        self.constants.push(number);
        Value::constant(self.constants.len() - 1)
    }

    /// The bits of `value`, if it is a constant vector.
    #[inline]
    pub fn literal(&self, value: Value) -> Option<u128> {
        match self.definition(value)? {
            Op::Literal(index) => Some(self.literals[usize::from(index)]),
            _ => None,
        }
    }

    #[inline]
    pub fn is_vector(&self, value: Value) -> bool {
        self.definition(value).is_some_and(Op::yields_vector)
    }

    /// The guest instruction that the operation at `index` belongs to.
    #[inline]
    pub fn instruction_at(&self, index: usize) -> Instruction {
        Instruction::holding(&self.instructions, index)
    }

    /// The most ticks that any path through the block takes.
    pub fn max_ticks(&self) -> u16 {
        self.exits.iter().map(|exit| exit.cost.ticks).max().unwrap_or(0)
    }
}
