//! Runs a block one operation at a time. It is the reference for what the IR means.

use sysemu_ir::{
    Address, Block, Exit, Function, Instruction, KEY_DIGITS, Op, Routine, Space, Value, Width, insert_bytes,
    permute_bytes, sign_mask,
};

use crate::address::VirtAddr;
use crate::compiler::Left;
use crate::context::Context;
use crate::helper::Helper;
use crate::memory::Tagged;
use crate::state::LOG_ENTRIES;
use crate::trap::{Fault, Trap};
use crate::walk::Access;

/// A slot for every [`Value`], so that indexing needs no bounds check. One more lets a load leave its tags behind it.
const SLOTS: usize = (1 << 16) + 1;

pub(crate) struct Interpreter {
    low: Box<[u64; SLOTS]>,
    /// The upper halves of vectors.
    high: Box<[u64; SLOTS]>,
    /// Each site and value of an [`Op::Observe`], for the caller to take.
    pub observed: Vec<(u32, u16)>,
}

/// The parts of a [`Block`], wherever they are kept.
pub(crate) struct Tables<'a> {
    pub ops: &'a [Op],
    pub constants: &'a [u64],
    pub literals: &'a [u128],
    pub functions: &'a [&'static Function],
    pub routines: &'a [&'static dyn Routine],
    pub instructions: &'a [Instruction],
    pub exits: &'a [Exit],
}

impl<'a> Tables<'a> {
    #[inline]
    pub fn of(Block { ops, constants, literals, functions, routines, instructions, exits, .. }: &'a Block) -> Self {
        Self { ops, constants, literals, functions, routines, instructions, exits }
    }

    fn instruction_at(&self, index: usize) -> Instruction {
        Instruction::holding(self.instructions, index)
    }
}

/// What the operations of an instruction gave, once it has run alone.
#[derive(Clone, Copy)]
pub struct Results<'a>(pub(crate) &'a Interpreter);

impl Results<'_> {
    /// That of a `value` of the instruction's `ir`.
    pub fn of(self, ir: &Block, value: Value) -> u128 {
        if ir.is_vector(value) { self.0.wide(value) } else { self.0.get(value).into() }
    }
}

impl Interpreter {
    pub fn new() -> Self {
        Self { low: bytemuck::zeroed_box(), high: bytemuck::zeroed_box(), observed: Vec::new() }
    }

    /// Runs `block` to an exit or a trap, and updates the program counter and the counters.
    pub fn run(&mut self, block: &Tables<'_>, context: &mut Context<'_>) -> Left {
        // Asking for them now lets the host wait for all at once.
        std::hint::black_box((block.ops[0], block.ops[block.ops.len() - 1], block.exits[0]));
        self.low[Value::FIRST_CONSTANT..][..block.constants.len()].copy_from_slice(block.constants);
        let mut index = 0;
        let (pc, cost, left) = match self.run_ops(block, context, &mut index) {
            Ok((target, exit)) => {
                let exit = block.exits[usize::from(exit)];
                (target, exit.cost, if exit.poll { Left::Poll } else { Left::Jump })
            }
            Err(left) => {
                let instruction = block.instruction_at(index);
                (instruction.address, instruction.before, left)
            }
        };
        context.state.counts.add(cost);
        context.state.set_pc(pc);
        left
    }

