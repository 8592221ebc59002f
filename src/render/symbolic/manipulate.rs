//! `manipulate` as text.

use std::io::{self, Write};

use sysemu_manipulate::{Manipulation, Metric, Runs, Verdict};
use sysemu_text::Escaped;

use crate::output::Report;

/// The JSON has them all.
const MAX_PATHS: usize = 5;

impl Report for Manipulation {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let (statement, metric) = (Escaped(&self.statement), &self.metric);
        let number = |value: f64| match metric {
            Metric::Energy => format!("{value:.6} J"),
            _ => ((value * 100.0).round() / 100.0).to_string(),
        };
        let change =
            format!("{metric} goes from {} to {}", number(self.honest.metric), number(self.manipulated.metric));
        match self.verdict {
            Verdict::Manipulable => {
                writeln!(out, "Manipulable: the adversary has {statement} run more often, and {change}.")
            }
            Verdict::Resisted => writeln!(out, "Resisted: {change}, which is no gain for the adversary."),
            Verdict::Unreachable => writeln!(out, "Unreachable: no jump or call leads to {statement}."),
            Verdict::Inconclusive => writeln!(out, "Inconclusive: {change}."),
        }?;
        writeln!(out, "{:>6}{:>14}{:>14}  statement runs", "seed", "honest", "manipulated")?;
        for (index, seed) in self.seeds.iter().enumerate() {
            let row = |runs: &Runs| (number(runs.metrics[index]), runs.statements[index]);
            let (honest, other) = (row(&self.honest), row(&self.manipulated));
            writeln!(out, "{seed:>6}{:>14}{:>14}  {} and {}", honest.0, other.0, honest.1, other.1)?;
        }
        writeln!(out, "{} of the adversary's {} frames were rewritten.", self.rewritten_frames, self.frames)?;
        for field in &self.fields {
            writeln!(
                out,
                "  Byte {} in {} of them, first from {:#04x} to {:#04x}",
                field.offset, field.frames, field.from, field.to
            )?;
        }
        for path in self.paths.iter().take(MAX_PATHS) {
            let mut places: Vec<_> = path.iter().map(ToString::to_string).collect();
            places.dedup();
            writeln!(out, "  By way of {}", Escaped(&places.join(", ")))?;
        }
        if self.timed_out {
            writeln!(out, "The time limit cut the runs short. Raise --time-limit, or lower --for.")?;
        }
        self.limitations.iter().try_for_each(|limitation| writeln!(out, "{}.", Escaped(limitation)))?;
        let recordings = self.honest.recordings.iter().zip(&self.manipulated.recordings);
        recordings
            .take(1)
            .try_for_each(|(a, b)| writeln!(out, "The first seed is in {} and {}.", a.display(), b.display()))
    }
}
