//! The IR pass of the memory check. It moves definedness, and works it out for the commonest vector operations.
//!
//! Programs copy undefined bytes all the time, and seldom compute with them. So an instruction that would compute with
//! one, or touch an unaddressable byte, is abandoned. It runs alone, and the probe works out its result exactly.

use std::sync::Arc;

use rustc_hash::FxHashSet;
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
        let (alarm, stores) = (ir.literal(0), Vec::new());
        let (traces, follows_kernel) = (self.traces_origins, self.follows_kernel);
        let out = Copier::new(subject, ir, values);
        Rewriter { out, treatment, traces, follows_kernel, alarm, stores }.rewrite();
    }

    fn makes_tags(&self) -> bool {
        true
    }
}

struct Rewriter<'a> {
    out: Copier<'a>,
    treatment: Treatment,
    traces: bool,
    follows_kernel: bool,
    /// A vector that must be zero for the instruction to go on.
    alarm: Value,
    /// Its effects wait until that has been checked.
    stores: Vec<Op>,
}

impl Rewriter<'_> {
    fn rewrite(mut self) {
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
        let (copy, clean, layout) = (self.out.translated(op), self.out.ir.literal(0), self.out.subject.layout);
        match (op, copy) {
            (Op::Get(register), _) if register == layout.stack_pointer => (self.out.append(copy), clean),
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
                if Some(register) == layout.flags {
                    self.require(value, register.width);
                    self.out.puts.push((tags_of(register, layout.flags), clean));
                } else if register != layout.stack_pointer {
                    let tags = self.moved(value);
                    self.out.puts.push((register.tags(), tags));
                }
                (Value::ZERO, clean)
            }
            (Op::Load { address, space, .. }, _) => {
                self.require(address.base, W64);
                self.before_leaving();
                let value = self.out.append(copy);
                let mut tags = self.out.ir.loaded_tags(value);
                self.keep(tags);
                if let Some(outside) = self.may_be_outside(address, space).then(|| self.bytes_with(UNADDRESSABLE, tags))
                {
                    tags = self.unless_outside(outside, tags);
                }
                (value, tags)
            }
            (Op::Store { address, value, .. }, Op::Store { width, space, address: copied, value: stored, .. }) => {
                self.require(address.base, W64);
                let mut tags = self.moved(value);
                if self.treatment == Treatment::Addressed {
                    let leaked = self.bytes_with(KERNEL_UNDEFINED, tags);
                    let leaked = self.out.ir.keep_low(width, leaked);
                    self.raise(leaked);
                }
                if self.may_be_outside(address, space) {
                    let old = self.out.append(Op::Load { width, space: Space::MemoryForUpdate, address: copied });
                    let old = self.out.ir.loaded_tags(old);
                    let outside = self.bytes_with(UNADDRESSABLE, old);
                    tags = self.unless_outside(outside, tags);
                    if self.treatment == Treatment::Trusted {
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
                if moves && is_shown() {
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
            let looks_outside = self.bytes_with(UNADDRESSABLE, tags);
            self.raise(looks_outside);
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
        self.out.ir.literal(0)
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
        let used = self.out.ir.keep_low(width, tags);
        self.raise(used);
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
        self.alarm = self.out.ir.vector(VectorOp::Or, W8, self.alarm, tags);
    }

    /// Keeps the order of stores and of whatever else can fault.
    fn before_leaving(&mut self) {
        if !self.stores.is_empty() {
            self.commit();
        }
    }

    fn commit(&mut self) {
        let is_raised = self.out.ir.any_bit(self.alarm);
        self.out.ir.step_if(is_raised);
        if self.treatment != Treatment::Alone {
            self.out.ir.assume_zero(self.alarm);
        }
        self.alarm = self.out.ir.literal(0);
        std::mem::take(&mut self.stores).into_iter().for_each(|store| _ = self.out.append(store));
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

    /// Only trusted code goes on if any byte is `outside`.
    fn unless_outside(&mut self, outside: Value, tags: Value) -> Value {
        if self.treatment == Treatment::Trusted {
            return self.out.ir.vector(VectorOp::AndNot, W8, outside, tags);
        }
        self.raise(outside);
        tags
    }
}
