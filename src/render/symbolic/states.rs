//! A state machine as text and for Graphviz.

use std::io::{self, Write};

use sysemu_states::{State, StateMachine, Transition};
use sysemu_text::{Count, Escaped};

use crate::output::Report;

impl Report for StateMachine {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "States: {}. Transitions: {}.", self.states.len(), self.transitions.len())?;
        let common = common_loops(self);
        for state in &self.states {
            writeln!(out, "{}{}: {}", state.id, role(self, state), Escaped(&state.name))?;
            for transition in self.transitions.iter().filter(|it| it.from == state.id && !common.contains(&&*it.event))
            {
                let (trigger, action) = (transition.trigger(), action(transition));
                writeln!(out, "    {} -> {}{}", Escaped(&trigger), transition.to, Escaped(&action))?;
            }
        }
        if !common.is_empty() {
            writeln!(out, "Every state stays as it is on:")?;
        }
        for transition in self.transitions.iter().filter(|it| it.from == self.idle && common.contains(&&*it.event)) {
            writeln!(out, "    {}{}", Escaped(&transition.trigger()), Escaped(&action(transition)))?;
        }
        remarks(self).iter().try_for_each(|remark| writeln!(out, "{}", Escaped(remark)))
    }
}

/// The events that do the same in each of several states, and never change the state.
fn common_loops(machine: &StateMachine) -> Vec<&str> {
    let is_common = |first: &&Transition| {
        let (all, action): (Vec<_>, _) =
            (machine.transitions.iter().filter(|it| it.event == first.event).collect(), action(first));
        let is_same =
            |it: &&Transition| it.from == it.to && it.condition == first.condition && self::action(it) == action;
        all.len() == machine.states.len() && all.len() > 1 && all.iter().all(is_same)
    };
    machine.transitions.iter().filter(|it| it.from == machine.idle).filter(is_common).map(|it| &*it.event).collect()
}

pub(super) fn role(machine: &StateMachine, state: &State) -> &'static str {
    match state.id == machine.idle {
        true => " (idle)",
        false if machine.dead_ends.contains(&state.id) => " (dead end)",
        false => "",
    }
}

/// What a transition does, with a space before it.
pub(super) fn action(transition: &Transition) -> String {
    let list = |verb: &str, names: &[String]| (!names.is_empty()).then(|| format!("{verb} {}", names.join(", ")));
    let parts: Vec<_> =
        list("calls", &transition.calls).into_iter().chain(list("writes", &transition.writes)).collect();
    if parts.is_empty() { String::new() } else { format!(" ({})", parts.join("; ")) }
}

/// The findings, and what limits them.
pub(super) fn remarks(machine: &StateMachine) -> Vec<String> {
    let dead = machine.states.iter().filter(|state| machine.dead_ends.contains(&state.id));
    let route = |it: &State| {
        format!("Dead end: {} never leads back to {}. It follows {}.", it.id, machine.idle, it.events.join(", then "))
    };
    // What follows a dead end is one too.
    let is_first =
        |it: &&State| !dead.clone().any(|other| it.events.split_last().is_some_and(|(_, rest)| rest == other.events));
    let mut remarks: Vec<_> = dead.clone().filter(is_first).map(route).collect();
    if let Some(check) = &machine.check {
        let missing = check.missing_edges.iter().map(|edge| {
            let (from, first) = (edge.from.join(" or "), Count(edge.instruction));
            format!(
                "Missing edge: {} from {from}, {} times, first at instruction {first}.",
                edge.event,
                Count(edge.count)
            )
        });
        remarks.extend(missing);
        let (events, missing) = (Count(check.events), check.missing_edges.len());
        remarks.push(format!("The recording has {events} events, and takes {missing} edges that the machine lacks."));
    }
    if !machine.folded.is_empty() {
        let names = machine.folded.join(", ");
        remarks
            .push(format!("To keep it small, these tell no states apart: {names}. --fold-above allows more states."));
    }
    if !machine.races.is_empty() {
        let names = machine.races.join(", ");
        remarks
            .push(format!("Events never overlap here, but on the chip an interrupt can write {names} during a task."));
    }
    if machine.omits_idle_conversions {
        let remedy = "--idle-starts-adc adds those edges, which may lead out of a dead end";
        remarks
            .push(format!("The chip also starts a conversion whenever this firmware goes into idle sleep. {remedy}."));
    }
    if machine.timed_out {
        remarks.push("The time limit cut the machine short. Raise --time-limit, or narrow --component.".into());
    } else if machine.untried_branches > 0 {
        let count = Count(machine.untried_branches as u64);
        remarks.push(format!("{count} branches were pruned, so edges may be missing. Raise --patience."));
    }
    remarks.extend(machine.limitations.iter().map(|limitation| format!("{limitation}, so edges may be missing.")));
    remarks
}

pub fn write_machine_dot(out: &mut dyn Write, machine: &StateMachine) -> io::Result<()> {
    let quoted =
        |text: &str| Escaped(text).to_string().replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
    writeln!(out, "digraph states {{\n  node [shape=box fontname=monospace];\n  edge [fontname=monospace];")?;
    for state in &machine.states {
        let colour = if machine.dead_ends.contains(&state.id) { " color=red" } else { "" };
        writeln!(out, "  {0} [label=\"{0}{1}\\n{2}\"{colour}];", state.id, role(machine, state), quoted(&state.name))?;
    }
    for transition in &machine.transitions {
        let (label, tip) = (quoted(&transition.trigger()), quoted(action(transition).trim()));
        writeln!(out, "  {} -> {} [label=\"{label}\" tooltip=\"{tip}\"];", transition.from, transition.to)?;
    }
    writeln!(out, "}}")
}
