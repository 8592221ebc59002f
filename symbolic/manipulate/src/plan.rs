//! Solves one frame against the target's present state.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Error, Result};
use sysemu_core::{Control, Input, Interest, Nanos, PhysAddr, Probe, State, Step};
use sysemu_symbolic::{
    DecisionKind, Expr, FrameReader, Limits, Model, Novelty, Path, Scratch, Shadow, Snapshot, Summary, Worker,
    mac_header_bytes, search,
};

use crate::air::{Frame, Schedule, run_schedule};

/// The variants of one frame that are tried. If that is not all, the verdict cannot be `resisted`.
const MAX_RUNS: u64 = 256;

/// Bytes of a frame, counted from its frame control field, or of a message on a socket.
#[derive(Clone, Debug)]
pub struct Fields(Vec<RangeInclusive<usize>>);

impl Fields {
    pub(crate) fn contains(&self, offset: usize) -> bool {
        self.0.iter().any(|range| range.contains(&offset))
    }

    pub(crate) fn lie_within(&self, length: usize) -> bool {
        self.0.iter().all(|range| *range.end() < length)
    }
}

impl FromStr for Fields {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
            (!range.is_empty()).then_some(range)
        };
        let ranges: Vec<_> =
            text.split(',').map(range).collect::<Option<_>>().context("write offsets such as 10,12-15")?;
        Ok(Self(ranges))
    }
}

pub struct Planner {
    pub target: usize,
    pub statement: BTreeSet<u64>,
    /// Without them, all that follows the MAC header may change.
    pub fields: Option<Fields>,
    /// The parts of the target's memory that the adversary does not know. It takes them to be zero.
    pub hidden: Vec<Range<u64>>,
    /// How long after a frame the statement counts as its effect.
    pub window: Duration,
    pub limits: Limits,
}

/// A frame that has the statement run more often.
pub struct Rewrite {
    pub body: Vec<u8>,
    /// The branches on the frame that lead to the statement.
    pub branches: Vec<u64>,
}

impl Planner {
    /// `present` is the network at the frame's deadline, and `inputs` are what the host does from then on.
    pub fn solve(
        &self,
        workers: &mut [Worker<Scratch>],
        (present, inputs): (&Snapshot, &Schedule),
        frame: &Frame,
        position: [i32; 3],
    ) -> Result<(Option<Rewrite>, Summary)> {
        let header = mac_header_bytes(&frame.body);
        let is_free = |at: usize| self.fields.as_ref().map_or(at >= header, |it| it.contains(at));
        let end = Nanos(frame.end().0.saturating_add(Nanos::from(self.window).0));

        let run = |scratch: &mut Scratch, model: &Model| {
            let machine = scratch.restore(present)?;
            FrameReader::prepare(machine);
            for range in &self.hidden {
                let zeros = vec![0; (range.end - range.start) as usize];
                machine.memories_mut()[self.target].write(PhysAddr(range.start), &zeros);
            }
            let byte = |at: usize| {
                let byte = Expr::variable(at as u64, 8, model);
                if is_free(at) { byte } else { byte.concrete() }
            };
            let reader = FrameReader::new(&Expr::constant(8, frame.body.len() as u8), (0..frame.body.len()).map(byte));
            let mut tracer =
                Tracer { planner: self, shadow: Shadow::new(Path::default()), reader, hits: 0, decided: 0 };
            let mut all: Vec<(Nanos, Input)> = frame.replacement(&bytes_of(model), position);
            all.extend(inputs.iter().take_while(|(time, _)| *time <= end).cloned());
            all.sort_by_key(|(time, _)| *time);
            run_schedule(machine, &all, end, Some(&mut tracer));
            Ok((tracer.shadow.path, (tracer.hits, tracer.decided)))
        };
        best_variant(workers, &frame.body, self.limits, run)
    }
}

pub fn bytes_of(model: &Model) -> Vec<u8> {
    model.values().map(|&byte| byte as u8).collect()
}

/// Looks for the variant of `honest` that has the statement run most often. `run` gets a variable for each byte, and
/// returns how often it ran, and how many decisions came before the first time.
pub fn best_variant<S: Send>(
    workers: &mut [Worker<S>],
    honest: &[u8],
    limits: Limits,
    run: impl Fn(&mut S, &Model) -> Result<(Path, (u64, usize))> + Sync,
) -> Result<(Option<Rewrite>, Summary)> {
    let honest: Model = (0..).zip(honest.iter().map(|&byte| byte.into())).collect();
    // The first run is of the honest frame. Of two that do as well, the one with fewer changes is the better.
    let (mut best, mut rewrite) = (None, None);
    let judge = |model: &Model, path: &Path, (hits, decided): (u64, usize)| {
        let score = (hits, model.iter().filter(|&(at, byte)| honest.get(at) == Some(byte)).count());
        if best.is_some_and(|best| score <= best) {
            return Novelty::Nothing;
        }
        let branches =
            path.decisions[..decided].iter().filter(|it| it.kind == DecisionKind::Branch).map(|it| it.origin);
        rewrite = best.replace(score).map(|_| Rewrite { body: bytes_of(model), branches: branches.collect() });
        Novelty::New
    };
    let summary = search(workers, honest.clone(), Limits { runs: Some(MAX_RUNS), ..limits }, run, judge)?;
    Ok((rewrite, summary))
}

struct Tracer<'a> {
    planner: &'a Planner,
    shadow: Shadow,
    reader: FrameReader,
    hits: u64,
    /// How many decisions came before the first hit.
    decided: usize,
}

impl Probe for Tracer<'_> {
    fn interest(&self, processor: usize) -> Interest {
        let is_target = processor == self.planner.target;
        Interest { every_instruction: is_target, interrupts: is_target, ..Interest::default() }
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        if self.reader.has_been_read() && self.planner.statement.contains(&step.pc) {
            self.decided = if self.hits == 0 { self.shadow.path.decisions.len() } else { self.decided };
            self.hits += 1;
        }
        self.shadow.path.origin = step.pc;
        self.shadow.before(step, state);
        Control::Continue
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let input = step.accesses.iter().fold(None, |found, access| self.reader.follow(access).or(found));
        self.shadow.after(step, state, input);
        Control::Continue
    }
}
