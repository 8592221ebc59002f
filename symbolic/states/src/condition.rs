//! Says what conditions mean, in the names of the source and of the datasheet.
//!
//! A condition on one small quantity is evaluated for each of its values, so its wording does not depend on the
//! instructions that test it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use sysemu_avr::map;
use sysemu_solver::{Expr, Op, Program, Variable};
use sysemu_symbolic::Location;
use sysemu_symbols::Binary;

use crate::devices::register_name;

/// The IDs of variables for cells are their addresses. Those for inputs are from here up.
pub const FIRST_INPUT: u64 = 1 << 16;
const MAX_RANGES: usize = 4;

/// One input, or one or two cells in a row, the lowest first.
type Quantity = Vec<Variable>;
/// Which values of a quantity are possible.
type Values = Arc<[bool]>;

/// What holds in each of several cases.
#[derive(Clone, Default)]
pub struct Condition {
    values: BTreeMap<Quantity, Values>,
    /// Tests of more than one quantity: where each is, and how it goes.
    tests: BTreeSet<(u64, bool)>,
}

impl Condition {
    pub fn of_tests(tests: BTreeSet<(u64, bool)>) -> Self {
        Self { tests, ..Self::default() }
    }

    /// Leaves out the tests that `other` has too.
    pub fn without_tests_of(&self, other: &Self) -> Self {
        Self { values: self.values.clone(), tests: &self.tests - &other.tests }
    }

    /// Keeps what also holds in the cases of `other`.
    pub fn widen(&mut self, other: &Self) {
        self.tests.retain(|test| other.tests.contains(test));
        self.values.retain(|quantity, own| {
            let theirs = other.values.get(quantity);
            theirs.inspect(|theirs| *own = own.iter().zip(theirs.iter()).map(|(a, b)| a | b).collect()).is_some()
        });
    }
}

pub struct Describer<'a> {
    binary: &'a Binary,
    /// Names are shown without it.
    prefix: &'a str,
    known: FxHashMap<u128, Option<(Quantity, Values)>>,
}

impl<'a> Describer<'a> {
    pub fn new(binary: &'a Binary, prefix: &'a str) -> Self {
        Self { binary, prefix, known: FxHashMap::default() }
    }

    /// The values for which `test` holds, if it is about one quantity.
    pub fn values(&mut self, test: &Expr) -> Option<(Quantity, Values)> {
        let binary = self.binary;
        let evaluate = || {
            let quantity = quantity(binary, test.variables())?;
            let mut program = Program::new([test]);
            let holds = |mut value: u64| {
                for part in &quantity {
                    program.set(part.id, value);
                    value >>= part.width;
                }
                program.holds()
            };
            let values = (0..1 << quantity.iter().map(|part| part.width).sum::<u32>()).map(holds).collect();
            Some((quantity, values))
        };
        self.known.entry(test.digest()).or_insert_with(evaluate).clone()
    }

    /// All of `tests`, each with where it is made.
    pub fn all_of(&mut self, tests: impl IntoIterator<Item = (Expr, u64)>) -> Condition {
        let mut all = Condition::default();
        for (test, pc) in tests {
            let Some((quantity, values)) = self.values(&test) else {
                all.tests.insert((pc, test.op() != Some(Op::Not)));
                continue;
            };
            let both = |own: &mut Values| *own = own.iter().zip(values.iter()).map(|(a, b)| a & b).collect();
            all.values.entry(quantity).and_modify(both).or_insert(values.clone());
        }
        all
    }

    /// The variable that a cell is part of.
    pub fn variable(&self, cell: u16) -> String {
        self.name(cell.into()).split('+').next().unwrap_or_default().into()
    }

    /// Empty if it always holds.
    pub fn text(&self, condition: &Condition) -> String {
        let narrowed = condition.values.iter().filter(|(_, values)| values.contains(&false));
        let values = narrowed.map(|(quantity, values)| describe(&self.name(quantity[0].id), values));
        let tests = condition.tests.iter().filter(|&&(pc, way)| !condition.tests.contains(&(pc, !way)));
        // One line can have several tests.
        let tests = BTreeSet::from_iter(tests.map(|&(pc, way)| {
            let Location { function, file, line } = Location::of(self.binary, pc);
            let name = file.as_deref().and_then(|file| file.rsplit('/').next()).filter(|_| line.is_some());
            (name.map_or(function, String::from), line, way)
        }));
        let mut last = None;
        let tests = tests.iter().map(|(name, line, way)| {
            let place = match line {
                Some(line) if last.replace(name) == Some(name) => format!("at line {line}"),
                Some(line) => format!("at {name}:{line}"),
                None => format!("in {name}"),
            };
            format!("{}test {place}", if *way { "" } else { "not " })
        });
        values.chain(tests).collect::<Vec<_>>().join(" && ")
    }

