//! Changes a frame on the air, with nothing but the inputs that a network has.
//!
//! The sender is taken out of range for the instant in which it begins. The other frame is then injected, at the same
//! time, into each mote that the first would have reached. So all hear the same one, and the run is an ordinary recording.

use std::sync::mpsc::Receiver;

use anyhow::{Context, Result};
use sysemu_core::{Channel, Input, Machine, Nanos, Probe, Stop, Until};
use sysemu_micaz::{Control, Event, FrameId, MoteEventKind, Network, ReceiveOutcome, checksum};
use sysemu_replay::{Description, Engine};
use sysemu_symbolic::{Scratch, Snapshot};

/// A radio is told to send at most this long before its preamble begins.
const LEAD: u64 = 200_000;
/// One byte on the air. An injected frame begins that long after its input.
const BYTE_TIME: u64 = 32_000;
/// The preamble, the delimiter, the length and the checksum.
const FRAMING_BYTES: u64 = 8;
const OUT_OF_RANGE: [i32; 3] = [0, 0, 1_000_000_000];
const SLICE: u64 = 5_000_000;

/// Inputs with their times, in order.
pub type Schedule = [(Nanos, Input)];

/// A frame that is yet to be sent.
pub struct Frame {
    pub id: FrameId,
    /// Without the length and the checksum.
    pub body: Vec<u8>,
    /// The motes that its link does not lose it to.
    pub hearers: Vec<usize>,
    /// Those of them that get it whole.
    pub receivers: Vec<usize>,
}

impl Frame {
    /// The last moment at which it can be replaced.
    pub fn deadline(&self) -> Nanos {
        Nanos(self.id.start.0.saturating_sub(LEAD))
    }

    pub fn end(&self) -> Nanos {
        Nanos(self.id.start.0 + (self.body.len() as u64 + FRAMING_BYTES) * BYTE_TIME)
    }

    /// The inputs that put `body` in its place. Its sender is at `position`.
    pub fn replacement(&self, body: &[u8], position: [i32; 3]) -> Vec<(Nanos, Input)> {
        let moving =
            |to| Input { processor: self.id.mote, channel: Channel::Control, bytes: Control::Move(to).to_bytes() };
        let injection = |&processor| Input { processor, channel: Channel::Radio, bytes: body.into() };
        let later = self.hearers.iter().map(injection).chain([moving(position)]);
        let later = later.map(|input| (Nanos(self.id.start.0.saturating_sub(BYTE_TIME)), input));
        [(self.deadline(), moving(OUT_OF_RANGE))].into_iter().chain(later).collect()
    }
}

/// Runs to `end`, with those of `inputs` that are due by then. Returns the others, unless the network has halted.
pub fn run_schedule<'s>(
    machine: &mut dyn Machine,
    mut inputs: &'s Schedule,
    end: Nanos,
    mut probe: Option<&mut dyn Probe>,
) -> Option<&'s Schedule> {
    loop {
        let next = inputs.first().filter(|(time, _)| *time <= end);
        match (machine.run(Until::time(next.map_or(end, |it| it.0)), probe.as_deref_mut()), next) {
            (Stop::Halt(_), _) => return None,
            (Stop::Limit, None) => return Some(inputs),
            (Stop::Limit, Some((_, input))) => {
                machine.input(input, 0);
                inputs = &inputs[1..];
            }
            (Stop::Probe | Stop::Device, _) => {}
        }
    }
}

pub fn new_scratch(description: &Description) -> Result<Scratch> {
    Ok(Scratch::new(description.build(Engine::Jit)?))
}

/// Runs ahead of the real network, to learn what a mote will send.
pub struct Lookahead {
    scratch: Scratch,
    events: Receiver<Event>,
}

impl Lookahead {
    pub fn new(description: &Description) -> Result<Self> {
        let scratch = new_scratch(description)?;
        let events = Network::of(&*scratch.machine).context("this needs a network of motes")?.observe();
        Ok(Self { scratch, events })
    }

    /// The first whole frame that `sender` begins after `earliest`, if there is one before `end`.
    pub fn next_frame(
        &mut self,
        present: &dyn Machine,
        mut inputs: &Schedule,
        sender: usize,
        (earliest, end): (Nanos, Nanos),
    ) -> Result<Option<Frame>> {
        self.scratch.restore(&Snapshot::of(present))?;
        self.events.try_iter().for_each(drop);
        let (mut found, mut heard) = (None::<Frame>, Vec::new());
        // One more slice lets every mote hear the end of the frame.
        let mut is_last = false;
        while !is_last {
            let until = Nanos(self.scratch.machine.now().0 + SLICE);
            let rest = run_schedule(&mut *self.scratch.machine, inputs, until, None);
            (is_last, inputs) = (found.is_some() || rest.is_none() || until >= end, rest.unwrap_or_default());
            self.scratch.machine.take_output();
            for Event { mote, what, .. } in self.events.try_iter() {
                match what {
                    MoteEventKind::Sent { frame, bytes, .. } if frame.mote == sender && !frame.injected => {
                        let is_whole = bytes.len() > 2 && checksum(bytes.iter().copied()) == 0;
                        if is_whole && frame.start > earliest && found.is_none() {
                            found = Some(Frame {
                                id: frame,
                                body: bytes[..bytes.len() - 2].into(),
                                hearers: Vec::new(),
                                receivers: Vec::new(),
                            });
                        }
                    }
                    MoteEventKind::Heard { frame, fate, .. }
                        if frame.mote == sender && fate != ReceiveOutcome::Loss =>
                    {
                        heard.push((frame, mote, fate));
                    }
                    _ => {}
                }
            }
        }
        let Some(frame) = found.filter(|it| it.end() < end) else { return Ok(None) };
        heard.retain(|it| it.0 == frame.id);
        let receivers = heard.iter().filter(|it| it.2 == ReceiveOutcome::Delivered).map(|it| it.1).collect();
        Ok(Some(Frame { hearers: heard.iter().map(|it| it.1).collect(), receivers, ..frame }))
    }
}
