//! The IR pass of the memory check. It only moves definedness.
//!
//! Programs copy undefined bytes all the time, and seldom compute with them. So an instruction that would compute with
//! one, or touch an unaddressable byte, is abandoned. It runs alone, and the probe works out its result exactly.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use sysemu_core::{Form, Helper, HelperTags, Pass, Privilege, Subject};
use sysemu_ir::Width::{W8, W64, W128};
use sysemu_ir::{Address, BinaryOp, Builder, Kind, Op, Reg, Space, UnaryOp, Value, VectorOp, Width};

use super::frames;
use super::tags::{UNADDRESSABLE, tags_of};

pub(super) struct MemoryPass {
    /// The kernel's instructions that may touch a process's memory.
    pub user_accesses: Arc<FxHashSet<u64>>,
    /// Whether moving an undefined value, or making a frame, is shown to the probe too.
    pub traces_origins: bool,
}

/// How an instruction is treated.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Treatment {
    /// A program's own: nothing unusual completes in a block.
    Checked,
    /// The allocator's or a string function's. It reads unaddressable bytes as defined, and leaves them unaddressable.
    Trusted,
    /// The kernel's, on a process's memory.
    Addressed,
    /// Any other of the kernel's. Like a trusted one's, whatever it computes is defined.
    Unchecked,
    /// It keeps the tags of all its inputs for the probe.
    Alone,
}

impl Pass for MemoryPass {
    fn rewrite(&self, subject: Subject<'_>, ir: &mut Builder, values: &mut Vec<Value>) {
        let treatment = match (subject.form, subject.privilege) {
            (Form::Alone, _) => Treatment::Alone,
            (Form::Alternate, _) => Treatment::Trusted,
            (_, Privilege::User) => Treatment::Checked,
            _ if self.user_accesses.contains(&subject.pc) => Treatment::Addressed,
            _ => Treatment::Unchecked,
        };
        let (alarm, (tags, stores, puts, known)) = (ir.literal(0), Default::default());
        let traces = self.traces_origins;
        Rewriter { subject, treatment, traces, ir, values, tags, alarm, stores, puts, known }.rewrite();
    }

    fn makes_tags(&self) -> bool {
        true
    }
}

struct Rewriter<'a> {
    subject: Subject<'a>,
    treatment: Treatment,
    traces: bool,
    ir: &'a mut Builder,
    /// The copy of each operation so far, and its tags.
    values: &'a mut Vec<Value>,
    tags: Vec<Value>,
    /// A vector that must be zero for the instruction to go on.
    alarm: Value,
    /// Its effects wait until that has been checked.
    stores: Vec<Op>,
    puts: Vec<(Reg, Value)>,
    /// The low parts of registers that the alarm shows to be defined, so that the rest of the block need not ask.
    known: Vec<(Reg, Width)>,
}

