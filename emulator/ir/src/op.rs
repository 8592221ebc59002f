//! The operations.

use crate::flags::{Cond, FlagsOp};
use crate::float::FloatOp;
use crate::scalar::{BinaryOp, UnaryOp};
use crate::value::{Reg, Value, Width};
use crate::vector::{Shift, VectorOp};

/// The high half of each tag of a word. See [`Op::CheckKey`].
pub const KEY_DIGITS: u64 = u64::from_le_bytes([0xf0; 8]);

/// Where an access goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Virtual memory.
    Memory,
    /// Virtual memory, for the read of a read-modify-write: it faults as a write would.
    MemoryForUpdate,
    /// Virtual memory, for a read that abandons its instruction if any of its bytes has a tag. A compiler may
    /// abandon it for the tags of a later one too. It is only for tracked code, and for scalars.
    UntaggedMemory,
    /// I/O ports.
    Port,
}

/// `base + offset`, wrapping at 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub base: Value,
    pub offset: i32,
}

/// One operation. A condition is true when its 64 bits are not all zero.
///
/// Fields of type `u16` index the tables of the [`Block`](crate::Block).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Get(Reg),
    Put(Reg, Value),
    /// The processor's ticks at the start of this instruction.
    Now,

    Unary {
        op: UnaryOp,
        width: Width,
        a: Value,
    },
    Binary {
        op: BinaryOp,
        width: Width,
        a: Value,
        b: Value,
    },
    /// All 64 bits of `base`, with `width` bits from byte `at` replaced.
    Insert {
        width: Width,
        at: u8,
        base: Value,
        part: Value,
    },
    /// Packed [`flags`](crate::flags).
    Flags {
        op: FlagsOp,
        width: Width,
        a: Value,
        b: Value,
        carry: Value,
    },
    /// 1 if `cond` holds of `flags`, else 0.
    Test {
        cond: Cond,
        flags: Value,
    },
    /// Chooses between two whole scalars, or two vectors.
    Select {
        vector: bool,
        condition: Value,
        then: Value,
        otherwise: Value,
    },

    /// A constant vector.
    Literal(u16),
    Vector {
        op: VectorOp,
        lane: Width,
        a: Value,
        b: Value,
    },
    VectorShift {
        op: Shift,
        lane: Width,
        vector: Value,
        count: Value,
    },
    /// See [`permute_bytes`](crate::permute_bytes). The pattern is a literal.
    Permute {
        a: Value,
        b: Value,
        pattern: u16,
    },
    /// A vector made of two scalars.
    Pair {
        low: Value,
        high: Value,
    },
    ExtractLane {
        lane: Width,
        index: u8,
        vector: Value,
    },
    InsertLane {
        lane: Width,
        index: u8,
        vector: Value,
        part: Value,
    },
    /// The top bit of each lane of 8, 32 or 64 bits, as a scalar.
    SignMask {
        lane: Width,
        vector: Value,
    },
    /// The scalar 1 if the vector has any bit set, else 0.
    AnyBit(Value),

    /// Floating point in the default mode, which adds its exception flags to `status`. A compiler may hold them back
    /// while it runs, so only a [`Routine`](crate::Routine) may otherwise use that register, and a processor has one.
    Float {
        op: FloatOp,
        args: [Value; 3],
        status: Reg,
    },

    /// Calls a [`Function`](crate::Function).
    Apply {
        function: u16,
        result: Width,
        args: [Value; 4],
    },
    /// The status of the `Apply` just before it.
    Status(Value),

    Load {
        width: Width,
        space: Space,
        address: Address,
    },
    /// The tags of the bytes that the `Load` just before it read.
    LoadedTags(Value),
    /// Without `tags`, the stored bytes are clean.
    Store {
        width: Width,
        space: Space,
        address: Address,
        value: Value,
        tags: Option<Value>,
    },
    /// Gives `len` bytes of memory one tag, in those pages that can be written. It never faults, and is only for
    /// tracked code.
    FillTags {
        address: Address,
        len: Value,
        tag: u8,
    },
    /// Abandons the instruction unless the high halves of the first eight tags in `key` are the low halves of the tags of
    /// the aligned word that holds `address`. Any word passes if the first of those in `key` is zero. It is only for
    /// tracked code, and faults as a load would.
    CheckKey {
        address: Address,
        key: Value,
    },
    /// Writes an entry of the processor's log, which only a probe reads. The `index` wraps around.
    Log {
        index: Value,
        words: [Value; 4],
    },
    /// Adds the low 16 bits of `value` to the engine's profile of `site`. It is never compiled.
    Observe {
        site: u32,
        value: Value,
    },
    /// Calls a [`Routine`](crate::Routine) with scalars, for a scalar. It may touch any register, and may fault.
    Call {
        routine: u16,
        args: [Value; 4],
    },

    /// Abandons the instruction and raises the guest's exception `vector`. If the condition is a `Select` of a value or
    /// zero, compiled code may give up as soon as that one's own condition holds, which should therefore be rare.
    FaultIf {
        condition: Value,
        vector: u8,
    },
    /// Abandons the instruction and runs it again alone, where this does nothing.
    StepIf(Value),
    /// Abandons the instruction for a block that assumes nothing about it.
    FallBackIf(Value),
    /// Leaves the block. Every block ends with one whose condition is [`Value::ONE`].
    ExitIf {
        condition: Value,
        target: Value,
        exit: u16,
    },
}

