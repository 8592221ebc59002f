//! Follows one tainted byte back to its source.
//!
//! A watch finds the write that made the byte. The instructions just before that write are then followed one by one,
//! which shows the read that its data came from, and so the next byte to ask about.

mod provenance;

use std::ops::Range;

use sysemu_core::{MemoryAccess, PAGE_BYTES};
use sysemu_replay::{Point, ReplayError, Replayer};

use crate::forms::carve;
use crate::history::{SiteQueries, contents, last_writes, set_birth};
use crate::report::{Chain, Finding, Link, Origin, Step};
use crate::scanner::{Scanner, clusters_in};
use provenance::{Access, Flow, Provenance};
use sysemu_guest::{OwnedAddress, Site};

/// How many instructions before a write are followed: more each time that its data proves older.
const WINDOWS: [u64; 3] = [20_000, 400_000, 8_000_000];
/// A cipher's state passes through memory once a round, so a chain may be very long.
const MAX_LINKS: usize = 1_000;

/// One tainted byte in memory, and the instruction that put it there, unless a device did.
struct Hop {
    physical: u64,
    write: Option<Site>,
    step: Step,
    /// An instruction before which the byte was there.
    used: Point,
}

struct Tracer<'a> {
    replayer: &'a mut Replayer,
    processor: usize,
    /// No tag is older.
    start: Point,
    /// The processor's instruction count there.
    first_instruction: u64,
    /// The tainted writes of the stretch that was followed last.
    flows: Vec<Flow>,
}

/// The chain that leads to the tainted byte at `physical` at the end of `span`.
pub(crate) fn chain(
    replayer: &mut Replayer,
    scanner: Scanner<'_>,
    span: Range<Point>,
    (processor, physical): (usize, u64),
) -> Result<Chain, ReplayError> {
    replayer.seek(span.start)?;
    let first_instruction = replayer.moment(processor).instructions;
    let mut tracer = Tracer { replayer, processor, start: span.start, first_instruction, flows: Vec::new() };
    let (mut hops, mut origin) = (Vec::new(), None);
    let mut next = Some((physical, span.end));
    while let Some((physical, used)) = next.take().filter(|_| hops.len() < MAX_LINKS) {
        let Some(flow) = tracer.flow_into(physical, used)? else {
            hops.push(Hop { physical, write: None, step: Step::Input, used });
            break;
        };
        let write = flow.write.site;
        let step = match source_of(flow, physical) {
            Some((read, offset, _)) if !tracer.is_memory(&read.access) => {
                let labels = scanner.labels.names(read.access.tags[offset]);
                origin = Some(Origin { labels, at: read.site.instant(tracer.replayer.recording()) });
                Step::Input
            }
            Some((read, offset, step)) => {
                next = Some((read.access.physical.0 + offset as u64, read.site.point()));
                step
            }
            None => Step::Computed,
        };
        hops.push(Hop { physical, write: Some(write), step, used });
    }
    hops.reverse();
    let links = describe(tracer.replayer, scanner, processor, &hops)?;
    if let (Some(Hop { write: None, .. }), Some(first)) = (hops.first(), links.first()) {
        tracer.replayer.seek(hops[0].used)?;
        origin = Some(Origin { labels: first.copy.labels.clone(), at: tracer.replayer.moment(processor).into() });
    }
    Ok(Chain { tainted: true, origin, links, ..Chain::default() })
}