impl Rewriter<'_> {
    fn rewrite(mut self) {
        let Subject { ir: source, mut lifted, .. } = self.subject;
        if self.treatment == Treatment::Trusted && lifted.kind == Kind::Return {
            self.ir.step_if(Value::ONE);
        }
        for &op in &source.ops {
            let (value, tags) = self.copy(op);
            self.values.push(value);
            self.tags.push(tags);
        }
        lifted.next.map_operand(|decision| self.require(*decision, W64));
        self.commit();
        if self.subject.privilege == Privilege::User
            && let Some(growth) = frames::Growth::of(self.subject)
        {
            self.ir.step_if(if self.traces { Value::ONE } else { Value::ZERO });
            let (old, new) = (self.ir.get(self.subject.layout.stack_pointer), self.value(growth.new_top));
            growth.emit(self.ir, old, new);
        }
        for (register, width) in self.known {
            let (tags, rest) =
                (self.ir.get(register.tags()), self.ir.literal(register.width.wide_mask() & !width.wide_mask()));
            let tags = self.ir.vector(VectorOp::And, W8, tags, rest);
            self.ir.put(register.tags(), tags);
        }
        self.puts.into_iter().for_each(|(register, value)| self.ir.put(register, value));
    }

    /// The value and the tags of `op`.
    fn copy(&mut self, op: Op) -> (Value, Value) {
        let (mut copy, clean, layout) = (op, self.ir.literal(0), self.subject.layout);
        copy.map_operands(|operand| *operand = self.value(*operand));
        match (op, copy) {
            (Op::Get(register), _) if register == layout.stack_pointer => (self.append(copy), clean),
            (Op::Get(register), _) => {
                let (value, tags) = (self.append(copy), self.ir.get(tags_of(register, layout.flags)));
                self.keep(tags);
                if Some(register) != layout.flags {
                    return (value, tags);
                }
                if self.treatment == Treatment::Checked {
                    self.raise(tags);
                }
                (value, clean)
            }
            (Op::Put(register, value), Op::Put(_, copied)) => {
                self.puts.push((register, copied));
                if Some(register) == layout.flags {
                    self.require(value, register.width);
                    self.puts.push((tags_of(register, layout.flags), clean));
                } else if register != layout.stack_pointer {
                    let tags = self.moved(value);
                    self.puts.push((register.tags(), tags));
                }
                (Value::ZERO, clean)
            }
            (Op::Load { address, space, .. }, _) => {
                self.require(address.base, W64);
                self.before_leaving();
                let value = self.append(copy);
                let mut tags = self.ir.loaded_tags(value);
                self.keep(tags);
                if let Some(outside) = self.may_be_outside(address, space).then(|| self.outside(tags)) {
                    tags = self.unless_outside(outside, tags);
                }
                (value, tags)
            }
            (Op::Store { address, value, .. }, Op::Store { width, space, address: copied, value: stored, .. }) => {
                self.require(address.base, W64);
                let mut tags = self.moved(value);
                if self.may_be_outside(address, space) {
                    let old = self.append(Op::Load { width, space: Space::MemoryForUpdate, address: copied });
                    let old = self.ir.loaded_tags(old);
                    let outside = self.outside(old);
                    tags = self.unless_outside(outside, tags);
                    if self.treatment == Treatment::Trusted {
                        let kept = self.ir.vector(VectorOp::And, W8, outside, old);
                        tags = self.ir.vector(VectorOp::Or, W8, tags, kept);
                    }
                }
                let tags = Some(tags).filter(|&tags| self.ir.maybe_set(tags) != 0);
                self.stores.push(Op::Store { width, space, address: copied, value: stored, tags });
                (Value::ZERO, clean)
            }
            (Op::Call { routine, .. }, _) => {
                // It makes its own accesses, and may change any register.
                let moves =
                    matches!(Helper::of(self.subject.ir.routines[usize::from(routine)]).tags, HelperTags::Moves);
                if moves && (self.traces || matches!(self.treatment, Treatment::Checked | Treatment::Addressed)) {
                    self.ir.step_if(Value::ONE);
                }
                self.commit();
                self.known.clear();
                (self.append(copy), clean)
            }
            (Op::FaultIf { .. } | Op::StepIf(_), _) => {
                self.before_leaving();
                (self.append(copy), clean)
            }
            _ => {
                // Nothing may come between a function and its status.
                let tags = self.derive(op);
                (self.append(copy), tags)
            }
        }
    }

    /// The tags of an operation that only rearranges bytes. Any other needs defined operands.
    fn derive(&mut self, op: Op) -> Value {
        let source = self.subject.ir;
        match op {
            Op::Unary { op: UnaryOp::ZeroExtend, width, a } => {
                let tags = self.tags(a);
                return self.ir.keep_low(width, tags);
            }
            Op::Insert { width, at, base, part } => return self.insert(width, at.into(), base, part),
            Op::Pair { low, high } => return self.insert(W64, 8, low, high),
            Op::InsertLane { lane, index, vector, part } => {
                return self.insert(lane, usize::from(index) * lane.bytes(), vector, part);
            }
            Op::ExtractLane { lane, index, vector } => {
                let (tags, first) = (self.tags(vector), index * lane.bytes() as u8);
                let moved = self.ir.permute(tags, tags, std::array::from_fn(|at| (first + at as u8) % 16));
                return self.ir.keep_low(lane, moved);
            }
            Op::Permute { a, b, pattern } => {
                let (a, b) = (self.tags(a), self.tags(b));
                return self.append(Op::Permute { a, b, pattern });
            }
            Op::Select { condition, then, otherwise, .. } => {
                self.require(condition, W64);
                let (condition, then, otherwise) = (self.value(condition), self.tags(then), self.tags(otherwise));
                return self.ir.select(condition, then, otherwise);
            }
            Op::Vector { op: VectorOp::And, a, b, .. } if let Some(mask) = source.literal(b).filter(is_byte_mask) => {
                return self.masked(a, mask);
            }
            Op::Float { op, args, .. } => {
                let used = Width::from_bytes(op.operand_lane().bytes() * op.lane_count()).unwrap_or(W128);
                args[op.kind.operands()].iter().for_each(|&operand| self.require(operand, used));
                return self.masked(args[0], op.kept_bits());
            }
            Op::Unary { width, .. } | Op::Binary { width, .. } | Op::Flags { width, .. } => {
                op.for_each_operand(|operand| self.require(operand, width));
            }
            _ => op.for_each_operand(|operand| self.require(operand, W128)),
        }
        self.ir.literal(0)
    }

    /// In checked code, the low `width` bits of `value` must be defined.
    fn require(&mut self, value: Value, width: Width) {
        if self.treatment != Treatment::Checked {
            return;
        }
        let tags = self.tags(value);
        let used = self.ir.keep_low(width, tags);
        self.raise(used);
        let layout = self.subject.layout;
        match self.subject.ir.definition(value) {
            Some(Op::Get(register)) if self.ir.maybe_set(used) != 0 && Some(register) != layout.flags => {
                self.known.push((register, width));
            }
            Some(Op::Unary { op: UnaryOp::ZeroExtend, width: kept, a }) if kept <= width => {
                if let Some(Op::Get(register)) = self.subject.ir.definition(a) {
                    self.known.extend((register != layout.stack_pointer).then_some((register, kept)));
                }
            }
            _ => {}
        }
    }

    fn moved(&mut self, value: Value) -> Value {
        let tags = self.tags(value);
        if self.traces {
            self.raise(tags);
        }
        tags
    }

    fn keep(&mut self, tags: Value) {
        if self.treatment == Treatment::Alone {
            self.raise(tags);
        }
    }

    fn raise(&mut self, tags: Value) {
        self.alarm = self.ir.vector(VectorOp::Or, W8, self.alarm, tags);
    }

    /// Keeps the order of stores and of whatever else can fault.
    fn before_leaving(&mut self) {
        if !self.stores.is_empty() {
            self.commit();
        }
    }

    fn commit(&mut self) {
        let is_raised = if self.ir.maybe_set(self.alarm) == 0 { Value::ZERO } else { self.ir.any_bit(self.alarm) };
        self.ir.step_if(is_raised);
        self.alarm = self.ir.literal(0);
        std::mem::take(&mut self.stores).into_iter().for_each(|store| _ = self.append(store));
    }

    /// Whether an access must be compared with the heap. One to a variable or a frame cannot miss.
    fn may_be_outside(&self, address: Address, space: Space) -> bool {
        let (source, mut base) = (self.subject.ir, address.base);
        loop {
            base = match source.definition(base) {
                Some(Op::Unary { op: UnaryOp::ZeroExtend, a, .. }) => a,
                Some(Op::Binary { op: BinaryOp::Add, a, b, .. }) if source.constant(b).is_some() => a,
                found => {
                    let is_fixed = found.is_none_or(|op| op == Op::Get(self.subject.layout.stack_pointer));
                    return !is_fixed
                        && space != Space::Port
                        && !matches!(self.treatment, Treatment::Unchecked | Treatment::Alone);
                }
            };
        }
    }

    fn outside(&mut self, tags: Value) -> Value {
        let pattern = self.ir.literal(u128::from_le_bytes([UNADDRESSABLE; 16]));
        self.ir.vector(VectorOp::Equal, W8, tags, pattern)
    }

    /// Only trusted code goes on if any byte is `outside`.
    fn unless_outside(&mut self, outside: Value, tags: Value) -> Value {
        if self.treatment == Treatment::Trusted {
            return self.ir.vector(VectorOp::AndNot, W8, outside, tags);
        }
        self.raise(outside);
        tags
    }

    fn insert(&mut self, width: Width, at: usize, base: Value, part: Value) -> Value {
        let (base, part, place) = (self.tags(base), self.tags(part), at..at + width.bytes());
        self.ir.permute(base, part, std::array::from_fn(|to| if place.contains(&to) { 16 + to - at } else { to } as u8))
    }

    fn masked(&mut self, value: Value, mask: u128) -> Value {
        let (tags, mask) = (self.tags(value), self.ir.literal(mask));
        self.ir.vector(VectorOp::And, W8, tags, mask)
    }

    fn tags(&mut self, value: Value) -> Value {
        value.op_index().map_or_else(|| self.ir.literal(0), |index| self.tags[index])
    }

    fn value(&mut self, value: Value) -> Value {
        self.subject.ir.constant(value).map_or_else(|| self.values[value.slot()], |number| self.ir.constant(number))
    }

    fn append(&mut self, op: Op) -> Value {
        self.ir.append(self.subject.ir, op)
    }
}

fn is_byte_mask(mask: &u128) -> bool {
    mask.to_le_bytes().iter().all(|byte| matches!(byte, 0 | 0xff))
}