impl Op {
    /// Calls `visit` on each operand, which it may replace.
    #[inline(always)]
    pub fn map_operands(&mut self, mut visit: impl FnMut(&mut Value)) {
        match self {
            Self::Get(_) | Self::Now | Self::Literal(_) => {}
            Self::Put(_, a)
            | Self::Unary { a, .. }
            | Self::Test { flags: a, .. }
            | Self::ExtractLane { vector: a, .. }
            | Self::SignMask { vector: a, .. }
            | Self::AnyBit(a)
            | Self::Status(a)
            | Self::Load { address: Address { base: a, .. }, .. }
            | Self::LoadedTags(a)
            | Self::FaultIf { condition: a, .. }
            | Self::Observe { value: a, .. }
            | Self::StepIf(a)
            | Self::FallBackIf(a) => visit(a),
            Self::Binary { a, b, .. }
            | Self::Insert { base: a, part: b, .. }
            | Self::Vector { a, b, .. }
            | Self::VectorShift { vector: a, count: b, .. }
            | Self::Permute { a, b, .. }
            | Self::Pair { low: a, high: b }
            | Self::InsertLane { vector: a, part: b, .. }
            | Self::Store { address: Address { base: a, .. }, value: b, tags: None, .. }
            | Self::CheckKey { address: Address { base: a, .. }, key: b }
            | Self::FillTags { address: Address { base: a, .. }, len: b, .. }
            | Self::ExitIf { condition: a, target: b, .. } => {
                visit(a);
                visit(b);
            }
            Self::Flags { a, b, carry: c, .. }
            | Self::Select { condition: a, then: b, otherwise: c, .. }
            | Self::Store { address: Address { base: a, .. }, value: b, tags: Some(c), .. } => {
                visit(a);
                visit(b);
                visit(c);
            }
            Self::Log { index, words } => std::iter::once(index).chain(words).for_each(visit),
            Self::Float { args, .. } => args.iter_mut().for_each(visit),
            Self::Apply { args, .. } | Self::Call { args, .. } => args.iter_mut().for_each(visit),
        }
    }

    #[inline(always)]
    pub fn for_each_operand(mut self, mut visit: impl FnMut(Value)) {
        self.map_operands(|operand| visit(*operand));
    }

    /// Whether the block may be left here, so that every register must be exact.
    #[inline]
    pub fn may_leave(self) -> bool {
        use Op::*;
        matches!(self, Load { .. } | Store { .. } | CheckKey { .. } | Call { .. }) || self.only_leaves()
    }

    #[inline]
    fn only_leaves(self) -> bool {
        matches!(self, Self::FaultIf { .. } | Self::StepIf(_) | Self::FallBackIf(_) | Self::ExitIf { .. })
    }

    #[inline]
    pub fn has_result(self) -> bool {
        use Op::*;
        !(matches!(self, Put(..) | Store { .. } | CheckKey { .. }) || self.only_leaves() || self.serves_probe())
    }

    /// Whether its only effect is one that no guest can see. Only a pass makes such an operation.
    #[inline]
    pub fn serves_probe(self) -> bool {
        matches!(self, Self::FillTags { .. } | Self::Log { .. } | Self::Observe { .. })
    }

    #[inline]
    pub fn yields_vector(self) -> bool {
        use Op::*;
        match self {
            Get(reg) => reg.vector,
            Select { vector, .. } => vector,
            Float { op, .. } => !op.yields_scalar(),
            Load { width, .. } | Apply { result: width, .. } => width == Width::W128,
            Literal(_) | Vector { .. } | VectorShift { .. } | Permute { .. } | Pair { .. } => true,
            InsertLane { .. } | LoadedTags(_) => true,
            _ => false,
        }
    }
}
