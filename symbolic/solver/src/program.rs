//! Expressions as a straight list of steps, to evaluate many times or to print.

use rustc_hash::FxHashMap;

use crate::expr::{Expr, Model, Op, Variable};

pub(crate) struct Step {
    /// `None` for a constant.
    pub op: Option<Op>,
    pub width: u32,
    pub operands: [usize; 3],
}

/// Each distinct node of some expressions once, after its operands.
#[derive(Default)]
pub struct Program {
    pub(crate) steps: Vec<Step>,
    pub(crate) values: Vec<u128>,
    pub(crate) roots: Vec<usize>,
    variables: Vec<(Variable, usize)>,
    /// The number of this evaluation, and of the last in which each step was worked out.
    round: u64,
    rounds: Vec<u64>,
}

impl Program {
    /// Its variables start with the values that they have in `roots`.
    pub fn new<'a>(roots: impl IntoIterator<Item = &'a Expr>) -> Self {
        let (mut program, mut places) = (Self::default(), FxHashMap::default());
        program.roots = roots.into_iter().map(|root| program.add(root, &mut places)).collect();
        program.variables.sort_unstable();
        program
    }

    fn add(&mut self, expr: &Expr, places: &mut FxHashMap<u128, usize>) -> usize {
        if let Some(&place) = places.get(&expr.digest()) {
            return place;
        }
        let (op, mut operands) = (expr.op().filter(|_| expr.is_free()), [0; 3]);
        for (place, operand) in operands.iter_mut().zip(expr.operands()).filter(|_| op.is_some()) {
            *place = self.add(operand, places);
        }
        let place = self.steps.len();
        if let Some(Op::Variable(id)) = op {
            self.variables.push((Variable { id, width: expr.width() }, place));
        }
        self.steps.push(Step { op, width: expr.width(), operands });
        self.values.push(expr.value());
        self.rounds.push(if matches!(op, None | Some(Op::Variable(_))) { u64::MAX } else { 0 });
        places.insert(expr.digest(), place);
        place
    }

    /// How many steps an evaluation takes, at most.
    pub fn size(&self) -> usize {
        self.steps.len()
    }

    pub fn variables(&self) -> impl Iterator<Item = Variable> {
        self.variables.iter().map(|&(variable, _)| variable)
    }

    /// The values that its variables have now.
    pub fn model(&self) -> Model {
        self.variables.iter().map(|&(variable, place)| (variable.id, self.values[place] as u64)).collect()
    }

    pub(crate) fn constants(&self) -> impl Iterator<Item = u64> {
        self.steps.iter().zip(&self.values).filter(|(step, _)| step.op.is_none()).map(|(_, &value)| value as u64)
    }

    pub fn set(&mut self, id: u64, value: u64) {
        if let Ok(index) = self.variables.binary_search_by_key(&id, |(variable, _)| variable.id) {
            let (variable, place) = self.variables[index];
            self.values[place] = (value & u64::MAX >> (64 - variable.width)).into();
        }
    }

    /// Sets every variable.
    pub fn load(&mut self, model: &Model) {
        for index in 0..self.variables.len() {
            let id = self.variables[index].0.id;
            self.set(id, model.get(&id).copied().unwrap_or(0));
        }
    }

    /// The value of each root.
    pub fn run(&mut self) -> impl Iterator<Item = u128> {
        self.round += 1;
        (0..self.roots.len()).map(|index| self.value(self.roots[index]))
    }

    /// Works out only the side that a choice takes, so a lookup in a table costs a few steps and not one for each entry.
    fn value(&mut self, index: usize) -> u128 {
        if self.rounds[index] < self.round
            && let Step { op: Some(op), width, operands: [a, b, c] } = self.steps[index]
        {
            let first = self.value(a);
            self.values[index] = match op {
                Op::Select => self.value(if first != 0 { b } else { c }),
                Op::Not | Op::Extract(_) => op.eval(width, self.steps[a].width, [first, 0, 0]),
                _ => op.eval(width, self.steps[a].width, [first, self.value(b), 0]),
            };
            self.rounds[index] = self.round;
        }
        self.values[index]
    }

    /// Whether all of `conditions` are true under `model`.
    pub fn satisfies<'a>(model: &Model, conditions: impl IntoIterator<Item = &'a Expr>) -> bool {
        let mut program = Self::new(conditions);
        program.load(model);
        program.holds()
    }

    /// Whether every root is true.
    pub fn holds(&mut self) -> bool {
        self.run().all(|value| value != 0)
    }
}
