//! Works out the undefined bits of each value of an instruction that has run alone.

use smallvec::SmallVec;
use sysemu_core::{Layout, Results};
use sysemu_ir::{
    Address, Block, FloatOp, Op, Reg, TagRule, UnaryOp, Value, Width, flags, insert_bytes, permute_bytes, sign_mask,
};

use super::rules::{self, Bits, all_if, whole_lanes};
use super::tags::{UNDEFINED, tags_of};

/// Where an instruction has read an undefined value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Input {
    Register(Reg),
    /// The first such byte.
    Memory(u64),
}

pub(super) struct Definedness<'a> {
    pub ir: &'a Block,
    layout: &'a Layout,
    results: Results<'a>,
    /// By operation.
    undefined: SmallVec<[u128; 64]>,
    /// A function that gives flags, as x87's comparisons do, has had an undefined argument.
    has_undefined_status: bool,
}

/// Whether any register or byte that the instruction has read has a tag.
pub(super) fn has_tagged_input(ir: &Block, results: Results) -> bool {
    ir.ops.iter().any(|&op| matches!(op, Op::StepIf(condition) if results.of(ir, condition) != 0))
}

impl<'a> Definedness<'a> {
    /// `loaded` gives the undefined bits of what was read. Unless it `is_checked`, whatever it computes is defined.
    pub fn new(
        ir: &'a Block,
        layout: &'a Layout,
        results: Results<'a>,
        is_checked: bool,
        loaded: impl Fn(u64, Width) -> u128,
    ) -> Self {
        let mut all = Self { ir, layout, results, undefined: SmallVec::new(), has_undefined_status: false };
        for (index, &op) in ir.ops.iter().enumerate() {
            let undefined = match op {
                Op::Get(register) => all.of_register(register, index),
                Op::Load { width, address, .. } => loaded(all.address(address), width),
                _ => all.moved(op).unwrap_or_else(|| if is_checked { all.computed(op) } else { 0 }),
            };
            all.has_undefined_status |= matches!(op, Op::Status(apply) if all.undefined(apply) != 0);
            all.undefined.push(undefined);
        }
        all
    }

    pub fn bits(&self, value: Value) -> Bits {
        Bits { value: self.results.of(self.ir, value), undefined: self.undefined(value) }
    }

    pub fn address(&self, Address { base, offset }: Address) -> u64 {
        (self.results.of(self.ir, base) as u64).wrapping_add_signed(offset.into())
    }

    /// Each register that it writes, the value, and its undefined bits, which for the flags are a byte each.
    pub fn written_registers(&self) -> impl Iterator<Item = (Reg, Value, u128)> {
        self.ir.ops.iter().filter_map(|&op| match op {
            Op::Put(register, _) if register.holds_tags() || register == self.layout.stack_pointer => None,
            Op::Put(register, value) if Some(register) == self.layout.flags => {
                let undefined = self.undefined(value) as u64 | if self.has_undefined_status { flags::ALL } else { 0 };
                let each = flags::EACH.into_iter().rev().map(|flag| all_if(undefined & flag != 0, UNDEFINED.into()));
                Some((register, value, each.fold(0, |tags, tag| tags << 8 | tag)))
            }
            Op::Put(register, value) => Some((register, value, self.undefined(value))),
            _ => None,
        })
    }

    /// The undefined inputs that `value` comes from.
    pub fn inputs(&self, value: Value) -> SmallVec<[Input; 2]> {
        let (mut inputs, mut open) = (SmallVec::new(), SmallVec::<[Value; 8]>::from_elem(value, 1));
        let mut seen = SmallVec::<[Value; 16]>::new();
        while let Some(value) = open.pop() {
            let undefined = self.undefined(value);
            match self.ir.definition(value).filter(|_| !seen.contains(&value)) {
                Some(Op::Get(register)) if undefined != 0 => inputs.push(Input::Register(register)),
                Some(Op::Load { address, .. }) if undefined != 0 => {
                    inputs.push(Input::Memory(
                        self.address(address).wrapping_add((undefined.trailing_zeros() / 8).into()),
                    ));
                }
                Some(op) if undefined != 0 || self.has_undefined_status => op.for_each_operand(|it| open.push(it)),
                _ => {}
            }
            seen.push(value);
        }
        inputs
    }

    fn undefined(&self, value: Value) -> u128 {
        value.op_index().map_or(0, |index| self.undefined[index])
    }

    /// The pass reads a register's tags just after the register.
    fn of_register(&self, register: Reg, index: usize) -> u128 {
        let wanted = (!register.holds_tags()).then(|| Op::Get(tags_of(register, self.layout.flags)));
        let Some(distance) = self.ir.ops[index..].iter().position(|&op| Some(op) == wanted) else { return 0 };
        let tags = self.results.of(self.ir, Value::of_op(index + distance));
        if Some(register) != self.layout.flags {
            return tags;
        }
        flags::EACH.into_iter().zip(tags.to_le_bytes()).fold(0, |all, (flag, tag)| all | all_if(tag != 0, flag.into()))
    }

