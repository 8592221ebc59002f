//! Follows one tainted byte back to its source.
//!
//! A watch finds the write that made the byte. The instructions just before that write are then followed one by one,
//! which shows the read that its data came from, and so the next byte to ask about. Where that is in a device that a
//! processor wrote it to, the device's own account of its transfers leads on.

mod board;
mod links;
mod provenance;
mod tracer;

use std::ops::Range;

use sysemu_core::{AddressSpace, MemoryAccess, Nanos};
use sysemu_guest::Site;
use sysemu_micaz::{DataRegister, Network};
use sysemu_replay::{Point, ReplayError, Replayer};

use crate::history::{contents, last_writes};
use crate::report::{Chain, Origin, Step};
use crate::scanner::Scanner;
use board::Relayed;
use links::{Hop, Location};
use provenance::{Access, Flow};
use tracer::{Tracer, Writer};

/// A cipher's state passes through memory once a round, so a chain may be very long.
const MAX_LINKS: usize = 1_000;

/// What to ask about next.
enum Lead {
    /// A byte of a processor's memory, which was there at `used`.
    Memory { processor: usize, physical: u64, used: Point },
    /// A byte of a PC's drives, which was read at that time.
    Disk { offset: u64, read: Nanos },
    /// The write that gave a mote's device the byte, and where the byte then was.
    Device { flow: Box<Flow>, location: Location, used: Point },
    /// The chain begins here.
    Origin(Origin),
    /// The chain cannot be followed further.
    Lost,
}

struct Search<'a, 'b> {
    tracer: Tracer<'a>,
    scanner: Scanner<'b>,
    /// From the last to the first.
    hops: Vec<Hop>,
}

/// The chain that leads to the tainted byte at `physical` at the end of `span`.
pub(crate) fn chain(
    replayer: &mut Replayer,
    scanner: Scanner<'_>,
    span: Range<Point>,
    (processor, physical): (usize, u64),
) -> Result<Chain, ReplayError> {
    let mut search = Search { tracer: Tracer::new(replayer, span.start)?, scanner, hops: Vec::new() };
    let mut lead = Lead::Memory { processor, physical, used: span.end };
    let origin = loop {
        lead = match lead {
            Lead::Origin(origin) => break Some(origin),
            Lead::Lost => break None,
            _ if search.hops.len() >= MAX_LINKS => break None,
            Lead::Memory { processor, physical, used } => search.follow_memory(processor, physical, used)?,
            Lead::Disk { offset, read } => search.follow_disk(offset, read)?,
            Lead::Device { flow, location, used } => search.follow_write(*flow, 0, location, used)?,
        };
    };
    let Search { tracer, mut hops, .. } = search;
    drop(tracer);
    hops.reverse();
    Ok(Chain { tainted: true, origin, links: links::describe(replayer, scanner, &hops)?, ..Chain::default() })
}

impl Search<'_, '_> {
    fn follow_memory(&mut self, processor: usize, physical: u64, used: Point) -> Result<Lead, ReplayError> {
        let location = Location::Memory(physical);
        let regions = self.tracer.replayer.machine().regions();
        let region = regions.iter().find(|it| it.memory == processor && it.bytes.contains(&(physical as usize)));
        let space = region.map_or(AddressSpace::Ram, |region| region.space);
        if space == AddressSpace::Eeprom
            && let Some(flow) = self.eeprom_write(processor, physical, used)?
        {
            return self.follow_write(flow, 0, location, used);
        }
        let mut hop = Hop { processor, location, write: None, arrived: None, step: Step::Input, used };
        let lead = match self.tracer.last_write(processor, physical, used)? {
            Writer::Instruction(flow) => {
                let offset = flow.write.offset_of(physical).unwrap_or(0);
                return self.follow_write(flow, offset, location, used);
            }
            Writer::Card(transfer) => {
                hop.arrived = Some(transfer.time);
                match transfer.disk {
                    Some(first) => {
                        hop.step = Step::Copied;
                        Lead::Disk { offset: first + (physical - transfer.ram.start), read: transfer.time }
                    }
                    None => self.origin(processor, (processor, physical), used, Point::time(transfer.time))?,
                }
            }
            // Firmware that programs its own flash does so through a buffer that is not followed.
            Writer::None if space != AddressSpace::Ram && self.tag_at(processor, physical, self.tracer.start)? == 0 => {
                hop.step = Step::Copied;
                Lead::Lost
            }
            Writer::None if self.tag_at(processor, physical, self.tracer.start)? != 0 => {
                self.origin(processor, (processor, physical), used, self.tracer.start)?
            }
            Writer::None => self.origin(processor, (processor, physical), used, used)?,
        };
        self.hops.push(hop);
        Ok(lead)
    }

