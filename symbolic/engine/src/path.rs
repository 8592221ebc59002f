//! What one run has decided because of its input.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashSet};
use sysemu_solver::{Constraint, Expr, live_nodes};

/// These keep a run's memory and the host's stack bounded. Each is reported as a [`Gap`].
const MAX_DECISIONS: usize = 20_000;
const MAX_DEPTH: u32 = 16_000;
pub(crate) const MAX_NODES: usize = 4_000_000;

/// A reason why some paths may not have been tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    /// The input reached the operation of this name, which has no formula.
    Opaque(&'static str),
    Device,
    TooLarge,
    TooManyDecisions,
    TooManyValues,
    SolverLimit,
    Diverged,
    LongRun,
}

impl Gap {
    /// Whether a limit on time or memory has caused it.
    pub fn is_limit(self) -> bool {
        matches!(self, Self::TooLarge | Self::TooManyDecisions | Self::LongRun)
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Opaque(name) => return write!(f, "input was made concrete for {name}"),
            Self::Device => "input was made concrete where it went to a device",
            Self::TooLarge => "a formula outgrew the memory limit, and was dropped",
            Self::TooManyDecisions => "a run had more branches on its input than are kept",
            Self::TooManyValues => "an address could take more values than were tried",
            Self::SolverLimit => "the solver gave up on a branch",
            Self::Diverged => "an input did not take the path that it was solved for",
            Self::LongRun => "a run was stopped before its end",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecisionKind {
    /// It has one alternative.
    Branch,
    /// A formula had to have one value, such as an address. Each other value is an alternative.
    Pin,
    /// It is never flipped.
    Assumption,
    /// It constrains nothing, but an input that breaks it is worth a run.
    Hint,
}

pub struct Decision {
    /// It holds in this run.
    pub constraint: Constraint,
    pub kind: DecisionKind,
    pub pc: u64,
    pub origin: u64,
    /// Whether the condition of a branch held, as when it jumps.
    pub holds: bool,
    /// Whether its alternatives lead away from what the search is for. They are then tried late.
    pub is_detour: bool,
    /// The same for all decisions that are made in the same way at the same place.
    pub(crate) class: u64,
}

#[derive(Default)]
pub struct Path {
    pub decisions: Vec<Decision>,
    /// With the origin of each.
    pub gaps: BTreeSet<(Gap, u64)>,
    /// The instruction that is running.
    pub pc: u64,
    /// The last instruction of the program itself, which is blamed for what its libraries do.
    pub origin: u64,
    /// Tells apart decisions at one place, for the order of the search.
    pub context: u64,
    /// The variables with lower IDs than this are a sequence, such as the bytes of a file.
    pub sequence: u64,
    seen: FxHashSet<u128>,
}

impl Path {
    /// Notes which way the one bit `condition` goes.
    pub fn branch(&mut self, condition: &Expr) -> bool {
        let holds = condition.value() != 0;
        if !condition.is_constant() {
            self.decide(if holds { condition.clone() } else { condition.not() }, DecisionKind::Branch, holds);
        }
        holds
    }

    /// Notes that the run depends on the exact value.
    pub fn pin(&mut self, value: &Expr) -> u64 {
        if value.is_free() {
            self.decide(value.equal(&value.concrete()), DecisionKind::Pin, true);
        }
        value.low()
    }

    /// Keeps `condition`, which holds now, for every input that is derived from this one.
    pub fn assume(&mut self, condition: Expr) {
        self.decide(condition, DecisionKind::Assumption, true);
    }

    pub(crate) fn hint(&mut self, condition: Expr) {
        self.decide(condition, DecisionKind::Hint, false);
    }

    fn decide(&mut self, condition: Expr, kind: DecisionKind, holds: bool) {
        if self.decisions.len() >= MAX_DECISIONS {
            self.note(Gap::TooManyDecisions);
        } else if !condition.is_constant() && self.seen.insert(condition.digest()) {
            let (pc, origin) = (self.pc, self.origin);
            let class = FxBuildHasher.hash_one((pc, origin, self.context, kind as u8, holds));
            self.decisions.push(Decision {
                constraint: Constraint::new(condition),
                kind,
                pc,
                origin,
                holds,
                is_detour: false,
                class,
            });
        }
    }

    pub fn note(&mut self, gap: Gap) {
        self.gaps.insert((gap, self.origin));
    }

    /// The value of a formula that cannot be followed further.
    pub fn concretise(&mut self, value: &Expr, gap: Gap) -> u128 {
        if value.is_free() {
            self.note(gap);
        }
        value.value()
    }

    /// `value`, or only its number if it is too large to keep.
    pub(crate) fn bounded(&mut self, value: Expr) -> Expr {
        if value.is_constant() || value.depth() < MAX_DEPTH && live_nodes() < MAX_NODES {
            return value;
        }
        self.note(Gap::TooLarge);
        value.concrete()
    }
}
