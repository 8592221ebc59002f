//! Copies one instruction, and adds the tags of whatever it leaves in a register or in memory.

use sysemu_core::{Helper, HelperTags, Layout, Profiling, Subject};
use sysemu_ir::{BinaryOp, Block, Op, Reg, Space, Value, Width};

use super::shadow::{Operand, Shadow};

/// The widest load that `lookup-table` taints. A pointer is wider, and so does not inherit its index's tags.
const WIDEST_TABLE_ENTRY: Width = Width::W32;

pub(super) struct Rewriter<'a> {
    pub shadow: Shadow<'a>,
    pub layout: &'a Layout,
    pub source: &'a Block,
    /// The copy of each operation so far.
    values: &'a mut Vec<Value>,
    /// The tags of each, once something has needed them. Those of the flags register are by flag.
    pub tags: Vec<Option<Value>>,
    /// What may be set in each, as far as the instruction itself shows.
    maybe_set: Vec<u64>,
    is_timed: bool,
}

impl<'a> Rewriter<'a> {
    pub fn new(shadow: Shadow<'a>, layout: &'a Layout, source: &'a Block, values: &'a mut Vec<Value>) -> Self {
        let (tags, maybe_set) = (vec![None; source.ops.len()], Vec::with_capacity(source.ops.len()));
        Self { shadow, layout, source, values, tags, maybe_set, is_timed: false }
    }

    /// With `is_timed`, it also checks the instruction's timing.
    pub fn rewrite(mut self, subject: Subject<'_>, is_timed: bool, string_count: Option<Reg>) {
        self.is_timed = is_timed;
        let timed = is_timed.then_some(subject);
        let uses = if let Profiling::Off = subject.profiling { Default::default() } else { self.early_uses() };
        for (index, &op) in self.source.ops.iter().enumerate() {
            timed.into_iter().for_each(|_| self.check_operands(op));
            timed.zip(string_count).into_iter().for_each(|(subject, count)| self.check_string(subject, index, count));
            // The tags of the first effect are worked out before that happens.
            self.shadow.may_fall_back = matches!(subject.profiling, Profiling::Speculates(_)) && index <= uses.len();
            let (value, tags) = self.copy_with_effects(op);
            self.shadow.may_fall_back &= index < uses.len();
            self.values.push(value);
            self.tags[index] = match (tags, uses.get(index)) {
                (Some(tags), Some(&how)) => {
                    Some(self.speculate(subject, index, how, Operand { value, tags, constant: None }))
                }
                _ => tags,
            };
            self.maybe_set.push(self.source.result_maybe_set(&self.maybe_set, op));
            timed.into_iter().for_each(|subject| self.check_decision(subject, index));
        }
    }

    /// Copies `op`. Tags that come from the machine's state are read now, since the state may change.
    fn copy_with_effects(&mut self, op: Op) -> (Value, Option<Value>) {
        let mut copy = op;
        copy.map_operands(|operand| *operand = self.value(*operand));
        match (op, &mut copy) {
            (Op::Get(reg), _) if Some(reg) == self.layout.flags => {
                (self.append(copy), Some(self.shadow.ir.get(tags_register(reg))))
            }
            (Op::Put(reg, value), _) if Some(reg) == self.layout.flags => {
                let tags = self.flag_tags(value, sysemu_ir::flags::ALL);
                self.shadow.ir.put(tags_register(reg), tags);
                (self.append(copy), None)
            }
            (Op::Get(reg), _) => (self.append(copy), Some(self.register_tags(reg))),
            (Op::Put(reg, value), _) => {
                let tags = self.tags(value);
                self.set_register_tags(reg, tags);
                (self.append(copy), None)
            }
            (Op::Load { width, space, address }, _) => {
                let value = self.append(copy);
                let stored = self.shadow.ir.loaded_tags(value);
                let inherited = self.inherited_from_address(width, space, address.base, value);
                (value, Some(self.shadow.union(stored, inherited)))
            }
            (Op::Store { width, address, value, .. }, Op::Store { tags, .. }) => {
                *tags = Some(self.stored_tags(width, address.base, value)).filter(|&tags| !self.shadow.is_clean(tags));
                (self.append(copy), None)
            }
            (Op::Call { routine, args }, _) => {
                self.call(Helper::of(self.source.routines[usize::from(routine)]), args, copy)
            }
            _ => (self.append(copy), None),
        }
    }

    /// The tags of a value of the source, emitted when first needed: a branch's condition never needs any.
    pub fn tags(&mut self, value: Value) -> Value {
        let Some(index) = value.op_index() else { return self.shadow.clean() };
        let tags = self.tags[index].unwrap_or_else(|| self.derive(self.source.ops[index], self.values[index]));
        self.tags[index] = Some(tags);
        let is_by_flag = self.layout.flags.is_some_and(|reg| self.source.ops[index] == Op::Get(reg));
        if is_by_flag { self.shadow.flag_bytes(tags) } else { tags }
    }