    fn follow_disk(&mut self, offset: u64, read: Nanos) -> Result<Lead, ReplayError> {
        // The drives are the memory after the processor's.
        let (location, used) = (Location::Storage { memory: 1, offset }, Point::time(read));
        let transfer = self.tracer.last_write_to_disk(offset, used)?;
        let (arrived, step) = transfer.as_ref().map_or((None, Step::Input), |it| (Some(it.time), Step::Copied));
        self.hops.push(Hop { processor: 0, location, write: None, arrived, step, used });
        match transfer.and_then(|it| Some((it.ram.start + (offset - it.disk?), it.time))) {
            Some((physical, time)) => Ok(Lead::Memory { processor: 0, physical, used: Point::time(time) }),
            None => self.origin(0, (1, offset), used, used),
        }
    }

    /// Adds the hop that byte `offset` of a write made, and leads on to the read behind it.
    fn follow_write(
        &mut self,
        flow: Flow,
        offset: usize,
        location: Location,
        used: Point,
    ) -> Result<Lead, ReplayError> {
        let site = flow.write.site;
        let (step, lead) = match source_of(flow, offset) {
            None => (Step::Computed, Lead::Lost),
            Some((Access { site, access }, offset, step)) if self.is_memory(site, &access) => {
                let physical = access.physical.0 + offset as u64;
                (step, Lead::Memory { processor: site.processor, physical, used: site.point() })
            }
            Some((read, offset, step)) => match self.behind_device(&read)? {
                Some(lead) => (step, lead),
                None => {
                    let labels = self.scanner.labels.names(read.access.tags[offset]);
                    let at = read.site.instant(self.tracer.replayer.recording());
                    (Step::Input, Lead::Origin(Origin { labels, at }))
                }
            },
        };
        self.hops.push(Hop { processor: site.processor, location, write: Some(site), arrived: None, step, used });
        Ok(lead)
    }

    /// Where the device that was read had the byte from. `None` if the byte entered the machine there.
    fn behind_device(&mut self, read: &Access) -> Result<Option<Lead>, ReplayError> {
        let (processor, used) = (read.site.processor, read.site.point());
        let may_relay = self.tracer.replayer.machine().may_relay(&read.access);
        let Some(register) = DataRegister::of(&read.access).filter(|_| may_relay) else { return Ok(None) };
        if register == DataRegister::Eeprom {
            self.tracer.replayer.seek(used)?;
            let Some(network) = Network::of(self.tracer.replayer.machine()) else { return Ok(None) };
            let physical = network.motes[processor].selected_eeprom_byte().0;
            let is_same = contents(self.tracer.replayer, [(processor, physical)])[&(processor, physical)]
                == (read.access.bytes[0], read.access.tags[0]);
            return Ok(Some(if is_same { Lead::Memory { processor, physical, used } } else { Lead::Lost }));
        }
        let (mote, time, value, location) = match board::relayed(self.tracer.replayer, self.tracer.start, read)? {
            Relayed::Entered => return Ok(None),
            Relayed::Unknown => return Ok(Some(Lead::Lost)),
            Relayed::Written { mote, time, value, location } => (mote, time, value, location),
        };
        // The flash takes a byte bit by bit.
        let is_handover = |write: &Access| {
            DataRegister::of(&write.access) == Some(register)
                && (register == DataRegister::Flash || write.access.bytes[0] == value)
                && write.site.processor == mote
        };
        let flow = self.tracer.last_write_before(mote, time, is_handover)?;
        Ok(Some(flow.map_or(Lead::Lost, |flow| Lead::Device { flow: flow.into(), location, used })))
    }

    /// The write that handed a byte to the EEPROM.
    fn eeprom_write(&mut self, processor: usize, physical: u64, used: Point) -> Result<Option<Flow>, ReplayError> {
        self.tracer.replayer.seek(used)?;
        let sought = contents(self.tracer.replayer, [(processor, physical)]);
        let writes = last_writes(self.tracer.replayer, self.tracer.start..used, sought)?;
        let Some(write) = writes.into_values().next() else { return Ok(None) };
        self.tracer.flow_at(write.site, |it| it.site == write.site)
    }

    fn is_memory(&self, site: Site, access: &MemoryAccess) -> bool {
        !access.port && self.tracer.replayer.machine().memories()[site.processor].range(access.physical, 1).is_some()
    }

    fn tag_at(&mut self, memory: usize, offset: u64, point: Point) -> Result<u8, ReplayError> {
        self.tracer.replayer.seek(point)?;
        Ok(self.tracer.replayer.machine().memories()[memory].tags()[offset as usize])
    }

    /// A byte that was in a memory at `used`, and that no instruction had put there at `entered`.
    fn origin(
        &mut self,
        processor: usize,
        (memory, offset): (usize, u64),
        used: Point,
        entered: Point,
    ) -> Result<Lead, ReplayError> {
        let tag = self.tag_at(memory, offset, used)?;
        self.tracer.replayer.seek(entered)?;
        let (labels, at) = (self.scanner.labels.names(tag), self.tracer.replayer.moment(processor).into());
        Ok(Lead::Origin(Origin { labels, at }))
    }
}

/// The read, and the byte of it, that byte `at` of a write most likely came from.
fn source_of(flow: Flow, at: usize) -> Option<(Access, usize, Step)> {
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
