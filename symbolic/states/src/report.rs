//! A state machine, as it is shown.

use serde::Serialize;

use crate::check::Check;

#[derive(Clone, Debug, Serialize)]
pub struct StateMachine {
    /// The first is where the boot ends.
    pub states: Vec<State>,
    pub transitions: Vec<Transition>,
    /// The ID of the first state that the firmware can leave and come back to.
    pub idle: String,
    /// The IDs of the states from which it never gets there again.
    pub dead_ends: Vec<String>,
    /// The counters and tasks that tell no states apart, as there would be too many. Edges say what they need of a counter.
    pub folded: Vec<String>,
    pub timed_out: bool,
    /// Whether the chip starts conversions in idle sleep, whose ends the machine leaves out.
    pub omits_idle_conversions: bool,
    /// How many branches were left alone, as others like them gave no new edge.
    pub untried_branches: usize,
    /// The variables that an interrupt can write while a task updates them. The machine leaves that out.
    pub races: Vec<String>,
    /// Why edges may be missing.
    pub limitations: Vec<String>,
    pub check: Option<Check>,
}

impl StateMachine {
    /// Whether no limit may have cost it an edge.
    pub fn is_complete(&self) -> bool {
        !self.timed_out && self.untried_branches == 0 && self.limitations.is_empty()
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct State {
    pub id: String,
    /// What holds in it, and which operations are under way.
    pub name: String,
    /// The fewest events that lead to it, each with its condition.
    pub events: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Transition {
    pub from: String,
    pub to: String,
    /// The interrupt, as avr-libc names it, or a nesC module's handler.
    pub event: String,
    /// What the inputs must be. Empty if they do not matter.
    pub condition: String,
    /// The I/O registers that the component writes.
    pub writes: Vec<String>,
    /// The component's functions and tasks that it may call, or the commands that a nesC module may.
    pub calls: Vec<String>,
}

impl Transition {
    /// The event with its condition.
    pub fn trigger(&self) -> String {
        if self.condition.is_empty() { self.event.clone() } else { format!("{} [{}]", self.event, self.condition) }
    }
}
