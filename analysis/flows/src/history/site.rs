//! Single instructions of a run, and what can be learnt by going back to them.

use std::collections::BTreeMap;

use sysemu_core::{PAGE_BYTES, Step};
use sysemu_guest::{Frame, Guest, OwnedAddress, Site};
use sysemu_replay::{Point, Recording, ReplayError, Replayer};

use crate::report::Finding;

/// A processor's index, and a physical address in its memory.
pub(crate) type Place = (usize, u64);

/// Makes `site` the moment of `finding`'s birth.
pub(crate) fn set_birth(finding: &mut Finding, site: Site, recording: &Recording) {
    (finding.born, finding.born_ns) = (Some(site.counts.instructions), Some(site.time(recording).0));
}

fn key(site: Site) -> (usize, u64) {
    (site.processor, site.counts.instructions)
}

/// The instruction that gave a byte its content.
#[derive(Clone, Copy)]
pub(crate) struct Write {
    pub site: Site,
    /// The physical address of the page that it read, if it copied a whole page to another.
    pub copied_page: Option<u64>,
}

impl Write {
    pub fn of(step: &Step<'_>) -> Self {
        let copied_page = match step.accesses {
            [from, to] if from.bytes.len() == PAGE_BYTES && to.bytes.len() == PAGE_BYTES => Some(from.physical.0),
            _ => None,
        };
        Self { site: Site::of(step), copied_page }
    }
}

/// What was so just before one instruction.
#[derive(Default)]
struct SiteDetails {
    stack: Vec<Frame>,
    pid: Option<u32>,
    holders: BTreeMap<u64, OwnedAddress>,
}

/// Collects questions about instructions, so that one pass over the run answers all of them.
#[derive(Default)]
pub(crate) struct SiteQueries(BTreeMap<(usize, u64), SiteDetails>);

impl SiteQueries {
    /// Asks for the call stack at `site`, and for who then held the physical address `held`.
    pub fn ask(&mut self, site: Site, held: Option<u64>) {
        self.0.entry(key(site)).or_default().holders.extend(held.map(|address| (address, OwnedAddress::default())));
    }

    /// Visits each site that was asked about.
    pub fn visit(&mut self, replayer: &mut Replayer, guest: &Guest) -> Result<(), ReplayError> {
        for (&(processor, count), details) in &mut self.0 {
            replayer.seek(Point::Instruction { processor, count })?;
            let state = &replayer.machine().processors()[processor].state;
            (details.stack, details.pid) = (guest.call_stack(processor, state), guest.running(processor, state).pid);
            let addresses: Vec<_> = details.holders.keys().copied().collect();
            if !addresses.is_empty() {
                details.holders =
                    addresses.iter().copied().zip(guest.owners_of(processor, state, &addresses)).collect();
            }
        }
        Ok(())
    }

    pub fn stack(&self, site: Site) -> Vec<Frame> {
        self.0.get(&key(site)).map(|details| details.stack.clone()).unwrap_or_default()
    }

    pub fn holder(&self, site: Site, address: u64) -> OwnedAddress {
        self.0.get(&key(site)).and_then(|details| details.holders.get(&address)).cloned().unwrap_or_default()
    }

    /// Makes the instruction at `site` the writer of `finding`.
    pub fn blame(&self, site: Site, finding: &mut Finding) {
        (finding.written_by, finding.writer_pid) =
            (self.stack(site), self.0.get(&key(site)).and_then(|details| details.pid));
    }
}
