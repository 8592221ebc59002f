//! Learns what a real chip emits, from a capture of the marked firmware. Its inputs need not be known.
//!
//! The code after the marker gives what each kind of cycle emits on this chip. That is good enough to follow the
//! rest of the capture, from which each state that ran then gets a template of its own.

use sysemu_core::Nanos;
use sysemu_images::Firmware;
use sysemu_sparse::Graph;

use super::bench::Bench;
use super::marker::{BIT_CYCLES, LEAD_CYCLES, PATTERN, marked_firmware};
use super::samples::without_noise;
use crate::clock;
use crate::error::Error;
use crate::execution::{Operation, Stops};
use crate::leakage::{Activity, UNITS, activities};
use crate::model::{Model, Moments, Template, WINDOW};
use crate::predict::Decoding;
use crate::signal::Signal;
use crate::states::States;

const MARKER_CYCLES: usize = u64::BITS as usize * BIT_CYCLES;
/// The least correlation with the marker's pattern.
const LEAST_LIKENESS: f64 = 0.75;
const ROUNDS: usize = 2;
/// What the kind of a cycle says counts as so many samples of a state.
const PRIOR_SAMPLES: f64 = 2.0;

/// What each kind of cycle emits.
struct Calibration {
    units: [f64; UNITS],
    per_fetched_bit: f64,
    /// Of what is left unexplained.
    variance: f64,
}

impl Calibration {
    /// By least squares.
    fn fit(known: &[Activity], values: &[f32]) -> Self {
        let (mut bits, mut levels) = ([Moments::default(); UNITS], [Moments::default(); UNITS]);
        for (activity, &value) in known.iter().zip(values) {
            bits[activity.unit].add(activity.fetched);
            levels[activity.unit].add(value);
        }
        let product = |(it, &value): (&Activity, &f32)| {
            (f64::from(it.fetched) - bits[it.unit].mean) * (f64::from(value) - levels[it.unit].mean)
        };
        let (covariance, squares) = (known.iter().zip(values).map(product).sum::<f64>(), |all: &[Moments]| {
            all.iter().map(|it| it.squares).sum::<f64>()
        });
        let per_fetched_bit = covariance / squares(&bits);
        let units = std::array::from_fn(|unit| levels[unit].mean - per_fetched_bit * bits[unit].mean);
        Self {
            units,
            per_fetched_bit,
            variance: (squares(&levels) - per_fetched_bit * covariance) / known.len() as f64,
        }
    }

    fn level(&self, activity: Activity) -> f64 {
        self.units[activity.unit] + self.per_fetched_bit * f64::from(activity.fetched)
    }
}

/// Each cycle that the marked firmware runs from its marker until its own code begins.
fn prologue(graph: &Graph<'_>) -> Result<Vec<Activity>, Error> {
    let marked =
        Firmware::parse(&marked_firmware(graph)?).map_err(|it| sysemu_sparse::Error::DamagedElf(it.to_string()))?;
    let mut bench = Bench::new(&marked)?;
    let mut tracer = bench.tracer(Stops::default());
    bench.run(Nanos(2_000_000), &mut tracer);
    let address = |operation| if let Operation::Instruction(pc) = operation { Some(pc) } else { None };
    let steps = tracer.execution.operations.windows(2).map(|pair| (address(pair[0].0), address(pair[1].0), pair[0].1));
    let own = steps
        .enumerate()
        .take_while(|(index, (pc, ..))| *index == 0 || *pc >= Some(graph.program.firmware.flash.len() as u32));
    Ok(own.flat_map(|(_, (pc, next, cycles))| activities(&marked.flash, pc, next, cycles)).skip(LEAD_CYCLES).collect())
}

/// The first cycle of the first marker, give or take a few.
fn find_marker(values: &[f32]) -> Option<usize> {
    let sums: Vec<f32> = values.windows(BIT_CYCLES).map(|bit| bit.iter().sum()).collect();
    let bit = |index: usize| (PATTERN >> index & 1) as f32;
    let pattern: Moments = (0..u64::BITS as usize).map(bit).collect();
    let likeness = |start: usize| {
        let bits = || sums[start..].iter().copied().step_by(BIT_CYCLES).take(u64::BITS as usize);
        let covariance: f64 =
            bits().enumerate().map(|(index, sum)| f64::from(sum) * (f64::from(bit(index)) - pattern.mean)).sum();
        (covariance / (bits().collect::<Moments>().squares * pattern.squares).sqrt()).abs()
    };
    (0..values.len().checked_sub(MARKER_CYCLES)?).find(|&start| likeness(start) > LEAST_LIKENESS)
}

/// Replaces the templates of `model` by those of the captured chip. Returns the share of states that the capture ran.
pub fn learn_from_capture(model: &mut Model, graph: &Graph<'_>, capture: &Signal) -> Result<f64, Error> {
    let (states, known, cycles) = (States::new(graph), prologue(graph)?, clock::recover(capture)?);
    let roughly = find_marker(&cycles.values).ok_or(Error::NoMarker)?;
    let starts = (roughly.saturating_sub(BIT_CYCLES)..roughly + BIT_CYCLES)
        .filter(|start| start + known.len() <= cycles.values.len());
    let fits =
        starts.map(|start| (start, Calibration::fit(&known[MARKER_CYCLES..], &cycles.values[start + MARKER_CYCLES..])));
    let (start, calibration) = fits.min_by(|a, b| a.1.variance.total_cmp(&b.1.variance)).ok_or(Error::NoMarker)?;

    let all: Moments = cycles.values[start + MARKER_CYCLES..start + known.len()].iter().copied().collect();
    model.noise = cycles.noise.unwrap_or(calibration.variance as f32 / 2.0);
    model.background = Template {
        mean: all.mean as f32,
        variance: (all.variance() as f32 - model.noise).max(all.variance() as f32 / 4.0),
    };
    // Until a sleep has been seen, it is taken to be the lowest that the capture gets.
    let lowest =
        cycles.values.windows(WINDOW).map(|it| it.iter().sum::<f32>() / WINDOW as f32).fold(f32::INFINITY, f32::min);
    let activities = states.activities(&graph.program.firmware.flash);
    let priors: Vec<f64> = activities.iter().map(|it| it.map_or(lowest.into(), |it| calibration.level(it))).collect();
    let (mut moments, rest) = (vec![Moments::default(); priors.len()], &cycles.values[start + known.len()..]);
    for round in 0..=ROUNDS {
        let template = |(own, prior): (&Moments, &f64)| {
            let weight = own.count + PRIOR_SAMPLES;
            let variance = (own.squares + PRIOR_SAMPLES * calibration.variance) / weight * (1.0 + 1.0 / weight);
            without_noise(
                (own.count * own.mean + PRIOR_SAMPLES * prior) / weight,
                variance,
                model.noise,
                model.background,
            )
        };
        model.templates = moments.iter().zip(&priors).map(template).collect();
        if round < ROUNDS {
            let decoding =
                Decoding::of(model, &states, rest, cycles.noise).filter(Decoding::fits).ok_or(Error::WrongCapture)?;
            moments.fill(Moments::default());
            for (cycle, (visit, &value)) in decoding.visits.iter().zip(rest).enumerate() {
                if decoding.explained[cycle / WINDOW] {
                    moments[visit.state as usize].add(value);
                }
            }
        }
    }
    Ok(moments.iter().filter(|it| it.count > 0.0).count() as f64 / moments.len() as f64)
}
