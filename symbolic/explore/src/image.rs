//! A program's own code and data, where they lie in its address space.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::ops::Range;

use anyhow::Result;
use rustc_hash::FxBuildHasher;
use sysemu_core::{Processor, Registers};
use sysemu_guest::Isa;
use sysemu_symbolic::{Function, Lifter, Location, addresses_of};
use sysemu_symbols::{Binary, Symbol, is_library_code};

use crate::paths::PathMap;

/// What the C runtime adds to every program, beside names that begin with an underscore.
const RUNTIME: [&str; 3] = ["deregister_tm_clones", "register_tm_clones", "frame_dummy"];

pub struct Image {
    pub binary: Binary,
    /// What to add to an address in the file.
    pub bias: u64,
    pub lifter: Lifter,
    pub paths: PathMap,
    /// The instructions that a run is to reach.
    pub goal: BTreeSet<u64>,
    /// Those of a moment in the program, for all that a sandbox does not free.
    pub registers: Registers,
    /// Code and data, each part with its address.
    pub segments: Vec<(u64, Vec<u8>)>,
    /// The parts of them that the program can change.
    pub writable: Vec<Range<u64>>,
}

impl Image {
    /// `processor` is in the program's mode.
    pub fn new(binary: Binary, bias: u64, processor: &Processor, goal: Option<&str>) -> Result<Self> {
        let goal = goal.map(|place| addresses_of(&binary, place)).transpose()?;
        let goal = goal.into_iter().flatten().map(|address| address.wrapping_add(bias)).collect();
        let (lifter, has_lines) = (Lifter::of(processor), !binary.lines().is_empty());
        let is_own = |symbol: &Symbol| match binary.frames(symbol.address).pop() {
            Some(frame) if frame.file.is_some() => !is_library_code(&frame.function, frame.file.as_deref()),
            _ if has_lines || RUNTIME.contains(&symbol.name) => false,
            Some(frame) if symbol.name.starts_with("_Z") => !is_library_code(&frame.function, None),
            _ => !symbol.name.starts_with('_') || symbol.name.starts_with("__vector_"),
        };
        let paths = PathMap::new(Function::all(&binary, bias, &lifter, is_own));
        let registers = processor.state.registers().clone();
        Ok(Self { binary, bias, lifter, paths, goal, registers, segments: Vec::new(), writable: Vec::new() })
    }

    pub fn fingerprint(&self) -> u64 {
        FxBuildHasher.hash_one((self.binary.bytes(), self.bias))
    }

    pub fn isa(&self) -> Isa {
        Isa::of(&*self.lifter.architecture)
    }

    /// Whether an address is in one of the program's own functions, or anywhere in a program that names none.
    pub fn is_own(&self, address: u64) -> bool {
        if self.paths.functions.is_empty() {
            return self.binary.addresses().contains(&address.wrapping_sub(self.bias));
        }
        self.paths.function_at(address).is_some()
    }

    pub fn locate(&self, address: u64) -> Location {
        Location::of(&self.binary, address.wrapping_sub(self.bias))
    }

    /// The bytes from `address` to the end of their segment, unless the program can change the first.
    pub fn constants_at(&self, address: u64) -> Option<&[u8]> {
        let (start, bytes) = self.segments.iter().find(|(start, it)| address.wrapping_sub(*start) < it.len() as u64)?;
        (!self.writable.iter().any(|range| range.contains(&address))).then(|| &bytes[(address - start) as usize..])
    }
}
