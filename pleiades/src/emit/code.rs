//! The functions of the generated C: the plain ones, and one for each nodecut.

use std::collections::BTreeSet;

use super::Emitter;
use super::expression::{Speller, quoted};
use crate::error::Place;
use crate::partition::{Action, Nodecut};
use crate::program::{Expr, FunctionId, Label, Statement, Storage, VariableId};

/// Lines of C, each with the line of the source that it came from.
pub struct Code<'a> {
    emitter: &'a Emitter<'a>,
    pub text: String,
    indent: usize,
    place: Place,
    /// The line that the next one is taken for, if nothing is said.
    expected: (&'a str, usize),
}

impl<'a> Code<'a> {
    pub fn new(emitter: &'a Emitter<'a>) -> Self {
        Self { emitter, text: String::new(), indent: 0, place: Place::default(), expected: ("", 0) }
    }

    /// A line that makes no code.
    fn plain_line(&mut self, text: &str) {
        self.indent -= usize::from(text.starts_with('}'));
        self.text += &format!("{}{text}\n", "    ".repeat(self.indent - usize::from(text.ends_with(":;"))));
        self.indent += usize::from(text.ends_with('{'));
        self.expected.1 += 1;
    }

    fn line(&mut self, text: &str) {
        let (file, line) = self.emitter.sources.line(self.place);
        if file != self.expected.0 {
            self.text += &format!("#line {line} {}\n", quoted(file.as_bytes()));
        } else if line != self.expected.1 {
            self.text += &format!("#line {line}\n");
        }
        self.expected = (file, line);
        self.plain_line(text);
    }

    fn spell(&mut self, expr: &Expr) -> String {
        self.place = expr.place;
        self.emitter.speller().full(expr)
    }

    pub fn function(&mut self, id: FunctionId) {
        let Emitter { program, partition, names, .. } = self.emitter;
        let function = &program[id];
        let declare = |id: VariableId| names.declare(&program[id].ty, &names.variables[id.0]);
        let parameters: Vec<_> = function.parameters.iter().map(|&it| declare(it)).collect();
        let parameters = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
        let head = names.declare(&function.signature.result, &format!("{}({parameters})", names.functions[id.0]));
        self.plain_line("");
        self.place = function.place;
        self.line(&format!("static {head} {{"));
        let is_local =
            |&it: &VariableId| program[it].storage == Storage::Local(id) && !function.parameters.contains(&it);
        program.variable_ids().filter(is_local).for_each(|it| self.plain_line(&format!("{};", declare(it))));
        if partition.calls.recursive.contains(&id) {
            let place = self.emitter.place_text(function.place, &function.name);
            self.line(&format!("pl_check_stack(PL_TEXT({place}));"));
        }
        function.body.iter().for_each(|body| self.statement(body, &[]));
        self.line("}");
    }

    /// `cases` are those of the switches around it, with their C.
    fn statement(&mut self, statement: &Statement, cases: &[(Label, String)]) {
        let text = match statement {
            Statement::Expr(expr) => format!("{};", self.spell(expr)),
            Statement::Block(statements) => return statements.iter().for_each(|it| self.statement(it, cases)),
            Statement::If(condition, then, otherwise) => {
                let head = format!("if ({}) {{", self.spell(condition));
                self.line(&head);
                self.statement(then, cases);
                if !matches!(&**otherwise, Statement::Block(it) if it.is_empty()) {
                    self.plain_line("} else {");
                    self.statement(otherwise, cases);
                }
                return self.plain_line("}");
            }
            Statement::Loop { condition, body, tests_first: false, .. } => {
                self.plain_line("do {");
                self.statement(body, cases);
                format!("}} while ({});", self.spell(condition))
            }
            Statement::Loop { condition, step, body, .. } => {
                let head = match (step.as_ref().map(|it| self.spell(it)), self.spell(condition)) {
                    (Some(step), condition) => format!("for (; {condition}; {step}) {{"),
                    (None, condition) => format!("while ({condition}) {{"),
                };
                self.line(&head);
                self.statement(body, cases);
                return self.plain_line("}");
            }
            Statement::Switch { value, cases: own, default, body } => {
                let case = |&(number, label): &(i128, Label)| {
                    (
                        label,
                        format!(
                            "case {}",
                            self.emitter.speller().full(&Expr::integer(number, value.ty.clone(), value.place))
                        ),
                    )
                };
                let all: Vec<_> = own.iter().map(case).chain(default.map(|it| (it, "default".into()))).collect();
                let head = format!("switch ({}) {{", self.spell(value));
                self.line(&head);
                self.statement(body, &all);
                return self.plain_line("}");
            }
            Statement::Label(label) => {
                let case = cases.iter().find(|it| it.0 == *label).map(|it| it.1.clone());
                return self.plain_line(&format!("{}:;", case.unwrap_or_else(|| format!("label_{}", label.0))));
            }
            Statement::Goto(label) => format!("goto label_{};", label.0),
            Statement::Break(place) => {
                self.place = *place;
                "break;".into()
            }
            Statement::Continue => "continue;".into(),
            Statement::Return(None) => "return;".into(),
            Statement::Return(Some(value)) => format!("return {};", self.spell(value)),
            Statement::Cfor(_) => unreachable!("a function with a cfor is inlined"),
        };
        self.line(&text);
    }

