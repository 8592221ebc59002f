//! Joins the windows' matches into a path that the code can take.
//!
//! This is Viterbi's algorithm over the code graph, with a beam and a call stack. Alone, that would stay lost after
//! one error. So a path may also leap, at a price, to wherever a window has matched by itself.

use rustc_hash::FxHashMap;

use super::windows::Match;
use crate::execution::Operation;
use crate::model::{Model, Template, WINDOW};
use crate::states::{Next, States};

/// Costs are negative logarithms of likelihoods.
const LEAP: f32 = 20.0;
const INTERRUPT: f32 = 9.0;
/// A return to another place than the call stack says.
const STRAY_RETURN: f32 = 10.0;
const COMPUTED_JUMP: f32 = 3.0;
/// A path is dropped once it costs this much more than the best.
const BEAM: f32 = 30.0;
/// No one cycle costs more, since data is not normally distributed and probes glitch. A value that is far
/// from every template is thus evidence for none.
const OUTLIER: f32 = 8.0;
/// After every so many cycles, all but the last few are settled.
const CHUNK: usize = 1024;
const UNSETTLED: usize = 256;

/// A template, with the signal's noise.
#[derive(Clone, Copy)]
struct Likelihood {
    mean: f32,
    weight: f32,
    base: f32,
}

impl Likelihood {
    fn new(Template { mean, variance }: Template, noise: f32, background: Template) -> Self {
        let variance = variance + noise;
        Self { mean, weight: 0.5 / variance, base: 0.5 * (variance / background.variance).ln() }
    }

    fn cost(self, value: f32) -> f32 {
        (self.base + self.weight * (value - self.mean).powi(2)).min(OUTLIER)
    }
}

/// One cycle of the path.
#[derive(Clone, Copy)]
pub struct Visit {
    pub state: u32,
    /// Whether the code does not lead here from the cycle before.
    pub is_leap: bool,
    /// How much better the state explains the cycle than any code would.
    pub evidence: f32,
}

/// The best path that ends in a state.
#[derive(Clone, Copy, Default)]
struct Token {
    state: u32,
    /// An index into the frames. 0 is the empty stack, and an unknown one.
    stack: u32,
    cost: f32,
    /// Its token in the cycle before.
    parent: u32,
    is_leap: bool,
}

struct Search<'a> {
    states: &'a States,
    next: Vec<Token>,
    /// For each state, its index in `next` if it is there.
    slots: Vec<u32>,
    /// The stack below, and a return address.
    frames: Vec<(u32, u32)>,
    numbers: FxHashMap<(u32, u32), u32>,
}

impl Search<'_> {
    fn offer(&mut self, state: u32, token: Token) {
        let (slot, token) = (&mut self.slots[state as usize], Token { state, ..token });
        match self.next.get_mut(*slot as usize).filter(|known| known.state == state) {
            Some(known) if known.cost > token.cost => *known = token,
            Some(_) => {}
            None => {
                *slot = self.next.len() as u32;
                self.next.push(token);
            }
        }
    }

    fn enter(&mut self, operation: Operation, token: Token, price: f32) {
        let token = Token { cost: token.cost + price, ..token };
        if token.cost < BEAM {
            self.states.ways(operation).iter().for_each(|edge| self.offer(edge.states.start, token));
        }
    }

    fn push(&mut self, token: Token, address: u32) -> Token {
        let stack = *self.numbers.entry((token.stack, address)).or_insert_with(|| {
            self.frames.push((token.stack, address));
            self.frames.len() as u32 - 1
        });
        Token { stack, ..token }
    }

    /// Offers all that can follow `tokens`.
    fn advance(&mut self, tokens: &[Token]) {
        let (states, mut interrupted) = (self.states, None::<(Token, u32)>);
        for (parent, &token) in (0..).zip(tokens) {
            let (token, edge) = (Token { parent, is_leap: false, ..token }, states.edge_of(token.state));
            if token.state + 1 < edge.states.end {
                self.offer(token.state + 1, token);
                continue;
            }
            let (token, target, others, price) = match (edge.next, edge.operation) {
                (Next::To(target), _) => (token, Some(target), &[][..], 0.0),
                (Next::Call { target: Some(target), back }, _) => (self.push(token, back), Some(target), &[][..], 0.0),
                (Next::Call { back, .. }, _) => (self.push(token, back), None, &states.entry_points[..], COMPUTED_JUMP),
                (Next::Computed, _) => (token, None, &states.entry_points[..], COMPUTED_JUMP),
                (Next::Return, operation) => {
                    let (stack, target) = self.frames[token.stack as usize];
                    let sites =
                        if let Operation::Instruction(pc) = operation { states.return_sites.get(&pc) } else { None };
                    let (sites, is_known) = (sites.map_or(&[][..], Vec::as_slice), token.stack > 0);
                    (
                        Token { stack, ..token },
                        is_known.then_some(target),
                        sites,
                        if is_known { STRAY_RETURN } else { COMPUTED_JUMP },
                    )
                }
            };
            others.iter().for_each(|&other| self.enter(Operation::Instruction(other), token, price));
            let Some(target) = target else { continue };
            self.enter(Operation::Instruction(target), token, 0.0);
            if edge.may_idle {
                self.enter(Operation::Idle(target), token, 0.0);
            }
            // A sleep usually ends with an interrupt.
            let token = Token { cost: token.cost + if edge.may_idle { 0.0 } else { INTERRUPT }, ..token };
            if interrupted.is_none_or(|(best, _)| token.cost < best.cost) {
                interrupted = Some((token, target));
            }
        }
        if let Some((token, resume)) = interrupted {
            let token = self.push(token, resume);
            states.interrupts.iter().for_each(|&state| self.offer(state, token));
        }
    }
}

