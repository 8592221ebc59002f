//! Decides what runs on a block's main path, and in which order.
//!
//! Registers must be exact wherever a block can be left, but most of those places are never used. A write that is
//! overwritten later in the block, such as that of most flags, is therefore *sunk*: it and the operations that only
//! it needs move into the tails of the exits in between.

use std::ops::Range;

use smallvec::SmallVec;
use sysemu_ir::{BinaryOp, Op, Value};

use super::assembler::HostReg;
use super::patterns::{FlagsSource, Patterns};
use super::sharing::Lookup;

/// Sinking more than this keeps too many values alive, and bloats the tails.
const MAX_SUNK_OPS: usize = 20;
/// How far from an operation its twin `Flags` is looked for.
const TWIN_REACH: usize = 12;

/// The results of other operations that one needs.
type Inputs = SmallVec<[Value; 8]>;

/// One operation to emit.
#[derive(Clone, Debug)]
pub struct Task {
    pub index: usize,
    pub flags: FlagsSource,
    /// The `Flags` that the operation must leave in the host's flags.
    pub twin: Option<Value>,
    /// What to do before leaving here, within [`Plan::tails`].
    pub tail: Range<usize>,
    /// Those of its tail do not count.
    pub inputs: Inputs,
}

pub struct Plan {
    pub main: Vec<Task>,
    pub tails: Vec<Task>,
    pub lookups: Vec<Lookup>,
    /// For each value, the last place in `main` that needs it.
    pub last_use: Vec<usize>,
    /// For each value, the pinned register that it is bound for and can be computed in.
    pub targets: Vec<Option<HostReg>>,
}

struct Planner<'a> {
    patterns: Patterns<'a>,
    ops: &'a [Op],
    lookups: &'a [Lookup],
    /// For each operation, [`Patterns::flags_read`], and its inputs if it computes those flags again.
    reads: Vec<(Option<Value>, Inputs)>,
    on_main: Vec<bool>,
    /// For each `Put` that might be sunk, the one that overwrites it.
    overwritten_by: Vec<Option<usize>>,
}

impl Plan {
    pub fn new(patterns: Patterns<'_>, lookups: Vec<Lookup>) -> Self {
        let ops = &patterns.block.ops[..];
        let mut planner = Planner {
            patterns,
            ops,
            lookups: &lookups,
            reads: ops
                .iter()
                .map(|&op| (patterns.flags_read(op), inputs(patterns, op, FlagsSource::Operands)))
                .collect(),
            on_main: vec![false; ops.len()],
            overwritten_by: vec![None; ops.len()],
        };
        planner.find_overwritten();
        planner.choose_main_path();
        let (last_use, targets) = (vec![0; 2 * ops.len()], vec![None; 2 * ops.len()]);
        let (main, tails) = planner.schedule();
        let mut plan = Self { main, tails, lookups, last_use, targets };
        plan.find_last_uses();
        plan.find_targets(patterns);
        plan
    }

    fn find_last_uses(&mut self) {
        for (place, task) in self.main.iter().enumerate() {
            for task in self.tails[task.tail.clone()].iter().chain([task]) {
                task.inputs.iter().for_each(|input| self.last_use[input.slot()] = place);
            }
        }
    }

    /// A value can go straight to its register if nothing can see that register between the two.
    fn find_targets(&mut self, patterns: Patterns<'_>) {
        let mut bound: Vec<(Value, HostReg)> = Vec::new();
        for task in self.main.iter().rev() {
            let op = patterns.block.ops[task.index];
            let second = matches!(patterns.block.ops.get(task.index + 1), Some(Op::LoadedTags(_) | Op::Status(_)));
            for &(value, host) in &bound {
                if value.slot() == task.index || second && value.slot() == task.index + 1 {
                    self.targets[value.slot()] = Some(host);
                }
            }
            match op {
                Op::Get(reg) | Op::Put(reg, _) if let Some(host) = patterns.pinning.host(reg) => {
                    bound.retain(|&(_, other)| other != host);
                    if let Op::Put(_, value) = op {
                        bound.push((value, host));
                    }
                }
                _ if self.lookups[task.index].may_leave(op) => bound.clear(),
                _ => {}
            }
        }
    }
}

