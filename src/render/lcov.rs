//! Coverage as an lcov tracefile, the format of geninfo(1).

use std::collections::BTreeMap;
use std::io::{self, Write};

use sysemu_text::Escaped;

/// Writes the record of one source file. A function comes with its first line, and each `Hits` says how often, or
/// whether, the code ran.
pub fn write_record<Hits: Copy + Into<u64>>(
    out: &mut dyn Write,
    test: &str,
    file: &str,
    functions: &BTreeMap<String, (u32, Hits)>,
    lines: &BTreeMap<u32, Hits>,
) -> io::Result<()> {
    writeln!(out, "TN:{test}\nSF:{}", Escaped(file))?;
    functions.iter().try_for_each(|(name, (line, _))| writeln!(out, "FN:{line},{}", Escaped(name)))?;
    functions.iter().try_for_each(|(name, &(_, hits))| writeln!(out, "FNDA:{},{}", hits.into(), Escaped(name)))?;
    let called = functions.values().filter(|&&(_, hits)| hits.into() > 0).count();
    writeln!(out, "FNF:{}\nFNH:{called}", functions.len())?;
    lines.iter().try_for_each(|(line, &hits)| writeln!(out, "DA:{line},{}", hits.into()))?;
    let reached = lines.values().filter(|&&hits| hits.into() > 0).count();
    writeln!(out, "LF:{}\nLH:{reached}\nend_of_record", lines.len())
}
