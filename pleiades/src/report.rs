//! What the compiler made of a program.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use crate::emit::Emitter;
use crate::partition::{Action, Nodecut, Partition, Resource};
use crate::program::Program;
use crate::syntax::Sources;

/// One nodecut.
#[derive(Debug, Serialize)]
pub struct Explanation {
    pub number: usize,
    pub module: String,
    /// The line of the innermost cfor around it.
    pub cfor: Option<String>,
    /// As `FILE:LINE`.
    pub start: String,
    /// Runs of lines, as `FIRST-LAST`, after `FILE:` if that is not the one where it starts.
    pub lines: Vec<String>,
    pub on_first_mote: bool,
    /// As `variable@node`.
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    pub read_locks: Vec<String>,
    pub write_locks: Vec<String>,
    /// The nodecuts at which its cfors' iterations start.
    pub forks: Vec<usize>,
    pub next: Vec<usize>,
}

impl Explanation {
    pub(crate) fn all(program: &Program, partition: &Partition, sources: &Sources, emitter: &Emitter) -> Vec<Self> {
        let graph = &partition.graph;
        let line = |place| format!("{}:{}", sources.line(place).0, sources.line(place).1);
        let explain = |(number, nodecut): (usize, &Nodecut)| {
            let (task, start) = (&graph.tasks[nodecut.task], graph.instructions[nodecut.entry].place);
            let instructions = || nodecut.instructions.iter().map(|&it| &graph.instructions[it]);
            let references = |writes: bool| {
                let chosen = nodecut.references.iter().filter(|it| if writes { it.1.writes } else { it.1.reads });
                chosen.map(|(it, _)| format!("{}@{}", program[it.variable].name, program[it.node].name)).collect()
            };
            let locks = |is_exclusive: bool| {
                let name =
                    |it: &Resource| if let Resource::Variable(id) = *it { &program[id].name } else { "printf" }.into();
                nodecut.locks.iter().filter(|it| *it.1 == is_exclusive).map(|it| name(it.0)).collect()
            };
            let forked = instructions()
                .filter_map(|it| if let Action::Fork { task, .. } = it.action { Some(task) } else { None });
            Self {
                number,
                module: program[program.modules[task.module]].name.clone(),
                cfor: task.cfor.map(|_| line(task.place)),
                start: line(start),
                lines: runs(instructions().map(|it| sources.line(it.place)).collect(), sources.line(start).0),
                on_first_mote: emitter.needs_first_mote(nodecut),
                reads: references(false),
                writes: references(true),
                read_locks: locks(false),
                write_locks: locks(true),
                forks: forked.filter_map(|task| partition.nodecut_at(graph.tasks[task].begin)).collect(),
                next: partition.following(nodecut),
            }
        };
        partition.nodecuts.iter().enumerate().map(explain).collect()
    }
}

fn runs(lines: BTreeSet<(&str, usize)>, usual_file: &str) -> Vec<String> {
    let spell = |run: &[(&str, usize)]| {
        let ((file, first), last) = (run[0], run[run.len() - 1].1);
        let file = if file == usual_file { String::new() } else { format!("{file}:") };
        if first == last { format!("{file}{first}") } else { format!("{file}{first}-{last}") }
    };
    Vec::from_iter(lines).chunk_by(|a, b| (a.0, a.1 + 1) == *b).map(spell).collect()
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let thread = self.cfor.as_ref().map_or(self.module.clone(), |place| format!("the cfor at {place}"));
        let mote = if self.on_first_mote { ", on the first mote" } else { "" };
        writeln!(f, "nodecut {} at {}, in {thread}{mote}", self.number, self.start)?;
        let numbers = |numbers: &[usize]| numbers.iter().map(usize::to_string).collect::<Vec<_>>();
        let rows = [
            ("lines", &self.lines),
            ("reads", &self.reads),
            ("writes", &self.writes),
            ("read locks", &self.read_locks),
            ("write locks", &self.write_locks),
            ("forks", &numbers(&self.forks)),
            ("next", &numbers(&self.next)),
        ];
        rows.iter()
            .filter(|row| !row.1.is_empty())
            .try_for_each(|(name, items)| writeln!(f, "  {name:<12}{}", items.join(", ")))
    }
}
