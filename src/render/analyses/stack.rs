//! `analyze stack` as text.

use std::io::{self, Write};

use sysemu_flows::Chain;
use sysemu_text::Escaped;
use sysemu_tools::{StackFinding, StackProblem, StackReport};

use super::checks::{Check, Description, doubt_of};
use super::words::{During, Several, Who, debug_command};
use crate::output::Report;
use crate::render::finding::{At, Location, Whose, write_stack};
use crate::render::sarif::Rule;

impl Report for StackReport {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let (returns, findings) =
            (Several(self.returns_checked, "return"), Several(self.findings.len() as u64, "finding"));
        writeln!(out, "Checked {returns} {}: {findings}.", During(self.stretch))?;
        self.findings.iter().try_for_each(|finding| write_finding(out, finding))
    }
}

impl Check for StackReport {
    const NAME: &'static str = "stack";
    type Finding = StackFinding;

    fn findings(&self) -> &[StackFinding] {
        &self.findings
    }

    fn findings_mut(&mut self) -> &mut Vec<StackFinding> {
        &mut self.findings
    }

    fn doubts(&self) -> Vec<String> {
        let doubts = [
            (
                self.returns_checked == 0,
                "no function returned in this stretch; choose a longer one, or another process.",
            ),
            (!self.complete, "there were more findings than are kept; narrow the stretch with --from, or the process."),
        ];
        doubts
            .into_iter()
            .filter(|&(holds, _)| holds)
            .map(|(_, doubt)| doubt.into())
            .chain(self.unchecked.iter().map(doubt_of))
            .collect()
    }

    fn describe(finding: &StackFinding) -> Description<'_> {
        let (id, weakness, cause, remedy) = match finding.problem {
            StackProblem::ReturnAddress { .. } => {
                ("return-address", 121, "A return address is overwritten.", "Bound the write to its buffer.")
            }
            StackProblem::TaintedJump { .. } => (
                "tainted-jump",
                822,
                "Input decides where a jump goes.",
                "Check the index, or keep the pointer away from the input.",
            ),
            StackProblem::StackOverflow { .. } => (
                "stack-overflow",
                674,
                "The stack grows into other data.",
                "Make the frames smaller, or the stack larger.",
            ),
        };
        let writer = match &finding.problem {
            StackProblem::ReturnAddress { overwrite: Some(overwrite), .. } => Some(&overwrite.written_by[..]),
            _ => None,
        };
        let stacks = writer.into_iter().chain([&finding.stack[..]]).collect();
        Description {
            rule: Rule { id, cause, remedy, weakness },
            message: format!("In {}.", Who(&finding.context)),
            stacks,
        }
    }
}

fn write_finding(out: &mut dyn Write, finding: &StackFinding) -> io::Result<()> {
    let StackFinding { problem, at, context, stack, occurrences } = finding;
    let (who, mut moment) = (Who(context), *at);
    match problem {
        StackProblem::ReturnAddress { address, expected, found, overwrite, input, input_offset } => {
            writeln!(out, "\nIn {who}, the return address at {address:#x} changed from {expected:#x} to {found:#x}.")?;
            if let Some(overwrite) = overwrite {
                moment = overwrite.at;
                writeln!(out, "  {:>14} {}", "written at", At(overwrite.at))?;
                write_stack(out, "written by", &overwrite.written_by)?;
            }
            input.iter().try_for_each(|chain| write_input(out, chain, *input_offset))?;
        }
        StackProblem::TaintedJump { target } => writeln!(out, "\nIn {who}, input decided a jump to {target:#x}.")?,
        StackProblem::StackOverflow { address, data_end, variable, task } => {
            let stack = task.map_or("the stack".into(), |task| format!("the stack of task {task}"));
            let reached = variable.as_ref().map(|name| format!(", into {}", Escaped(name))).unwrap_or_default();
            writeln!(out, "\nIn {who}, {stack} grew to {address:#x}, below the data's end at {data_end:#x}{reached}.")?;
        }
    }
    writeln!(out, "  {:>14} {}, {} in all", "noticed at", At(*at), Several(*occurrences, "time"))?;
    write_stack(out, "in", stack)?;
    writeln!(out, "  {:>14} {}", "see it with", debug_command(context, moment.instructions))
}

fn write_input(out: &mut dyn Write, chain: &Chain, offset: Option<u64>) -> io::Result<()> {
    if let Some(origin) = &chain.origin {
        let labels = Escaped(origin.labels.join(","));
        let byte = offset.map_or("a byte".into(), |offset| format!("byte {offset}"));
        writeln!(out, "  {:>14} {byte} of {labels}, which entered at {}", "comes from", At(origin.at))?;
    }
    chain.links.first().map_or(Ok(()), |first| {
        writeln!(
            out,
            "  {:>14} byte {} of {}, {}",
            "first kept as",
            first.offset,
            Location(&first.copy),
            Whose(&first.copy.owner)
        )
    })
}
