//! A simulated probe and oscilloscope, with noise, a limited bandwidth, an unknown gain and a clock of its own.

use std::f64::consts::TAU;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand_distr::{Distribution, StandardNormal};

use crate::execution::Execution;
use crate::signal::CLOCK_HZ;

/// The corner of the low-pass filter, as a share of the chip's clock.
const BANDWIDTH: f64 = 0.8;
/// The most by which the two clocks differ.
const DRIFT: f64 = 100e-6;
/// The gain and the phase also wander: by so much, and over so many cycles.
const GAIN_WANDER: (f64, f64) = (0.02, 150_000.0);
const PHASE_WANDER: (f64, f64) = (0.3, 40_000.0);
/// The wandering is worked out once for so many samples.
const STRIDE: u64 = 256;
const PULSE_STEPS: usize = 1024;
/// How many levels the signal's power is measured on, at most.
const MEASURED_LEVELS: usize = 1 << 16;

pub struct Receiver {
    samples_per_cycle: f64,
    /// The variance of the signal while the chip is awake, over that of the noise.
    ratio: f64,
    seed: u64,
    gain: f64,
    offset: f32,
    drift: f64,
    /// Of the first sample, and of the two wanderings.
    phases: [f64; 3],
}

impl Receiver {
    /// `rate` is in samples a second.
    pub fn new(rate: f64, snr_db: f64, seed: u64) -> Self {
        Self::for_purpose("emit", rate, snr_db, seed)
    }

    /// Two purposes never share their noise, whatever the seeds.
    pub(crate) fn for_purpose(purpose: &str, rate: f64, snr_db: f64, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(xxhash_rust::xxh3::xxh3_64_with_seed(purpose.as_bytes(), seed));
        let mut around_zero = || 2.0 * random.f64() - 1.0;
        let (gain, offset, drift) = (50.0 * around_zero().exp2(), 500.0 * around_zero() as f32, DRIFT * around_zero());
        let (phases, seed) = ([(); 3].map(|()| random.f64()), random.u64(..));
        Self { samples_per_cycle: rate / CLOCK_HZ, ratio: 10f64.powf(snr_db / 10.0), seed, gain, offset, drift, phases }
    }

    /// The chip's time at a sample, in cycles.
    pub(crate) fn cycle_at(&self, sample: f64) -> f64 {
        let (nominal, (amount, period)) = (sample / self.samples_per_cycle, PHASE_WANDER);
        let wander = |cycles: f64| amount * (TAU * (cycles / period + self.phases[1])).sin();
        nominal * (1.0 + self.drift) + wander(nominal) - wander(0.0) + self.phases[0] - 1.0
    }

    pub fn sample_count(&self, execution: &Execution) -> u64 {
        self.count_for(execution.cycles())
    }

    fn count_for(&self, cycles: u64) -> u64 {
        ((cycles + 2) as f64 * self.samples_per_cycle / (1.0 + self.drift)) as u64
    }

    /// There are [`sample_count`](Self::sample_count) of them.
    pub fn samples(&self, execution: &Execution) -> impl Iterator<Item = f32> {
        self.receive(&execution.levels, execution.all_levels(), execution.cycles())
    }

    /// `awake` are those of the `levels` that decide how loud the noise is.
    pub(crate) fn receive(
        &self,
        awake: &[f32],
        levels: impl Iterator<Item = f32>,
        cycles: u64,
    ) -> impl Iterator<Item = f32> {
        let spread = awake.chunks(64).step_by(awake.len().div_ceil(MEASURED_LEVELS).max(1));
        let measured: Vec<f32> = spread.flatten().copied().collect();
        let clean: Vec<f32> = self.noiseless(measured.iter().copied(), measured.len() as u64).collect();
        let mean = clean.iter().map(|&it| f64::from(it)).sum::<f64>() / clean.len().max(1) as f64;
        let power = clean.iter().map(|&it| (f64::from(it) - mean).powi(2)).sum::<f64>() / clean.len().max(1) as f64;
        let (deviation, mut random) = ((power / self.ratio).sqrt() as f32, SmallRng::seed_from_u64(self.seed));
        self.noiseless(levels, cycles).map(move |sample| {
            let noise: f32 = StandardNormal.sample(&mut random);
            sample + self.offset + deviation * noise
        })
    }

    /// Each cycle is a pulse as high as its level.
    fn noiseless(&self, mut levels: impl Iterator<Item = f32>, cycles: u64) -> impl Iterator<Item = f32> {
        let pulse: Vec<f32> =
            (0..PULSE_STEPS).map(|step| 1.0 - (TAU * step as f64 / PULSE_STEPS as f64).cos() as f32).collect();
        let smoothing = 1.0 - (-TAU * BANDWIDTH / self.samples_per_cycle).exp() as f32;
        let (mut time, mut step, mut gain, mut filtered) = (0.0, 0.0, 0.0, 0.0);
        // The cycle that `level` is of ends at `end`.
        let (mut level, mut end) = (0.0, 0.0);
        (0..self.count_for(cycles)).map(move |sample| {
            if sample % STRIDE == 0 {
                time = self.cycle_at(sample as f64);
                step = (self.cycle_at((sample + STRIDE) as f64) - time) / STRIDE as f64;
                gain =
                    (self.gain * (1.0 + GAIN_WANDER.0 * (TAU * (time / GAIN_WANDER.1 + self.phases[2])).sin())) as f32;
            }
            while time >= end {
                (level, end) = (levels.next().unwrap_or(0.0), end + 1.0);
            }
            filtered += smoothing
                * (level * pulse[((time + 1.0 - end) * PULSE_STEPS as f64) as usize % PULSE_STEPS] - filtered);
            // Left to decay, it would become subnormal, which is slow.
            filtered = if filtered < 1e-6 { 0.0 } else { filtered };
            time += step;
            gain * filtered
        })
    }
}
