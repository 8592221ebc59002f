//! The layers above Z3, which answer most queries without it.

use std::sync::OnceLock;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::expr::{Expr, Model, Op, Variable};
use crate::program::Program;
use crate::z3::{Answer, SolverError, Z3};

/// A variable of up to this width is tried with each of its values.
const SMALL_BITS: u32 = 10;
/// Enumeration gives way to Z3 after evaluating this many steps.
const MAX_STEPS: usize = 300_000;
/// The cache starts afresh when it holds this many values.
const MAX_CACHED: usize = 1 << 20;
/// The layer of the cache for answers about one variable. There, "unknown" does not depend on a time limit.
const REFUTATION: u128 = !0;

/// A condition that must hold.
pub struct Constraint {
    condition: Expr,
    /// Each term of a conjunction, with its variables. Slicing can then leave some out.
    terms: OnceLock<Vec<(Expr, Vec<Variable>)>>,
}

impl Constraint {
    pub fn new(condition: Expr) -> Self {
        Self { condition, terms: OnceLock::new() }
    }

    pub fn condition(&self) -> &Expr {
        &self.condition
    }

    fn terms(&self) -> &[(Expr, Vec<Variable>)] {
        self.terms.get_or_init(|| {
            let (mut terms, mut seen, mut waiting) = (Vec::new(), FxHashSet::default(), vec![&self.condition]);
            while let Some(next) = waiting.pop() {
                match next.op() {
                    _ if !seen.insert(next.digest()) => {}
                    Some(Op::And) => waiting.extend(next.operands()),
                    _ => terms.push((next.clone(), next.variables())),
                }
            }
            terms
        })
    }
}

/// One thread's solver. It starts Z3 when it first needs it.
#[derive(Default)]
pub struct Solver {
    z3: Option<Z3>,
    cache: FxHashMap<u128, Answer>,
    cached_values: usize,
}

impl Solver {
    /// How to change `model`, under which `path` holds, so that `goal` holds too.
    pub fn solve<'a>(
        &mut self,
        path: impl IntoIterator<Item = &'a Constraint>,
        goal: &Expr,
        model: &Model,
        limit: Duration,
    ) -> Result<Answer, SolverError> {
        let variables = goal.variables();
        let terms: Vec<_> = path.into_iter().flat_map(Constraint::terms).collect();
        if variables.is_empty() {
            return Ok(if goal.value() != 0 { Answer::Satisfiable(Model::new()) } else { Answer::Unsatisfiable });
        }
        // Most goals are about one byte, and most that fail do so for what is known of that byte alone.
        if let [only] = variables[..]
            && only.width <= SMALL_BITS
        {
            let own: Vec<_> = terms.iter().filter(|(_, used)| *used == variables).map(|(term, _)| term).collect();
            if self.cached(&own, goal, REFUTATION, |_| Ok(refute(&own, goal, only)))? == Answer::Unsatisfiable {
                return Ok(Answer::Unsatisfiable);
            }
        }
        let slice = slice(terms, &variables);
        let answer = self.cached(&slice, goal, 0, |solver| match enumerate(&slice, goal, model) {
            Some(found) => Ok(Answer::Satisfiable(found)),
            None => solver.ask_z3(&Program::new(slice.iter().copied().chain([goal])), limit),
        })?;
        let Answer::Satisfiable(found) = answer else { return Ok(answer) };
        Ok(Answer::Satisfiable(fewest_changes(&slice, goal, found, model)))
    }

    /// `layer` keeps apart the answers of two layers to the same query.
    fn cached(
        &mut self,
        path: &[&Expr],
        goal: &Expr,
        layer: u128,
        solve: impl FnOnce(&mut Self) -> Result<Answer, SolverError>,
    ) -> Result<Answer, SolverError> {
        let key = path.iter().fold(goal.digest().rotate_left(1) ^ layer, |key, term| key.wrapping_add(term.digest()));
        if let Some(answer) = self.cache.get(&key) {
            return Ok(answer.clone());
        }
        let answer = solve(self)?;
        self.cached_values += if let Answer::Satisfiable(model) = &answer { 1 + model.len() } else { 1 };
        if self.cached_values > MAX_CACHED {
            (self.cache, self.cached_values) = Default::default();
        }
        if answer != Answer::Unknown || layer == REFUTATION {
            self.cache.insert(key, answer.clone());
        }
        Ok(answer)
    }

    fn ask_z3(&mut self, program: &Program, limit: Duration) -> Result<Answer, SolverError> {
        let mut z3 = self.z3.take().map_or_else(Z3::start, Ok)?;
        let answer = z3.check(program, limit);
        self.z3 = answer.is_some().then_some(z3);
        Ok(answer.unwrap_or(Answer::Unknown))
    }
}

