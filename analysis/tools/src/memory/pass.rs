//! The IR pass of the memory check. It moves definedness, and works it out for the commonest vector operations.
//!
//! Programs copy undefined bytes all the time, and seldom compute with them. So an instruction that would compute with
//! one, or touch an unaddressable byte, is abandoned. It runs alone, and the probe works out its result exactly.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use sysemu_core::{Form, Pass, Privilege, Subject};
use sysemu_ir::Width::{W8, W64, W128};
use sysemu_ir::{Address, Builder, Kind, Next, Op, Space, Value, VectorOp, Width};

use super::copiers::GuardedCopiers;
use super::guarded_strings::GuardedStrings;
use super::tags::{KERNEL_UNDEFINED, UNADDRESSABLE, tags_of};
use super::{frames, returns, string_instructions};
use crate::copier::{Base, Copier, hides_accesses};

pub(super) struct MemoryPass {
    /// The kernel's instructions that may touch a process's memory.
    pub user_accesses: Arc<FxHashSet<u64>>,
    pub copiers: Arc<GuardedCopiers>,
    pub strings: Arc<GuardedStrings>,
    /// Whether moving an undefined value is shown to the probe too, and each new frame is logged.
    pub traces_origins: bool,
    /// Whether the kernel's own frames begin undefined.
    pub follows_kernel: bool,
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
            (_, Privilege::User) if self.strings.emit_guard(subject, ir) => Treatment::Trusted,
            (_, Privilege::User) => Treatment::Checked,
            _ if self.user_accesses.contains(&subject.pc) => Treatment::Addressed,
            _ => Treatment::Unchecked,
        };
        if treatment == Treatment::Checked {
            self.copiers.emit_guard(subject, ir);
        }
        // Nothing may come between a function and its status, and so no first use of this.
        let (clean, (required, accessed, updated, stores)) = (ir.literal(0), Default::default());
        let (traces, follows_kernel) = (self.traces_origins, self.follows_kernel);
        let out = Copier::new(subject, ir, values);
        Rewriter { out, treatment, traces, follows_kernel, clean, required, accessed, updated, stores }.rewrite();
    }

    fn makes_tags(&self) -> bool {
        true
    }

    fn has_untagged_form(&self, _: Privilege) -> bool {
        true
    }
}

struct Rewriter<'a> {
    out: Copier<'a>,
    treatment: Treatment,
    traces: bool,
    follows_kernel: bool,
    clean: Value,
    /// Vectors whose low bits must be zero for the instruction to go on.
    required: SmallVec<[(Width, Value); 8]>,
    /// The tags of memory, none of which may be unaddressable.
    accessed: SmallVec<[Value; 4]>,
    /// The last load, if it was for an update, and its tags.
    updated: Option<(Op, Value)>,
    /// Its effects wait until those have been checked.
    stores: SmallVec<[Op; 2]>,
}

