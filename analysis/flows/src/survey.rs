//! Lists the tainted bytes of a machine as it stands.

use std::collections::HashMap;
use std::ops::Range;

use sysemu_core::{Machine, Memory, Output, PAGE_BYTES, PhysAddr, Region};
use sysemu_host::summarise;
use sysemu_taint::Labels;

use crate::forms::{Cluster, Clusters, Piece, Secrets, carve};
use crate::report::{Finding, Form, Space};
use sysemu_guest::{Guest, Holder, Owner, OwnerKind};

/// Up to this many tainted bytes, the owner of each is looked up. Past it, that of each page.
const BYTEWISE_OWNERS: usize = 1 << 14;

/// What turns tags into findings.
#[derive(Clone, Copy)]
pub struct Survey<'a> {
    /// Names the owners.
    pub guest: &'a Guest,
    /// Names the tags.
    pub labels: &'a Labels,
    /// Decides the forms.
    pub secrets: &'a Secrets,
}

impl Survey<'_> {
    /// Every tainted range in the memories, registers and devices of `machine`, ranked. Writers are not filled in.
    pub fn findings(&self, machine: &dyn Machine) -> Vec<Finding> {
        let (memories, processors) = (machine.memories(), machine.processors());
        let mut findings = Vec::new();
        let mut add = |processor: usize, found: Vec<Finding>| {
            let mote = self.guest.mote(processor);
            findings.extend(found.into_iter().map(|finding| Finding { processor, mote, ..finding }));
        };
        for region in machine.regions() {
            let found = self.in_clusters(region.space, &clusters_in(memories[region.memory], region.bytes.clone()));
            let state = &processors[region.processor].state;
            let mut found = if region.memory == region.processor {
                self.with_owners(found, |addresses| self.guest.holders(region.processor, state, addresses))
            } else {
                self.with_owners(found, |addresses| self.guest.storage_holders(machine, addresses))
            };
            found.iter_mut().for_each(|finding| place_in(&region, finding));
            add(region.processor, found);
        }
        for (index, processor) in processors.iter().enumerate() {
            let (registers, mut running) = (processor.state.registers(), None);
            for register in &processor.architecture().layout().registers {
                let (bytes, tags) =
                    (&registers.bytes()[register.bytes.clone()], &registers.tags()[register.bytes.clone()]);
                let found = self.in_buffer(Space::Register, bytes, tags);
                if !found.is_empty() {
                    let running = running.get_or_insert_with(|| self.guest.running(index, &processor.state));
                    add(index, owned_by(&Owner { symbol: Some(register.name.clone()), ..running.clone() }, found));
                }
            }
        }
        for buffer in machine.device_buffers() {
            let owner = Owner { kind: OwnerKind::Device, symbol: Some(buffer.name), ..Owner::default() };
            add(buffer.processor, owned_by(&owner, self.in_buffer(Space::Device, &buffer.bytes, &buffer.tags)));
        }
        self.join_across_pages(&mut findings);
        Finding::rank(&mut findings);
        findings
    }

    /// The tainted bytes in a frame that the guest has sent. Each address is an offset into the frame.
    pub fn in_sent_frame(&self, frame: &Output) -> Vec<Finding> {
        let (symbol, detail) = (Some("network".into()), Some(format!("sent in {}", summarise(&frame.bytes))));
        let owner = Owner { kind: OwnerKind::Device, symbol, detail, ..Owner::default() };
        let found = self.in_buffer(Space::Device, &frame.bytes[..frame.tags.len()], &frame.tags).into_iter();
        found.map(|finding| Finding { owner: owner.clone(), born_ns: Some(frame.time.0), ..finding }).collect()
    }

    /// A finding for one piece of a cluster in a processor's own memory, with no owner yet.
    pub(crate) fn in_memory(&self, regions: &[Region], processor: usize, cluster: &Cluster, piece: &Piece) -> Finding {
        let mut finding =
            Finding { processor, mote: self.guest.mote(processor), ..self.finding(Space::Ram, cluster, piece) };
        let offset = finding.address as usize;
        if let Some(region) = regions.iter().find(|region| region.memory == processor && region.bytes.contains(&offset))
        {
            place_in(region, &mut finding);
        }
        finding
    }

    fn finding(&self, space: Space, cluster: &Cluster, piece: &Piece) -> Finding {
        let (bytes, tags) = (&cluster.bytes[piece.range.clone()], &cluster.tags[piece.range.clone()]);
        let address = cluster.address + piece.range.start as u64;
        let mut finding = Finding { space, address, form: piece.form, ..Finding::default() };
        finding.stride = piece.stride.map(|stride| stride as u64);
        self.fill(&mut finding, bytes, tags);
        finding
    }

    fn fill(&self, finding: &mut Finding, bytes: &[u8], tags: &[u8]) {
        finding.length = bytes.len() as u64;
        finding.tainted_bytes = tags.iter().filter(|&&tag| tag != 0).count() as u64;
        finding.labels = self.labels.names(tags.iter().fold(0, |all, tag| all | tag));
        (finding.bytes, finding.tags) = (bytes.to_vec(), tags.to_vec());
    }

    /// The tainted ranges of some bytes that are not in a machine. They have no owner.
    pub fn in_buffer(&self, space: Space, bytes: &[u8], tags: &[u8]) -> Vec<Finding> {
        let mut clusters = Clusters::default();
        clusters.scan(0, bytes, tags);
        self.in_clusters(space, &clusters.finish())
    }

    fn in_clusters(&self, space: Space, clusters: &[Cluster]) -> Vec<Finding> {
        let pieces =
            clusters.iter().flat_map(|cluster| carve(cluster, self.secrets).into_iter().map(move |it| (cluster, it)));
        pieces.map(|(cluster, piece)| self.finding(space, cluster, &piece)).collect()
    }

    /// Names each finding's owner, and splits those that have several. A copy of the whole secret stays whole.
    fn with_owners(&self, findings: Vec<Finding>, holders: impl FnOnce(&[u64]) -> Vec<Holder>) -> Vec<Finding> {
        let bytewise = findings.iter().map(|finding| finding.bytes.len()).sum::<usize>() <= BYTEWISE_OWNERS;
        let samples = |finding: &Finding| -> Vec<u64> {
            let splits = matches!(finding.form, Form::Derived | Form::Fragment);
            let mut addresses: Vec<_> = finding
                .tainted_offsets()
                .map(|offset| finding.address + offset)
                .take(if splits { usize::MAX } else { 1 })
                .collect();
            if !bytewise {
                addresses.dedup_by_key(|address| PhysAddr(*address).page_number());
            }
            addresses
        };
        let samples: Vec<_> = findings.iter().map(samples).collect();
        let mut holders = holders(&samples.concat()).into_iter();
        let mut owned = Vec::new();
        for (finding, addresses) in findings.iter().zip(samples) {
            let mut parts: Vec<_> = addresses.into_iter().zip(&mut holders).collect();
            parts.dedup_by(|next, first| next.1.owner == first.1.owner);
            let ends: Vec<_> =
                parts.iter().skip(1).map(|part| part.0).chain([finding.address + finding.length]).collect();
            for ((start, Holder { owner, virtual_address }), end) in parts.into_iter().zip(ends) {
                owned.push(Finding { owner, virtual_address, ..self.part(finding, start..end) });
            }
        }
        owned
    }

    /// The part of `finding` from a tainted byte to the last one before `addresses.end`.
    fn part(&self, finding: &Finding, addresses: Range<u64>) -> Finding {
        let [start, end] = [addresses.start, addresses.end].map(|address| (address - finding.address) as usize);
        let end = finding.tags[..end].iter().rposition(|&tag| tag != 0).map_or(start, |last| last + 1);
        let Finding { space, form, stride, .. } = *finding;
        let mut part = Finding { space, address: addresses.start, form, stride, ..Finding::default() };
        self.fill(&mut part, &finding.bytes[start..end], &finding.tags[start..end]);
        part
    }

    /// Two pages that a process sees side by side may lie far apart. A copy that straddles them is still verbatim.
    fn join_across_pages(&self, findings: &mut [Finding]) {
        let at_page_edge = |edge: fn(&Finding) -> u64| -> Vec<_> {
            let candidates = findings
                .iter()
                .enumerate()
                .filter(|(_, it)| it.form != Form::Verbatim && it.length < PAGE_BYTES as u64);
            let edges = candidates
                .filter_map(|(index, it)| Some(((it.owner.pid?, it.virtual_address?.wrapping_add(edge(it))), index)));
            edges.filter(|((_, address), _)| address.is_multiple_of(PAGE_BYTES as u64)).collect()
        };
        let starts: HashMap<_, _> = at_page_edge(|_| 0).into_iter().collect();
        for (place, first) in at_page_edge(|finding| finding.length) {
            let Some(&second) = starts.get(&place) else { continue };
            let joined = [findings[first].bytes.as_slice(), &findings[second].bytes].concat();
            if self.secrets.whole_at_start(&joined).is_some_and(|length| length > findings[first].bytes.len()) {
                (findings[first].form, findings[second].form) = (Form::Verbatim, Form::Verbatim);
            }
        }
    }
}

/// The clusters in a part of `memory`.
pub(crate) fn clusters_in(memory: &Memory, part: Range<usize>) -> Vec<Cluster> {
    let mut clusters = Clusters::default();
    for page in memory.tagged_pages() {
        let (start, end) = ((page * PAGE_BYTES).max(part.start), ((page + 1) * PAGE_BYTES).min(part.end));
        if start < end {
            clusters.scan(start as u64, &memory.bytes()[start..end], &memory.tags()[start..end]);
        }
    }
    clusters.finish()
}

/// Turns a finding's offset into the memory of `region` into the address by which a user knows it.
fn place_in(region: &Region, finding: &mut Finding) {
    finding.physical = (region.memory == region.processor).then_some(finding.address);
    finding.address = finding.address - region.bytes.start as u64 + region.first_address;
    finding.space = region.space;
}

fn owned_by(owner: &Owner, findings: Vec<Finding>) -> Vec<Finding> {
    findings.into_iter().map(|finding| Finding { owner: owner.clone(), ..finding }).collect()
}
