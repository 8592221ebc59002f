//! `analyze timing` as text.

use std::io::{self, Write};

use sysemu_tools::{TimingFinding, TimingLeak, TimingReport};

use super::checks::{Check, Description};
use super::words::{Several, Who, debug_command, through_main};
use crate::output::Report;
use crate::render::finding::{At, Bytes, write_stack};
use crate::render::sarif::Rule;

/// Observable Timing Discrepancy.
const WEAKNESS: u16 = 208;

impl Report for TimingReport {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(
            out,
            "Followed {} of secret: {}.",
            Bytes(self.tainted_bytes),
            Several(self.findings.len() as u64, "finding")
        )?;
        for finding @ TimingFinding { at, context, stack, occurrences, .. } in &self.findings {
            writeln!(out, "\n{}", Self::describe(finding).message)?;
            write_stack(out, "in", through_main(stack))?;
            writeln!(
                out,
                "  {:>14} {}, at {}, {} in all",
                "first in",
                Who(context),
                At(*at),
                Several(*occurrences, "time")
            )?;
            writeln!(out, "  {:>14} {}", "see it with", debug_command(context, at.instructions))?;
        }
        Ok(())
    }
}

impl Check for TimingReport {
    const NAME: &'static str = "timing";
    type Finding = TimingFinding;

    fn findings(&self) -> &[TimingFinding] {
        &self.findings
    }

    fn findings_mut(&mut self) -> &mut Vec<TimingFinding> {
        &mut self.findings
    }

    fn doubts(&self) -> Vec<String> {
        Vec::from_iter((self.tainted_bytes == 0).then(|| "no tainted byte entered the guest; check --taint.".into()))
    }

    fn describe(finding: &TimingFinding) -> Description<'_> {
        let (id, what, cause, remedy) = match finding.kind {
            TimingLeak::Branch => {
                ("branch", "A branch", "Each way takes its own time.", "Compute both, and choose with a mask.")
            }
            TimingLeak::Address => (
                "address",
                "An address",
                "The cache shows which entry was used.",
                "Read every entry, or compute the value.",
            ),
            TimingLeak::Division => {
                ("division", "A division", "Its time depends on its operands.", "Multiply and shift in its place.")
            }
        };
        let rule = Rule { id, cause, remedy, weakness: WEAKNESS };
        Description { rule, message: format!("{what} depends on the secret."), stacks: vec![&finding.stack] }
    }
}
