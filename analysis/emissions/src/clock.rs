//! Finds the chip's clock in a signal, and so reduces that to one value for each cycle.
//!
//! Following the clock's phase undoes any drift. Where there is no clock the chip sleeps, and that is cut short.

use std::f64::consts::TAU;
use std::ops::Range;

use rayon::prelude::*;

use crate::error::Error;
use crate::signal::{CLOCK_HZ, Signal};

/// The clock is measured in blocks of so many cycles, and each measurement is smoothed with its neighbours'.
const BLOCK_CYCLES: f64 = 16.0;
const SMOOTHING: [f32; 5] = [1.0 / 9.0, 2.0 / 9.0, 3.0 / 9.0, 2.0 / 9.0, 1.0 / 9.0];
/// The median of the square of what smoothing takes from white noise of variance 1.
const MEDIAN_RESIDUE: f32 = 0.568 * 0.455;
/// The chip sleeps where its clock is weaker than this share of the strongest, which is taken from the block of this rank.
const QUIET: f32 = 0.2;
const STRONGEST_RANK: usize = 4;
/// Smoothing leaves a clock nearly all of its power, and noise a quarter.
const LEAST_COHERENCE: f32 = 0.5;
const LEAST_SAMPLES_PER_CYCLE: f64 = 3.0;
const KERNEL_STEPS: usize = 256;

#[derive(Default)]
pub struct Cycles {
    pub values: Vec<f32>,
    /// Where the middle of each lies, in samples.
    pub middles: Vec<f64>,
    /// The variance that noise adds to a value, if the signal shows it.
    pub noise: Option<f32>,
}

/// The clock's component in a block, as a complex number.
type Phasor = [f32; 2];

fn power([real, imaginary]: Phasor) -> f32 {
    real * real + imaginary * imaginary
}

/// It has no cycles if the signal has no clock.
pub fn recover(signal: &Signal) -> Result<Cycles, Error> {
    let (samples, period) = (&signal.samples[..], signal.rate / CLOCK_HZ);
    if (period - 1.0).abs() < 1e-3 {
        let middles = (0..samples.len()).map(|sample| sample as f64).collect();
        return Ok(Cycles { values: samples.into(), middles, noise: None });
    } else if period < LEAST_SAMPLES_PER_CYCLE || period.is_nan() {
        return Err(Error::SlowSignal(signal.rate));
    }
    let length = (BLOCK_CYCLES * period).round() as usize;
    if samples.len() / SMOOTHING.len() < length {
        return Ok(Cycles::default());
    }
    let raw = demodulate(samples, period, length);
    let smooth: Vec<Phasor> = (0..raw.len()).map(|block| smoothed(&raw, block)).collect();
    let mut powers: Vec<f32> = smooth.iter().copied().map(power).collect();
    let strongest = *powers.select_nth_unstable_by(STRONGEST_RANK - 1, |a, b| b.total_cmp(a)).1;
    let is_awake = |block: usize| smooth.get(block).is_some_and(|&it| power(it) > QUIET * QUIET * strongest);
    let awake: Vec<usize> = (0..raw.len()).filter(|&block| is_awake(block)).collect();
    let total = |phasors: &[Phasor]| awake.iter().map(|&block| f64::from(power(phasors[block]))).sum::<f64>();
    if total(&smooth) <= f64::from(LEAST_COHERENCE) * total(&raw) {
        return Ok(Cycles::default());
    }

    // What the chip does changes only the clock's amplitude, so what is out of phase with it is noise.
    let across = |&block: &usize| {
        (raw[block][1] * smooth[block][0] - raw[block][0] * smooth[block][1]).powi(2) / power(smooth[block])
    };
    let mut residues: Vec<f32> = awake.iter().map(across).collect();
    let of_sample =
        *residues.select_nth_unstable_by(awake.len() / 2, f32::total_cmp).1 / MEDIAN_RESIDUE * 2.0 / length as f32;

    let mut middles = Vec::new();
    for stretch in awake.chunk_by(|a, b| b - a <= 3) {
        let blocks = stretch[0].saturating_sub(1)..raw.len().min(stretch[stretch.len() - 1] + 2);
        find_peaks(&smooth, blocks, (period, length), &mut middles);
    }
    middles.retain(|middle| (0.0..samples.len() as f64).contains(middle));
    let kernel: Vec<f32> =
        (0..=KERNEL_STEPS).map(|step| 1.0 - (TAU * step as f64 / KERNEL_STEPS as f64).cos() as f32).collect();
    let measure = |shift: f64| -> Vec<f32> {
        middles.par_iter().map(|middle| pulse_at(samples, middle + shift, period, &kernel)).collect()
    };
    // A probe may be turned either way. The pulses are where the signal varies most.
    let (peaks, troughs) = (measure(0.0), measure(period / 2.0));
    let roughness = |values: &[f32]| values.windows(2).map(|pair| f64::from(pair[1] - pair[0]).powi(2)).sum::<f64>();
    let values = if roughness(&peaks) >= roughness(&troughs) {
        peaks
    } else {
        middles.iter_mut().for_each(|middle| *middle += period / 2.0);
        troughs.into_iter().map(|value| -value).collect()
    };
    Ok(Cycles { values, middles, noise: Some(of_sample * 1.5 / period as f32) })
}

