//! A profile as text, as folded stacks and as an lcov tracefile.

use std::io::{self, Write};

use sysemu_text::{Count, Escaped};
use sysemu_tools::{PathProfile, Profile, Work};

use super::words::{During, Several, Who};
use crate::output::Report;
use crate::render::lcov;

/// The rows of each table in the text. JSON has all.
const ROWS: usize = 15;

impl Report for Profile {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let Work { cycles, instructions } = self.total;
        let in_cycles = if cycles == instructions { String::new() } else { format!(" in {} cycles", Count(cycles)) };
        writeln!(out, "{} instructions{in_cycles}, {}.", Count(instructions), During(self.stretch))?;
        let unit = if cycles == instructions { "instructions" } else { "cycles" };
        let share = |work: Work| {
            format!("{:>15} {:>5.1}%", Count(work.cycles), 100.0 * work.cycles as f64 / cycles.max(1) as f64)
        };

        writeln!(out, "\n{unit:>15} {:>6}  run by", "")?;
        for row in self.processes.iter().take(ROWS) {
            writeln!(out, "{}  {}", share(row.work), Who(&row.context))?;
        }
        writeln!(out, "\n{unit:>15} {:>6} {:>15} {:>6} {:>11}  function", "", "inclusive", "", "calls")?;
        for row in self.functions.iter().take(ROWS) {
            let module = row.module.as_ref().map(|module| format!(" ({module})")).unwrap_or_default();
            let (calls, name) = (Count(row.calls), Escaped(format!("{}{module}", row.function)));
            writeln!(out, "{} {} {calls:>11}  {name}", share(row.work), share(row.inclusive))?;
        }
        if !self.lines.is_empty() {
            writeln!(out, "\n{unit:>15} {:>6}  line", "")?;
        }
        for row in self.lines.iter().take(ROWS) {
            writeln!(out, "{}  {}:{}", share(row.work), Escaped(&row.file), row.line)?;
        }
        self.paths.iter().try_for_each(|paths| write_paths(out, paths))
    }
}

fn write_paths(out: &mut dyn Write, PathProfile { function, paths }: &PathProfile) -> io::Result<()> {
    writeln!(out, "\n{} through {}:", Several(paths.len() as u64, "acyclic path"), Escaped(function))?;
    writeln!(out, "{:>15} {:>6} {:>9}  way", "taken", "length", "from")?;
    for path in paths.iter().take(ROWS) {
        let (unit, steps): (_, Vec<_>) = match &path.lines[..] {
            [] => ("blocks", path.blocks.iter().map(|block| format!("{block:#x}")).collect()),
            lines => ("lines", lines.iter().map(u32::to_string).collect()),
        };
        let (count, ending) = (Count(path.count), if path.loops { "loops" } else { "returns" });
        let from = path.blocks.first().copied().unwrap_or(0);
        writeln!(out, "{count:>15} {:>6} {from:>#9x}  {unit} {}, then {ending}", path.instructions, steps.join(" "))?;
    }
    Ok(())
}

/// One line for each call stack: its names, outermost first, and its cycles.
pub fn write_folded(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    profile.stacks.cycles().iter().try_for_each(|(stack, cycles)| {
        let names: Vec<_> = stack.iter().map(|name| Escaped(name.replace(';', ":")).to_string()).collect();
        writeln!(out, "{} {cycles}", names.join(";"))
    })
}

pub fn write_lcov(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    profile.coverage.iter().try_for_each(|(file, it)| lcov::write_record(out, "", file, &it.functions, &it.lines))
}
