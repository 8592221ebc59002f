//! Builds a block, simplifying as it goes.

mod scalar;
mod vector;

use crate::block::{Block, Cost, Ending, Exit, Instruction};
use crate::function::{Function, Routine};
use crate::op::{Address, Op, Space};
use crate::scalar::BinaryOp;
use crate::value::{Reg, Value, Width};

/// Appends operations to a block. It folds constants, forwards registers and drops what has no effect, so a
/// lifter can be written plainly.
///
/// An instruction may be abandoned at any operation that [may leave](Op::may_leave), and run again. All of those
/// must therefore come before its first [`put`](Self::put).
pub struct Builder {
    block: Block,
    maybe_set: Vec<u64>,
    /// The value that each register is known to hold.
    registers: Vec<(u16, Value)>,
    /// The operation that gives each constant vector.
    literals: Vec<(u128, Value)>,
    step_on_tagged_stores: bool,
}

impl Default for Builder {
    fn default() -> Self {
        let mut builder = Self {
            block: Block::default(),
            maybe_set: Vec::new(),
            registers: Vec::new(),
            literals: Vec::new(),
            step_on_tagged_stores: false,
        };
        builder.clear();
        builder
    }
}

impl Builder {
    /// Starts a new block, keeping the allocations.
    pub fn clear(&mut self) {
        self.block.clear();
        self.block.constants.extend([0, 1]);
        self.maybe_set.clear();
        self.registers.clear();
        self.literals.clear();
    }

    /// The block so far.
    #[inline]
    pub fn block(&self) -> &Block {
        &self.block
    }

    /// Removes dead operations and returns the block. The builder must be cleared before it is used again.
    pub fn finish(&mut self) -> &Block {
        self.block.prune();
        &self.block
    }

    /// Marks the start of a guest instruction. The engine calls this, not the lifter.
    pub fn begin_instruction(&mut self, address: u64, before: Cost) {
        self.block.instructions.push(Instruction { address, first_op: self.block.ops.len() as u16, before });
    }

    /// Takes back the instruction begun last. Only exits may be added afterwards.
    pub fn cancel_instruction(&mut self) {
        if let Some(instruction) = self.block.instructions.pop() {
            self.block.ops.truncate(instruction.first_op.into());
            self.maybe_set.truncate(instruction.first_op.into());
            self.registers.clear();
            self.literals.clear();
        }
    }

    /// Leaves the block if `condition` is not zero. The engine calls this, not the lifter.
    pub fn exit_if(&mut self, condition: Value, target: Value, exit: Exit) {
        if condition != Value::ZERO {
            let condition = if self.block.constant(condition).is_some() { Value::ONE } else { condition };
            self.block.exits.push(exit);
            self.push(Op::ExitIf { condition, target, exit: self.block.exits.len() as u16 - 1 });
        }
    }

    pub fn set_ending(&mut self, ending: Ending) {
        self.block.ending = ending;
    }

    /// Whether a [`step_if`](Self::step_if) goes before each appended store that has tags.
    pub fn step_on_tagged_stores(&mut self, enabled: bool) {
        self.step_on_tagged_stores = enabled;
    }

    #[inline]
    pub fn constant(&mut self, number: u64) -> Value {
        Value::constant(intern(&mut self.block.constants, number, |a, b| a == b).into())
    }

    pub fn get(&mut self, reg: Reg) -> Value {
        if let Some(&(_, value)) = self.registers.iter().find(|(offset, _)| *offset == reg.offset) {
            return value;
        }
        let value = self.push(Op::Get(reg));
        self.registers.push((reg.offset, value));
        value
    }