impl Planner<'_> {
    fn find_overwritten(&mut self) {
        let mut later: Vec<(u16, usize)> = Vec::new();
        for (index, &op) in self.ops.iter().enumerate().rev() {
            match op {
                // A pinned scalar is computed in its register anyway. Pinned tags often follow from that.
                Op::Put(reg, _) if self.patterns.pinning.host(reg).is_none() || reg.vector => {
                    match later.iter_mut().find(|(offset, _)| *offset == reg.offset) {
                        Some((_, next)) => self.overwritten_by[index] = Some(std::mem::replace(next, index)),
                        None => later.push((reg.offset, index)),
                    }
                }
                Op::Call { .. } => later.clear(),
                _ => {}
            }
        }
    }

    fn choose_main_path(&mut self) {
        for (index, &op) in self.ops.iter().enumerate().rev() {
            let reads_state = matches!(
                op,
                Op::Get(_) | Op::Now | Op::Float { .. } | Op::Apply { .. } | Op::Status(_) | Op::LoadedTags(_)
            );
            let writes_state = matches!(op, Op::Put(..)) && self.overwritten_by[index].is_none() || op.serves_probe();
            if reads_state || writes_state || op.may_leave() || self.on_main[index] {
                self.on_main[index] = !matches!(op, Op::Literal(_));
                self.reads[index].1.iter().for_each(|input| self.on_main[input.slot()] = true);
            }
        }
        let mut tree = Vec::new();
        for (index, &op) in self.ops.iter().enumerate() {
            if let (Op::Put(_, value), false) = (op, self.on_main[index]) {
                tree.clear();
                self.collect_sunk(index, &mut tree);
                // Storing a value that is at hand costs no more than keeping it for the tails.
                let at_hand = value.op_index().is_some_and(|value| self.on_main[value]);
                let is_seen = || {
                    let mut between = index..self.overwritten_by[index].expect("any other is on the main path");
                    between.any(|other| self.lookups[other].may_leave(self.ops[other]))
                };
                if (at_hand || tree.len() > MAX_SUNK_OPS) && is_seen() {
                    self.keep_on_main(index);
                }
            }
        }
    }

    fn keep_on_main(&mut self, index: usize) {
        if !matches!(self.ops[index], Op::Literal(_)) && !std::mem::replace(&mut self.on_main[index], true) {
            self.reads[index].1.clone().into_iter().for_each(|input| self.keep_on_main(input.slot()));
        }
    }

    /// Adds `index` and what it needs that is not on the main path, each after its inputs.
    fn collect_sunk(&self, index: usize, tree: &mut Vec<usize>) {
        if !self.on_main[index] && !matches!(self.ops[index], Op::Literal(_)) && !tree.contains(&index) {
            let inputs = self.inputs(index, self.flags_source(index, None));
            inputs.into_iter().for_each(|input| self.collect_sunk(input.slot(), tree));
            tree.push(index);
        }
    }

    #[inline]
    fn inputs(&self, index: usize, flags: FlagsSource) -> Inputs {
        match &self.reads[index] {
            (Some(_), _) if flags != FlagsSource::Operands => inputs(self.patterns, self.ops[index], flags),
            (_, inputs) => Inputs::from_slice(inputs),
        }
    }

    #[inline]
    fn flags_source(&self, index: usize, host: Option<Value>) -> FlagsSource {
        match self.reads[index].0 {
            Some(flags) if self.on_main[flags.slot()] && matches!(self.ops[index], Op::Put(..)) => FlagsSource::Packed,
            Some(flags) if host == Some(flags) => FlagsSource::Host,
            Some(flags) if !self.on_main[flags.slot()] => FlagsSource::Operands,
            _ => FlagsSource::Packed,
        }
    }

    /// The main path, with each value that an access only updates moved behind that access, where it can be
    /// computed in its own register.
    fn main_order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = Vec::with_capacity(self.ops.len());
        let mut used = vec![false; self.ops.len()];
        let (mut last_leave, mut sunk) = (0, Vec::new());
        for index in (0..self.ops.len()).filter(|&index| self.on_main[index] || self.overwritten_by[index].is_some()) {
            let op = self.ops[index];
            if let Op::Put(_, value) = op
                && let Some(Op::Binary { .. }) = self.patterns.block.definition(value)
                && value.slot() < last_leave
                && !used[value.slot()]
                && let Some(place) =
                    order.iter().rposition(|&earlier| earlier == value.slot()).filter(|_| self.on_main[index])
            {
                order[place..].rotate_left(1);
            }
            sunk.clear();
            if !self.on_main[index] {
                self.collect_sunk(index, &mut sunk);
            }
            for &user in sunk.iter().chain([&index]) {
                self.reads[user].1.iter().for_each(|input| used[input.slot()] = true);
            }
            last_leave = if op.may_leave() { index } else { last_leave };
            order.push(index);
        }
        order
    }

    /// The main path and the tails.
    fn schedule(&self) -> (Vec<Task>, Vec<Task>) {
        let (mut main, mut tails) = (Vec::with_capacity(self.ops.len()), Vec::new());
        let mut wanted = vec![false; self.ops.len()];
        for ((flags, _), _) in self.reads.iter().zip(&self.on_main).filter(|&(_, &is_on_main)| is_on_main) {
            flags.iter().for_each(|flags| wanted[flags.slot()] = true);
        }
        let is_needed = |index: usize| wanted[index] || self.on_main[index];
        let all_flags = (0..self.ops.len()).filter(|&it| matches!(self.ops[it], Op::Flags { .. }) && is_needed(it));
        let all_flags: Vec<_> = all_flags.collect();
        let (mut host, mut pending, mut tree) = (None, Vec::new(), Vec::new());
        for index in self.main_order() {
            let op = self.ops[index];
            pending.retain(|&put: &usize| self.overwritten_by[put] != Some(index));
            if !self.on_main[index] {
                pending.push(index);
            } else if !matches!(op, Op::Status(_) | Op::LoadedTags(_)) {
                let may_have_twin = matches!(op, Op::Binary { op: BinaryOp::Add | BinaryOp::Sub, .. })
                    && self.patterns.scaled_sum(op).is_none();
                let twin = may_have_twin.then(|| {
                    let later = &all_flags[all_flags.partition_point(|&it| it + TWIN_REACH < index)..];
                    let mut nearby = later.iter().copied().take_while(|&it| it < index + TWIN_REACH);
                    nearby.find(|&other| self.patterns.is_twin(op, self.ops[other]))
                });
                let mut task = self.task(index, twin.flatten().map(Value::of_op), &mut host);
                if self.lookups[index].may_leave(op) {
                    tree.clear();
                    pending.iter().for_each(|&put| self.collect_sunk(put, &mut tree));
                    let (start, mut host) = (tails.len(), host);
                    tails.extend(tree.iter().map(|&index| self.task(index, None, &mut host)));
                    task.tail = start..tails.len();
                }
                main.push(task);
            }
        }
        (main, tails)
    }

    /// Makes the task for an operation, and follows its effect on the host's flags.
    fn task(&self, index: usize, twin: Option<Value>, host: &mut Option<Value>) -> Task {
        let op = self.ops[index];
        let mut flags = self.flags_source(index, *host);
        if let Op::Flags { .. } = op {
            flags = if *host == Some(Value::of_op(index)) { FlagsSource::Host } else { FlagsSource::Operands };
            *host = Some(Value::of_op(index));
        } else if flags != FlagsSource::Packed {
            let is_bit_test = || self.patterns.condition(op).is_some_and(|it| self.patterns.bit_test(it).is_some());
            *host = self.reads[index].0.filter(|_| flags == FlagsSource::Host || !is_bit_test());
        } else if twin.is_some() || !self.patterns.keeps_host_flags(op) {
            *host = twin;
        }
        let source = twin.map_or(index, Value::slot);
        let mut inputs = match self.ops[source] {
            Op::Flags { .. } if flags == FlagsSource::Host => Inputs::new(),
            _ => self.inputs(source, flags),
        };
        if let Lookup::Shared(addend) = self.lookups[index] {
            inputs.push(addend);
        }
        Task { index, flags, twin, tail: 0..0, inputs }
    }
}

#[inline]
fn inputs(patterns: Patterns<'_>, op: Op, flags: FlagsSource) -> Inputs {
    let mut inputs = Inputs::new();
    patterns.for_each_input(op, flags, |input| {
        if input.op_index().is_some() {
            inputs.push(input);
        }
    });
    inputs
}