    /// Returns the target and index of the exit taken. Otherwise `at` is the operation that abandoned its instruction.
    fn run_ops(&mut self, block: &Tables<'_>, context: &mut Context<'_>, at: &mut usize) -> Result<(u64, u16), Left> {
        for (index, op) in block.ops.iter().enumerate() {
            let slot = Value::of_op(index).slot();
            match *op {
                Op::Get(reg) => self.set_wide(slot, context.registers().get_any(reg)),
                Op::Put(reg, value) if reg.width < Width::W128 => context.registers_mut().merge(reg, self.get(value)),
                Op::Put(reg, value) => context.registers_mut().set_wide(reg, self.wide(value)),
                Op::Literal(index) => self.set_wide(slot, block.literals[usize::from(index)]),
                Op::Vector { op, lane, a, b } => self.set_wide(slot, op.eval(lane, self.wide(a), self.wide(b))),
                Op::AnyBit(vector) => self.low[slot] = (self.wide(vector) != 0).into(),
                Op::Now => {
                    self.low[slot] = context.state.counts.ticks + u64::from(block.instruction_at(index).before.ticks)
                }
                Op::Unary { op, width, a } => self.low[slot] = op.eval(width, self.get(a)),
                Op::Binary { op, width, a, b } => self.low[slot] = op.eval(width, self.get(a), self.get(b)),
                Op::Insert { width, at, base, part } => {
                    self.low[slot] = insert_bytes(width, at, self.get(base).into(), self.get(part)) as u64;
                }
                Op::Flags { op, width, a, b, carry } => {
                    self.low[slot] = op.eval(width, self.get(a), self.get(b), self.get(carry));
                }
                Op::Test { cond, flags } => self.low[slot] = cond.eval(self.get(flags)).into(),
                Op::Select { condition, then, otherwise, .. } => {
                    self.set_wide(slot, self.wide(if self.get(condition) != 0 { then } else { otherwise }));
                }
                Op::ExitIf { condition, target, exit } => {
                    if self.get(condition) != 0 {
                        return Ok((self.get(target), exit));
                    }
                }
                Op::Load { width, space, address } => {
                    *at = index;
                    let data = self.load(width, space, address, context)?;
                    self.set_wide(slot, data.value);
                    self.set_wide(slot + 1, data.tags);
                }
                Op::Store { width, space, address, value, tags } => {
                    *at = index;
                    let data = Tagged { value: self.wide(value), tags: tags.map_or(0, |tags| self.wide(tags)) };
                    match space {
                        Space::Port => context.write_port(self.address(address), width, data)?,
                        _ => context.store(VirtAddr(self.address(address)), width, data)?,
                    }
                }
                Op::Call { routine, args } => {
                    *at = index;
                    let helper = Helper::of(block.routines[usize::from(routine)]);
                    self.low[slot] = context.call(helper, args.map(|arg| self.get(arg)))?;
                }
                Op::FaultIf { condition, vector } => {
                    if self.get(condition) != 0 {
                        *at = index;
                        return Err(Left::Trap(Fault { vector, ..Fault::default() }.into()));
                    }
                }
                Op::StepIf(condition) => {
                    if self.get(condition) != 0 {
                        *at = index;
                        context.run_alone()?;
                    }
                }
                Op::FallBackIf(condition) => {
                    if self.get(condition) != 0 {
                        *at = index;
                        return Err(Left::Fallback);
                    }
                }
                Op::Observe { site, value } => self.observed.push((site, self.get(value) as u16)),
                Op::FillTags { address, len, tag } => {
                    context.fill_tags(VirtAddr(self.address(address)), self.get(len) as usize, tag);
                }
                Op::CheckKey { address, key } => {
                    *at = index;
                    let (word, key) = (VirtAddr(self.address(address) & !7), self.get(key));
                    let colours = (context.load(word, Width::W64)?.tags as u64) << 4;
                    if (colours ^ key) & KEY_DIGITS != 0 && (key & KEY_DIGITS) as u8 != 0 {
                        context.run_alone()?;
                    }
                }
                Op::Log { index, words } => {
                    context.state.frame.log[self.get(index) as usize % LOG_ENTRIES] = words.map(|word| self.get(word));
                }
                Op::Float { op, args, status } => {
                    let mut flags = context.registers().get(status);
                    self.set_wide(slot, op.eval(args.map(|arg| self.wide(arg)), &mut flags));
                    context.registers_mut().set(status, flags);
                }
                // The operation before has left the result in this slot.
                Op::Status(_) | Op::LoadedTags(_) => {}
                _ => self.run_wide(block, *op, slot),
            }
        }
        unreachable!("every block ends with an exit")
    }

    #[inline(always)]
    fn load(&self, width: Width, space: Space, address: Address, context: &mut Context<'_>) -> Result<Tagged, Trap> {
        match space {
            Space::Port => context.read_port(self.address(address), width),
            _ => {
                let access = if space == Space::MemoryForUpdate { Access::Write } else { Access::Read };
                let data = context.load_for(access, VirtAddr(self.address(address)), width)?;
                if data.tags != 0 && space == Space::UntaggedMemory {
                    context.run_alone()?;
                }
                Ok(data)
            }
        }
    }

    #[inline(always)]
    fn address(&self, Address { base, offset }: Address) -> u64 {
        self.get(base).wrapping_add_signed(offset.into())
    }

    #[inline(never)]
    fn run_wide(&mut self, block: &Tables<'_>, op: Op, slot: usize) {
        let literal = |index: u16| block.literals[usize::from(index)];
        let result = match op {
            Op::VectorShift { op, lane, vector, count } => op.eval(lane, self.wide(vector), self.get(count)),
            Op::Permute { a, b, pattern } => permute_bytes(self.wide(a), self.wide(b), literal(pattern)),
            Op::Pair { low, high } => u128::from(self.get(low)) | u128::from(self.get(high)) << 64,
            Op::ExtractLane { lane, index, vector } => {
                self.wide(vector) >> (u32::from(index) * lane.bits()) & lane.wide_mask()
            }
            Op::InsertLane { lane, index, vector, part } => {
                insert_bytes(lane, index * lane.bytes() as u8, self.wide(vector), self.get(part))
            }
            Op::SignMask { lane, vector } => sign_mask(lane, self.wide(vector)).into(),
            Op::Apply { function, result, args } => {
                let is_vector = |arg: Value| block.ops.get(arg.slot()).is_some_and(|op| op.yields_vector());
                let class = |arg| if is_vector(arg) { Width::W128 } else { Width::W64 };
                let args = args.map(|arg| self.wide(arg) & class(arg).wide_mask());
                let (value, status) = (block.functions[usize::from(function)].eval)(&args);
                self.low[slot + 1] = status;
                value & result.wide_mask()
            }
            _ => unreachable!("{op:?} has no vector operand or result"),
        };
        self.set_wide(slot, result);
    }

    #[inline(always)]
    fn get(&self, value: Value) -> u64 {
        self.low[value.slot()]
    }

    /// The upper half is meaningless if `value` is a scalar.
    #[inline(always)]
    fn wide(&self, value: Value) -> u128 {
        u128::from(self.low[value.slot()]) | u128::from(self.high[value.slot()]) << 64
    }

    #[inline(always)]
    fn set_wide(&mut self, slot: usize, bits: u128) {
        (self.low[slot], self.high[slot]) = (bits as u64, (bits >> 64) as u64);
    }
}