    pub fn maybe_set(&self, value: Value) -> u64 {
        self.source.maybe_set(&self.maybe_set, value)
    }

    fn stored_tags(&mut self, width: Width, address: Value, value: Value) -> Value {
        let stored = self.operand(value);
        if !self.may_unmark(width, address) || self.shadow.is_clean(stored.tags) {
            return stored.tags;
        }
        let (address, stack_pointer) = (self.value(address), self.shadow.ir.get(self.layout.stack_pointer));
        self.shadow.without_addresses(stored, address, stack_pointer)
    }

    /// Whether a store to `address` may clean a marked address.
    pub fn may_unmark(&self, width: Width, address: Value) -> bool {
        let base = match self.source.definition(address) {
            Some(Op::Binary { op: BinaryOp::Add, a, .. }) => a,
            _ => address,
        };
        let is_on_stack = self.source.definition(base) == Some(Op::Get(self.layout.stack_pointer));
        width >= Width::W64 && !is_on_stack && self.shadow.policy.follows_positions()
    }

    /// The rule for each operation that depends on its operands alone.
    fn derive(&mut self, op: Op, result: Value) -> Value {
        if let Some(tags) = self.is_timed.then(|| self.decided(op, result)).flatten() {
            return tags;
        }
        match op {
            Op::Unary { op, width, a } => {
                let a = self.tags(a);
                self.shadow.unary(op, width, a, result)
            }
            // Adding a value and taking it away again is how a lifter passes on its tags, even to a zero.
            Op::Binary { op: BinaryOp::Sub, width, a, b }
                if let Some(Op::Binary { op: BinaryOp::Add, a: held, b: added, .. }) = self.source.definition(a)
                    && (width, added) == (Width::W8, b)
                    && b.op_index().is_some() =>
            {
                let both = self.union_of([held, b]);
                self.shadow.ir.keep_low(width, both)
            }
            Op::Binary { op, width, a, b } => {
                let (a, b) = (self.operand(a), self.operand(b));
                self.shadow.binary(op, width, a, b, result)
            }
            Op::Insert { width, at, base, part } => {
                let (base, part) = (self.tags(base), self.tags(part));
                self.shadow.insert(width, at.into(), base, part)
            }
            Op::Flags { width, a, b, carry, .. } => {
                let [a, b, carry] = [a, b, carry].map(|operand| self.tags(operand));
                let operands = self.shadow.flag_operands(a, b, carry);
                self.shadow.mix(width, Width::W16, operands)
            }
            Op::Test { cond, flags } => self.test(cond, flags, result),
            // Cut: the condition is control flow, as a branch's is.
            Op::Select { condition, then, otherwise, .. } => {
                let (condition, then, otherwise) = (self.value(condition), self.tags(then), self.tags(otherwise));
                self.shadow.ir.select(condition, then, otherwise)
            }
            Op::Vector { op, lane, a, b } => {
                let (a, b) = (self.operand(a), self.operand(b));
                self.shadow.vector(op, lane, a, b, result)
            }
            Op::VectorShift { op, lane, vector, count } => {
                let (vector, count) = (self.tags(vector), self.operand(count));
                self.shadow.vector_shift(op, lane, vector, count, result)
            }
            Op::Permute { a, b, pattern } => {
                let (a, b) = (self.tags(a), self.tags(b));
                self.append(Op::Permute { a, b, pattern })
            }
            Op::Pair { low, high } => {
                let (low, high) = (self.tags(low), self.tags(high));
                self.shadow.insert(Width::W64, 8, low, high)
            }
            Op::ExtractLane { lane, index, vector } => {
                let vector = self.tags(vector);
                self.shadow.gather(lane, vector, |at| Some(usize::from(index) * lane.bytes() + at))
            }
            Op::InsertLane { lane, index, vector, part } => {
                let (vector, part) = (self.tags(vector), self.tags(part));
                self.shadow.insert(lane, usize::from(index) * lane.bytes(), vector, part)
            }
            Op::Apply { function, result: width, args } => {
                let source = self.source;
                let vectors = self.union_of(args.into_iter().filter(|&arg| source.is_vector(arg)));
                let scalars = self.union_of(args.into_iter().filter(|&arg| !source.is_vector(arg)));
                self.shadow.function(source.functions[usize::from(function)].tags, width, vectors, scalars, result)
            }
            Op::Float { op, args, .. } => {
                let (first, operands) = (self.tags(args[0]), self.union_of(args[op.kind.operands()].iter().copied()));
                self.shadow.float(op, first, operands, result)
            }
            Op::SignMask { lane: Width::W8, vector } if self.shadow.policy.follows_positions() => {
                let matches = self.operand(vector);
                self.shadow.found_positions(matches, result)
            }
            // Cut: any other mask becomes a length, which is control flow in disguise.
            Op::SignMask { .. } | Op::AnyBit(_) => self.shadow.clean(),
            // Cut: exception flags are sticky, and would stay tainted for the life of the thread.
            Op::Status(_) => self.shadow.clean(),
            Op::Now | Op::Literal(_) | Op::LoadedTags(_) => self.shadow.clean(),
            Op::Get(_) | Op::Load { .. } | Op::Call { .. } => unreachable!("{op:?} got its tags when it was copied"),
            Op::Put(..)
            | Op::Store { .. }
            | Op::FillTags { .. }
            | Op::CheckKey { .. }
            | Op::Log { .. }
            | Op::FaultIf { .. }
            | Op::Observe { .. }
            | Op::StepIf(_)
            | Op::FallBackIf(_)
            | Op::ExitIf { .. } => {
                unreachable!("{op:?} has no result")
            }
        }
    }

