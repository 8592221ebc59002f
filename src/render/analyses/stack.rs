//! `analyze stack` as text.

use std::io::{self, Write};

use sysemu_flows::Chain;
use sysemu_text::Escaped;
use sysemu_tools::{StackFinding, StackProblem, StackReport};

use super::words::{During, Several, Who, debug_command};
use crate::output::Report;
use crate::render::finding::{At, Location, Whose, write_stack};

impl Report for StackReport {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let (returns, findings) =
            (Several(self.returns_checked, "return"), Several(self.findings.len() as u64, "finding"));
        writeln!(out, "Checked {returns} {}: {findings}.", During(self.stretch))?;
        if !self.complete {
            writeln!(
                out,
                "There were more than are kept. Narrow the stretch with --from, or the process, to see them."
            )?;
        }
        self.findings.iter().try_for_each(|finding| write_finding(out, finding))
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
        StackProblem::StackOverflow { address, data_end, variable } => {
            let reached = variable.as_ref().map(|name| format!(", into {}", Escaped(name))).unwrap_or_default();
            writeln!(
                out,
                "\nIn {who}, the stack grew to {address:#x}, below the data's end at {data_end:#x}{reached}."
            )?;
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