    fn name(&self, id: u64) -> String {
        let (address, read) = (id as u16, id / FIRST_INPUT);
        let in_file = map::ELF_DATA + u64::from(address);
        match (register_name(address), self.binary.symbols().containing(in_file).filter(|it| it.size > 0)) {
            (Some(register), _) if read > 1 => format!("{register}#{read}"),
            (Some(register), _) => register.into(),
            _ if address < 32 => format!("r{address}"),
            (_, Some(symbol)) if symbol.range().contains(&in_file) && !symbol.name.starts_with("_") => {
                // A function's static variable has a number after a dot.
                let name = symbol.name.split('.').next().unwrap_or_default().trim_start_matches(self.prefix);
                if symbol.size <= 2 { name.into() } else { format!("{name}+{}", in_file - symbol.address) }
            }
            _ => format!("[{address:#x}]"),
        }
    }
}

fn quantity(binary: &Binary, variables: Vec<Variable>) -> Option<Quantity> {
    let first = *variables.first()?;
    let symbol =
        binary.symbols().containing(map::ELF_DATA + first.id).filter(|it| it.size == 2 && first.id < FIRST_INPUT);
    let word = |low: u64| vec![Variable { id: low, ..first }, Variable { id: low + 1, ..first }];
    let quantity = match symbol.and_then(|symbol| symbol.address.checked_sub(map::ELF_DATA)) {
        Some(low) => word(low),
        None if variables.len() > 1 && first.id < FIRST_INPUT => word(first.id),
        None => vec![first],
    };
    variables.iter().all(|variable| quantity.contains(variable)).then_some(quantity)
}

/// The runs of values that are `wanted`, each as its first and its last.
fn ranges(values: &[bool], wanted: bool) -> Vec<(usize, usize)> {
    let mut next = 0;
    let runs = values.chunk_by(|a, b| a == b).map(|run| {
        next += run.len();
        (run[0] == wanted).then_some((next - run.len(), next - 1))
    });
    runs.flatten().collect()
}

fn describe(name: &str, values: &[bool]) -> String {
    let (inside, outside, most) = (ranges(values, true), ranges(values, false), values.len() - 1);
    let list = |ranges: &[(usize, usize)]| {
        let range = |&(first, last): &(usize, usize)| {
            if first == last { first.to_string() } else { format!("{first}..{last}") }
        };
        ranges.iter().map(range).collect::<Vec<_>>().join(", ")
    };
    match (&inside[..], &outside[..]) {
        (&[(first, last)], _) if first == last => format!("{name} == {first}"),
        (_, &[(first, last)]) if first == last => format!("{name} != {first}"),
        (&[(0, last)], _) => format!("{name} <= {last}"),
        (&[(first, last)], _) if last == most => format!("{name} > {}", first - 1),
        _ if let Some(bits) =
            masked(name, values, true).or_else(|| masked(name, values, false)).filter(|_| inside.len() > 1) =>
        {
            bits
        }
        _ if outside.len() < inside.len() && outside.len() <= MAX_RANGES => format!("{name} not in {}", list(&outside)),
        _ if inside.len() <= MAX_RANGES => format!("{name} in {}", list(&inside)),
        _ => format!("{name} in {}, ...", list(&inside[..MAX_RANGES])),
    }
}

/// The wording as a test of bits, if the values that are `wanted` are just those with some bits fixed.
fn masked(name: &str, values: &[bool], wanted: bool) -> Option<String> {
    let chosen = || (0..values.len()).filter(|&value| values[value] == wanted);
    let first = chosen().next()?;
    let mask = !chosen().fold(0, |varying, value| varying | value ^ first) & (values.len() - 1);
    let relation = if wanted { "==" } else { "!=" };
    (chosen().count() == values.len() >> mask.count_ones())
        .then(|| format!("({name} & {mask:#x}) {relation} {:#x}", first & mask))
}