/// The terms that share a variable with the goal, directly or through each other.
fn slice<'a>(mut terms: Vec<&'a (Expr, Vec<Variable>)>, goal: &[Variable]) -> Vec<&'a Expr> {
    let (mut reached, mut slice): (FxHashSet<_>, Vec<_>) = (goal.iter().copied().collect(), Vec::new());
    loop {
        let before = reached.len();
        terms.retain(|(term, variables)| {
            let is_related = variables.iter().any(|variable| reached.contains(variable));
            if is_related {
                reached.extend(variables);
                slice.push(term);
            }
            !is_related
        });
        if reached.len() == before {
            return slice;
        }
    }
}

/// Unsatisfiable if no value of the one variable fits, and otherwise unknown.
fn refute(path: &[&Expr], goal: &Expr, variable: Variable) -> Answer {
    let mut program = Program::new([goal].into_iter().chain(path.iter().copied()));
    let is_too_long = program.size() << variable.width > 10 * MAX_STEPS;
    let fits = |value| {
        program.set(variable.id, value);
        program.holds()
    };
    if is_too_long || (0..1 << variable.width).any(fits) { Answer::Unknown } else { Answer::Unsatisfiable }
}

/// Looks for a solution that changes only one of the goal's variables.
fn enumerate(path: &[&Expr], goal: &Expr, model: &Model) -> Option<Model> {
    let (mut wanted, mut kept, mut steps) = (Program::new([goal]), Program::new(path.iter().copied()), 0);
    for variable in wanted.variables().collect::<Vec<_>>() {
        wanted.load(model);
        kept.load(model);
        // A wide variable is often just compared with a constant.
        let near = |constant: u64| [constant, constant.wrapping_add(1), constant.wrapping_sub(1)];
        let values: Vec<u64> = match variable.width {
            ..=SMALL_BITS => (0..1 << variable.width).collect(),
            width => wanted.constants().flat_map(near).chain(0..64).map(|it| it & u64::MAX >> (64 - width)).collect(),
        };
        for value in values {
            wanted.set(variable.id, value);
            steps += wanted.size();
            if wanted.holds() {
                kept.set(variable.id, value);
                steps += kept.size();
                if kept.holds() {
                    let present = |it: Variable| (it.id, model.get(&it.id).copied().unwrap_or(0));
                    let all = wanted.variables().chain(kept.variables()).map(present);
                    return Some(all.chain([(variable.id, value)]).collect());
                }
            }
            if steps > MAX_STEPS {
                return None;
            }
        }
    }
    None
}

/// Takes back each change that is not needed, so that an input stays like the one that it came from.
fn fewest_changes(path: &[&Expr], goal: &Expr, found: Model, model: &Model) -> Model {
    let present = |id: u64| model.get(&id).copied().unwrap_or(0);
    let mut changes: Model = found.iter().map(|(&id, &value)| (id, value)).filter(|it| it.1 != present(it.0)).collect();
    if changes.len() > 1 {
        let (mut program, mut steps) = (Program::new(path.iter().copied().chain([goal])), 0);
        program.load(&found);
        changes.retain(|&id, &mut value| {
            program.set(id, present(id));
            steps += program.size();
            let is_needed = steps > MAX_STEPS || !program.holds();
            program.set(id, if is_needed { value } else { present(id) });
            is_needed
        });
    }
    changes
}
