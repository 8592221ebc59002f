//! What an exploration has found.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sysemu_symbolic::{Location, Model};

use crate::image::Image;
use crate::input::InputSpec;
use crate::paths::Trace;

/// Each frees more of the state than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    /// The whole program, on its input.
    Input,
    /// One function, with free arguments and globals.
    Function,
    /// The same, with its callees as stubs.
    Stubs,
    /// One path's marker on, with all state free.
    Fragment,
}

impl Strategy {
    pub const ALL: [Self; 4] = [Self::Input, Self::Function, Self::Stubs, Self::Fragment];

    pub fn name(self) -> &'static str {
        ["input", "function", "stubs", "fragment"][self as usize]
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Exploration {
    pub input: InputSpec,
    /// Whether the program has read any of it.
    pub reads_input: bool,
    pub goal: Option<Goal>,
    /// How many marker-to-marker paths the program's own functions have, feasible or not.
    pub paths: usize,
    /// How many of them no state can take, by proof.
    pub infeasible_paths: usize,
    /// For each strategy that has run.
    pub coverage: Vec<Coverage>,
    pub cases: Vec<Case>,
    /// The markers of the other paths that are not covered.
    pub uncovered: Vec<Location>,
    /// Whether every input of this size takes the same path as one that was run.
    pub exhaustive: bool,
    pub timed_out: bool,
    /// Whether a run was stopped before its end, or formulas were dropped for lack of memory.
    pub cut_short: bool,
    /// How many branches of whole-program runs were never flipped.
    pub untried_branches: usize,
    pub limitations: Vec<Limitation>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Goal {
    pub place: String,
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Reached,
    /// Proved, for inputs of this size.
    Unreachable,
    Inconclusive,
}

#[derive(Clone, Debug, Serialize)]
pub struct Coverage {
    pub strategy: Strategy,
    pub runs: u64,
    /// By this strategy and those before it.
    pub covered_paths: usize,
    #[serde(skip)]
    pub files: BTreeMap<String, FileCoverage>,
}

#[derive(Clone, Debug, Default)]
pub struct FileCoverage {
    /// The line of each, and whether it has run.
    pub functions: BTreeMap<String, (u32, bool)>,
    pub lines: BTreeMap<u32, bool>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Case {
    pub strategy: Strategy,
    /// Whether it starts from a made-up state, which no input may lead to.
    pub freed: bool,
    /// The name of a whole-program case's file.
    pub file: Option<String>,
    #[serde(skip)]
    pub bytes: Vec<u8>,
    /// The same, in hexadecimal.
    pub hex: Option<String>,
    /// Where a freed case starts, and the values other than zero that it reads.
    pub start: Option<Location>,
    pub state: Option<BTreeMap<String, u64>>,
    /// The name of a freed case's file, and what that holds.
    pub state_file: Option<String>,
    #[serde(skip)]
    pub freed_state: Option<FreedState>,
    /// How many paths it was the first to cover.
    pub new_paths: usize,
    pub reaches_goal: bool,
    pub crash: Option<Crash>,
}

/// All that it takes to run a freed case again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FreedState {
    pub(crate) strategy: Strategy,
    pub(crate) start: u64,
    /// Of the program, and of where it was loaded.
    pub(crate) fingerprint: u64,
    pub(crate) model: Model,
}

#[derive(Clone, Debug, Serialize)]
pub struct Crash {
    pub cause: String,
    pub location: Location,
}

/// Something that was made concrete or cut short.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Limitation {
    pub what: String,
    pub location: Location,
}

/// The source lines of the blocks in `trace`, by file.
pub(crate) fn line_coverage(image: &Image, trace: &Trace) -> BTreeMap<String, FileCoverage> {
    let (mut files, blocks) = (BTreeMap::<String, FileCoverage>::new(), &image.paths.blocks);
    for row in image.binary.lines().into_iter().filter(|row| row.line != 0) {
        let (start, end) = (row.addresses.start.wrapping_add(image.bias), row.addresses.end.wrapping_add(image.bias));
        let first = blocks.partition_point(|block| block.addresses.end <= start);
        for index in (first..blocks.len()).take_while(|&index| blocks[index].addresses.start < end) {
            let (file, function) =
                (files.entry(row.file.clone()).or_default(), &image.paths.functions[blocks[index].function]);
            *file.lines.entry(row.line).or_default() |= trace.blocks[index];
            if (start..end).contains(&function.addresses.start) {
                file.functions.entry(function.name.clone()).or_insert((row.line, false)).1 |= trace.blocks[index];
            }
        }
    }
    files
}
