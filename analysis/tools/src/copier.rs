//! What the analyses' IR passes share: copying an instruction, and moving its values' tags with them.

use smallvec::SmallVec;
use sysemu_core::{Form, Helper, HelperTags, Results, Subject};
use sysemu_ir::Width::{W8, W16, W32, W64};
use sysemu_ir::{Address, BinaryOp, Block, Builder, Op, Reg, Space, UnaryOp, Value, VectorOp, Width};

pub(crate) struct Copier<'a> {
    pub subject: Subject<'a>,
    pub ir: &'a mut Builder,
    /// The copy of each operation so far, and its tags.
    values: &'a mut Vec<Value>,
    tags: SmallVec<[Value; 64]>,
    /// They wait for whatever may still abandon the instruction.
    pub puts: SmallVec<[(Reg, Value); 16]>,
}

/// What an address is a fixed distance from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Base {
    Constant,
    StackPointer,
    Other,
}

impl<'a> Copier<'a> {
    pub fn new(subject: Subject<'a>, ir: &'a mut Builder, values: &'a mut Vec<Value>) -> Self {
        Self { subject, ir, values, tags: SmallVec::new(), puts: SmallVec::new() }
    }

    /// Notes what the next operation has become, and its tags unless it has none.
    pub fn push(&mut self, value: Value, tags: impl Into<Option<Value>>) {
        self.values.push(value);
        self.tags.push(tags.into().unwrap_or(Value::ZERO));
    }

    pub fn finish(&mut self) {
        self.puts.iter().for_each(|&(register, value)| self.ir.put(register, value));
    }

    /// Whether this form may take `register` to have no tags, and must give it none.
    #[inline]
    pub fn is_untagged(&self, register: Reg) -> bool {
        self.subject.form == Form::Untagged && usize::from(register.offset) < self.subject.layout.general_bytes
    }

    /// The form of a copied `load` that guesses that it reads no tags, if it should.
    pub fn untagged_load(&self, load: Op) -> Option<Op> {
        let Op::Load { width: width @ (W8 | W16 | W32 | W64), space: Space::Memory, address } = load else {
            return None;
        };
        (self.subject.form == Form::Untagged).then_some(Op::Load { width, space: Space::UntaggedMemory, address })
    }

    /// `op`, with the copies of its operands.
    #[inline(always)]
    pub fn translated(&mut self, mut op: Op) -> Op {
        op.map_operands(|operand| *operand = self.value(*operand));
        op
    }

    #[inline]
    pub fn value(&mut self, value: Value) -> Value {
        self.subject.ir.constant(value).map_or_else(|| self.values[value.slot()], |number| self.ir.constant(number))
    }

    pub fn tags(&mut self, value: Value) -> Value {
        let tags = value.op_index().map(|index| self.tags[index]).filter(|&tags| tags != Value::ZERO);
        tags.unwrap_or_else(|| self.ir.literal(0))
    }

    pub fn append(&mut self, op: Op) -> Value {
        self.ir.append(self.subject.ir, op)
    }

    /// The tags of an operation's result, if it only rearranges bytes.
    pub fn moved_tags(&mut self, op: Op) -> Option<Value> {
        Some(match op {
            Op::Unary { op: UnaryOp::ZeroExtend, width, a } => {
                let tags = self.tags(a);
                self.ir.keep_low(width, tags)
            }
            Op::Insert { width, at, base, part } => self.insert(width, at.into(), base, part),
            Op::Pair { low, high } => self.insert(W64, 8, low, high),
            Op::InsertLane { lane, index, vector, part } => {
                self.insert(lane, usize::from(index) * lane.bytes(), vector, part)
            }
            Op::ExtractLane { lane, index, vector } => {
                let (tags, first) = (self.tags(vector), index * lane.bytes() as u8);
                let moved = self.ir.permute(tags, tags, std::array::from_fn(|at| (first + at as u8) % 16));
                self.ir.keep_low(lane, moved)
            }
            Op::Permute { a, b, pattern } => {
                let (a, b) = (self.tags(a), self.tags(b));
                self.append(Op::Permute { a, b, pattern })
            }
            Op::Select { condition, then, otherwise, .. } => {
                let (condition, then, otherwise) = (self.value(condition), self.tags(then), self.tags(otherwise));
                self.ir.select(condition, then, otherwise)
            }
            Op::Vector { op: VectorOp::And, a, b, .. } => {
                let (mask, tags) = (self.subject.ir.literal(b).filter(is_byte_mask)?, self.tags(a));
                self.masked(tags, mask)
            }
            _ => return None,
        })
    }

    pub fn masked(&mut self, vector: Value, mask: u128) -> Value {
        let mask = self.ir.literal(mask);
        self.ir.vector(VectorOp::And, W8, vector, mask)
    }

    pub fn base_of(&self, address: Address) -> Base {
        let (source, mut base) = (self.subject.ir, address.base);
        loop {
            base = match source.definition(base) {
                Some(Op::Unary { op: UnaryOp::ZeroExtend, a, .. }) => a,
                Some(Op::Binary { op: BinaryOp::Add, a, b, .. }) if source.constant(b).is_some() => a,
                Some(Op::Get(register)) if register == self.subject.layout.stack_pointer => return Base::StackPointer,
                Some(_) => return Base::Other,
                None => return Base::Constant,
            };
        }
    }

    /// The copy of `address`, as one value.
    pub fn address(&mut self, Address { base, offset }: Address) -> Value {
        let base = self.value(base);
        self.ir.add_imm(W64, base, i64::from(offset) as u64)
    }

    fn insert(&mut self, width: Width, at: usize, base: Value, part: Value) -> Value {
        let (base, part, place) = (self.tags(base), self.tags(part), at..at + width.bytes());
        self.ir.permute(base, part, std::array::from_fn(|to| if place.contains(&to) { 16 + to - at } else { to } as u8))
    }
}

/// Whether `op` calls a helper that makes its own accesses, as a string instruction does.
pub(crate) fn hides_accesses(ir: &Block, op: Op) -> bool {
    let moves = |routine: u16| matches!(Helper::of(ir.routines[usize::from(routine)]).tags, HelperTags::Moves);
    matches!(op, Op::Call { routine, .. } if moves(routine))
}

/// The arguments of each call of `helper` by an instruction that has run alone.
pub(crate) fn calls_of(helper: &'static Helper, ir: &Block, results: Results) -> impl Iterator<Item = [u64; 4]> {
    ir.ops.iter().filter_map(move |&op| match op {
        Op::Call { routine, args } if std::ptr::eq(Helper::of(ir.routines[usize::from(routine)]), helper) => {
            Some(args.map(|argument| results.of(ir, argument) as u64))
        }
        _ => None,
    })
}

fn is_byte_mask(mask: &u128) -> bool {
    mask.to_le_bytes().iter().all(|byte| matches!(byte, 0 | 0xff))
}
