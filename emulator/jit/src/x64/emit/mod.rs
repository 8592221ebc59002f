//! Turns a planned block into host code, one operation at a time.

mod calls;
mod exits;
mod flags;
mod float;
mod memory;
mod operands;
mod scalar;
mod standard;
mod tags;
mod vector;

use std::borrow::Cow;

use sysemu_core::{Home, VirtAddr};
use sysemu_ir::{Block, Op, Reg, Space, Value, Width};

use self::operands::Operand;
pub use self::standard::optional_instructions;
use super::abi::{self, Counter, Pinning};
use super::assembler::{Assembler, Position, RDX};
use super::output::{Entries, Output, Section};
use super::patterns::Patterns;
use super::places::Places;
use super::plan::{Plan, Task};
use super::routines::Routines;
use super::sharing::plan_lookups;
use super::stack_steps::merge_stack_steps;
use super::tag_checks::{EarlyCheck, merge_tag_checks};

/// Unpinning a register costs a store and a load, and so does a spill.
const SPILLS_WORTH_UNPINNING: usize = 10;

/// What a block's code refers to outside itself.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    pub home: Home,
    pub counter: Counter,
    pub pinning: &'a Pinning,
    pub routines: &'a Routines,
    /// Maps the low 16 bits of a guest address to two blocks that may follow.
    pub jump_table: Position,
    pub stack_pointer: Option<Reg>,
    pub data_page: Option<VirtAddr>,
}

/// Which tasks are still to come, and so which values are live.
#[derive(Clone, Copy)]
enum Progress<'a> {
    /// At this place on the main path.
    Main(usize),
    /// In a tail, with these tasks left, and then a jump to this value.
    Tail(&'a [Task], Value),
}

struct Emitter<'a> {
    block: &'a Block,
    patterns: Patterns<'a>,
    plan: &'a Plan,
    /// Those that are still to be made.
    early_checks: &'a [EarlyCheck],
    around: &'a Environment<'a>,
    out: &'a mut Output,
    section: Section,
    maybe_set: Vec<u64>,
    places: Places,
    places_before_tail: Option<Box<Places>>,
    progress: Progress<'a>,
    /// What the entry takes from the counter. Each exit settles the difference from its own cost.
    prepaid: sysemu_ir::Cost,
    /// The shared addend that was last put in `rdx`.
    last_addend: Option<Value>,
    /// The tags that the last load has compared with zero, in place of loading them.
    compared_tags: Option<Value>,
    /// So many scalars have been spilled on the main path for want of a temporary.
    spills: usize,
}

/// Emits a block. One that turns out to spill often is emitted again, with more temporaries and fewer pinned registers.
pub fn emit(block: &Block, around: &Environment<'_>, out: &mut Output) -> Entries {
    let (entries, spills) = emit_as_pinned(block, around, out);
    // The way to a helper saves the registers that are usually pinned.
    if spills < SPILLS_WORTH_UNPINNING || block.ops.iter().any(|op| matches!(op, Op::Call { .. })) {
        return entries;
    }
    out.discard_block();
    emit_as_pinned(block, &Environment { pinning: &around.pinning.loosened(around.stack_pointer), ..*around }, out).0
}

/// Also returns the number of spills.
fn emit_as_pinned(block: &Block, around: &Environment<'_>, out: &mut Output) -> (Entries, usize) {
    let lookups = plan_lookups(block, around.stack_pointer, around.home);
    let mut block = Cow::Borrowed(block);
    let has_near_tags = around.home.tracked && around.home.tag_distance < memory::NEAR_TAGS;
    let early_checks = if has_near_tags { merge_tag_checks(&mut block, &lookups) } else { Vec::new() };
    around.stack_pointer.into_iter().for_each(|it| merge_stack_steps(&mut block, &lookups, it));
    let block = &*block;
    let patterns = Patterns { block, pinning: around.pinning };
    let plan = Plan::new(patterns, lookups);
    let mut maybe_set = Vec::with_capacity(block.ops.len());
    block.ops.iter().for_each(|&op| maybe_set.push(block.result_maybe_set(&maybe_set, op)));
    let costs = block.exits.iter().map(|exit| exit.cost);
    let mut emitter = Emitter {
        block,
        patterns,
        plan: &plan,
        early_checks: &early_checks,
        around,
        out,
        section: Section::Main,
        maybe_set,
        places: Places::default(),
        places_before_tail: None,
        progress: Progress::Main(0),
        last_addend: None,
        compared_tags: None,
        spills: 0,
        prepaid: costs.max_by_key(|cost| (cost.ticks, cost.branches)).unwrap_or_default(),
    };
    let entries = emitter.entries();
    for (place, task) in plan.main.iter().enumerate() {
        emitter.progress = Progress::Main(place);
        emitter.task(task);
    }
    (entries, emitter.spills)
}

impl<'a> Emitter<'a> {
    fn asm(&mut self) -> &mut Assembler {
        &mut self.out.sections[self.section as usize]
    }

