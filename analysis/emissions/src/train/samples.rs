//! Gathers the windows that training's runs have had, and enough of their cycles to learn each state from.

use rustc_hash::FxHashSet;

use crate::clock;
use crate::error::Error;
use crate::execution::{Execution, Operation};
use crate::model::{Model, Moments, Template, WINDOW, Window};
use crate::receiver::Receiver;
use crate::signal::{SIMULATED_RATE, Signal};
use crate::states::States;

/// Runs are sampled in pieces of so many operations.
const PIECE: usize = 24;
/// A piece is kept until its rarest edge has run this often, and ever more seldom from then on.
const PLENTY: u32 = 24;
/// An edge that has run less often than this is worth running in a fragment, whose data is less true to life.
const ENOUGH: u32 = 4;
const LONGEST_IDLE: usize = WINDOW - 2;
/// A state's variance is drawn towards the usual one, as if by so many more samples.
const PRIOR_SAMPLES: f64 = 4.0;
/// No state's variance is less than this share of that of all code.
const LEAST_VARIANCE: f32 = 0.03;

pub struct Samples<'a> {
    pub states: &'a States,
    /// How often each edge has run.
    pub counts: Vec<u32>,
    /// The edges that the current strategy is to teach.
    wanted: Vec<bool>,
    windows: FxHashSet<Window>,
    /// The last states of the current run, and how many of them there have been since one was wanted.
    recent: Vec<u32>,
    unwanted: usize,
    /// Each kept cycle's level, and its state if it is to teach that.
    kept: Vec<(f32, Option<u32>)>,
    random: fastrand::Rng,
}

impl<'a> Samples<'a> {
    pub fn new(states: &'a States, random: fastrand::Rng) -> Self {
        let (counts, wanted) = (vec![0; states.edges.len()], vec![true; states.edges.len()]);
        let (windows, recent, unwanted, kept) = Default::default();
        Self { states, counts, wanted, windows, recent, unwanted, kept, random }
    }

    /// From now on, only what is not yet known well is learned.
    pub fn begin_strategy(&mut self) {
        self.wanted = self.counts.iter().map(|&count| count < ENOUGH).collect();
        // Even if no run wakes from a sleep. Or sleep would have no template, and would explain any signal.
        self.kept.extend([(0.0, None); LONGEST_IDLE]);
    }

    /// Whether some way through the instruction at `pc` is not known well.
    pub fn lacks(&self, pc: u32) -> bool {
        let ways = self.states.ways(Operation::Instruction(pc));
        ways.iter().any(|edge| self.counts[self.states.owners[edge.states.start as usize] as usize] < ENOUGH)
    }

    /// What is added next does not follow what came before.
    pub fn end_run(&mut self) {
        self.recent.clear();
    }

    /// Returns how many new windows it had.
    pub fn add(&mut self, execution: Execution) -> usize {
        let (known, mut levels) = (self.windows.len(), execution.levels.into_iter());
        for piece in execution.operations.chunks(PIECE) {
            let (start, mut rarest) = (self.kept.len(), u32::MAX);
            for &(operation, cycles) in piece {
                let (edge, is_idle) = (self.states.find(operation, cycles), matches!(operation, Operation::Idle(_)));
                let is_wanted = edge.is_some_and(|edge| self.wanted[edge]);
                if let Some(count) = edge.map(|edge| &mut self.counts[edge]) {
                    *count = count.saturating_add(1);
                    rarest = if is_wanted { rarest.min(*count) } else { rarest };
                }
                for cycle in 0..if is_idle { cycles.min(LONGEST_IDLE as u32) } else { cycles } {
                    let state = edge.map(|edge| self.states.edges[edge].states.start + if is_idle { 0 } else { cycle });
                    self.kept
                        .push((if is_idle { 0.0 } else { levels.next().unwrap_or(0.0) }, state.filter(|_| is_wanted)));
                    self.visit(state, is_wanted);
                }
            }
            if self.random.u32(..rarest) >= PLENTY {
                self.kept.truncate(start);
            }
        }
        self.windows.len() - known
    }

    fn visit(&mut self, state: Option<u32>, is_wanted: bool) {
        let Some(state) = state else { return self.end_run() };
        if self.recent.len() == 64 * WINDOW {
            self.recent.drain(..63 * WINDOW);
        }
        self.recent.push(state);
        self.unwanted = if is_wanted { 0 } else { self.unwanted + 1 };
        if let Some(window) = self.recent.last_chunk().filter(|_| self.unwanted < WINDOW) {
            self.windows.insert(*window);
        }
    }

    /// Passes the kept cycles through `receiver`, and learns from what comes out.
    pub fn into_model(self, elf: Vec<u8>, receiver: &Receiver) -> Result<Model, Error> {
        let levels = || self.kept.iter().map(|&(level, _)| level);
        let awake: Vec<f32> = levels().filter(|&level| level > 0.0).collect();
        let samples = receiver.receive(&awake, levels(), self.kept.len() as u64).collect();
        let cycles = clock::recover(&Signal { samples, rate: SIMULATED_RATE })?;
        let (mut moments, mut idle) = (vec![Moments::default(); self.states.owners.len()], Moments::default());
        for (&value, &middle) in cycles.values.iter().zip(&cycles.middles) {
            match self.kept.get(receiver.cycle_at(middle) as usize) {
                Some(&(0.0, _)) => idle.add(value),
                Some(&(_, Some(state))) => moments[state as usize].add(value),
                _ => {}
            }
        }
        let (noise, means) =
            (cycles.noise.unwrap_or(0.0), moments.iter().filter(|it| it.count > 0.0).map(|it| it.mean as f32));
        let all: Moments = means.collect();
        if self.windows.is_empty() || all.squares == 0.0 {
            return Err(Error::NothingLearned);
        }
        let repeated = moments.iter().filter(|it| it.count > 1.0).map(|it| (it.squares / (it.count - 1.0)) as f32);
        let usual = repeated.collect::<Moments>().mean;
        let background =
            Template { mean: all.mean as f32, variance: all.variance() as f32 + (usual as f32 - noise).max(0.0) };
        let template = |(state, own): (u32, &Moments)| {
            let own = if let Operation::Idle(_) = self.states.edge_of(state).operation { &idle } else { own };
            let variance =
                (own.squares + PRIOR_SAMPLES * usual) / (own.count - 1.0 + PRIOR_SAMPLES) * (1.0 + 1.0 / own.count);
            if own.count > 0.0 { without_noise(own.mean, variance, noise, background) } else { background }
        };
        let (templates, mut windows) = ((0..).zip(&moments).map(template).collect(), Vec::from_iter(self.windows));
        windows.sort_unstable();
        Ok(Model { elf, templates, background, noise, windows })
    }
}

pub fn without_noise(mean: f64, variance: f64, noise: f32, background: Template) -> Template {
    Template { mean: mean as f32, variance: (variance as f32 - noise).max(LEAST_VARIANCE * background.variance) }
}
