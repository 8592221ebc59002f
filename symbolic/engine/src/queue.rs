//! The decisions that wait to be flipped, and their order.
//!
//! Decisions of one class wait in one line. The class that has had the least effort since it last led anywhere new goes
//! first, so a loop with a thousand rounds gets no more of the search than a branch that is met once.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use sysemu_solver::{Expr, Model, Program};

use crate::path::{Decision, DecisionKind};

/// The effort of a run, where that of a query with no solution is 1.
pub const RUN_EFFORT: u32 = 4;

pub struct Run {
    pub model: Model,
    pub decisions: Vec<Decision>,
    /// See [`Path::sequence`](crate::Path::sequence).
    pub sequence: u64,
}

/// An alternative to one decision of a run.
#[derive(Clone)]
pub struct Flip {
    pub run: Arc<Run>,
    pub index: usize,
    /// For a pin, the values that other runs have had there.
    pub tried: Vec<Expr>,
    /// Whether a quick try of the solver has failed.
    pub is_hard: bool,
    /// Whether it has been solved without the run's neutral branches.
    pub is_relaxed: bool,
}

impl Flip {
    /// Hard flips wait in a line of their own.
    pub fn class(&self) -> u64 {
        if self.is_hard { !self.decision().class } else { self.decision().class }
    }

    pub fn decision(&self) -> &Decision {
        &self.run.decisions[self.index]
    }

    /// The earlier decisions, which must go as they did.
    pub fn path(&self) -> impl Iterator<Item = &Decision> {
        self.run.decisions[..self.index].iter().filter(|it| it.kind != DecisionKind::Hint)
    }

    /// What must hold for the decision to go another way.
    pub fn goal(&self) -> Expr {
        self.tried.iter().fold(self.decision().constraint.condition().not(), |goal, it| goal.and(&it.not()))
    }

    /// The run's input with `changes`. If only filler follows the last item that they change, that item is repeated in
    /// its place. A loop over digits or letters then makes all its rounds in one run, and not one more in each.
    pub fn input(&self, changes: Model) -> Model {
        let Run { model, sequence, .. } = &*self.run;
        let last = changes.range(..sequence).next_back().map(|(&id, &value)| (id + 1..*sequence, value));
        let input: Model = model.clone().into_iter().chain(changes).collect();
        let item = |id| model.get(&id).copied().unwrap_or(0);
        let Some((rest, value)) =
            last.filter(|(rest, _)| rest.end - rest.start > 1 && rest.clone().all(|id| item(id) == item(rest.start)))
        else {
            return input;
        };
        let repeated = input.clone().into_iter().chain(rest.map(|id| (id, value))).collect();
        let goal = self.goal();
        let conditions = self.path().map(|it| it.constraint.condition()).chain([&goal]);
        if Program::satisfies(&repeated, conditions) { repeated } else { input }
    }
}

#[derive(Default)]
struct Class {
    effort: u32,
    /// Among classes of the same effort, the program's own go before those of its libraries, and then the earliest in a run.
    rank: (bool, usize),
    turns: u64,
    /// The most rounds of a loop after which a flip has led to it.
    depth: usize,
    waiting: VecDeque<Flip>,
}

#[derive(Default)]
pub struct Queue {
    classes: FxHashMap<u64, Class>,
    /// The classes that have something waiting, by their effort.
    ready: BTreeSet<(u32, (bool, usize), u64)>,
    /// These go before all classes, the last first.
    urgent: Vec<Flip>,
    pub length: usize,
}

impl Queue {
    fn update(&mut self, id: u64, change: impl FnOnce(&mut Class)) {
        let class = self.classes.entry(id).or_default();
        self.ready.remove(&(class.effort, class.rank, id));
        self.length -= class.waiting.len();
        change(class);
        self.length += class.waiting.len();
        self.ready.extend((!class.waiting.is_empty()).then_some((class.effort, class.rank, id)));
    }

    /// What follows from a run that found something new goes first.
    pub fn push(&mut self, flip: Flip, is_novel: bool) {
        self.update(flip.class(), |class| {
            if class.waiting.is_empty() {
                class.rank = (flip.decision().pc != flip.decision().origin, flip.index);
            }
            if flip.is_hard || flip.decision().is_detour {
                class.effort = class.effort.max(16 * RUN_EFFORT);
                class.waiting.push_back(flip);
            } else if is_novel {
                class.effort = class.effort.saturating_sub(RUN_EFFORT);
                class.waiting.push_front(flip);
            } else {
                class.waiting.push_back(flip);
            }
        });
    }

    pub fn push_first(&mut self, flip: Flip) {
        self.urgent.push(flip);
    }

    /// The next one, unless every class has had `most` effort.
    pub fn pop(&mut self, most: u32) -> Option<Flip> {
        if let Some(flip) = self.urgent.pop() {
            return Some(flip);
        }
        let (mut flip, &(.., id)) = (None, self.ready.first().filter(|(effort, ..)| *effort < most)?);
        self.update(id, |class| {
            // The oldest come from simple inputs, and the newest from those that many flips have shaped.
            flip = if class.turns % 3 == 2 { class.waiting.pop_back() } else { class.waiting.pop_front() };
            (class.effort, class.turns) = (class.effort.saturating_add(1), class.turns + 1);
        });
        flip
    }

    pub fn charge(&mut self, id: u64, effort: u32) {
        self.update(id, |class| class.effort = class.effort.saturating_add(effort));
    }

    /// Whether a flip has led to this class in a later round than ever, as when a keyword matches one more letter.
    pub fn goes_deeper(&mut self, id: u64, round: usize) -> bool {
        let depth = &mut self.classes.entry(id).or_default().depth;
        round > std::mem::replace(depth, round.max(*depth))
    }

    pub fn reward(&mut self, id: u64) {
        self.update(id, |class| class.effort = 0);
    }
}