fn demodulate(samples: &[f32], period: f64, length: usize) -> Vec<Phasor> {
    let turn = |sample: usize| (TAU * (sample as f64 / period).fract()).sin_cos();
    let carrier: Vec<Phasor> = (0..length).map(turn).map(|(sine, cosine)| [cosine as f32, -sine as f32]).collect();
    let of_block = |(block, samples): (usize, &[f32])| {
        let mean = samples.iter().sum::<f32>() / samples.len() as f32;
        let products = samples.iter().zip(&carrier).map(|(sample, wave)| wave.map(|it| it * (sample - mean)));
        let ([real, imaginary], (sine, cosine)) = (products.fold([0.0; 2], add), turn(block * length));
        [real * cosine as f32 + imaginary * sine as f32, imaginary * cosine as f32 - real * sine as f32]
    };
    samples.par_chunks(length).enumerate().map(of_block).collect()
}

fn add(a: Phasor, b: Phasor) -> Phasor {
    [a[0] + b[0], a[1] + b[1]]
}

fn smoothed(raw: &[Phasor], block: usize) -> Phasor {
    let neighbour = |index: usize| raw.get((block + index).checked_sub(SMOOTHING.len() / 2)?);
    let weighted =
        SMOOTHING.iter().enumerate().filter_map(|(index, weight)| Some(neighbour(index)?.map(|it| it * weight)));
    weighted.fold([0.0; 2], add)
}

/// Adds the places at which the clock peaks within `blocks`.
fn find_peaks(smooth: &[Phasor], blocks: Range<usize>, (period, length): (f64, usize), peaks: &mut Vec<f64>) {
    let turns = |block: usize| f64::from(smooth[block][1].atan2(smooth[block][0])) / TAU;
    let mut phase = turns(blocks.start);
    let mut cycle = ((blocks.start * length) as f64 / period + phase).ceil();
    for block in blocks {
        let change = turns(block) - phase;
        phase += change - change.round();
        while (cycle - phase) * period < ((block + 1) * length) as f64 {
            peaks.push((cycle - phase) * period);
            cycle += 1.0;
        }
    }
}

/// The mean of the cycle around `middle`, weighted as a pulse.
fn pulse_at(samples: &[f32], middle: f64, period: f64, kernel: &[f32]) -> f32 {
    let (start, mut sum, mut weights) = (middle - period / 2.0, 0.0, f32::MIN_POSITIVE);
    let (first, step) = (start as usize + 1, (KERNEL_STEPS as f64 / period) as f32);
    let mut place = (first as f64 - start) as f32 * step;
    for sample in samples.get(first..samples.len().min((start + period) as usize + 1)).unwrap_or_default() {
        let weight = kernel[KERNEL_STEPS.min(place as u16 as usize)];
        (sum, weights, place) = (sum + weight * sample, weights + weight, place + step);
    }
    sum / weights
}
