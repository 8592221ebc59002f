//! The control-flow graph of a whole program. In it, the operand of each `@` is a plain variable.

use super::calls::closure;
use crate::error::Place;
use crate::program::{Expr, VariableId};

#[derive(Debug)]
pub enum Action {
    /// The target of a jump. [`Graph::prune`] leaves only those that loop for ever.
    Nothing,
    Begin,
    Evaluate(Expr),
    /// Its first successor is for true.
    Branch(Expr),
    Sleep(Expr),
    /// Runs a cfor, and then stores the node whose iteration broke out of it.
    Fork {
        task: usize,
        nodes: Expr,
        breaker: VariableId,
    },
    End,
    Break,
}

#[derive(Debug)]
pub struct Instruction {
    pub action: Action,
    /// They belong to the same task.
    pub successors: Vec<usize>,
    pub place: Place,
    pub task: usize,
    /// How many loops and conditionals enclose it.
    pub nesting: usize,
    /// The loops among those, from the outermost.
    pub loops: Vec<usize>,
}

impl Instruction {
    pub fn expression(&self) -> Option<&Expr> {
        match &self.action {
            Action::Evaluate(it) | Action::Branch(it) | Action::Sleep(it) | Action::Fork { nodes: it, .. } => Some(it),
            _ => None,
        }
    }
}

/// The code of a thread: a module, or the body of a cfor.
#[derive(Debug)]
pub struct Task {
    pub place: Place,
    pub module: usize,
    /// How many cfors enclose it.
    pub level: usize,
    pub begin: usize,
    pub cfor: Option<Iteration>,
}

#[derive(Clone, Copy, Debug)]
pub struct Iteration {
    pub parent: usize,
    pub fork: usize,
    pub iterator: VariableId,
    pub tolerated_percent: u8,
}

#[derive(Debug, Default)]
pub struct Graph {
    /// In the order of the source.
    pub instructions: Vec<Instruction>,
    /// The modules come first, and a task comes after its parent.
    pub tasks: Vec<Task>,
}

impl Graph {
    /// The task and those that enclose it, from the innermost.
    pub fn ancestry(&self, task: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(task), |&task| Some(self.tasks[task].cfor?.parent))
    }

    pub fn children(&self, parent: usize) -> impl Iterator<Item = usize> {
        (0..self.tasks.len()).filter(move |&task| self.tasks[task].cfor.is_some_and(|it| it.parent == parent))
    }

    /// Where its parent goes on.
    pub fn after(&self, cfor: Iteration) -> usize {
        self.instructions[cfor.fork].successors[0]
    }

    /// What may run next, if each cfor is taken as a loop.
    pub fn serial_successors(&self, index: usize) -> Vec<usize> {
        let instruction = &self.instructions[index];
        let task = &self.tasks[instruction.task];
        match (&instruction.action, task.cfor) {
            (Action::Fork { task, .. }, _) => vec![instruction.successors[0], self.tasks[*task].begin],
            (Action::End, Some(cfor)) => vec![task.begin, self.after(cfor)],
            (Action::Break, Some(cfor)) => vec![self.after(cfor)],
            _ => instruction.successors.clone(),
        }
    }

    /// Takes out the targets of jumps, and what cannot be reached.
    pub fn prune(mut self) -> Self {
        for index in 0..self.instructions.len() {
            let successors = self.instructions[index].successors.iter().map(|&it| self.skip_nothing(it)).collect();
            self.instructions[index].successors = successors;
        }
        let modules = self.tasks.iter().filter(|task| task.cfor.is_none());
        let kept = Vec::from_iter(closure(modules.map(|task| task.begin), |index| self.serial_successors(index)));
        let is_kept = |index: usize| kept.binary_search(&index).is_ok();
        let kept_tasks: Vec<_> = (0..self.tasks.len()).filter(|&task| is_kept(self.tasks[task].begin)).collect();
        let renumber = |kept: &[usize], index: &mut usize| *index = kept.partition_point(|it| it < index);

        self.tasks.retain(|task| is_kept(task.begin));
        for task in &mut self.tasks {
            renumber(&kept, &mut task.begin);
            if let Some(cfor) = &mut task.cfor {
                renumber(&kept, &mut cfor.fork);
                renumber(&kept_tasks, &mut cfor.parent);
            }
        }
        self.instructions =
            self.instructions.into_iter().enumerate().filter(|it| is_kept(it.0)).map(|it| it.1).collect();
        for instruction in &mut self.instructions {
            instruction.successors.iter_mut().for_each(|index| renumber(&kept, index));
            renumber(&kept_tasks, &mut instruction.task);
            if let Action::Fork { task, .. } = &mut instruction.action {
                renumber(&kept_tasks, task);
            }
        }
        self
    }

    fn skip_nothing(&self, mut index: usize) -> usize {
        for _ in 0..self.instructions.len() {
            match &self.instructions[index] {
                Instruction { action: Action::Nothing, successors, .. } if !successors.is_empty() => {
                    index = successors[0]
                }
                _ => break,
            }
        }
        index
    }
}