/// A visit for each of `values`, which have the model's scale, and noise of the variance `noise`. `matches` are those
/// of their windows, and there must be one.
pub fn mend(model: &Model, states: &States, values: &[f32], matches: &[Match], noise: f32) -> Vec<Visit> {
    let likelihood = |template| Likelihood::new(template, noise, model.background);
    let (likelihoods, background) =
        (Vec::from_iter(model.templates.iter().copied().map(likelihood)), likelihood(model.background));
    let slots = vec![0; states.owners.len()];
    let mut search = Search { states, next: Vec::new(), slots, frames: vec![(0, 0)], numbers: FxHashMap::default() };
    // The tokens of the cycles that are not settled, and where those of each begin.
    let (mut tokens, mut rows) = (Vec::<Token>::new(), Vec::<usize>::new());
    let (mut path, mut best, mut offset) = (Vec::<Visit>::with_capacity(values.len()), 0, 0.0);
    for (cycle, &value) in values.iter().enumerate() {
        search.advance(&tokens[rows.last().copied().unwrap_or(0)..]);
        if cycle < 2 * WINDOW {
            // A signal most often begins at a reset.
            search.enter(
                Operation::Instruction(0),
                Token { parent: best, is_leap: true, ..Token::default() },
                LEAP / 2.0,
            );
        }
        if cycle % (WINDOW / 2) == 0 || search.next.is_empty() {
            for candidate in matches[(cycle / WINDOW).min(matches.len() - 1)].candidates {
                let leap = Token { cost: LEAP, parent: best, is_leap: true, ..Token::default() };
                search.offer(model.windows[candidate as usize][cycle % WINDOW], leap);
            }
        }
        search.next.iter_mut().for_each(|token| token.cost += likelihoods[token.state as usize].cost(value - offset));
        let least = search.next.iter().map(|token| token.cost).fold(f32::INFINITY, f32::min);
        let start = tokens.len();
        rows.push(start);
        let survivors = search.next.drain(..).map(|token| Token { cost: (token.cost - least).max(0.0), ..token });
        tokens.extend(survivors.filter(|token| token.cost < BEAM));
        best = tokens[start..].iter().position(|token| token.cost == 0.0).unwrap_or(0) as u32;

        let is_last = cycle + 1 == values.len();
        if rows.len() == CHUNK || is_last {
            let (settled, first) = (if is_last { rows.len() } else { CHUNK - UNSETTLED }, path.len());
            let mut index = best;
            let way_back = rows.iter().rev().map(|row| {
                let token = tokens[row + index as usize];
                index = token.parent;
                token
            });
            let (way_back, mut residue) = (Vec::from_iter(way_back), 0.0);
            for (token, value) in way_back.into_iter().rev().take(settled).zip(&values[first..]) {
                let (own, value) = (likelihoods[token.state as usize], value - offset);
                path.push(Visit {
                    state: token.state,
                    is_leap: token.is_leap,
                    evidence: background.cost(value) - own.cost(value),
                });
                residue += value - own.mean;
            }
            // The probe's gain wanders.
            offset += residue / settled as f32 / 2.0;
            let dropped = rows.get(settled).copied().unwrap_or(0);
            tokens.drain(..dropped);
            rows = rows[settled..].iter().map(|row| row - dropped).collect();
        }
    }
    path
}
