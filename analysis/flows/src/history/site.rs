//! Single instructions of a run, and what can be learnt by going back to them.

use std::collections::BTreeMap;

use sysemu_core::{Control, Interest, Nanos, PAGE_BYTES, Probe, State, Step};
use sysemu_guest::{Frame, Guest, OwnedAddress, Site};
use sysemu_replay::{Point, Recording, ReplayError, Replayer};

use crate::report::Finding;

/// Longer than any one instruction takes.
const PAST_INSTRUCTION_NS: u64 = 2_000;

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
struct SiteDetails {
    site: Site,
    is_visited: bool,
    stack: Vec<Frame>,
    pid: Option<u32>,
    holders: BTreeMap<u64, OwnedAddress>,
}

impl SiteDetails {
    fn read(&mut self, guest: &Guest, state: &State) {
        let processor = self.site.processor;
        (self.stack, self.pid) = (guest.call_stack(processor, state), guest.running(processor, state).pid);
        let addresses: Vec<_> = self.holders.keys().copied().collect();
        if !addresses.is_empty() {
            self.holders = addresses.iter().copied().zip(guest.owners_of(processor, state, &addresses)).collect();
        }
        self.is_visited = true;
    }
}

/// Reads the details of sites as a run passes them.
struct SiteProbe<'a> {
    guest: &'a Guest,
    sites: &'a mut BTreeMap<(usize, u64), SiteDetails>,
}

impl Probe for SiteProbe<'_> {
    fn interest(&self, index: usize) -> Interest {
        let sites = self.sites.range((index, 0)..=(index, u64::MAX)).map(|(_, details)| details);
        Interest { addresses: sites.filter(|it| !it.is_visited).map(|it| it.site.pc).collect(), ..Interest::default() }
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        self.sites.get_mut(&key(Site::of(step))).into_iter().for_each(|details| details.read(self.guest, state));
        Control::Continue
    }
}

/// Collects questions about instructions, so that one pass over the run answers all of them.
#[derive(Default)]
pub(crate) struct SiteQueries(BTreeMap<(usize, u64), SiteDetails>);

impl SiteQueries {
    /// Asks for the call stack at `site`, and for who then held the physical address `held`.
    pub fn ask(&mut self, site: Site, held: Option<u64>) {
        let new = || SiteDetails { site, is_visited: false, stack: Vec::new(), pid: None, holders: BTreeMap::new() };
        let holders = &mut self.0.entry(key(site)).or_insert_with(new).holders;
        holders.extend(held.map(|address| (address, OwnedAddress::default())));
    }

    /// Visits each site that was asked about.
    pub fn visit(&mut self, replayer: &mut Replayer, guest: &Guest) -> Result<(), ReplayError> {
        if guest.processor_count() > 1 {
            self.visit_in_passing(replayer, guest)?;
        }
        for details in self.0.values_mut().filter(|details| !details.is_visited) {
            replayer.seek(details.site.point())?;
            details.read(guest, &replayer.machine().processors()[details.site.processor].state);
        }
        Ok(())
    }

    /// A seek to one mote's instruction leaves the others past theirs, and would replay the network once for each.
    fn visit_in_passing(&mut self, replayer: &mut Replayer, guest: &Guest) -> Result<(), ReplayError> {
        let recording = replayer.recording().clone();
        let mut latest = BTreeMap::new();
        for SiteDetails { site, .. } in self.0.values() {
            let time = latest.entry(recording.checkpoint_before(site.point())).or_default();
            *time = site.time(&recording).0.max(*time);
        }
        for (checkpoint, time) in latest {
            replayer.seek(recording.checkpoints()[checkpoint].position.point())?;
            let mut probe = SiteProbe { guest, sites: &mut self.0 };
            replayer.run_to(Point::time(Nanos(time + PAST_INSTRUCTION_NS)), Some(&mut probe))?;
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
