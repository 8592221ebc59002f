//! What `sysemu trace` prints.

use std::io::{self, Write};

use serde::Serialize;
use sysemu_sparse::{Ending, Executed, Instrumented, Method, Place, Program, Reconstruction, Routes};
use sysemu_text::Count;

use super::words::Several;
use crate::output::Report;

/// The answer of `trace graph`.
#[derive(Serialize)]
pub struct Outline {
    pub instructions: usize,
    pub blocks: Vec<Place>,
    #[serde(flatten)]
    pub routes: Option<Routes>,
}

impl Report for Instrumented {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { blocks, logged_blocks, timer, ram_bytes, original_flash_bytes, flash_bytes, .. } = self;
        let interrupts = Several(self.interrupts_per_snapshot.into(), "interrupt");
        match timer {
            Some(timer) => writeln!(
                out,
                "Counts {blocks} blocks and logs {logged_blocks}, with {timer} as its clock and {ram_bytes} bytes of RAM."
            )?,
            None => writeln!(out, "Logs the branches between {blocks} blocks, with {ram_bytes} bytes of RAM.")?,
        }
        writeln!(out, "A sleep saves the trace once it follows {interrupts}.")?;
        writeln!(out, "The firmware grew from {original_flash_bytes} to {flash_bytes} bytes.")
    }
}

impl Report for Outline {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{} instructions in {} blocks.", self.instructions, self.blocks.len())?;
        let Some(Routes { paths, loops, complete }) = &self.routes else {
            return self.blocks.iter().try_for_each(|block| writeln!(out, "{:#07x} {block}", block.address));
        };
        for (kind, route) in paths.iter().map(|it| ("path", it)).chain(loops.iter().map(|it| ("loop", it))) {
            let blocks: Vec<_> = route.blocks.iter().map(Place::to_string).collect();
            writeln!(out, "{kind} {:>5} cycles  {}", route.cycles, blocks.join(" > "))?;
        }
        match (complete, paths.is_empty()) {
            (false, _) => writeln!(out, "There are more; choose places nearer to one another."),
            (true, true) => writeln!(out, "No path leads there."),
            (true, false) => Ok(()),
        }
    }
}

impl Report for Reconstruction {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let [instructions, uncertain, bytes] =
            [self.instructions, self.uncertain_instructions, self.trace_bytes].map(|n| Count(n as u64));
        let interrupts = Several(self.interrupts as u64, "interrupt");
        let verdict = if self.exact { "Exact" } else { "Not exact" };
        writeln!(out, "{verdict}: {instructions} instructions and {interrupts}, from {bytes} bytes of trace.")?;
        let last = self.last_block.as_ref().map_or("the start".into(), Place::to_string);
        match self.ending {
            Ending::Complete => {}
            Ending::FlashFull => writeln!(out, "The flash was full after the block at {last}.")?,
            Ending::Restarted => {
                writeln!(out, "The mote restarted after the block at {last}. No path leads from there to a reset.")?
            }
            Ending::NoPath => writeln!(out, "No path fits the trace after the block at {last}.")?,
            Ending::TooManyPaths => writeln!(out, "Too many paths fit the trace after the block at {last}.")?,
        }
        for open in &self.ambiguities {
            let first = Count(open.first_instruction as u64);
            writeln!(out, "More than one path fits around {}, first after instruction {first}.", open.log)?;
        }
        if self.uncertain_instructions > 0 {
            writeln!(out, "That leaves {uncertain} instructions uncertain.")?;
        }
        if self.method == Method::Branches && !self.exact {
            writeln!(out, "To see just where it went astray, instrument the original again with: --method counts")?;
        }
        if !self.log.is_empty() {
            let blocks: Vec<_> = self.log.iter().map(|address| format!("{address:#x}")).collect();
            writeln!(out, "To decide, instrument the original again with: --log {}", blocks.join(","))?;
        }
        Ok(())
    }
}

/// One line for each instruction: its original address, that of its copy, its place, and `?` if it is uncertain.
pub fn write_sequence(out: &mut dyn Write, program: &Program<'_>, sequence: &[Executed]) -> io::Result<()> {
    sequence.iter().try_for_each(|&Executed { address, copy, is_certain }| {
        writeln!(out, "{address:#07x} {copy:#07x} {}{}", program.place(address), if is_certain { "" } else { " ?" })
    })
}
