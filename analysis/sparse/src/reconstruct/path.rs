//! Gathers the settled legs into a report, and picks the logging that would decide what is open.

use std::collections::BTreeMap;

use super::history::{Fork, Settled};
use super::report::{Ambiguity, BlockCount, Ending, Executed, Reconstruction};
use crate::log::{Epoch, Event, Log};
use crate::map::Map;
use crate::program::{Place, Program};

/// The answer so far.
pub struct Path<'a> {
    program: &'a Program<'a>,
    map: &'a Map,
    /// By block, over the whole trace.
    counts: BTreeMap<u16, u64>,
    ambiguities: BTreeMap<u16, Ambiguity>,
    last_block: Option<u16>,
    result: Reconstruction,
}

impl<'a> Path<'a> {
    pub fn new(program: &'a Program<'a>, map: &'a Map, log: &Log) -> Self {
        let mut counts = BTreeMap::new();
        for tally in log.epochs.iter().flat_map(|epoch| &epoch.tallies) {
            *counts.entry(tally.block).or_default() += u64::from(tally.count);
        }
        Self { program, map, counts, ambiguities: BTreeMap::new(), last_block: None, result: Default::default() }
    }

    fn place(&self, block: u16) -> Place {
        self.program.place(self.map.blocks[usize::from(block)])
    }

    /// Logging either side of a branch decides it, so the rarer one is the cheaper.
    fn log_rarest(&mut self, blocks: &[u16]) -> Option<u16> {
        let rarest = *blocks.iter().min_by_key(|block| self.counts.get(block))?;
        self.result.log.insert(self.map.blocks[usize::from(rarest)]);
        Some(rarest)
    }

    /// For an epoch that cannot be searched. A side that ran only once is placed by its time.
    pub fn log_open_choices(&mut self, epoch: &Epoch) {
        let repeats = |block: &u16| epoch.tallies.iter().any(|tally| tally.block == *block && tally.count > 1);
        for sides in self.map.choices.iter().filter(|sides| sides.iter().all(repeats)) {
            self.log_rarest(sides);
        }
    }

    pub fn extend(&mut self, (legs, forks): (Vec<Settled>, Vec<Fork>), certain_only: bool) {
        let mut starts = vec![self.result.sequence.len()];
        for Settled { block, instructions, is_certain } in
            legs.into_iter().take_while(|it| it.is_certain || !certain_only)
        {
            let executed = |copy| Executed { address: self.map.origins[&copy], copy, is_certain };
            self.result.sequence.extend(instructions.into_iter().map(executed));
            starts.push(self.result.sequence.len());
            self.last_block = block.or(self.last_block);
        }
        for Fork { depth, blocks } in forks {
            let Some(block) = self.log_rarest(&blocks) else { continue };
            let (log, first_instruction) = (self.place(block), starts[depth.min(starts.len() - 1)]);
            self.ambiguities
                .entry(block)
                .or_insert(Ambiguity { log, first_instruction, occurrences: 0 })
                .occurrences += 1;
        }
    }

    pub fn finish(mut self, log: &Log, ending: Ending) -> Reconstruction {
        if !self.result.log.is_empty() {
            self.result.log.extend(&self.map.logged);
        }
        let uncertain_instructions = self.result.sequence.iter().filter(|it| !it.is_certain).count();
        let events = log.epochs.iter().flat_map(|epoch| &epoch.events);
        let is_whole = matches!(ending, Ending::Complete | Ending::FlashFull);
        Reconstruction {
            exact: is_whole && uncertain_instructions == 0 && self.ambiguities.is_empty(),
            instructions: self.result.sequence.len(),
            uncertain_instructions,
            interrupts: events.filter(|(_, event)| matches!(event, Event::Interrupt { .. })).count(),
            snapshots: log.epochs.len(),
            trace_bytes: log.bytes,
            ending,
            last_block: self.last_block.map(|block| self.place(block)),
            blocks: self.counts.iter().map(|(&block, &count)| BlockCount { block: self.place(block), count }).collect(),
            ambiguities: self.ambiguities.into_values().collect(),
            ..self.result
        }
    }
}
