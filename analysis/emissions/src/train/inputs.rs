//! The first strategy: the whole firmware runs from its reset, and only its inputs are free.

use sysemu_core::{Channel, Input, Machine, Nanos};
use sysemu_micaz::{MAX_BODY_BYTES, Reading};

use super::bench::{Bench, Values};
use super::samples::Samples;
use crate::execution::{Stopped, Stops};

/// Inputs are topped up this often, and a frame arrives once in so many times.
const SLICE: u64 = 1_000_000;
const SLICES_PER_FRAME: u64 = 20;
/// A run ends after so many cycles awake with no new window. The first outlasts TinyOS's calibration at boot.
const FIRST_PATIENCE: u64 = 10_000_000;
const PATIENCE: u64 = 60_000;
/// The generated runs after the first share so many cycles, and are at most so many.
const BUDGET: u64 = 3_000_000;
const RUNS: usize = 300;
const CASE_BYTES: usize = 96;
/// A data frame to everyone, as TinyOS and the examples send it.
const FRAME_HEADER: [u8; 10] = [0x41, 0x88, 0, 0x22, 0, 0xff, 0xff, 1, 0, 0x3f];

/// Where the bytes of a case go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaseInput {
    Serial,
    /// They are one frame, without its length and its checksum.
    Radio,
    /// Each two are a reading, low byte first.
    Adc,
}

pub struct WholeRuns<'a, 'b> {
    pub bench: &'a mut Bench,
    pub samples: &'a mut Samples<'b>,
    /// The longest that a run lasts.
    pub time: Nanos,
}

impl WholeRuns<'_, '_> {
    /// Runs the given cases, and then cases of its own, each a change of one that found something. Returns how many ran.
    pub fn run_all(&mut self, given: &[Vec<u8>], input: Option<CaseInput>, values: &mut Values) -> usize {
        let (mut fruitful, mut spent, mut runs) = (Vec::new(), 0, given.len() + 1);
        let fresh = |values: &mut Values| (0..CASE_BYTES).map(|_| values.byte()).collect::<Vec<u8>>();
        // A given case gets the time that the firmware was seen to need before it does anything new.
        let (_, _, longest_wait) = self.run(&fresh(values), None, FIRST_PATIENCE);
        for case in given {
            for kind in [CaseInput::Serial, CaseInput::Radio, CaseInput::Adc]
                .into_iter()
                .filter(|&kind| input.is_none_or(|it| it == kind))
            {
                self.run(case, Some(kind), PATIENCE + longest_wait);
            }
            fruitful.extend((!case.is_empty()).then(|| case.clone()));
        }
        while spent < BUDGET && runs <= given.len() + RUNS {
            let mut case = values
                .random
                .choice(&fruitful)
                .filter(|_| values.random.bool())
                .cloned()
                .unwrap_or_else(|| fresh(values));
            for _ in 0..values.random.usize(1..8) {
                let place = values.random.usize(..case.len());
                case[place] = values.byte();
            }
            let (found, cycles, _) = self.run(&case, None, PATIENCE);
            fruitful.extend((found > 0).then_some(case));
            (spent, runs) = (spent + cycles, runs + 1);
        }
        runs
    }

    /// With no one `input`, the bytes go to all, over and over. Returns the new windows, the cycles awake, and the most
    /// of those that passed before a new window.
    fn run(&mut self, case: &[u8], input: Option<CaseInput>, patience: u64) -> (usize, u64, u64) {
        let feeds = |kind| input.is_none_or(|only| only == kind);
        let stream = |kind| {
            case.iter().copied().cycle().take(if input.is_none() {
                usize::MAX
            } else if feeds(kind) {
                case.len()
            } else {
                0
            })
        };
        let (mut serial, mut readings, mut payloads) =
            (stream(CaseInput::Serial), stream(CaseInput::Adc), stream(CaseInput::Radio));
        self.bench.reset(&[0; 4096]);
        self.samples.end_run();
        let mut tracer = self.bench.tracer(Stops { after_adc_reading: true, ..Stops::default() });
        tracer.stopped = Some(Stopped::AdcReading);
        let (mut found, mut cycles, mut stale, mut longest_wait, mut slice) = (0, 0, 0, 0, 1);
        while stale < patience && (slice - 1) * SLICE < self.time.0 {
            let network = &mut self.bench.network;
            let is_starved = network.unread_input(0, Channel::Serial) < CASE_BYTES;
            let mut give = |channel, bytes| network.input(&Input { processor: 0, channel, bytes }, 0);
            if is_starved {
                give(Channel::Serial, serial.by_ref().take(CASE_BYTES).collect());
            }
            if tracer.stopped.is_some()
                && let Some(low) = readings.next()
            {
                let steps = u16::from_le_bytes([low, readings.next().unwrap_or(0)]) % 1024;
                give(Channel::Adc, (0..8).flat_map(|channel| Reading::Sensor { channel, steps }.to_bytes()).collect());
            }
            if tracer.stopped.is_none() && slice % SLICES_PER_FRAME == 0 && feeds(CaseInput::Radio) {
                let length = payloads.next().unwrap_or(0) % 24;
                let made_up = FRAME_HEADER.into_iter().chain(payloads.by_ref().take(length.into()));
                give(
                    Channel::Radio,
                    if input.is_some() {
                        case.iter().copied().take(MAX_BODY_BYTES).collect()
                    } else {
                        made_up.collect()
                    },
                );
            }
            let goes_on = self.bench.run(Nanos(slice * SLICE), &mut tracer);
            slice += u64::from(tracer.stopped.is_none());
            let (awake, new) =
                (tracer.execution.awake_cycles(), self.samples.add(std::mem::take(&mut tracer.execution)));
            longest_wait = longest_wait.max(if new > 0 { stale } else { 0 });
            (found, cycles, stale) = (found + new, cycles + awake, if new > 0 { 0 } else { stale + awake });
            if !goes_on {
                break;
            }
        }
        (found, cycles, longest_wait)
    }
}