impl Tracer<'_> {
    /// The last write to `physical` before `used`, or `None` if no instruction made it.
    fn flow_into(&mut self, physical: u64, used: Point) -> Result<Option<Flow>, ReplayError> {
        let covers = |flow: &Flow| flow.write.offset_of(physical).is_some();
        let earlier = |flow: &Flow| matches!(used, Point::Instruction { count, .. } if flow.write.site.counts.instructions < count);
        let write = match self.flows.iter().rfind(|flow| covers(flow) && earlier(flow)) {
            Some(flow) if !flow.reads.is_empty() => return Ok(Some(flow.clone())),
            Some(flow) => flow.write.site,
            None => {
                self.replayer.seek(used)?;
                let sought = contents(self.replayer, [(self.processor, physical)]);
                let writes = last_writes(self.replayer, self.start..used, sought)?;
                let Some((_, write)) = writes.into_iter().next() else { return Ok(None) };
                write.site
            }
        };
        let (first, last) = (self.first_instruction, write.counts.instructions);
        for window in WINDOWS {
            let from = last.saturating_sub(window);
            let point = |count| Point::Instruction { processor: self.processor, count };
            let mut probe = Provenance::new(self.processor);
            self.replayer.seek(if from > first { point(from) } else { self.start })?;
            self.replayer.run_to(point(last + 1), Some(&mut probe))?;
            self.flows = probe.flows;
            if from <= first || self.flows.iter().rfind(|flow| covers(flow)).is_none_or(|flow| !flow.reads.is_empty()) {
                break;
            }
        }
        Ok(self.flows.iter().rfind(|flow| covers(flow)).cloned())
    }

    fn is_memory(&self, access: &MemoryAccess) -> bool {
        !access.port && self.replayer.machine().memories()[self.processor].range(access.physical, 1).is_some()
    }
}

/// The read, and the byte of it, that the written byte at `physical` most likely came from.
fn source_of(flow: Flow, physical: u64) -> Option<(Access, usize, Step)> {
    let at = flow.write.offset_of(physical)?;
    let (value, tag) = (flow.write.access.bytes[at], flow.write.access.tags[at]);
    let find = |accept: &dyn Fn(u8, u8) -> bool| {
        flow.reads.iter().find_map(|read| {
            let MemoryAccess { bytes, tags, .. } = &read.access;
            let mut offsets = std::iter::once(at).chain(0..bytes.len()).filter(|&offset| offset < bytes.len());
            offsets.find(|&offset| accept(bytes[offset], tags[offset])).map(|offset| (Access::clone(read), offset))
        })
    };
    let copied = find(&|byte, tags| (byte, tags) == (value, tag)).map(|(read, offset)| (read, offset, Step::Copied));
    copied.or_else(|| find(&|_, tags| tags & tag != 0).map(|(read, offset)| (read, offset, Step::Computed)))
}

/// Shows each hop's byte as part of the copy that it was in when it was used.
fn describe(
    replayer: &mut Replayer,
    scanner: Scanner<'_>,
    processor: usize,
    hops: &[Hop],
) -> Result<Vec<Link>, ReplayError> {
    let (recording, regions) = (replayer.recording().clone(), replayer.machine().regions());
    let mut queries = SiteQueries::default();
    hops.iter().for_each(|hop| hop.write.into_iter().for_each(|site| queries.ask(site, None)));
    queries.visit(replayer, scanner.guest)?;
    let mut links = Vec::new();
    for (index, hop) in hops.iter().enumerate() {
        replayer.seek(hop.used)?;
        let state = &replayer.machine().processors()[processor].state;
        let near = (hop.physical as usize).saturating_sub(PAGE_BYTES)..hop.physical as usize + PAGE_BYTES;
        let mut copy = Finding::default();
        for cluster in clusters_in(&state.memory, near) {
            let holds_byte =
                |range: &Range<usize>| range.contains(&(hop.physical.wrapping_sub(cluster.address) as usize));
            if let Some(piece) = carve(&cluster, scanner.secrets).iter().find(|piece| holds_byte(&piece.range)) {
                copy = scanner.in_memory(&regions, processor, &cluster, piece);
            }
        }
        let holder = scanner.guest.owners_of(processor, state, &[copy.physical.unwrap_or(hop.physical)]).pop();
        let OwnedAddress { owner, virtual_address } = holder.unwrap_or_default();
        (copy.owner, copy.virtual_address) = (owner, virtual_address);
        if let Some(site) = hop.write {
            set_birth(&mut copy, site, &recording);
            queries.blame(site, &mut copy);
        }
        let offset = copy.physical.map_or(0, |first| hop.physical.saturating_sub(first));
        let is_detour = hop.step == Step::Copied
            && index + 1 < hops.len()
            && sysemu_guest::is_saved_register(copy.owner.symbol.as_deref(), &copy.written_by);
        links.extend((!is_detour).then_some(Link { step: hop.step, offset, copy }));
    }
    Ok(links)
}
