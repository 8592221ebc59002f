//! `explore` as text and as lcov.

use std::io::{self, Write};

use sysemu_explore::{Case, Exploration, InputSpec, Verdict};
use sysemu_text::{Count, Escaped};

use crate::output::Report;
use crate::render::lcov;

/// The JSON has them all.
const MAX_LISTED: usize = 10;
const MAX_SHOWN_BYTES: usize = 64;

impl Report for Exploration {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let (input, runs) = (&self.input, Count(self.coverage.first().map_or(0, |whole| whole.runs)));
        match self.goal.as_ref().map(|goal| (Escaped(&goal.place), goal.verdict)) {
            Some((place, Verdict::Reached)) => {
                let case = self.cases.iter().find(|case| case.reaches_goal);
                writeln!(out, "Reached {place} with {}.", case.map(|case| show(input, case)).unwrap_or_default())?;
            }
            Some((place, Verdict::Unreachable)) => {
                writeln!(out, "{place} is unreachable with {input}: every such input takes one of {runs} paths.")?;
            }
            Some((place, Verdict::Inconclusive)) => {
                writeln!(out, "Inconclusive: none of {runs} runs reached {place}, and that proves nothing.")?;
            }
            None => write_coverage(out, self)?,
        }
        for (case, crash) in self.cases.iter().filter_map(|case| Some((case, case.crash.as_ref()?))) {
            let (cause, location) = (Escaped(&crash.cause), Escaped(&crash.location.to_string()).to_string());
            writeln!(out, "Crash: {cause} in {location}, with {}.", show(input, case))?;
        }
        if self.goal.as_ref().is_some_and(|goal| goal.verdict == Verdict::Reached) {
            return Ok(());
        }
        if !self.reads_input && !self.timed_out {
            writeln!(out, "The program never read {input}. Check --input.")?;
        }
        if self.timed_out {
            writeln!(out, "The time limit cut the search short. Raise --time-limit for more.")?;
        } else if self.untried_branches > 0 {
            let count = Count(self.untried_branches as u64);
            writeln!(out, "{count} branches were pruned, as others like them led nowhere new. --patience tries more.")?;
        }
        for limitation in self.limitations.iter().take(MAX_LISTED) {
            writeln!(out, "In {}, {}.", Escaped(&limitation.location.to_string()), limitation.what)?;
        }
        if self.limitations.len() > MAX_LISTED {
            writeln!(out, "--json lists {} more such places.", self.limitations.len() - MAX_LISTED)?;
        }
        Ok(())
    }
}

fn write_coverage(out: &mut dyn Write, found: &Exploration) -> io::Result<()> {
    if found.paths == 0 {
        return writeln!(
            out,
            "The program names no function of its own, so there are no paths to count. Do not strip it."
        );
    }
    let (paths, input) = (found.paths - found.infeasible_paths, &found.input);
    let infeasible = Count(found.infeasible_paths as u64);
    writeln!(
        out,
        "{} marker-to-marker paths, beside {infeasible} that no state can take. Libraries do not count. With {input}:",
        Count(paths as u64)
    )?;
    writeln!(out, "{:<10}{:>8}{:>8}{:>16}", "strategy", "runs", "cases", "paths so far")?;
    for row in &found.coverage {
        let cases = found.cases.iter().filter(|case| case.strategy == row.strategy).count();
        let (name, share) = (row.strategy.name(), 100.0 * row.covered_paths as f64 / paths.max(1) as f64);
        writeln!(out, "{name:<10}{:>8}{cases:>8}{:>8}{share:>7.1}%", row.runs, row.covered_paths)?;
    }
    if found.cases.iter().any(|case| case.freed) {
        writeln!(out, "Cases after the first row start from a freed state, which no input may lead to.")?;
    }
    Ok(())
}

fn show(input: &InputSpec, case: &Case) -> String {
    let bytes = &case.bytes[..case.bytes.len().min(MAX_SHOWN_BYTES)];
    let text = match input {
        InputSpec::Adc(_) => {
            format!("{:?}", Vec::from_iter(bytes.as_chunks().0.iter().map(|&it| u16::from_le_bytes(it))))
        }
        InputSpec::Radio(_) => hex::encode(bytes),
        _ => format!("\"{}\"", bytes.escape_ascii()),
    };
    let more = if bytes.len() < case.bytes.len() { "..." } else { "" };
    format!("{text}{more} ({})", case.file.as_deref().unwrap_or_default())
}

/// All that is covered under no test name, and then what is covered after each strategy under its name.
pub fn write_explored_lcov(out: &mut dyn Write, found: &Exploration) -> io::Result<()> {
    let named = found.coverage.iter().map(|it| (it.strategy.name(), it));
    for (test, coverage) in found.coverage.last().map(|all| ("", all)).into_iter().chain(named) {
        for (name, file) in &coverage.files {
            lcov::write_record(out, test, name, &file.functions, &file.lines)?;
        }
    }
    Ok(())
}
