//! Runs a network again, with the adversary's frames rewritten.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

use anyhow::Result;
use sysemu_core::{Channel, Input, Nanos, Stop};
use sysemu_micaz::Control;
use sysemu_replay::{Action, Recorder, Recording};
use sysemu_symbolic::{Gap, Snapshot, Summary, Worker};

use crate::air::{Lookahead, new_scratch};
use crate::plan::{Planner, Rewrite};
use crate::report::Field;

/// What has been done to frames, over all seeds.
#[derive(Default)]
pub struct Tally {
    /// The adversary's frames that have reached the target.
    pub frames: u64,
    pub rewritten: u64,
    /// Those of which not every variant was tried.
    pub unsolved: u64,
    pub fields: BTreeMap<usize, Field>,
    pub paths: BTreeSet<Vec<u64>>,
    pub gaps: BTreeSet<(Gap, u64)>,
    pub has_timed_out: bool,
}

impl Tally {
    /// Notes how a frame was solved, and returns what is to be sent in its place.
    pub fn add(&mut self, honest: &[u8], rewrite: Option<Rewrite>, summary: Summary) -> Option<Vec<u8>> {
        self.has_timed_out |= summary.has_timed_out;
        self.unsolved += u64::from(!summary.is_exhaustive());
        self.gaps.extend(summary.gaps);
        let rewrite = rewrite?;
        self.rewritten += 1;
        for (offset, (&from, &to)) in honest.iter().zip(&rewrite.body).enumerate().filter(|(_, (a, b))| a != b) {
            self.fields.entry(offset).or_insert(Field { offset, frames: 0, from, to }).frames += 1;
        }
        self.paths.insert(rewrite.branches);
        Some(rewrite.body)
    }
}

pub struct Attack<'a> {
    pub planner: &'a Planner,
    pub adversary: usize,
    pub position: [i32; 3],
    pub recorder: Recorder,
    /// What the host has yet to do.
    pub inputs: VecDeque<(Nanos, Input)>,
}

/// What the host did in a run, but for the seed, which a new run gives itself.
pub fn inputs_of(recording: &Recording) -> Result<VecDeque<(Nanos, Input)>> {
    let mut inputs = VecDeque::new();
    for entry in recording.entries() {
        let entry = entry?;
        match entry.action {
            Action::Input { channel, bytes, .. } if channel != Channel::Entropy => {
                inputs.push_back((entry.moment.time, Input { processor: entry.moment.processor, channel, bytes }));
            }
            _ => {}
        }
    }
    Ok(inputs)
}

impl Attack<'_> {
    pub fn run(mut self, end: Nanos, jobs: usize, tally: &mut Tally) -> Result<()> {
        let description = self.recorder.description().clone();
        let mut workers: Vec<_> =
            (0..jobs).map(|_| new_scratch(&description).map(Worker::new)).collect::<Result<_>>()?;
        let (mut lookahead, mut earliest) = (Lookahead::new(&description)?, Nanos(0));
        while let Some(frame) = lookahead.next_frame(
            self.recorder.machine(),
            self.inputs.make_contiguous(),
            self.adversary,
            (earliest, end),
        )? {
            tally.has_timed_out |= Instant::now() >= self.planner.limits.deadline;
            if tally.has_timed_out {
                break;
            }
            earliest = frame.id.start;
            let is_too_late = self.recorder.machine().now() > frame.deadline();
            self.advance(frame.deadline())?;
            if !frame.receivers.contains(&self.planner.target) {
                continue;
            }
            tally.frames += 1;
            if is_too_late {
                tally.unsolved += 1;
                continue;
            }
            let present = (&Snapshot::of(self.recorder.machine()), &*self.inputs.make_contiguous());
            let (rewrite, mut summary) = self.planner.solve(&mut workers, present, &frame, self.position)?;
            // What the target passes on to its radio or its serial line decides nothing in it.
            summary.gaps.retain(|(gap, _)| *gap != Gap::Device);
            let Some(body) = tally.add(&frame.body, rewrite, summary) else { continue };
            let position = self.position;
            self.inputs.extend(frame.replacement(&body, position));
            self.inputs.make_contiguous().sort_by_key(|(time, _)| *time);
            self.advance(frame.id.start)?;
        }
        self.advance(end)?;
        Ok(self.recorder.finish()?)
    }

    fn advance(&mut self, end: Nanos) -> Result<()> {
        loop {
            let next = self.inputs.pop_front_if(|(time, _)| *time <= end);
            while self.recorder.run(next.as_ref().map_or(end, |it| it.0), None)? == Stop::Device {}
            self.recorder.take_output();
            let Some((_, input)) = next else { return Ok(()) };
            let is_control = input.channel == Channel::Control && input.processor == self.adversary;
            if let Some(Control::Move(position)) = Control::from_bytes(&input.bytes).filter(|_| is_control) {
                self.position = position;
            }
            self.recorder.input(input, None)?;
        }
    }
}
