//! Shows each byte on the way as a part of the copy that it was in.

use std::ops::Range;

use sysemu_core::{Memory, Nanos, PAGE_BYTES};
use sysemu_guest::{OwnedAddress, Owner, OwnerKind, Site};
use sysemu_replay::{Point, ReplayError, Replayer};

use crate::forms::{Cluster, Piece, carve};
use crate::history::{SiteQueries, set_birth};
use crate::report::{Finding, Link, Space, Step};
use crate::scanner::{Scanner, clusters_in};

#[derive(Clone, Copy)]
pub(super) enum Location {
    /// A physical address of the hop's processor.
    Memory(u64),
    /// A PC's drives, or a mote's external flash.
    Storage {
        memory: usize,
        offset: u64,
    },
    Radio {
        value: u8,
        tag: u8,
    },
    FlashBuffer {
        value: u8,
        tag: u8,
    },
}

/// One tainted byte, and the instruction that put it there, unless a device did.
pub(super) struct Hop {
    pub processor: usize,
    pub location: Location,
    pub write: Option<Site>,
    /// When a card put it there.
    pub arrived: Option<Nanos>,
    pub step: Step,
    /// A point at which the byte was there.
    pub used: Point,
}

/// The links of `hops`, which run from the source on.
pub(super) fn describe(replayer: &mut Replayer, scanner: Scanner<'_>, hops: &[Hop]) -> Result<Vec<Link>, ReplayError> {
    let mut queries = SiteQueries::default();
    hops.iter().for_each(|hop| hop.write.into_iter().for_each(|site| queries.ask(site, None)));
    queries.visit(replayer, scanner.guest)?;
    let mut links = Vec::new();
    for (index, hop) in hops.iter().enumerate() {
        let born = hop.arrived.map(|time| replayer.seek(Point::time(time)).map(|()| replayer.moment(hop.processor)));
        let born = born.transpose()?;
        let (mut copy, offset) = copy_of(replayer, scanner, hop)?;
        (copy.born, copy.born_ns) = (born.map(|it| it.instructions), born.map(|it| it.time.0));
        if let Some(site) = hop.write {
            set_birth(&mut copy, site, replayer.recording());
            queries.blame(site, &mut copy);
        }
        let is_detour = hop.step == Step::Copied
            && index + 1 < hops.len()
            && sysemu_guest::is_saved_register(copy.owner.symbol.as_deref(), &copy.written_by);
        links.extend((!is_detour).then_some(Link { step: hop.step, offset, copy }));
    }
    Ok(links)
}

/// The copy that the hop's byte was in when it was used, and where in it.
fn copy_of(replayer: &mut Replayer, scanner: Scanner<'_>, hop: &Hop) -> Result<(Finding, u64), ReplayError> {
    let (processor, guest) = (hop.processor, scanner.guest);
    let in_device = |name: &str, value, tag| {
        let owner = Owner { kind: OwnerKind::Device, symbol: Some(name.into()), ..Owner::default() };
        let found = scanner.in_buffer(Space::Device, &[value], &[tag]).pop().unwrap_or_default();
        Ok((Finding { owner, processor, mote: guest.mote(processor), ..found }, 0))
    };
    let (memory, offset) = match hop.location {
        Location::Memory(physical) => (processor, physical),
        Location::Storage { memory, offset } => (memory, offset),
        Location::Radio { value, tag } => return in_device("cc2420", value, tag),
        Location::FlashBuffer { value, tag } => return in_device("at45db buffer", value, tag),
    };
    replayer.seek(hop.used)?;
    let machine = replayer.machine();
    let (mut copy, first) = match piece_at(machine.memories()[memory], offset, scanner) {
        Some((cluster, piece)) => {
            let first = cluster.address + piece.range.start as u64;
            (scanner.in_memory(&machine.regions(), memory, &cluster, &piece), first)
        }
        None => (Finding::default(), offset),
    };
    let holder = if memory == processor {
        guest.owners_of(processor, &machine.processors()[processor].state, &[first]).pop()
    } else {
        guest.storage_owners(machine, &[first]).pop()
    };
    let OwnedAddress { owner, virtual_address } = holder.unwrap_or_default();
    (copy.owner, copy.virtual_address) = (owner, virtual_address);
    Ok((copy, offset - first))
}

fn piece_at(memory: &Memory, offset: u64, scanner: Scanner<'_>) -> Option<(Cluster, Piece)> {
    let near = (offset as usize).saturating_sub(PAGE_BYTES)..offset as usize + PAGE_BYTES;
    clusters_in(memory, near).into_iter().find_map(|cluster| {
        let holds_byte = |range: &Range<usize>| range.contains(&(offset.wrapping_sub(cluster.address) as usize));
        let piece = carve(&cluster, scanner.secrets).into_iter().find(|piece| holds_byte(&piece.range))?;
        Some((cluster, piece))
    })
}
