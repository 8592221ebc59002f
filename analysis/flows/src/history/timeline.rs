//! The number of tainted bytes over time, in bounded memory.

use sysemu_guest::{Instant, Site};
use sysemu_replay::Recording;

use crate::report::Sample;

/// Past so many samples, they are thinned to at most half.
const MAX_SAMPLES: usize = 8_000;

pub(super) struct Timeline<'a> {
    recording: &'a Recording,
    /// Each with its guest time.
    samples: Vec<(u64, Sample)>,
    last_site: Option<Site>,
    step_ns: u64,
}

impl<'a> Timeline<'a> {
    pub fn new(recording: &'a Recording) -> Self {
        Self { recording, samples: Vec::new(), last_site: None, step_ns: 0 }
    }

    pub fn note(&mut self, site: Site, tainted_bytes: u64) {
        let level = |samples: &[(u64, Sample)]| samples.last().map_or(0, |(_, sample)| sample.tainted_bytes);
        if level(&self.samples) == tainted_bytes {
            return;
        }
        // No moment lies within an instruction.
        if self.last_site.replace(site) == Some(site) {
            self.samples.pop();
        }
        // Motes take turns, so one may be a little behind the last.
        let time = site.time(self.recording).0.max(self.samples.last().map_or(0, |(time, _)| *time));
        let at = Instant { instructions: site.counts.instructions, seconds: time as f64 / 1e9 };
        self.samples.push((time, Sample { at, tainted_bytes }));
        if self.samples.len() > MAX_SAMPLES {
            self.thin();
            while self.samples.len() > MAX_SAMPLES / 2 {
                self.step_ns = (2 * self.step_ns).max(1);
                self.thin();
            }
            self.last_site = None;
        }
    }

    /// Keeps the peak of each step, and the level at which it ends.
    fn thin(&mut self) {
        let step = self.step_ns;
        if step == 0 {
            return;
        }
        let stretches = self.samples.chunk_by(|(one, _), (next, _)| one / step == next / step);
        let kept = stretches.flat_map(|it| [it.iter().max_by_key(|(_, sample)| sample.tainted_bytes), it.last()]);
        self.samples = kept.flatten().copied().collect();
        self.samples.dedup();
    }

    /// The samples, and the length of the steps to which they were thinned.
    pub fn finish(self) -> (Vec<Sample>, u64) {
        (self.samples.into_iter().map(|(_, sample)| sample).collect(), self.step_ns)
    }
}