    pub fn nodecut(&mut self, number: usize, nodecut: &Nodecut) {
        let mut order = nodecut.instructions.clone();
        order.rotate_left(nodecut.instructions.partition_point(|&it| it < nodecut.entry));
        let mut targets = BTreeSet::new();
        let followers = order.iter().skip(1).copied().map(Some).chain([None]);
        let lines: Vec<_> =
            order.iter().zip(followers).map(|(&it, next)| self.instruction(nodecut, it, next, &mut targets)).collect();

        let instructions = &self.emitter.partition.graph.instructions;
        self.plain_line("");
        self.place = instructions[nodecut.entry].place;
        self.line(&format!("static void pl_nodecut_{number}(void) {{"));
        for (index, lines) in order.into_iter().zip(lines) {
            if targets.contains(&index) {
                self.plain_line(&format!("step_{index}:;"));
            }
            self.place = instructions[index].place;
            lines.iter().for_each(|line| self.line(line));
        }
        self.line("}");
    }

    /// `next` is the instruction that is written below it. Those that it jumps to are added to `targets`.
    fn instruction(
        &self,
        nodecut: &Nodecut,
        index: usize,
        next: Option<usize>,
        targets: &mut BTreeSet<usize>,
    ) -> Vec<String> {
        let partition = self.emitter.partition;
        let instruction = &partition.graph.instructions[index];
        let speller = Speller { emitter: self.emitter, instruction: Some((nodecut, &partition.effects[index])) };
        let mut jump = |target: usize| match partition.nodecut_at(target) {
            Some(number) if target != nodecut.entry || !nodecut.repeats_in_place => {
                format!("return pl_continue_at({number});")
            }
            _ => {
                targets.insert(target);
                format!("goto step_{target};")
            }
        };
        let successors = &instruction.successors;
        let resumption = || partition.nodecut_at(successors[0]).expect("a nodecut starts after a wait or a cfor");
        let (text, last) = match &instruction.action {
            Action::Nothing | Action::Begin => (None, successors[0]),
            Action::Evaluate(expr) => (Some(format!("{};", speller.full(expr))), successors[0]),
            Action::Branch(condition) if next == Some(successors[0]) => {
                (Some(format!("if ({}) {}", speller.negated(condition), jump(successors[1]))), successors[0])
            }
            Action::Branch(condition) => {
                (Some(format!("if ({}) {}", speller.full(condition), jump(successors[0]))), successors[1])
            }
            Action::Sleep(period) => {
                return vec![format!("return pl_sleep({}, {});", speller.argument(period), resumption())];
            }
            Action::Fork { task, nodes, .. } => {
                return vec![format!("return pl_cfor({task}, {}, {});", speller.argument(nodes), resumption())];
            }
            Action::End => return vec!["return pl_end();".into()],
            Action::Break => return vec!["return pl_break();".into()],
        };
        text.into_iter().chain((next != Some(last)).then(|| jump(last))).collect()
    }
}