    /// Sets `reg` to as much of `value` as it holds.
    pub fn put(&mut self, reg: Reg, value: Value) {
        let value = if reg.vector { self.keep_low(reg.width, value) } else { self.zero_extend(reg.width, value) };
        let is_zero = |value| reg.vector && self.block.maybe_set(&self.maybe_set, value) == 0;
        match self.registers.iter_mut().find(|(offset, _)| *offset == reg.offset) {
            Some((_, held)) if *held == value || is_zero(value) && is_zero(*held) => return,
            Some((_, held)) => *held = value,
            None => self.registers.push((reg.offset, value)),
        }
        self.push(Op::Put(reg, value));
    }

    /// The processor's ticks at the start of this instruction.
    pub fn now(&mut self) -> Value {
        self.push(Op::Now)
    }

    pub fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        match self.block.constant(condition) {
            Some(0) => otherwise,
            Some(_) => then,
            None if then == otherwise => then,
            None => self.push(Op::Select { vector: self.block.is_vector(then), condition, then, otherwise }),
        }
    }

    pub fn load(&mut self, width: Width, address: Value) -> Value {
        self.load_from(Space::Memory, width, address)
    }

    pub fn load_from(&mut self, space: Space, width: Width, address: Value) -> Value {
        let address = self.address(address);
        self.push(Op::Load { width, space, address })
    }

    /// The tags of what `load` read. It must be the last operation built.
    pub fn loaded_tags(&mut self, load: Value) -> Value {
        self.push(Op::LoadedTags(load))
    }

    pub fn store(&mut self, width: Width, address: Value, value: Value) {
        self.store_to(Space::Memory, width, address, value);
    }

    pub fn store_to(&mut self, space: Space, width: Width, address: Value, value: Value) {
        let address = self.address(address);
        self.push(Op::Store { width, space, address, value, tags: None });
    }

    /// See [`Op::FillTags`].
    pub fn fill_tags(&mut self, start: Value, len: Value, tag: u8) {
        let address = self.address(start);
        self.append_fill(address, len, tag);
    }

    fn append_fill(&mut self, address: Address, len: Value, tag: u8) {
        if self.step_on_tagged_stores {
            self.step_if(len);
        }
        self.push(Op::FillTags { address, len, tag });
    }

    /// See [`Op::Log`].
    pub fn log(&mut self, index: Value, words: [Value; 4]) {
        self.push(Op::Log { index, words });
    }

    /// Calls a pure function with up to four arguments.
    pub fn apply(&mut self, function: &'static Function, args: &[Value]) -> Value {
        let index = intern(&mut self.block.functions, function, |a, b| std::ptr::eq(a, b));
        self.push(Op::Apply { function: index, result: function.result, args: padded(args) })
    }

    /// Calls a pure function, for its result and its status.
    pub fn apply_with_status(&mut self, function: &'static Function, args: &[Value]) -> (Value, Value) {
        let result = self.apply(function, args);
        (result, self.push(Op::Status(result)))
    }

    /// Calls a routine with up to four scalars.
    pub fn call(&mut self, routine: &'static dyn Routine, args: &[Value]) -> Value {
        let routine = intern(&mut self.block.routines, routine, |a, b| std::ptr::addr_eq(a, b));
        self.registers.clear();
        self.push(Op::Call { routine, args: padded(args) })
    }

    /// Raises the guest's exception `vector` if `condition` is not zero.
    pub fn fault_if(&mut self, condition: Value, vector: u8) {
        if condition != Value::ZERO {
            self.push(Op::FaultIf { condition, vector });
        }
    }

    /// Has the instruction run alone if `condition` is not zero. See [`Op::StepIf`].
    pub fn step_if(&mut self, condition: Value) {
        if condition != Value::ZERO {
            self.push(Op::StepIf(condition));
        }
    }

    /// See [`Op::FallBackIf`].
    pub fn fall_back_if(&mut self, condition: Value) {
        if condition != Value::ZERO {
            self.push(Op::FallBackIf(condition));
        }
    }

    /// See [`Op::Observe`].
    pub fn observe(&mut self, site: u32, value: Value) {
        self.push(Op::Observe { site, value });
    }

    /// Appends `op`, which indexes the tables of `source` but whose operands are already values of this builder.
    /// This is how a pass copies. An operation with no result gives [`Value::ZERO`].
    pub fn append(&mut self, source: &Block, op: Op) -> Value {
        let literal = |index: u16| source.literals[usize::from(index)];
        match op {
            Op::Get(reg) => return self.get(reg),
            Op::Unary { op, width, a } => return self.unary(op, width, a),
            Op::Binary { op, width, a, b } => return self.binary(op, width, a, b),
            Op::Insert { width, at, base, part } => return self.insert(width, at, base, part),
            Op::Flags { op, width, a, b, carry } => return self.flags_with_carry(op, width, a, b, carry),
            Op::Test { cond, flags } => return self.test(cond, flags),
            Op::Select { condition, then, otherwise, .. } => return self.select(condition, then, otherwise),
            Op::Literal(index) => return self.literal(literal(index)),
            Op::Vector { op, lane, a, b } => return self.vector(op, lane, a, b),
            Op::VectorShift { op, lane, vector, count } => return self.vector_shift(op, lane, vector, count),
            Op::Permute { a, b, pattern } => return self.permute(a, b, literal(pattern).to_le_bytes()),
            Op::Pair { low, high } => return self.pair(low, high),
            Op::ExtractLane { lane, index, vector } => return self.extract_lane(lane, index, vector),
            Op::AnyBit(vector) => return self.any_bit(vector),
            Op::Apply { function, args, .. } => return self.apply(source.functions[usize::from(function)], &args),
            Op::Call { routine, args } => return self.call(source.routines[usize::from(routine)], &args),
            Op::Put(reg, value) => self.put(reg, value),
            Op::FillTags { address, len, tag } => self.append_fill(address, len, tag),
            Op::Log { index, words } => self.log(index, words),
            Op::CheckKey { .. } => _ = self.push(op),
            Op::FaultIf { condition, vector } => self.fault_if(condition, vector),
            Op::StepIf(condition) => self.step_if(condition),
            Op::ExitIf { condition, target, exit } => self.exit_if(condition, target, source.exits[usize::from(exit)]),
            Op::Store { tags, .. } => {
                if let Some(tags) = tags.filter(|_| self.step_on_tagged_stores) {
                    let tagged = self.any_bit(tags);
                    self.step_if(tagged);
                }
                self.push(op);
            }
            _ => return self.push(op),
        }
        Value::ZERO
    }

    /// What may be set in `value`: a mask of its bits for a scalar, of its bytes for a vector.
    #[inline]
    pub fn maybe_set(&self, value: Value) -> u64 {
        self.block.maybe_set(&self.maybe_set, value)
    }

    /// Splits off a constant offset, unless the sum is in a register: its base may be in none any more.
    fn address(&self, address: Value) -> Address {
        if self.registers.iter().all(|&(_, held)| held != address)
            && let Some(Op::Binary { op: BinaryOp::Add, width: Width::W64, a, b }) = self.block.definition(address)
            && let Some(offset) = self.block.constant(b).and_then(|offset| i32::try_from(offset as i64).ok())
        {
            return Address { base: a, offset };
        }
        Address { base: address, offset: 0 }
    }

    /// Inlined where the kind of `op` is known, so that the host need not guess it.
    #[inline(always)]
    fn push(&mut self, op: Op) -> Value {
        self.maybe_set.push(self.block.result_maybe_set(&self.maybe_set, op));
        self.block.ops.push(op);
        Value::of_op(self.block.ops.len() - 1)
    }
}

fn intern<T: Copy>(table: &mut Vec<T>, item: T, same: impl Fn(T, T) -> bool) -> u16 {
    let index = table.iter().position(|&other| same(other, item)).unwrap_or_else(|| {
        table.push(item);
        table.len() - 1
    });
    index as u16
}

fn padded(args: &[Value]) -> [Value; 4] {
    let mut all = [Value::ZERO; 4];
    all[..args.len()].copy_from_slice(args);
    all
}
