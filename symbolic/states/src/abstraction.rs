//! What is kept of the firmware's memory from one event to the next.
//!
//! A cell is a byte of the data space. One that takes few values, such as a flag or a queue's head, is kept exactly. One
//! that takes many, or holds input, is *free*: all that is kept of it is which predicates hold.

use std::collections::{BTreeMap, BTreeSet};

use sysemu_solver::{Expr, Model, Op};

use crate::condition::FIRST_INPUT;
use crate::graph::{Node, Predicate};

/// A cell that is seen with more values than this becomes free.
pub const MAX_VALUES: usize = 8;
pub const MAX_PREDICATES: usize = 128;

/// It only grows. The graph is built again until it has stopped.
#[derive(Clone, Default, PartialEq)]
pub struct Abstraction {
    /// The cells that some event reads before it writes them, and those that some event changes.
    pub read: BTreeSet<u16>,
    pub changed: BTreeSet<u16>,
    pub free: BTreeSet<u16>,
    pub predicates: Vec<Predicate>,
}

/// A state of the firmware while it waits.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChipState {
    pub pc: u64,
    pub stack: u64,
    /// The operations that are under way.
    pub pending: u8,
    /// The cells that are kept exactly, where they differ from what the boot has left.
    pub cells: BTreeMap<u16, u8>,
    pub node: Node,
}

impl Abstraction {
    /// Whether the cell carries anything from one event to another.
    pub fn is_live(&self, cell: u16) -> bool {
        self.read.contains(&cell) && self.changed.contains(&cell)
    }
}

/// A branch's condition as a predicate, if it depends on cells alone.
pub fn as_predicate(condition: &Expr) -> Option<Expr> {
    if condition.all_variables().iter().any(|variable| variable.id >= FIRST_INPUT) {
        return None;
    }
    let general = condition.substitute(&mut |it| Expr::variable(it.id, it.width, &Model::new()));
    Some(if general.op() == Some(Op::Not) { general.not() } else { general }).filter(|it| !it.is_constant())
}

pub fn has_input(value: &Expr) -> bool {
    value.variables().last().is_some_and(|variable| variable.id >= FIRST_INPUT)
}