    /// What the policy lets a loaded value take from its address.
    fn inherited_from_address(&mut self, width: Width, space: Space, address: Value, loaded: Value) -> Value {
        let Some(considered) = self.indexing_width(width, space) else { return self.shadow.clean() };
        let terms = self.address_terms(address);
        let tags = self.shadow.mix(considered, width, terms);
        self.shadow.computed(width, tags, loaded)
    }

    /// How much of its address a load takes tags from, if any.
    pub fn indexing_width(&self, width: Width, space: Space) -> Option<Width> {
        let policy = self.shadow.policy;
        match space {
            Space::Port => None,
            _ if policy.pointer => Some(Width::W64),
            // An index that changes nothing below 4 GiB is not one into a table.
            _ => (policy.lookup_table && width <= WIDEST_TABLE_ENTRY).then_some(Width::W32),
        }
    }

    /// The union of the tags of an address's base and index. Where their carries go does not matter.
    fn address_terms(&mut self, address: Value) -> Value {
        match self.source.definition(address) {
            Some(Op::Binary { op: BinaryOp::Add | BinaryOp::Shl, width: Width::W64, a, b }) => {
                let (a, b) = (self.address_terms(a), self.address_terms(b));
                self.shadow.union(a, b)
            }
            _ => self.tags(address),
        }
    }

    fn call(&mut self, helper: &Helper, args: [Value; 4], copy: Op) -> (Value, Option<Value>) {
        let (inputs, writes) = match helper.tags {
            HelperTags::Moves => (self.shadow.clean(), &[][..]),
            HelperTags::Clean { writes } => (self.shadow.clean(), writes),
            HelperTags::Mix { reads, writes } => {
                let mut inputs = self.union_of(args);
                for &reg in reads {
                    let tags = self.register_tags(reg);
                    inputs = self.shadow.union(inputs, tags);
                }
                (self.shadow.mix(Width::W128, Width::W128, inputs), writes)
            }
        };
        let result = self.append(copy);
        for &reg in writes {
            let written = self.shadow.ir.get(reg);
            let tags = self.shadow.computed(reg.width, inputs, written);
            self.set_register_tags(reg, tags);
        }
        (result, Some(self.shadow.computed(Width::W64, inputs, result)))
    }

    /// Cut: the stack pointer is always clean, or every local variable would be a lookup in a table.
    pub fn register_tags(&mut self, reg: Reg) -> Value {
        if reg == self.layout.stack_pointer { self.shadow.clean() } else { self.shadow.ir.get(reg.tags()) }
    }

    fn set_register_tags(&mut self, reg: Reg, tags: Value) {
        let tags = if reg == self.layout.stack_pointer { self.shadow.clean() } else { tags };
        self.shadow.ir.put(reg.tags(), tags);
    }

    pub fn union_of(&mut self, values: impl IntoIterator<Item = Value>) -> Value {
        let clean = self.shadow.clean();
        values.into_iter().fold(clean, |all, value| {
            let tags = self.tags(value);
            self.shadow.union(all, tags)
        })
    }

    fn operand(&mut self, value: Value) -> Operand {
        let constant = self.source.constant(value).map(u128::from).or_else(|| self.source.literal(value));
        Operand { value: self.value(value), tags: self.tags(value), constant }
    }

    pub fn value(&mut self, value: Value) -> Value {
        match self.source.constant(value) {
            Some(number) => self.shadow.ir.constant(number),
            None => self.values[value.slot()],
        }
    }

    fn append(&mut self, op: Op) -> Value {
        self.shadow.ir.append(self.source, op)
    }
}

/// Where the tags of the flags register `flags` are.
fn tags_register(flags: Reg) -> Reg {
    Reg { width: Width::W64, ..flags }.tags()
}
