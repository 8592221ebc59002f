//! Writes the code of one block after another, for places in the code space that it hands out in order.

use sysemu_core::{BlockSource, Home, VirtAddr};
use sysemu_ir::Reg;

use super::abi::{Counter, Pinning};
use super::assembler::{Assembler, Position};
use super::emit::{self, Environment};
use super::float_flags::FloatFlags;
use super::output::{Entries, Fill, Output, Site};
use super::routines::Routines;

/// What is the same for every block of a code space.
#[derive(Clone)]
pub struct Conventions {
    /// Where each section starts, and where the last one ends.
    pub bounds: [Position; 5],
    /// For plain and for tracked code.
    pub calling: [(Pinning, Routines); 2],
    pub counter: Counter,
    /// The register whose page is kept at hand, if any.
    pub stack_pointer: Option<Reg>,
    pub data_page: Option<VirtAddr>,
}

impl Conventions {
    /// That of an empty code space.
    pub fn no_fill(&self) -> Fill {
        let [ends @ .., _] = self.bounds;
        Fill { ends, sites: 0 }
    }
}

/// A block to compile. See [`Environment`] for the rest.
pub struct Request {
    pub source: BlockSource,
    pub home: Home,
    pub jump_table: Position,
}

/// The code for a [`Request`].
pub struct HostCode {
    /// Its part of each section, one after the other.
    bytes: Vec<u8>,
    /// Where each part belongs, and its length.
    parts: [(Position, usize); 4],
    pub entries: Entries,
    pub sites: Vec<Site>,
    pub float_flags: FloatFlags,
}

impl HostCode {
    pub fn parts(&self) -> impl Iterator<Item = (Position, &[u8])> {
        self.parts.iter().scan(&self.bytes[..], |rest, &(at, len)| Some((at, rest.split_off(..len)?)))
    }
}

/// It never touches the code space, so any thread can use it.
pub struct Writer {
    conventions: Conventions,
    out: Output,
}

impl Writer {
    pub fn new(conventions: &Conventions, Fill { ends, sites }: Fill) -> Self {
        let mut out = Output { earlier_sites: sites, ..Output::default() };
        out.sections.iter_mut().zip(ends).for_each(|(asm, end)| asm.origin = end);
        Self { conventions: conventions.clone(), out }
    }

    /// Where the next block goes in each section.
    pub fn ends(&self) -> [Position; 4] {
        self.out.sections.each_ref().map(Assembler::here)
    }

    /// Returns `None` once the code space is full.
    pub fn write(&mut self, Request { source, home, jump_table }: Request) -> Option<HostCode> {
        let (&Conventions { ref bounds, ref calling, counter, stack_pointer, data_page }, out) =
            (&self.conventions, &mut self.out);
        let is_full = |out: &Output| out.sections.iter().zip(&bounds[1..]).any(|(asm, end)| asm.here().0 > end.0);
        if is_full(out) {
            return None;
        }
        let (pinning, routines) = &calling[usize::from(home.tracked)];
        let around = Environment { home, counter, pinning, routines, jump_table, stack_pointer, data_page };
        let block = source();
        let entries = emit::emit(&block, &around, out);
        if is_full(out) {
            return None;
        }
        let mut bytes = Vec::with_capacity(out.sections.iter().map(|asm| asm.bytes.len()).sum());
        let parts = out.sections.each_mut().map(|asm| {
            let part = (asm.origin, asm.bytes.len());
            asm.origin = asm.here();
            bytes.append(&mut asm.bytes);
            part
        });
        out.earlier_sites += out.sites.len();
        Some(HostCode {
            bytes,
            parts,
            entries,
            sites: std::mem::take(&mut out.sites),
            float_flags: FloatFlags::of(&block),
        })
    }
}