impl Rewriter<'_> {
    fn rewrite(&mut self) {
        let Subject { ir: source, mut lifted, .. } = self.out.subject;
        if self.out.subject.form == Form::Alternate && lifted.kind == Kind::Return {
            returns::emit_guard(self.out.subject, self.out.ir);
        }
        for &op in &source.ops {
            let (value, tags) = self.copy(op);
            self.out.push(value, tags);
        }
        lifted.next.map_operand(|decision| self.require(*decision, W64));
        self.commit();
        if (self.out.subject.privilege == Privilege::User || self.follows_kernel)
            && let Some(growth) = frames::Growth::of(self.out.subject)
        {
            let owner = self.traces.then(|| match lifted.next {
                // After a call, the frame is that of the function that it has entered.
                Next::Jump(target) => self.out.value(target),
                _ => self.out.ir.constant(self.out.subject.pc),
            });
            let (old, new) = (self.out.ir.get(self.out.subject.layout.stack_pointer), self.out.value(growth.new_top));
            growth.emit(self.out.ir, old, new, owner);
        }
        self.out.finish();
    }

    /// The value and the tags of `op`.
    fn copy(&mut self, op: Op) -> (Value, Value) {
        let (copy, clean, layout) = (self.out.translated(op), self.clean, self.out.subject.layout);
        match (op, copy) {
            (Op::Get(register), _) if register == layout.stack_pointer || self.out.is_untagged(register) => {
                (self.out.append(copy), clean)
            }
            (Op::Get(register), _) => {
                let (value, tags) = (self.out.append(copy), self.out.ir.get(tags_of(register, layout.flags)));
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
                self.out.puts.push((register, copied));
                let tags = if Some(register) == layout.flags {
                    self.require(value, register.width);
                    Some(clean)
                } else {
                    (register != layout.stack_pointer).then(|| self.moved(value))
                };
                match tags {
                    Some(tags) if self.out.is_untagged(register) => self.raise(tags),
                    Some(tags) => self.out.puts.push((tags_of(register, layout.flags), tags)),
                    None => {}
                }
                (Value::ZERO, clean)
            }
            (Op::Load { address, space, .. }, _) => {
                self.require(address.base, W64);
                self.before_leaving();
                if let Some(load) = self.out.untagged_load(copy) {
                    return (self.out.append(load), clean);
                }
                let value = self.out.append(copy);
                let mut tags = self.out.ir.loaded_tags(value);
                self.updated = (space == Space::MemoryForUpdate).then_some((copy, tags));
                self.keep(tags);
                if self.may_be_outside(address, space) {
                    tags = self.unless_outside(tags, tags);
                }
                (value, tags)
            }
            (Op::Store { address, value, .. }, Op::Store { width, space, address: copied, value: stored, .. }) => {
                self.require(address.base, W64);
                let mut tags = self.moved(value);
                if self.treatment == Treatment::Addressed {
                    let leaked = self.bytes_with(KERNEL_UNDEFINED, tags);
                    self.raise_low(width, leaked);
                }
                if self.may_be_outside(address, space) {
                    let old = self.old_tags(Op::Load { width, space: Space::MemoryForUpdate, address: copied });
                    tags = self.unless_outside(old, tags);
                    if self.treatment == Treatment::Trusted {
                        let outside = self.bytes_with(UNADDRESSABLE, old);
                        let kept = self.out.ir.vector(VectorOp::And, W8, outside, old);
                        tags = self.out.ir.vector(VectorOp::Or, W8, tags, kept);
                    }
                }
                let tags = Some(tags).filter(|&tags| self.out.ir.maybe_set(tags) != 0);
                self.stores.push(Op::Store { width, space, address: copied, value: stored, tags });
                (Value::ZERO, clean)
            }
            (Op::Call { .. }, _) => {
                // It makes its own accesses, and may change any register.
                let moves = hides_accesses(self.out.subject.ir, op);
                let mut is_shown = || match self.treatment {
                    _ if self.traces => true,
                    Treatment::Checked => !string_instructions::emit_guard(self.out.subject, self.out.ir),
                    treatment => treatment == Treatment::Addressed,
                };
                if moves && (is_shown() || string_instructions::may_tag_registers(self.out.subject)) {
                    self.out.ir.step_if(Value::ONE);
                }
                self.commit();
                (self.out.append(copy), clean)
            }
            (Op::FaultIf { .. } | Op::StepIf(_), _) => {
                self.before_leaving();
                (self.out.append(copy), clean)
            }
            _ => {
                // Nothing may come between a function and its status.
                let tags = self.derive(op);
                (self.out.append(copy), tags)
            }
        }
    }

    /// The tags of the bytes that `load` would read. An update has read them already.
    fn old_tags(&mut self, load: Op) -> Value {
        self.updated.take().filter(|&(earlier, _)| earlier == load).map_or_else(
            || {
                let old = self.out.append(load);
                self.out.ir.loaded_tags(old)
            },
            |(_, tags)| tags,
        )
    }

    /// An operation that does more than rearrange bytes needs defined operands.
    fn derive(&mut self, op: Op) -> Value {
        if let Op::Select { condition, .. } = op {
            self.require(condition, W64);
        }
        if let Some(tags) = self.out.moved_tags(op) {
            return tags;
        }
        if let Some(tags) = (self.treatment == Treatment::Checked && !self.traces).then(|| self.of_lanes(op)).flatten()
        {
            // Each lane of a sum is wholly defined or wholly undefined.
            if !matches!(op, Op::Vector { op: VectorOp::Add | VectorOp::Sub, .. }) {
                let looks_outside = self.bytes_with(UNADDRESSABLE, tags);
                self.raise(looks_outside);
            }
            return tags;
        }
        match op {
            Op::Float { op, args, .. } => {
                let used = Width::from_bytes(op.operand_lane().bytes() * op.lane_count()).unwrap_or(W128);
                args[op.kind.operands()].iter().for_each(|&operand| self.require(operand, used));
                let tags = self.out.tags(args[0]);
                return self.out.masked(tags, op.kept_bits());
            }
            Op::Unary { width, .. } | Op::Binary { width, .. } | Op::Flags { width, .. } => {
                op.for_each_operand(|operand| self.require(operand, width));
            }
            _ => op.for_each_operand(|operand| self.require(operand, W128)),
        }
        self.clean
    }

    /// Vector code computes with lanes that it never uses. These rules give what the probe's would, or raise the alarm.
    fn of_lanes(&mut self, op: Op) -> Option<Value> {
        use VectorOp::{Add, And, AndNot, Equal, Lookup, Or, Sub, Xor};
        let (how, lane, a, b) = match op {
            Op::VectorShift { op, lane, vector, count } => {
                self.require(count, W64);
                let (tags, count) = (self.out.tags(vector), self.out.value(count));
                return Some(self.out.ir.vector_shift(op, lane, tags, count));
            }
            Op::Vector { op: how @ (Add | And | AndNot | Lookup | Or | Sub | Xor), lane, a, b } if a != b => {
                (how, lane, a, b)
            }
            _ => return None,
        };
        let [(a_value, a_tags), (b_value, b_tags)] = [a, b].map(|it| (self.out.value(it), self.out.tags(it)));
        let ir = &mut *self.out.ir;
        let (either, zero) = (ir.vector(Or, W8, a_tags, b_tags), ir.literal(0));
        // A defined bit of this value decides the result.
        let mut unless = |is_set: bool, value, tags, rest| {
            let bits = ir.vector(if is_set { AndNot } else { Or }, W8, tags, value);
            ir.vector(if is_set { AndNot } else { And }, W8, bits, rest)
        };
        Some(match how {
            And | AndNot | Or => {
                let rest = unless(how != And, a_value, a_tags, either);
                unless(how == Or, b_value, b_tags, rest)
            }
            Lookup => {
                self.require(b, W128);
                self.out.ir.vector(Lookup, lane, a_tags, b_value)
            }
            Add | Sub => {
                let (is_defined, ones) = (ir.vector(Equal, lane, either, zero), ir.literal(u128::MAX));
                let whole = ir.vector(Or, W8, is_defined, either);
                let has_carries = ir.vector(Xor, W8, whole, ones);
                self.raise(has_carries);
                either
            }
            _ => either,
        })
    }

    /// In checked code, the low `width` bits of `value` must be defined.
    fn require(&mut self, value: Value, width: Width) {
        if self.treatment != Treatment::Checked {
            return;
        }
        let tags = self.out.tags(value);
        self.raise_low(width, tags);
    }

    fn moved(&mut self, value: Value) -> Value {
        let tags = self.out.tags(value);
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
        self.raise_low(W128, tags);
    }

    fn raise_low(&mut self, width: Width, tags: Value) {
        let bytes = self.out.ir.maybe_set(tags);
        let entry = (if bytes >> width.bytes() == 0 { W128 } else { width }, tags);
        if bytes.trailing_zeros() < width.bytes() as u32 && !self.required.contains(&entry) {
            self.required.push(entry);
        }
    }

    /// A vector that is zero if the instruction may go on. Tags that need the same mask are joined first.
    fn take_alarm(&mut self) -> Value {
        while let Some(tags) = self.accessed.pop() {
            if !self.required.contains(&(W128, tags)) {
                let outside = self.bytes_with(UNADDRESSABLE, tags);
                self.raise(outside);
            }
        }
        let (ir, mut alarm) = (&mut *self.out.ir, self.clean);
        self.required.sort_unstable_by_key(|&(width, _)| Reverse(width));
        while let Some((width, mut union)) = self.required.pop() {
            let is_covered = |ir: &Builder, tags| ir.maybe_set(tags) >> width.bytes() == 0;
            self.required.retain(|&mut (other, tags)| {
                let joins = other == width || other == W128 && is_covered(ir, tags);
                union = if joins { ir.vector(VectorOp::Or, W8, union, tags) } else { union };
                !joins
            });
            let low = ir.keep_low(width, union);
            alarm = ir.vector(VectorOp::Or, W8, alarm, low);
        }
        alarm
    }

    /// Keeps the order of stores and of whatever else can fault.
    fn before_leaving(&mut self) {
        if !self.stores.is_empty() {
            self.commit();
        }
    }

    fn commit(&mut self) {
        if !(self.required.is_empty() && self.accessed.is_empty()) {
            let alarm = self.take_alarm();
            let is_raised = self.out.ir.any_bit(alarm);
            self.out.ir.step_if(is_raised);
            if self.treatment != Treatment::Alone {
                self.out.ir.assume_zero(alarm);
            }
        }
        self.stores.iter().for_each(|&store| _ = self.out.append(store));
        self.stores.clear();
    }

    /// Whether an access must be compared with the heap. One to a variable or a frame cannot miss.
    fn may_be_outside(&self, address: Address, space: Space) -> bool {
        self.out.base_of(address) == Base::Other
            && space != Space::Port
            && !matches!(self.treatment, Treatment::Unchecked | Treatment::Alone)
    }

    fn bytes_with(&mut self, tag: u8, tags: Value) -> Value {
        let pattern = self.out.ir.literal(u128::from_le_bytes([tag; 16]));
        self.out.ir.vector(VectorOp::Equal, W8, tags, pattern)
    }

    /// Only trusted code goes on if any tag of `memory` is unaddressable, and `tags` are then defined there.
    fn unless_outside(&mut self, memory: Value, tags: Value) -> Value {
        if self.treatment == Treatment::Trusted {
            let outside = self.bytes_with(UNADDRESSABLE, memory);
            return self.out.ir.vector(VectorOp::AndNot, W8, outside, tags);
        }
        if !self.accessed.contains(&memory) {
            self.accessed.push(memory);
        }
        tags
    }
}
