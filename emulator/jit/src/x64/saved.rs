//! A code space as a stream of bytes. Its code holds no host address, so it runs wherever it is read to.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;
use sysemu_core::{read_value, write_value};

use super::assembler::Position;
use super::emit::optional_instructions;
use super::space::CodeSpace;
use super::writer::Conventions;

type Space<'a> = (&'a mut CodeSpace, &'a Conventions);
/// Where the code ends in each section.
type Ends = [Position; 4];
/// What code depends on, beside the build.
type Circumstances = ([Position; 5], Vec<bool>);

fn circumstances(conventions: &Conventions) -> Circumstances {
    (conventions.bounds, optional_instructions())
}

pub fn write(to: &mut dyn Write, (space, conventions): Space, ends: Ends, tables: &impl Serialize) -> io::Result<()> {
    write_value(to, &(circumstances(conventions), ends, tables))?;
    let mut sections = conventions.bounds.into_iter().zip(ends);
    sections.try_for_each(|(start, end)| to.write_all(space.bytes_mut(start, (end.0 - start.0) as usize)))
}

pub fn read<T: DeserializeOwned>(from: &mut dyn Read, (space, conventions): Space) -> io::Result<(Ends, T)> {
    let (theirs, ends, tables): (Circumstances, Ends, T) = read_value(from)?;
    if circumstances(conventions) != theirs {
        return Err(io::Error::other("the code is for another host"));
    }
    let mut sections = conventions.bounds.into_iter().zip(ends);
    sections.try_for_each(|(start, end)| from.read_exact(space.bytes_mut(start, (end.0 - start.0) as usize)))?;
    Ok((ends, tables))
}
