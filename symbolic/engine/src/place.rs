//! From the places that a user names to addresses, and back.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use sysemu_symbols::{Binary, SymbolKind};
use sysemu_text::{Escaped, closest};

/// The addresses in the file at which a function or a `FILE:LINE` begins.
pub fn addresses_of(binary: &Binary, place: &str) -> Result<BTreeSet<u64>> {
    let place = place.trim();
    if let Some((file, Ok(line))) = place.rsplit_once(':').map(|(file, line)| (file, line.parse::<u32>())) {
        let mut rows = binary.lines();
        ensure!(!rows.is_empty(), "{place} needs source lines, and the program has none; build it with -g");
        rows.retain(|row| Path::new(&row.file).ends_with(file.trim_start_matches("./")));
        ensure!(!rows.is_empty(), "no code comes from a file called {file}; give the name that the compiler was given");
        let found: BTreeSet<_> = rows.iter().filter(|row| row.line == line).map(|row| row.addresses.start).collect();
        let nearest = rows.iter().map(|row| row.line).min_by_key(|other| other.abs_diff(line)).unwrap_or(line);
        ensure!(!found.is_empty(), "{place} has no code of its own; the nearest line that has is {nearest}");
        return Ok(found);
    }
    let code = binary.function(place).unwrap_or_default();
    let found: BTreeSet<_> = code.entries.into_iter().chain(code.inlined.iter().map(|call| call.entry)).collect();
    if found.is_empty() {
        let names = binary.symbols().iter().filter(|it| it.kind == SymbolKind::Function).map(|it| it.name);
        let advice = closest(place, names).map_or("name a function or FILE:LINE, and build with -g".into(), |name| {
            format!("did you mean {}?", Escaped(name))
        });
        bail!("the program has no function called {place}; {advice}");
    }
    Ok(found)
}

/// A place in a program, as a report names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Location {
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

impl Location {
    /// Of an address in the file.
    pub fn of(binary: &Binary, address: u64) -> Self {
        match binary.frames(address).into_iter().next() {
            Some(frame) => Self { function: frame.function, file: frame.file, line: frame.line },
            None => Self { function: format!("{address:#x}"), file: None, line: None },
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.function)?;
        let name = self.file.as_deref().and_then(|file| file.rsplit('/').next());
        name.zip(self.line).map_or(Ok(()), |(name, line)| write!(f, " ({name}:{line})"))
    }
}