    fn task(&mut self, task: &'a Task) {
        let (op, result) = (self.block.ops[task.index], Value::of_op(task.index));
        match op {
            Op::Get(reg) => self.get(result, reg),
            Op::Put(reg, value) => self.put(task, reg, value),
            Op::Now => self.now(task, result),
            Op::Unary { op, width, a } => self.unary(result, op, width, a),
            Op::Binary { op, width, a, b } => self.binary(task, op, width, a, b),
            Op::Insert { width, at, base, part } => self.insert(result, width, at, base, part),
            Op::Flags { .. } => self.packed_flags(task),
            Op::Test { .. } | Op::AnyBit(_) => self.truth(task),
            Op::Select { then, otherwise, .. } => self.select(task, then, otherwise),
            Op::Vector { op, lane, a, b } => self.vector(result, op, lane, a, b),
            Op::VectorShift { op, lane, vector, count } => self.vector_shift(result, op, lane, vector, count),
            Op::Permute { a, b, pattern } => self.permute(result, a, b, self.block.literals[usize::from(pattern)]),
            Op::Pair { low, high } => self.pair(result, low, high),
            Op::ExtractLane { lane, index, vector } => self.extract_lane(result, lane, index, vector),
            Op::InsertLane { lane, index, vector, part } => self.insert_lane(result, lane, index, vector, part),
            Op::SignMask { lane, vector } => self.sign_mask(result, lane, vector),
            Op::Apply { function, args, .. } => self.apply(task, self.block.functions[usize::from(function)], args),
            Op::Float { op, args, .. } => self.float(result, op, args),
            Op::Call { routine, args } => self.call(task, self.block.routines[usize::from(routine)], args),
            Op::Load { space: Space::Port, width: Width::W8, address }
                if let Some(port) = self.early_port(task, address) =>
            {
                self.port(task, port, None);
            }
            Op::Store { space: Space::Port, width: Width::W8, address, value, .. }
                if let Some(port) = self.early_port(task, address) =>
            {
                self.port(task, port, Some(value));
            }
            Op::Load { width, space, address } => self.load(task, width, space, address),
            Op::Store { width, address, value, tags, .. } => self.store(task, width, address, value, tags),
            Op::FillTags { address, len, tag } => self.fill_tags(address, len, tag),
            Op::Log { index, words } => self.log(index, words),
            Op::CheckKey { address, key } => self.check_key(task, address, key),
            Op::FaultIf { .. } | Op::StepIf(_) => self.step_if(task),
            Op::FallBackIf(_) => self.fall_back_if(task),
            Op::Observe { .. } => unreachable!("only interpreted code observes"),
            Op::ExitIf { condition, target, exit } => self.exit_if(task, condition, target, exit),
            Op::Literal(_) | Op::Status(_) | Op::LoadedTags(_) => unreachable!("{op:?} is never a task of its own"),
        }
        let plan = self.plan;
        for task in plan.tails[task.tail.clone()].iter().chain([task]) {
            task.inputs.iter().for_each(|&input| self.release(input));
        }
        self.release(result);
    }

    #[inline]
    fn release(&mut self, value: Value) {
        if !self.is_live(value) {
            self.places.forget(value);
        }
    }

    /// Whether a task after the present one needs `value`.
    #[inline]
    fn is_live(&self, value: Value) -> bool {
        match self.progress {
            Progress::Main(place) => self.plan.last_use[value.slot()] > place,
            Progress::Tail(tasks, target) => value == target || tasks.iter().any(|task| task.inputs.contains(&value)),
        }
    }

    /// Emits `body` in another section, as a path that does not come back. Only its [tail](Self::tail) may move values.
    fn aside(&mut self, section: Section, body: impl FnOnce(&mut Self)) -> Position {
        let saved = (std::mem::replace(&mut self.section, section), self.progress);
        let (outer, start) = (self.places_before_tail.take(), self.asm().here());
        body(self);
        (self.section, self.progress) = saved;
        if let Some(places) = std::mem::replace(&mut self.places_before_tail, outer) {
            self.places = *places;
        }
        start
    }

    /// Makes the registers exact and pins them as usual. Returns where `target` is, which is all that it keeps beyond that.
    fn tail(&mut self, task: &Task, target: Value) -> Operand {
        self.write_sunk_registers(task, target);
        let (mut target, unpinned) = (self.operand(target), &self.around.pinning.unpinned);
        if matches!(target, Operand::Reg(_)) && !unpinned.is_empty() {
            self.move_to(RDX, std::mem::replace(&mut target, Operand::Reg(RDX)));
        }
        unpinned.iter().for_each(|&(reg, host)| self.asm().load(reg.width, host, abi::register(reg)));
        target
    }

    fn write_sunk_registers(&mut self, task: &Task, target: Value) {
        let tasks = &self.plan.tails[task.tail.clone()];
        if tasks.is_empty() {
            return;
        }
        self.places_before_tail = Some(Box::new(self.places.clone()));
        self.progress = Progress::Tail(tasks, target);
        self.places.retain(|value| value == target || tasks.iter().any(|task| task.inputs.contains(&value)));
        for (done, task) in tasks.iter().enumerate() {
            self.progress = Progress::Tail(&tasks[done + 1..], target);
            self.task(task);
        }
    }

    /// The second result of the operation that defines `first`, if the block uses it.
    fn second_result(&self, first: Value) -> Option<Value> {
        let second = Value::of_op(first.slot() + 1);
        matches!(self.block.definition(second), Some(Op::LoadedTags(_) | Op::Status(_))).then_some(second)
    }
}