    fn moved(&self, op: Op) -> Option<u128> {
        let of = |value| self.undefined(value);
        Some(match op {
            Op::Unary { op: UnaryOp::ZeroExtend, width, a } => of(a) & width.wide_mask(),
            Op::Insert { width, at, base, part } => insert_bytes(width, at, of(base), of(part) as u64),
            Op::InsertLane { lane, index, vector, part } => {
                insert_bytes(lane, index * lane.bytes() as u8, of(vector), of(part) as u64)
            }
            Op::ExtractLane { lane, index, vector } => {
                of(vector) >> (u32::from(index) * lane.bits()) & lane.wide_mask()
            }
            Op::Pair { low, high } => of(low) | of(high) << 64,
            Op::Permute { a, b, pattern } => permute_bytes(of(a), of(b), self.ir.literals[usize::from(pattern)]),
            Op::Select { condition, then, otherwise, .. } if of(condition) == 0 => {
                of(if self.bits(condition).value != 0 { then } else { otherwise })
            }
            Op::Vector { op: sysemu_ir::VectorOp::And, a, b, .. } => of(a) & self.ir.literal(b)?,
            _ => return None,
        })
    }

    fn computed(&self, op: Op) -> u128 {
        let (bits, mut any) = (|value| self.bits(value), 0);
        op.for_each_operand(|operand| any |= self.undefined(operand));
        match op {
            _ if any == 0 => 0,
            Op::Unary { op, width, a } => rules::unary(op, width, bits(a)),
            Op::Binary { op, width, a, b } if self.is_same(width, a, b) => {
                rules::binary_with_itself(op, width, bits(a))
            }
            Op::Flags { op, width, a, b, carry } if self.is_same(width, a, b) => {
                rules::flags_with_itself(op, width, bits(a), bits(carry))
            }
            Op::Vector { op, lane, a, b } if a == b => rules::vector_with_itself(op, lane, bits(a)),
            Op::Binary { op, width, a, b } => rules::binary(op, width, bits(a), bits(b)),
            Op::Flags { op, width, a, b, carry } => rules::flags_of(op, width, bits(a), bits(b), bits(carry)),
            Op::Test { cond, flags } => rules::test(cond, bits(flags)),
            Op::Select { condition, then, otherwise, .. } => {
                rules::select(bits(condition), bits(then), bits(otherwise))
            }
            Op::Vector { op, lane, a, b } => rules::vector(op, lane, bits(a), bits(b)),
            Op::VectorShift { op, lane, vector, count } => rules::vector_shift(op, lane, bits(vector), bits(count)),
            Op::SignMask { lane, .. } => sign_mask(lane, any).into(),
            Op::AnyBit(vector) => (!bits(vector).decides()).into(),
            Op::Float { op, args, .. } => self.of_float(op, args),
            Op::Apply { function, result, args } => {
                let has_scalar = args.iter().any(|&it| !self.ir.is_vector(it) && self.undefined(it) != 0);
                result.wide_mask()
                    & match self.ir.functions[usize::from(function)].tags {
                        TagRule::Lanes(lane) if !has_scalar => whole_lanes(lane, any),
                        TagRule::Cut => 0,
                        _ => u128::MAX,
                    }
            }
            _ => 0,
        }
    }

    /// Whether the low `width` bits of two operands are one value. A register's part is extracted for each mention.
    fn is_same(&self, width: Width, a: Value, b: Value) -> bool {
        let [a, b] = [a, b].map(|mut value| {
            while let Some(Op::Unary { op: UnaryOp::ZeroExtend, width: kept, a }) = self.ir.definition(value)
                && kept >= width
            {
                value = a;
            }
            value
        });
        let pair = self.ir.definition(a).zip(self.ir.definition(b));
        let Some((first @ (Op::Unary { width, .. } | Op::Binary { width, .. }), second)) = pair.filter(|_| a != b)
        else {
            return a == b;
        };
        let [(first, ours), (second, theirs)] = [first, second].map(|mut op| {
            let mut operands = SmallVec::<[Value; 4]>::new();
            op.map_operands(|operand| operands.push(std::mem::replace(operand, Value::ZERO)));
            (op, operands)
        });
        first == second && ours.into_iter().zip(theirs).all(|(a, b)| self.is_same(width, a, b))
    }

    fn of_float(&self, op: FloatOp, args: [Value; 3]) -> u128 {
        let operands = args[op.kind.operands()].iter().fold(0, |all, &operand| all | self.undefined(operand));
        let (from, to) = (op.operand_lane(), op.result_lane());
        let lane = |index: u32| {
            all_if(operands >> (index * from.bits()) & from.wide_mask() != 0, to.wide_mask() << (index * to.bits()))
        };
        (0..op.lane_count() as u32).fold(self.undefined(args[0]) & op.kept_bits(), |all, index| all | lane(index))
    }
}
