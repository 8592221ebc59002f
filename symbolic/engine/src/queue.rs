//! The decisions that wait to be flipped, and their order.
//!
//! Decisions of one class wait in one line. The class that has had the least effort since it last led anywhere new goes
//! first, so a loop with a thousand rounds gets no more of the search than a branch that is met once.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use sysemu_solver::{Expr, Model};

use crate::path::{Decision, Path};

/// The effort of a run, where that of a query with no solution is 1.
pub const RUN_EFFORT: u32 = 4;

pub struct Run {
    pub model: Model,
    pub decisions: Vec<Decision>,
    /// The end of the input's sequence, which no decision depends on.
    pub unused: Range<u64>,
}

impl Run {
    pub fn new(model: Model, Path { decisions, sequence, .. }: Path) -> Self {
        let used = decisions.iter().filter(|_| sequence > 0).flat_map(|it| it.constraint.variables());
        let end = used.map(|it| it.id).filter(|&id| id < sequence).max().map_or(0, |last| last + 1);
        Self { model, decisions, unused: end..sequence }
    }

    /// Its input with `changes`. One to the last item that it has used is repeated to the end, so that a loop over
    /// digits or letters makes all its rounds in one run, and not one more in each.
    pub fn changed(&self, changes: Model) -> Model {
        let last = self.unused.start.checked_sub(1).and_then(|id| changes.get(&id).copied());
        let repeated = last.into_iter().flat_map(|value| self.unused.clone().map(move |id| (id, value)));
        self.model.clone().into_iter().chain(changes).chain(repeated).collect()
    }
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
}

#[derive(Default)]
struct Class {
    effort: u32,
    turns: u64,
    /// The most rounds of a loop after which a flip has led to it.
    depth: usize,
    waiting: VecDeque<Flip>,
}

#[derive(Default)]
pub struct Queue {
    classes: FxHashMap<u64, Class>,
    /// The classes that have something waiting, by their effort.
    ready: BTreeSet<(u32, u64)>,
    pub length: usize,
}

impl Queue {
    fn update(&mut self, id: u64, change: impl FnOnce(&mut Class)) {
        let class = self.classes.entry(id).or_default();
        self.ready.remove(&(class.effort, id));
        self.length -= class.waiting.len();
        change(class);
        self.length += class.waiting.len();
        self.ready.extend((!class.waiting.is_empty()).then_some((class.effort, id)));
    }

    /// What follows from a run that found something new goes first.
    pub fn push(&mut self, flip: Flip, is_novel: bool) {
        self.update(flip.class(), |class| {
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

    /// The next one, unless every class has had `most` effort.
    pub fn pop(&mut self, most: u32) -> Option<Flip> {
        let (mut flip, &(_, id)) = (None, self.ready.first().filter(|(effort, _)| *effort < most)?);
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
